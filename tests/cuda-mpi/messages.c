/* messages direct|staged|either: exact results on 4 ranks under the stand-in for a GPU-aware MPI, and what MPI was given.
 *
 * With `direct`, operands on the device must travel as device addresses and never cross the link. With `staged`, MPI
 * must see no device address. `either` is for a GPU that may lack the room. Operands on the host never give it one. */
#include <cogemm.h>
#include <complex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"

enum { RANKS = 4, PADDING = 3, LARGEST = 256 };

typedef enum { ON_DEVICE, ON_HOST, MIXED } Placing;
typedef enum { DIRECT, STAGED, EITHER, ROUTES } Route;

/* `op_b` is 0 for C = alpha op(A) + beta C, and '=' for a product of A's (conjugate) transpose with A. */
typedef struct {
    const char *name, *plan;
    int type;
    char op_a, op_b;
    int m, n, k;
    double complex alpha, beta;
} Case;

static const Case cases[] = {
    {"the planner's choice", NULL, COGEMM_F64, 'N', 'N', 150, 130, 170, 1, 0},
    {"transposes", "2x2x1", COGEMM_F64, 'T', 'T', 61, 47, 83, 2, -1},
    {"conjugates", "4x1x1", COGEMM_C64, 'C', 'T', 53, 38, 29, 1 + 2 * I, I},
    {"split k", "1x1x4", COGEMM_F32, 'T', 'N', 37, 41, 203, -1, 3},
    {"split n and k", "1x2x2", COGEMM_C32, 'N', 'C', 45, 66, 90, I, 0},
    {"a Gram product", NULL, COGEMM_C64, 'C', '=', 48, 48, 250, 1, 0},
    {"redistribution", NULL, COGEMM_F64, 'N', 0, 140, 111, 0, 1, 0},
    {"a conjugate transpose", NULL, COGEMM_C32, 'C', 0, 77, 95, 0, 1, 0},
    {"a sum", NULL, COGEMM_C64, 'T', 0, 64, 59, 0, 2, 1 - I},
};

static int rank, failed;
static void *stream;

static void cuda(int status) {
    if (status) MPI_Abort(MPI_COMM_WORLD, status);
}

static int is_complex(int type) { return type == COGEMM_C32 || type == COGEMM_C64; }

static size_t size_of(int type) { return type == COGEMM_F32 ? 4 : type == COGEMM_C64 ? 16 : 8; }

static void store(int type, void *to, double complex value) {
    const float complex single = (float complex)value;
    memcpy(to, type == COGEMM_F32 || type == COGEMM_C32 ? (const void *)&single : &value, size_of(type));
}

static double complex load(int type, const void *from) {
    return type == COGEMM_F32   ? *(const float *)from
           : type == COGEMM_F64 ? *(const double *)from
           : type == COGEMM_C32 ? *(const float complex *)from
                                : *(const double complex *)from;
}

/* Element (i, j) of op(operand) before the call. Small integers keep every sum exact. */
static double complex entry(int type, int operand, char op, int64_t i, int64_t j) {
    if (op != 'N') return op == 'C' ? conj(entry(type, operand, 'N', j, i)) : entry(type, operand, 'N', j, i);
    int64_t mixed = (i * 7919 + j * 104729 + i * j + operand * 31) % 1009;
    return mixed % 7 - 3 + (is_complex(type) ? (mixed % 5 - 2) * I : 0);
}

static double complex result(const Case *c, int64_t i, int64_t j) {
    double complex sum = c->op_b ? 0 : entry(c->type, 0, c->op_a, i, j);
    for (int l = 0; l < c->k; l++)
        sum += entry(c->type, 0, c->op_a, i, l) * (c->op_b == '=' ? entry(c->type, 0, 'N', l, j) : entry(c->type, 1, c->op_b, l, j));
    return c->alpha * sum + c->beta * entry(c->type, 2, 'N', i, j);
}

