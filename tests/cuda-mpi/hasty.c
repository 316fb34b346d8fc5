/* Sends device memory to itself, rightly and wrongly. The stand-in for a GPU-aware MPI must tell which is which. */
#include <mpi.h>
#include <stdio.h>

#include "calls.h"

static int misjudged;

static void expect_violation(int wanted, const char *what) {
    if ((cuda_stand_in_count("violations") > 0) != wanted) misjudged = fprintf(stderr, "misjudged: %s\n", what);
    cuda_stand_in_configure("tolerant=1");
}

int main(int argc, char **argv) {
    void *gpu, *stream;
    double *device, *host;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Init(&argc, &argv);
    cuda_stand_in_configure("tolerant=1");
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&gpu, 0) || cuCtxSetCurrent(gpu) || cuStreamCreate(&stream, 1) ||
        cuMemAlloc_v2(&device, 16) || cuMemHostAlloc(&host, 16, 0))
        return 1;

    host[0] = 7;
    cuMemcpyHtoDAsync_v2(device, host, 8, stream);
    MPI_Irecv(device + 1, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[0]);
    expect_violation(0, "a receive beside queued work");
    MPI_Isend(device, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]);
    expect_violation(1, "a send of what queued work writes");
    cuMemcpyDtoHAsync_v2(host + 1, device, 8, stream);
    expect_violation(0, "work that reads what is being sent");
    cuMemcpyDtoHAsync_v2(host + 1, device + 1, 8, stream);
    expect_violation(1, "work that reads what is being received");
    cuStreamSynchronize(stream);
    cuCtxSetCurrent(NULL);
    MPI_Waitall(2, requests, statuses);
    expect_violation(1, "a transfer without a context");

    cuCtxSetCurrent(gpu);
    MPI_Irecv(device + 1, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Isend(device, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    cuMemcpyDtoHAsync_v2(host + 1, device + 1, 8, stream);
    cuStreamSynchronize(stream);
    int arrived = host[1] == 7 && cuda_stand_in_count("mpi_device_pointers") == 2;
    expect_violation(0, "a correct transfer");

    cuDevicePrimaryCtxReset_v2(0);
    cuDevicePrimaryCtxRelease_v2(0);
    MPI_Finalize();
    return misjudged || !arrived;
}
