/* The calls of cuBLAS: checked when they are issued, and computed when their turn comes. */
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

static int check_shape(int ld, int op, int rows, int columns) {
    if (op < 0 || op > 2) return stand_in_violation(1, "operation %d", op);
    int stored_rows = op ? columns : rows, stored_columns = op ? rows : columns;
    if (rows < 0 || columns < 0 || ld < 1 || ld < stored_rows)
        return stand_in_violation(1, "%d x %d with leading dimension %d", stored_rows, stored_columns, ld);
    return OK;
}

/* Operand `index` of the work, which is `rows` x `columns` after `op`. */
static int operand(Work *work, int index, const void *start, int ld, int op, int rows, int columns) {
    size_t size = element_size(work->call.type);
    if (check_shape(ld, op, rows, columns)) return 1;
    if ((uintptr_t)start % size) return stand_in_violation(1, "%p is not aligned to %zu bytes", start, size);
    bool mapped = work->call.routine == GEAM && stand_in_is_pinned(start);
    return stand_in_region(&work->regions[index], !mapped, start, (size_t)ld * size, (size_t)(op ? columns : rows) * size,
                           (size_t)(op ? rows : columns));
}

static int take_scalars(Call *call, const void *alpha, const void *beta) {
    size_t size = element_size(call->type) / (call->routine == HERK ? 2 : 1);
    if (!alpha || !beta) return stand_in_violation(1, "alpha or beta is null");
    if ((uintptr_t)alpha % size || (uintptr_t)beta % size)
        return stand_in_violation(1, "alpha or beta is not aligned to %zu bytes", size);
    memcpy(call->alpha, alpha, size);
    memcpy(call->beta, beta, size);
    return OK;
}

static int check_apart(const Work *work, int input) {
    if (!stand_in_overlap(&work->regions[input], &work->regions[2])) return OK;
    return stand_in_violation(1, "C overlaps %c", "AB"[input]);
}

/* Each routine, type and pair of operations has a kernel. Its first use in a context allocates, and waits for the device. */
static int load_kernel(Device *device, const Call *call, int op_a, int op_b) {
    const char *types = "sdcz";
    if (call->side) op_b = call->side == 'R';
    uint64_t kernel = 1ull << (9 * (strchr(types, call->type) - types) + 3 * op_a + op_b);
    if (device->kernels[call->routine] & kernel) return OK;
    if (stand_in_allocation()) return BLAS_ALLOC_FAILED;
    if (!counters.kernels_loaded++) atexit(shut);
    stand_in_synchronize_device();
    device->kernels[call->routine] |= kernel;
    return OK;
}

static int launch(Stream *stream, Work work, int op_a, int op_b) {
    Routine routine = work.call.routine;
    if (load_kernel(stream->device, &work.call, op_a, op_b)) return BLAS_ALLOC_FAILED;
    work.run = run_call;
    work.call.op_a = "NTC"[op_a], work.call.op_b = (routine == GEMM || routine == GEAM ? "NTC" : "LU")[op_b];
    double *counts[] = {&counters.gemms, &counters.syrks,       &counters.syrks,
                        &counters.geams, &counters.triangulars, &counters.triangulars};
    *counts[routine] += 1;
    counters.devices_used = (unsigned)counters.devices_used | 1u << stream->device->ordinal;
    for (int i = 0; i < 3; i++)
        if (work.regions[i].block && work.regions[i].block->kind != DEVICE_MEMORY)
            stand_in_cross_link(&work, &work.regions[i], i < 2);
    stand_in_enqueue(stream, work, COMPUTE_ENGINE);
    return OK;
}

static Stream *stream_of(const Handle *handle) { return link_to(handle) ? stand_in_stream(handle->stream) : NULL; }

static int gemm(char type, Handle *handle, int op_a, int op_b, int m, int n, int k, const void *alpha, const void *a,
                int lda, const void *b, int ldb, const void *beta, void *c, int ldc) {
    Stream *stream = stream_of(handle);
    Work work = {.call = {.routine = GEMM, .type = type, .m = m, .n = n, .k = k}};
    if (!stream || take_scalars(&work.call, alpha, beta) || operand(&work, 0, a, lda, op_a, m, k) ||
        operand(&work, 1, b, ldb, op_b, k, n) || operand(&work, 2, c, ldc, 0, m, n))
        return BLAS_INVALID_VALUE;
    return launch(stream, work, op_a, op_b);
}

static int rank_k(Routine routine, char type, Handle *handle, int triangle, int op, int n, int k, const void *alpha,
                  const void *a, int lda, const void *beta, void *c, int ldc) {
    Stream *stream = stream_of(handle);
    Work work = {.call = {.routine = routine, .type = type, .m = n, .n = n, .k = k}};
    if (!stream || take_scalars(&work.call, alpha, beta) || operand(&work, 0, a, lda, op, n, k) ||
        operand(&work, 2, c, ldc, 0, n, n) || check_apart(&work, 0))
        return BLAS_INVALID_VALUE;
    if (triangle != 0 && triangle != 1) return stand_in_violation(BLAS_INVALID_VALUE, "fill mode %d", triangle);
    if ((type == 'c' || type == 'z') && op == (routine == HERK ? 1 : 2))
        return stand_in_violation(BLAS_INVALID_VALUE, "operation %d has no meaning for this routine", op);
    return launch(stream, work, op, triangle);
}

