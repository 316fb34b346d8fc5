/* C = A A on matrices in GPU memory, through the C API. It calls the driver, as there may be no CUDA headers. */
#include <cogemm.h>
#include <stdio.h>
#include <stdlib.h>

#include "calls.h"

static void cuda(int status) {
    if (status) MPI_Abort(MPI_COMM_WORLD, status);
}

int main(int argc, char **argv) {
    const int64_t n = 300;
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    cogemm_context *context;
    cogemm_layout *layout;
    int64_t rows, cols;
    cogemm_check(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    cogemm_check(cogemm_layout_block_cyclic(n, n, 16, 16, 1, ranks, 'R', &layout));
    cogemm_check(cogemm_local_shape(layout, rank, 0, &rows, &cols));

    void *gpu, *stream;
    double *host, *device_a, *device_c;
    const size_t bytes = rows * cols * sizeof *host;
    cuda(cuInit(0));
    cuda(cuDevicePrimaryCtxRetain(&gpu, 0));
    cuda(cuCtxSetCurrent(gpu));
    cuda(cuStreamCreate(&stream, 1));
    cuda(cuMemHostAlloc(&host, bytes, 0));
    cuda(cuMemAlloc_v2(&device_a, bytes));
    cuda(cuMemAlloc_v2(&device_c, bytes));
    for (int64_t i = 0; i < rows * cols; i++) host[i] = i % n; /* A(i, j) = i */
    cuda(cuMemcpyHtoDAsync_v2(device_a, host, bytes, stream));

    cogemm_matrix a = cogemm_on_device(cogemm_dview(layout, device_a, rows), stream);
    cogemm_matrix c = cogemm_on_device(cogemm_dview(layout, device_c, rows), stream);
    cogemm_check(cogemm_dgemm(context, 'N', 'N', 1.0, a, a, 0.0, c));

    int wrong = 0;
    cuda(cuMemcpyDtoHAsync_v2(host, device_c, bytes, stream));
    cuda(cuStreamSynchronize(stream));
    for (int64_t i = 0; i < rows * cols; i++) wrong |= host[i] != i % n * (n * (n - 1) / 2);
    if (wrong) fprintf(stderr, "wrong product on rank %d\n", rank);

    cogemm_layout_destroy(layout);
    cogemm_context_destroy(context);
    cuda(cuMemFree_v2(device_a) | cuMemFree_v2(device_c) | cuMemFreeHost(host) | cuStreamDestroy_v2(stream));
    cuda(cuDevicePrimaryCtxRelease_v2(0));
    MPI_Finalize();
    return wrong;
}
