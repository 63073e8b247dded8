/* Times messages between two ranks. Rank 0 prints "figure NAME SECONDS" for each: the best of
 * several rounds, per operation. messages.py and the Go benchmark measure the same things. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 25, ELEMENTS = 1 << 20 };

static int rank;
static double *src, *dst;

static void ping_pong(int n) {
    if (rank == 0) MPI_Send(src, n, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(dst, n, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(src, n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void all_reduce(int n) { MPI_Allreduce(src, dst, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

static void measure(const char *name, void (*step)(int), int n, int repeats, int operations) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int i = 0; i < repeats; i++) step(n);
        double seconds = (MPI_Wtime() - start) / repeats / operations;
        if (seconds < best) best = seconds;
    }
    if (rank == 0) printf("figure %s %g\n", name, best);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    src = malloc(ELEMENTS * sizeof *src);
    dst = malloc(ELEMENTS * sizeof *dst);
    for (int i = 0; i < ELEMENTS; i++) src[i] = dst[i] = i;
    measure("8B", ping_pong, 1, 200, 2);
    measure("4MiB", ping_pong, ELEMENTS / 2, 2, 2);
    measure("allreduce1", all_reduce, 1, 100, 1);
    measure("allreduce1M", all_reduce, ELEMENTS, 1, 1);
    MPI_Finalize();
    return 0;
}