typedef struct {
    cogemm_layout *layout;
    cogemm_matrix view;
    int64_t rows, cols, ld, row_index[LARGEST], col_index[LARGEST];
    size_t bytes;
    char *host, *device;
} Matrix;

static const double PADDED_WITH = 99;

/* Each operand has a layout of its own. An upload is only queued, so cogemm must follow the stream. */
static Matrix make(int type, int operand, char op, int rows, int cols, Placing placing) {
    static const int shapes[3][4] = {{8, 8, 2, 2}, {5, 16, 1, 4}, {12, 7, 4, 1}};
    const int *shape = shapes[operand];
    Matrix x = {0};
    cogemm_check(cogemm_layout_block_cyclic(op == 'N' ? rows : cols, op == 'N' ? cols : rows, shape[0], shape[1], shape[2],
                                            shape[3], 'R', &x.layout));
    cogemm_check(cogemm_local_shape(x.layout, rank, 0, &x.rows, &x.cols));
    if (x.rows && x.cols) cogemm_check(cogemm_local_indices(x.layout, rank, 0, x.row_index, x.col_index));
    x.ld = x.rows + PADDING, x.bytes = (x.ld * x.cols + 1) * size_of(type);
    x.host = malloc(x.bytes);
    for (int64_t j = 0; j < x.cols; j++)
        for (int64_t i = 0; i < x.ld; i++)
            store(type, x.host + (j * x.ld + i) * size_of(type),
                  i < x.rows ? entry(type, operand, 'N', x.row_index[i], x.col_index[j]) : PADDED_WITH);
    x.view = cogemm_view(x.layout, x.host, x.ld);
    if (placing == ON_HOST || (placing == MIXED && (rank == 0 || rank - 1 == operand))) return x;
    cuda(cuMemAlloc_v2(&x.device, x.bytes) || cuMemHostRegister_v2(x.host, x.bytes, 0));
    cuda(cuMemcpyHtoDAsync_v2(x.device, x.host, x.bytes, stream));
    x.view = cogemm_on_device(cogemm_view(x.layout, x.device, x.ld), stream);
    return x;
}

/* The number of wrong elements. Inputs and padding must be unchanged. */
static int check_and_free(const Case *c, int operand, Matrix *x) {
    int wrong = 0;
    if (x->device) {
        cuda(cuMemcpyDtoHAsync_v2(x->host, x->device, x->bytes, stream) || cuStreamSynchronize(stream));
        cuda(cuMemHostUnregister(x->host) || cuMemFree_v2(x->device));
    }
    for (int64_t j = 0; j < x->cols; j++)
        for (int64_t i = 0; i < x->ld; i++)
            wrong += load(c->type, x->host + (j * x->ld + i) * size_of(c->type)) !=
                     (i >= x->rows   ? PADDED_WITH
                      : operand == 2 ? result(c, x->row_index[i], x->col_index[j])
                                     : entry(c->type, operand, 'N', x->row_index[i], x->col_index[j]));
    free(x->host);
    cogemm_layout_destroy(x->layout);
    return wrong;
}

enum { DEVICE_POINTERS, HOST_POINTERS, LINK_BYTES, COUNTS };

static void add_counts(double *counts, int sign) {
    counts[DEVICE_POINTERS] += sign * cuda_stand_in_count("mpi_device_pointers");
    counts[HOST_POINTERS] += sign * cuda_stand_in_count("mpi_host_pointers");
    counts[LINK_BYTES] += sign * (cuda_stand_in_count("uploaded") + cuda_stand_in_count("downloaded"));
}

static int multiply(cogemm_context *context, const Case *c, char op_b, const void *alpha, cogemm_matrix a, cogemm_matrix b,
                    const void *beta, cogemm_matrix product) {
    if (is_complex(c->type))
        return (c->type == COGEMM_C32 ? cogemm_cgemm : cogemm_zgemm)(context, c->op_a, op_b, alpha, a, b, beta, product);
    if (c->type == COGEMM_F32) return cogemm_sgemm(context, c->op_a, op_b, crealf(c->alpha), a, b, crealf(c->beta), product);
    return cogemm_dgemm(context, c->op_a, op_b, creal(c->alpha), a, b, creal(c->beta), product);
}

