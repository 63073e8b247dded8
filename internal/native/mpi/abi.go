// Package mpi binds Open MPI, MPICH and the standard MPI ABI at run time, with no headers. It makes
// single calls; waiting, validation and cancellation belong to package cluster.
package mpi

import (
	"unsafe"

	"github.com/fanfold/fanfold/internal/elem"
)

// A Handle names an MPI object. MPICH's 32-bit handles are zero-extended.
type Handle = uintptr

// A Family is a binary interface that several MPI libraries share.
type Family int

// The families, in the order of the columns of the constants table.
const (
	OpenMPI Family = iota
	MPICH
	StandardABI
)

func (f Family) String() string { return [...]string{"Open MPI", "MPICH", "standard ABI"}[f] }

// A Constant is one of MPI's named values, which differ between families.
type Constant int

// The constants that fanfold uses.
const (
	CommWorld Constant = iota
	CommNull
	infoNull
	errorsReturn
	byteType
	inPlace
	anySource
	anyTag
	undefined
	commTypeShared
	threadSerialized
	threadMultiple
	constantCount
)

// A definition is what a name in mpi.h stands for in each family.
type definition struct {
	name   string // empty in a gap of a table
	symbol string // Open MPI's handles are the addresses of its variables
	values [3]int
}

var constants = [constantCount]definition{
	CommWorld:        {"MPI_COMM_WORLD", "ompi_mpi_comm_world", [3]int{0, 0x44000000, 0x101}},
	CommNull:         {"MPI_COMM_NULL", "ompi_mpi_comm_null", [3]int{0, 0x04000000, 0x100}},
	infoNull:         {"MPI_INFO_NULL", "ompi_mpi_info_null", [3]int{0, 0x1c000000, 0x130}},
	errorsReturn:     {"MPI_ERRORS_RETURN", "ompi_mpi_errors_return", [3]int{0, 0x54000001, 0x143}},
	byteType:         {"MPI_BYTE", "ompi_mpi_byte", [3]int{0, 0x4c00010d, 0x247}},
	inPlace:          {"MPI_IN_PLACE", "", [3]int{1, -1, 1}},
	anySource:        {"MPI_ANY_SOURCE", "", [3]int{-1, -2, -1}},
	anyTag:           {"MPI_ANY_TAG", "", [3]int{-1, -1, -2}},
	undefined:        {"MPI_UNDEFINED", "", [3]int{-32766, -32766, -32766}},
	commTypeShared:   {"MPI_COMM_TYPE_SHARED", "", [3]int{0, 1, 221}},
	threadSerialized: {"MPI_THREAD_SERIALIZED", "", [3]int{2, 2, 2048}},
	threadMultiple:   {"MPI_THREAD_MULTIPLE", "", [3]int{3, 3, 4096}},
}

// datatypes and operators are those that MPI reduces with: it has no halves and no mean.
var datatypes = [...]definition{
	elem.Bool:       {"MPI_C_BOOL", "ompi_mpi_c_bool", [3]int{0, 0x4c00013f, 0x238}},
	elem.Int8:       {"MPI_INT8_T", "ompi_mpi_int8_t", [3]int{0, 0x4c000137, 0x240}},
	elem.Int16:      {"MPI_INT16_T", "ompi_mpi_int16_t", [3]int{0, 0x4c000238, 0x248}},
	elem.Int32:      {"MPI_INT32_T", "ompi_mpi_int32_t", [3]int{0, 0x4c000439, 0x250}},
	elem.Int64:      {"MPI_INT64_T", "ompi_mpi_int64_t", [3]int{0, 0x4c00083a, 0x258}},
	elem.Uint8:      {"MPI_UINT8_T", "ompi_mpi_uint8_t", [3]int{0, 0x4c00013b, 0x241}},
	elem.Uint16:     {"MPI_UINT16_T", "ompi_mpi_uint16_t", [3]int{0, 0x4c00023c, 0x249}},
	elem.Uint32:     {"MPI_UINT32_T", "ompi_mpi_uint32_t", [3]int{0, 0x4c00043d, 0x251}},
	elem.Uint64:     {"MPI_UINT64_T", "ompi_mpi_uint64_t", [3]int{0, 0x4c00083e, 0x259}},
	elem.Float32:    {"MPI_FLOAT", "ompi_mpi_float", [3]int{0, 0x4c00040a, 0x210}},
	elem.Float64:    {"MPI_DOUBLE", "ompi_mpi_double", [3]int{0, 0x4c00080b, 0x214}},
	elem.Complex64:  {"MPI_C_FLOAT_COMPLEX", "ompi_mpi_c_float_complex", [3]int{0, 0x4c000840, 0x212}},
	elem.Complex128: {"MPI_C_DOUBLE_COMPLEX", "ompi_mpi_c_double_complex", [3]int{0, 0x4c001041, 0x216}},
}

var operators = [...]definition{
	elem.Sum:     {"MPI_SUM", "ompi_mpi_op_sum", [3]int{0, 0x58000003, 0x21}},
	elem.Product: {"MPI_PROD", "ompi_mpi_op_prod", [3]int{0, 0x58000004, 0x24}},
	elem.Min:     {"MPI_MIN", "ompi_mpi_op_min", [3]int{0, 0x58000002, 0x22}},
	elem.Max:     {"MPI_MAX", "ompi_mpi_op_max", [3]int{0, 0x58000001, 0x23}},
	elem.And:     {"MPI_LAND", "ompi_mpi_op_land", [3]int{0, 0x58000005, 0x30}},
	elem.Or:      {"MPI_LOR", "ompi_mpi_op_lor", [3]int{0, 0x58000007, 0x31}},
}

// The longest strings that any family returns.
const (
	maxErrorString   = 512
	maxVersionString = 8192
)

// A status has room for any family's MPI_Status.
type status [4]uint64

// sourceWord is the place of MPI_SOURCE in a status, in 32-bit words. MPI_TAG follows it.
var sourceWord = [...]int{OpenMPI: 0, MPICH: 2, StandardABI: 0}

func (s *status) envelope(f Family) (source, tag int) {
	words := (*[8]int32)(unsafe.Pointer(s))
	return int(words[sourceWord[f]]), int(words[sourceWord[f]+1])
}

// bytes reads a message's size where the family's binary interface fixes its place, which saves a
// call on the path of every receive.
func (s *status) bytes(f Family) (n int, ok bool) {
	switch f {
	case OpenMPI:
		return int(s[2]), true
	case MPICH:
		words := (*[8]uint32)(unsafe.Pointer(s))
		return int(uint64(words[0]) | uint64(words[1]>>1)<<32), true // the bit between says "cancelled"
	}
	return 0, false
}
