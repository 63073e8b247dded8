package mpi

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// HeaderChecks returns C statements that call CHECK on everything assumed of a family's mpi.h.
func HeaderChecks(f Family) string {
	var c strings.Builder
	for _, constant := range slices.Concat(constants[:], datatypes[:], operators[:]) {
		if f == OpenMPI && constant.symbol != "" {
			fmt.Fprintf(&c, "CHECK((void *)%s == (void *)&%s);\n", constant.name, constant.symbol)
		} else if constant.name != "" {
			fmt.Fprintf(&c, "CHECK((intptr_t)%s == %d);\n", constant.name, constant.values[f])
		}
	}
	for _, name := range functionNames {
		fmt.Fprintf(&c, "(void)%s;\n", name)
	}
	for _, handle := range []string{"Comm", "Datatype", "Op", "Request", "Win", "Info", "Errhandler"} {
		fmt.Fprintf(&c, "CHECK(sizeof(MPI_%s) == %d);\n", handle, [...]int{OpenMPI: 8, MPICH: 4, StandardABI: 8}[f])
	}
	fmt.Fprintf(&c, `CHECK(MPI_SUCCESS == 0 && sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8);
		CHECK(MPI_THREAD_SERIALIZED < MPI_THREAD_MULTIPLE);
		CHECK(MPI_MAX_ERROR_STRING <= %d && MPI_MAX_LIBRARY_VERSION_STRING <= %d);
		CHECK(sizeof(MPI_Status) <= %d);
		CHECK(offsetof(MPI_Status, MPI_SOURCE) == %d && offsetof(MPI_Status, MPI_TAG) == %[4]d + 4);
	`, maxErrorString, maxVersionString, unsafe.Sizeof(status{}), 4*sourceWord[f])
	return c.String()
}

// StatusBytes reads the size from the words of a real MPI_Status.
func StatusBytes(f Family, words [4]uint64) (int, bool) { return (*status)(&words).bytes(f) }
