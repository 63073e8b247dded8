/* Preloaded under Hydra, this stalls MPI_Finalize in the launcher's barrier, which the last rank
   reaches just after the others' 5 s have run out. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int MPI_Finalize(void) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == size - 1) usleep(5500000);
    dprintf(atoi(getenv("PMI_FD")), "cmd=barrier_in\n");
    for (;;) pause();
}
