/* What C programs call in the stand-in, declared here since no CUDA toolkit is needed. Handles are `void *`. */
#ifndef CALLS_H
#define CALLS_H

#include <stddef.h>

typedef struct {
    struct {
        size_t x, y;
        int type;
        void *host, *device, *array;
        size_t pitch;
    } from, to;
    size_t width, height;
} Copy2D;

void cuda_stand_in_configure(const char *settings);
double cuda_stand_in_count(const char *name);

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxSetCurrent(void *context);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamSynchronize(void *stream);
int cuStreamDestroy_v2(void *stream);
int cuMemAlloc_v2(void *result, size_t size);
int cuMemFree_v2(void *start);
int cuMemHostAlloc(void *result, size_t size, unsigned flags);
int cuMemFreeHost(void *start);
int cuMemHostRegister_v2(void *start, size_t size, unsigned flags);
int cuMemHostUnregister(void *start);
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, void *stream);
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, void *stream);
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size, void *stream);
int cuMemcpy2DAsync_v2(const Copy2D *copy, void *stream);

typedef int Gemm(void *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, const void *a, int lda,
                 const void *b, int ldb, const void *beta, void *c, int ldc);
typedef int RankK(void *handle, int triangle, int op, int n, int k, const void *alpha, const void *a, int lda,
                  const void *beta, void *c, int ldc);
typedef int Geam(void *handle, int op_a, int op_b, int m, int n, const void *alpha, const void *a, int lda,
                 const void *beta, const void *b, int ldb, void *c, int ldc);

int cublasCreate_v2(void **handle);
int cublasDestroy_v2(void *handle);
int cublasSetStream_v2(void *handle, void *stream);
Gemm cublasDgemm_v2;
RankK cublasDsyrk_v2, cublasZherk_v2;
Geam cublasDgeam, cublasZgeam;

#endif
