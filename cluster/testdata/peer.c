/* A C rank in a job whose rank 0 is Go. */
#include <mpi.h>

int main(int argc, char **argv) {
    double own[3] = {10, 20, 30}, sum[3];
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Iallreduce(own, sum, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(own, 1, MPI_DOUBLE, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3; i++) sum[i] *= own[0];
    MPI_Send(sum, 3, MPI_DOUBLE, 0, 5, MPI_COMM_WORLD);
    return MPI_Finalize();
}
