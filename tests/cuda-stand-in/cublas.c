/* The GEMM calls of cuBLAS: checked when they are issued, computed by the host's BLAS when their turn comes. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>

#ifndef MAJOR_VERSION
#define MAJOR_VERSION 13
#endif

enum { BLAS_NOT_INITIALIZED = 1, BLAS_ALLOC_FAILED = 3, BLAS_INVALID_VALUE = 7, BLAS_EXECUTION_FAILED = 13 };

typedef struct Handle {
    struct Handle *next;
    Device *device;
    uint64_t context_id;
    Stream *stream;
} Handle;

static Handle *handles;

/* Like the real library, it registers exit handlers as its parts are first used. */
static bool shut_down;

static void shut(void) { shut_down = true; }

typedef void Gemm(const char *, const char *, const int *, const int *, const int *, const void *, const void *,
                  const int *, const void *, const int *, const void *, void *, const int *, size_t, size_t);
extern Gemm sgemm_, dgemm_, cgemm_, zgemm_;

static size_t element_size(char type) { return type == 's' ? 4 : type == 'z' ? 16 : 8; }

static Handle **link_to(const Handle *handle) {
    Handle **link = &handles;
    while (*link && *link != handle) link = &(*link)->next;
    if (shut_down) stand_in_violation(0, "called after cuBLAS's exit handlers");
    else if (*link && handle->context_id == stand_in_current()->id) return link;
    else stand_in_violation(0, "%p is not a cuBLAS handle of the current context", (const void *)handle);
    return NULL;
}

EXPORT int cublasGetProperty(int property, int *value) {
    *value = property == 0 ? MAJOR_VERSION : 0;
    return OK;
}

EXPORT int cublasCreate_v2(Handle **out) {
    ENTER_OR(NEEDS_CONTEXT | ALLOCATES, entry == OUT_OF_MEMORY ? BLAS_ALLOC_FAILED : BLAS_NOT_INITIALIZED);
    if (1000 * MAJOR_VERSION > settings.version) return BLAS_NOT_INITIALIZED;
    if (!counters.handles_created++) atexit(shut);
    counters.cublas_version = MAJOR_VERSION;
    Handle *handle = malloc(sizeof *handle);
    *handle = (Handle){.next = handles, .device = stand_in_current(), .context_id = stand_in_current()->id};
    *out = handles = handle;
    counters.handles++, handle->device->handles++, handle->device->objects++;
    return OK;
}

EXPORT int cublasDestroy_v2(Handle *handle) {
    ENTER_OR(NEEDS_CONTEXT | GIVES_BACK, BLAS_NOT_INITIALIZED);
    Handle **link = link_to(handle);
    if (!link) return BLAS_NOT_INITIALIZED;
    counters.device_syncs++;
    stand_in_synchronize_device();
    *link = handle->next;
    counters.handles--, handle->device->handles--, handle->device->objects--;
    free(handle);
    return OK;
}

EXPORT int cublasSetStream_v2(Handle *handle, Stream *stream) {
    ENTER_OR(NEEDS_CONTEXT, BLAS_NOT_INITIALIZED);
    if (!link_to(handle) || !stand_in_stream(stream)) return BLAS_INVALID_VALUE;
    handle->stream = stream;
    return OK;
}

static void run_gemm(const Work *work) {
    char type = work->gemm.type;
    Gemm *gemm = type == 's' ? sgemm_ : type == 'd' ? dgemm_ : type == 'c' ? cgemm_ : zgemm_;
    const Region *r = work->regions;
    int ld[3];
    for (int i = 0; i < 3; i++) ld[i] = (int)(r[i].pitch / element_size(type));
    gemm(&work->gemm.op_a, &work->gemm.op_b, &work->gemm.m, &work->gemm.n, &work->gemm.k, work->gemm.alpha, r[0].data,
         &ld[0], r[1].data, &ld[1], work->gemm.beta, r[2].data, &ld[2], 1, 1);
}

static int operand(Region *out, size_t size, const void *start, int ld, int op, int rows, int columns) {
    if (op < 0 || op > 2) return stand_in_violation(1, "operation %d", op);
    int stored_rows = op ? columns : rows, stored_columns = op ? rows : columns;
    if (rows < 0 || columns < 0 || ld < 1 || ld < stored_rows)
        return stand_in_violation(1, "%d x %d with leading dimension %d", stored_rows, stored_columns, ld);
    if ((uintptr_t)start % size) return stand_in_violation(1, "%p is not aligned to %zu bytes", start, size);
    return stand_in_region(out, true, start, (size_t)ld * size, (size_t)stored_rows * size, (size_t)stored_columns);
}

