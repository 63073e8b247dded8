package mpi

type function int

const (
	fnAbort function = iota
	fnCommDup
	fnCommFree
	fnCommGroup
	fnCommRank
	fnCommSetErrhandler
	fnCommSize
	fnCommSplit
	fnCommSplitType
	fnErrorString
	fnFinalize
	fnFinalized
	fnGetElements
	fnGroupFree
	fnGroupTranslateRanks
	fnInitialized
	fnInitThread
	fnIprobe
	fnIrecv
	fnIsend
	fnQueryThread
	fnRecv
	fnTest
	fnTypeCommit
	fnTypeContiguous
	fnTypeCreateStruct
	fnTypeFree
	fnWinAllocateShared
	fnWinFence
	fnWinFree
	fnWinSharedQuery

	// Each collective is followed by its non-blocking form.
	fnAllgather
	fnIallgather
	fnAllgatherv
	fnIallgatherv
	fnAllreduce
	fnIallreduce
	fnBarrier
	fnIbarrier
	fnBcast
	fnIbcast
	fnGather
	fnIgather
	fnGatherv
	fnIgatherv
	fnReduce
	fnIreduce
	fnScatter
	fnIscatter
	fnScatterv
	fnIscatterv
	functionCount
)

var functionNames = [functionCount]string{
	fnAbort:               "MPI_Abort",
	fnCommDup:             "MPI_Comm_dup",
	fnCommFree:            "MPI_Comm_free",
	fnCommGroup:           "MPI_Comm_group",
	fnCommRank:            "MPI_Comm_rank",
	fnCommSetErrhandler:   "MPI_Comm_set_errhandler",
	fnCommSize:            "MPI_Comm_size",
	fnCommSplit:           "MPI_Comm_split",
	fnCommSplitType:       "MPI_Comm_split_type",
	fnErrorString:         "MPI_Error_string",
	fnFinalize:            "MPI_Finalize",
	fnFinalized:           "MPI_Finalized",
	fnGetElements:         "MPI_Get_elements_x",
	fnGroupFree:           "MPI_Group_free",
	fnGroupTranslateRanks: "MPI_Group_translate_ranks",
	fnInitialized:         "MPI_Initialized",
	fnInitThread:          "MPI_Init_thread",
	fnIprobe:              "MPI_Iprobe",
	fnIrecv:               "MPI_Irecv",
	fnIsend:               "MPI_Isend",
	fnQueryThread:         "MPI_Query_thread",
	fnRecv:                "MPI_Recv",
	fnTest:                "MPI_Test",
	fnTypeCommit:          "MPI_Type_commit",
	fnTypeContiguous:      "MPI_Type_contiguous",
	fnTypeCreateStruct:    "MPI_Type_create_struct",
	fnTypeFree:            "MPI_Type_free",
	fnWinAllocateShared:   "MPI_Win_allocate_shared",
	fnWinFence:            "MPI_Win_fence",
	fnWinFree:             "MPI_Win_free",
	fnWinSharedQuery:      "MPI_Win_shared_query",

	fnAllgather: "MPI_Allgather", fnIallgather: "MPI_Iallgather",
	fnAllgatherv: "MPI_Allgatherv", fnIallgatherv: "MPI_Iallgatherv",
	fnAllreduce: "MPI_Allreduce", fnIallreduce: "MPI_Iallreduce",
	fnBarrier: "MPI_Barrier", fnIbarrier: "MPI_Ibarrier",
	fnBcast: "MPI_Bcast", fnIbcast: "MPI_Ibcast",
	fnGather: "MPI_Gather", fnIgather: "MPI_Igather",
	fnGatherv: "MPI_Gatherv", fnIgatherv: "MPI_Igatherv",
	fnReduce: "MPI_Reduce", fnIreduce: "MPI_Ireduce",
	fnScatter: "MPI_Scatter", fnIscatter: "MPI_Iscatter",
	fnScatterv: "MPI_Scatterv", fnIscatterv: "MPI_Iscatterv",
}