static void run(cogemm_context *context, const Case *c, Placing placing, Route route) {
    int has_b = c->op_b && c->op_b != '=';
    Matrix x[3] = {make(c->type, 0, c->op_a, c->m, c->op_b ? c->k : c->n, placing),
                   make(c->type, 1, has_b ? c->op_b : 'N', c->k, c->n, has_b ? placing : ON_HOST),
                   make(c->type, 2, 'N', c->m, c->n, placing)};
    double complex alpha, beta;
    store(c->type, &alpha, c->alpha), store(c->type, &beta, c->beta);

    double own[COUNTS] = {0}, all[COUNTS];
    add_counts(own, -1);
    if (c->op_b) cogemm_check(multiply(context, c, has_b ? c->op_b : 'N', &alpha, x[0].view, x[has_b].view, &beta, x[2].view));
    else if (c->alpha == 1 && c->beta == 0) cogemm_check(cogemm_redistribute(context, c->type, c->op_a, x[0].view, x[2].view));
    else cogemm_check(cogemm_add(context, c->type, c->op_a, &alpha, x[0].view, &beta, x[2].view));
    add_counts(own, 1);
    MPI_Allreduce(own, all, COUNTS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    int only_host = !x[0].device && !x[1].device && !x[2].device, wrong = 0;
    for (int operand = 0; operand < 3; operand++) wrong += check_and_free(c, operand, &x[operand]);
    const char *fault = NULL;
    if (route == DIRECT && placing == ON_DEVICE && own[LINK_BYTES]) fault = "operands crossed the link";
    if (route == DIRECT && placing == ON_DEVICE && !all[DEVICE_POINTERS]) fault = "MPI was given no device address";
    if ((route == STAGED || only_host) && own[DEVICE_POINTERS]) fault = "MPI was given a device address";
    if (!all[DEVICE_POINTERS] && !all[HOST_POINTERS]) fault = "the MPI stand-in saw no message";
    if (wrong) fault = "wrong elements";
    static const char *const places[] = {"on the device", "on the host", "in both memories"};
    if (fault)
        failed = fprintf(stderr, "rank %d, %s %s: %s (%d wrong, %.0f device and %.0f host addresses, %.0f bytes over the link)\n",
                         rank, c->name, places[placing], fault, wrong, own[DEVICE_POINTERS], own[HOST_POINTERS], own[LINK_BYTES]);
}

int main(int argc, char **argv) {
    int ranks;
    void *gpu;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *const routes[ROUTES] = {"direct", "staged", "either"};
    Route route = 0;
    while (route < ROUTES && (argc != 2 || strcmp(argv[1], routes[route]))) route++;
    if (ranks != RANKS || route == ROUTES)
        fputs("usage: messages direct|staged|either, on 4 ranks\n", stderr), MPI_Abort(MPI_COMM_WORLD, 2);
    cuda(cuInit(0) || cuDevicePrimaryCtxRetain(&gpu, 0) || cuCtxSetCurrent(gpu) || cuStreamCreate(&stream, 1));

    for (const Case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        cogemm_options *options;
        cogemm_context *context;
        cogemm_check(cogemm_options_create(&options));
        if (c->plan) cogemm_check(cogemm_options_set(options, "plan", c->plan));
        cogemm_check(cogemm_context_create(MPI_COMM_WORLD, options, &context));
        /* In one context, so that a plan made for one place meets operands in another. */
        const Placing placings[] = {ON_HOST, ON_DEVICE, MIXED, ON_HOST, ON_DEVICE};
        for (int i = 0; i < 5; i++) run(context, c, placings[i], route);
        cogemm_context_destroy(context);
        cogemm_options_destroy(options);
    }
    cuda(cuStreamDestroy_v2(stream) || cuDevicePrimaryCtxRelease_v2(0));
    MPI_Finalize();
    return failed != 0;
}