static int triangular(Routine routine, char type, Handle *handle, int side, int triangle, int op, int diag, int m, int n,
                      const void *alpha, const void *a, int lda, void *b, int ldb) {
    if ((side | triangle | diag) & ~1)
        return stand_in_violation(BLAS_INVALID_VALUE, "side %d, fill mode %d, diagonal %d", side, triangle, diag);
    Stream *stream = stream_of(handle);
    int k = side ? n : m;
    Work work = {.call = {.routine = routine, .type = type, .m = m, .n = n, .k = k, .side = "LR"[side], .diag = "NU"[diag]}};
    if (!stream || take_scalars(&work.call, alpha, alpha) || operand(&work, 0, a, lda, op, k, k) ||
        operand(&work, 2, b, ldb, 0, m, n) || check_apart(&work, 0))
        return BLAS_INVALID_VALUE;
    return launch(stream, work, op, triangle);
}

/* An input with a factor of 0 is not read. One that is C itself must be laid out as C is; any other lies apart. */
static int summand(Work *work, int index, const void *factor, const void *start, int ld, int op, const void *c, int ldc) {
    const Call *call = &work->call;
    if (start == c && (op || ld != ldc))
        return stand_in_violation(1, "%c is C, but is transposed or has another leading dimension", "AB"[index]);
    if (is_zero(call->type, factor)) return check_shape(ld, op, call->m, call->n);
    return operand(work, index, start, ld, op, call->m, call->n) || (start != c && check_apart(work, index));
}

static int geam(char type, Handle *handle, int op_a, int op_b, int m, int n, const void *alpha, const void *a, int lda,
                const void *beta, const void *b, int ldb, void *c, int ldc) {
    Stream *stream = stream_of(handle);
    Work work = {.call = {.routine = GEAM, .type = type, .m = m, .n = n}};
    if (!stream || take_scalars(&work.call, alpha, beta) || operand(&work, 2, c, ldc, 0, m, n) ||
        summand(&work, 0, alpha, a, lda, op_a, c, ldc) || summand(&work, 1, beta, b, ldb, op_b, c, ldc))
        return BLAS_INVALID_VALUE;
    return launch(stream, work, op_a, op_b);
}

#define DEFINE_RANK_K(name, routine, type)                                                                             \
    EXPORT int name(Handle *handle, int triangle, int op, int n, int k, const void *alpha, const void *a, int lda,     \
                    const void *beta, void *c, int ldc) {                                                              \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        return rank_k(routine, type, handle, triangle, op, n, k, alpha, a, lda, beta, c, ldc);                         \
    }

#define DEFINE_ROUTINES(letter, type)                                                                                  \
    EXPORT int cublas##letter##gemm_v2(Handle *handle, int op_a, int op_b, int m, int n, int k, const void *alpha,     \
                                       const void *a, int lda, const void *b, int ldb, const void *beta, void *c,      \
                                       int ldc) {                                                                      \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        return gemm(type, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                           \
    }                                                                                                                  \
    EXPORT int cublas##letter##geam(Handle *handle, int op_a, int op_b, int m, int n, const void *alpha,               \
                                    const void *a, int lda, const void *beta, const void *b, int ldb, void *c,         \
                                    int ldc) {                                                                         \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        return geam(type, handle, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc);                              \
    }                                                                                                                  \
    EXPORT int cublas##letter##trsm_v2(Handle *handle, int side, int triangle, int op, int diag, int m, int n,         \
                                       const void *alpha, const void *a, int lda, void *b, int ldb) {                  \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        return triangular(TRSM, type, handle, side, triangle, op, diag, m, n, alpha, a, lda, b, ldb);                  \
    }                                                                                                                  \
    EXPORT int cublas##letter##trmm_v2(Handle *handle, int side, int triangle, int op, int diag, int m, int n,         \
                                       const void *alpha, const void *a, int lda, const void *b, int ldb, void *c,     \
                                       int ldc) {                                                                      \
        ENTER_OR(NEEDS_CONTEXT, BLAS_EXECUTION_FAILED);                                                                \
        if (b != c || ldb != ldc) return stand_in_violation(BLAS_INVALID_VALUE, "the stand-in's trmm is in place");    \
        return triangular(TRMM, type, handle, side, triangle, op, diag, m, n, alpha, a, lda, c, ldc);                  \
    }                                                                                                                  \
    DEFINE_RANK_K(cublas##letter##syrk_v2, SYRK, type)

DEFINE_ROUTINES(S, 's')
DEFINE_ROUTINES(D, 'd')
DEFINE_ROUTINES(C, 'c')
DEFINE_ROUTINES(Z, 'z')
DEFINE_RANK_K(cublasCherk_v2, HERK, 'c')
DEFINE_RANK_K(cublasZherk_v2, HERK, 'z')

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
    run_call(&(Work){.regions = {{.data = (char *)a, .pitch = 8 * lda}, {.data = (char *)b, .pitch = 8 * ldb},
                                 {.data = (char *)c, .pitch = 8 * ldc}},
                     .call = {GEMM, 'd', "NTC"[op_a], "NTC"[op_b], (int)m, (int)n, (int)k, {*alpha}, {*beta}, 0, 0}});
    return OK;
}