/* Each type and pair of operations has a kernel. Its first use in a context allocates, and waits for the device. */
static int load_kernel(Device *device, char type, int op_a, int op_b) {
    const char *types = "sdcz";
    uint64_t kernel = 1ull << (9 * (strchr(types, type) - types) + 3 * op_a + op_b);
    if (device->kernels & kernel) return OK;
    if (stand_in_allocation()) return BLAS_ALLOC_FAILED;
    if (!counters.kernels_loaded++) atexit(shut);
    stand_in_synchronize_device();
    device->kernels |= kernel;
    return OK;
}

static int enqueue_gemm(char type, Handle *handle, int op_a, int op_b, int m, int n, int k, const void *alpha,
                        const void *a, int lda, const void *b, int ldb, const void *beta, void *c, int ldc) {
    size_t size = element_size(type);
    Stream *stream = link_to(handle) ? stand_in_stream(handle->stream) : NULL;
    Work work = {.run = run_gemm};
    if (!stream || operand(&work.regions[0], size, a, lda, op_a, m, k) ||
        operand(&work.regions[1], size, b, ldb, op_b, k, n) || operand(&work.regions[2], size, c, ldc, 0, m, n))
        return BLAS_INVALID_VALUE;
    if ((uintptr_t)alpha % size || (uintptr_t)beta % size)
        return stand_in_violation(BLAS_INVALID_VALUE, "alpha or beta is not aligned to %zu bytes", size);
    if (load_kernel(handle->device, type, op_a, op_b)) return BLAS_ALLOC_FAILED;
    work.gemm.type = type, work.gemm.op_a = "NTC"[op_a], work.gemm.op_b = "NTC"[op_b];
    work.gemm.m = m, work.gemm.n = n, work.gemm.k = k;
    memcpy(work.gemm.alpha, alpha, size);
    memcpy(work.gemm.beta, beta, size);

    double seconds = (type == 'c' || type == 'z' ? 8.0 : 2.0) * m * n * k / settings.flops;
    if (type == 's' || type == 'c') seconds /= settings.f32_gain;
    counters.gemms++;
    counters.compute_seconds += seconds;
    counters.devices_used = (unsigned)counters.devices_used | 1u << handle->device->ordinal;
    stand_in_enqueue(stream, work, COMPUTE_ENGINE, 5e-6 + seconds);
    return OK;
}

#define GEMM(name, type)                                                                                               \
    EXPORT int name(Handle *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, const void *a,         \
                    int lda, const void *b, int ldb, const void *beta, void *c, int ldc) {                             \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        return enqueue_gemm(type, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                   \
    }

GEMM(cublasSgemm_v2, 's')
GEMM(cublasDgemm_v2, 'd')
GEMM(cublasCgemm_v2, 'c')
GEMM(cublasZgemm_v2, 'z')

/* Enough of cublasXt for gpu-check to run: it multiplies host memory at once. */
static int xt_handle;

EXPORT int cublasXtCreate(int **handle) { return *handle = &xt_handle, OK; }

EXPORT int cublasXtDestroy(int *handle) { return handle == &xt_handle ? OK : BLAS_NOT_INITIALIZED; }

EXPORT int cublasXtDeviceSelect(int *handle, int count, const int *ordinals) {
    return handle == &xt_handle && count == 1 && ordinals[0] < settings.devices ? OK : BLAS_INVALID_VALUE;
}

EXPORT int cublasXtSetBlockDim(int *handle, int block) { return handle == &xt_handle && block > 0 ? OK : BLAS_INVALID_VALUE; }

EXPORT int cublasXtDgemm(int *handle, int op_a, int op_b, size_t m, size_t n, size_t k, const double *alpha,
                         const double *a, size_t lda, const double *b, size_t ldb, const double *beta, double *c,
                         size_t ldc) {
    if (handle != &xt_handle) return BLAS_NOT_INITIALIZED;
    const int size[] = {(int)m, (int)n, (int)k}, ld[] = {(int)lda, (int)ldb, (int)ldc};
    dgemm_(&"NTC"[op_a], &"NTC"[op_b], &size[0], &size[1], &size[2], alpha, a, &ld[0], b, &ld[1], beta, c, &ld[2], 1, 1);
    return OK;
}
