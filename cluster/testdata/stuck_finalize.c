/* Preloaded, this keeps the last rank in MPI_Finalize for ever, and the others with it. */
#include <mpi.h>
#include <unistd.h>

int MPI_Finalize(void) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    while (rank == size - 1) pause();
    return PMPI_Finalize();
}
