/* Prints the TFLOP/s of f64 products on the CUDA stand-in's simulated clock. See docs/stand-in.md.
 *
 *     simulate squares [SIZE...]   on one rank: the rows of the table that gpu-check measures on a real GPU
 *     simulate gram ROWS COLUMNS   A^T A from pageable memory, on ranks of 4 threads that share one card
 *
 * CUDA_STAND_IN adds settings. Nothing is computed, and all of a matrix's addresses lead to the same few pages. */
#define _GNU_SOURCE
#include <cogemm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

enum { PAGES = 2 << 20, GRAM_THREADS = 4, GRAM_BLOCK = 32 };

static int rank, ranks;

static void require(int fact, const char *otherwise) {
    if (!fact) fprintf(stderr, "simulate: %s\n", otherwise), MPI_Abort(MPI_COMM_WORLD, 2);
}

static void cuda(int status) { require(!status, "the stand-in refused a call"); }

static void restart_clock(int threads) {
    char *settings, *more = getenv("CUDA_STAND_IN");
    require(asprintf(&settings, "dry=1 sharers=%d threads=%d %s", ranks, threads, more ? more : "") > 0, "out of memory");
    cuda_stand_in_configure(settings);
    free(settings);
}

static double over_ranks(double value, MPI_Op op) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    return value;
}

typedef struct {
    cogemm_layout *layout;
    cogemm_matrix view;
    char *start;
    size_t bytes;
} Mirage;

/* A matrix whose rows are dealt over the ranks. */
static Mirage mirage(int64_t rows, int64_t columns) {
    Mirage matrix;
    cogemm_check(cogemm_layout_block_cyclic(rows, columns, GRAM_BLOCK, GRAM_BLOCK, ranks, 1, 'R', &matrix.layout));
    cogemm_check(cogemm_local_shape(matrix.layout, rank, 0, &rows, &columns));
    matrix.bytes = ((size_t)(rows * columns) * sizeof(double) / PAGES + 1) * PAGES;
    matrix.start = mmap(NULL, matrix.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int file = memfd_create("mirage", 0);
    require(matrix.start != MAP_FAILED && file >= 0 && !ftruncate(file, PAGES), "cannot map a matrix");
    for (char *at = matrix.start; at < matrix.start + matrix.bytes; at += PAGES)
        require(mmap(at, PAGES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) == at,
                "cannot map a matrix: it needs more mappings than vm.max_map_count allows");
    close(file);
    matrix.view = cogemm_view(matrix.layout, matrix.start, rows ? rows : 1);
    return matrix;
}

static void dispel(Mirage matrix) {
    munmap(matrix.start, matrix.bytes);
    cogemm_layout_destroy(matrix.layout);
}

/* The seconds of a context's second call, since the first also sets it up. */
static double multiply(int threads, char op_a, Mirage a, Mirage b, Mirage c) {
    cogemm_options *options;
    cogemm_context *context;
    char count[16];
    snprintf(count, sizeof count, "%d", threads);
    cogemm_check(cogemm_options_create(&options));
    cogemm_check(cogemm_options_set(options, "device", "cuda"));
    cogemm_check(cogemm_options_set(options, "threads", count));
    restart_clock(threads);
    cogemm_check(cogemm_context_create(MPI_COMM_WORLD, options, &context));
    for (int call = 0; call < 2; call++) {
        restart_clock(threads);
        cogemm_check(cogemm_dgemm(context, op_a, 'N', 1, a.view, b.view, 0, c.view));
    }
    double seconds = over_ranks(cuda_stand_in_count("seconds"), MPI_MAX);
    cogemm_context_destroy(context);
    cogemm_options_destroy(options);
    return seconds;
}

static double resident(int n) {
    const double one = 1, zero = 0;
    void *blas, *x[3];
    restart_clock(1);
    cuda(cublasCreate_v2(&blas));
    for (int i = 0; i < 3; i++) cuda(cuMemAlloc_v2(&x[i], sizeof one * n * n));
    restart_clock(1);
    cuda(cublasDgemm_v2(blas, 0, 0, n, n, n, &one, x[0], n, x[1], n, &zero, x[2], n));
    cuda(cuStreamSynchronize(NULL));
    double seconds = cuda_stand_in_count("seconds");
    for (int i = 0; i < 3; i++) cuda(cuMemFree_v2(x[i]));
    cuda(cublasDestroy_v2(blas));
    return seconds;
}

static void square(int n) {
    Mirage x[] = {mirage(n, n), mirage(n, n), mirage(n, n)};
    const double work = 2e-12 * n * n * n;
    printf("| %d |", n);
    for (int threads = 1; threads <= 16; threads *= 4) printf(" %.2f |", work / multiply(threads, 'N', x[0], x[1], x[2]));
    for (int i = 0; i < 3; i++) cuda(cuMemHostRegister_v2(x[i].start, x[i].bytes, 0));
    printf(" %.2f |", work / multiply(1, 'N', x[0], x[1], x[2]));
    for (int i = 0; i < 3; i++) cuda(cuMemHostUnregister(x[i].start)), dispel(x[i]);
    printf(" %.2f |\n", work / resident(n));
    fflush(stdout);
}

static void gram(int k, int n) {
    Mirage a = mirage(k, n), c = mirage(n, n);
    double rate = 2e-12 * n * n * k / multiply(GRAM_THREADS, 'T', a, a, c);
    double crossed = over_ranks(cuda_stand_in_count("uploaded") + cuda_stand_in_count("downloaded"), MPI_SUM);
    if (!rank)
        printf("A^T A of %d x %d on %d rank(s) of %d threads: %.1f simulated TFLOP/s as a full product, with free messages;"
               " the link carries %.2f times A and C\n", k, n, ranks, GRAM_THREADS, rate, crossed / (8.0 * n * (k + n)));
    dispel(a), dispel(c);
}

static int size(const char *word) {
    char *end;
    long value = strtol(word, &end, 10);
    require(!*end && value > 0 && value <= 1 << 30, "a size is a whole number from 1 to 2^30");
    return (int)value;
}

int main(int argc, char **argv) {
    void *gpu;
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    cuda(cuInit(0) || cuDevicePrimaryCtxRetain(&gpu, 0) || cuCtxSetCurrent(gpu));
    if (argc == 4 && !strcmp(argv[1], "gram")) {
        gram(size(argv[2]), size(argv[3]));
    } else {
        require(argc > 1 && !strcmp(argv[1], "squares") && ranks == 1,
                "usage: simulate squares [SIZE...] on one rank, or simulate gram ROWS COLUMNS");
        puts("| simulated TFLOP/s | pageable: 1 thread | 4 threads | 16 threads | pinned | cuBLAS on resident data |");
        puts("|---|---|---|---|---|---|");
        for (int i = 2; i < argc; i++) square(size(argv[i]));
        for (int n = 2048; argc == 2 && n <= 32768; n *= 2) square(n);
    }
    cuda(cuDevicePrimaryCtxRelease_v2(0));
    return MPI_Finalize();
}
