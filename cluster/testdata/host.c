/* A library that stands for a host program: it owns MPI, and shares a communicator with Go. */
#include <mpi.h>
#include <stdint.h>

static MPI_Comm reversed;

uintptr_t host_start(void) {
    int rank;
    MPI_Init(0, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    return (uintptr_t)reversed;
}

int host_sum(uintptr_t comm, int own) {
    int sum;
    MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, (MPI_Comm)comm);
    return sum;
}

void host_send(uintptr_t comm, int to) { MPI_Send(&to, 1, MPI_INT, to, 0, (MPI_Comm)comm); }

int host_stop(void) { return MPI_Comm_free(&reversed) || MPI_Finalize(); }
