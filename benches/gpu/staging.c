/* Times what an f64 product from pageable memory costs the host, beside a plain copy of its three matrices on as many
 * threads. The CUDA stand-in is dry, so the GPU and its link take no time. See docs/gpu.md.
 *
 *     staging ORDER THREADS... */
#include <cogemm.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each thread's copy goes through a buffer that is large enough for memcpy to store past the cache. */
enum { BUFFER = 64 << 20, TURNS = 7 };

static void require(int fact, const char *otherwise) {
    if (!fact) fprintf(stderr, "staging: %s\n", otherwise), MPI_Abort(MPI_COMM_WORLD, 2);
}

static char *touched(size_t bytes) {
    char *start = malloc(bytes);
    require(start != NULL, "out of memory");
    return memset(start, 1, bytes);
}

static int count(const char *word, long most) {
    char *end;
    long value = strtol(word, &end, 10);
    require(!*end && value > 0 && value <= most, "usage: staging ORDER THREADS..., up to 100000 and 1024");
    return (int)value;
}

/* A and B go into the buffers, and C comes out of them. */
static void copy(char *matrices[3], size_t bytes, char *buffers, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++)
        for (int x = 0; x < 3; x++)
            for (size_t at = bytes * thread / threads, end = bytes * (thread + 1) / threads; at < end; at += BUFFER) {
                char *ends[] = {matrices[x] + at, buffers + (size_t)thread * BUFFER};
                memcpy(ends[x < 2], ends[x == 2], end - at < BUFFER ? end - at : BUFFER);
            }
}

static void race(char *matrices[3], int order, const char *threads_text) {
    const size_t bytes = sizeof(double) * order * order;
    const int threads = count(threads_text, 1024);
    char *buffers = touched((size_t)threads * BUFFER);
    cogemm_options *options;
    cogemm_context *context;
    cogemm_layout *layout;
    cogemm_matrix views[3];
    cogemm_check(cogemm_options_create(&options));
    cogemm_check(cogemm_options_set(options, "device", "cuda"));
    cogemm_check(cogemm_options_set(options, "threads", threads_text));
    cogemm_check(cogemm_context_create(MPI_COMM_SELF, options, &context));
    cogemm_check(cogemm_layout_block_cyclic(order, order, 64, 64, 1, 1, 'R', &layout));
    for (int x = 0; x < 3; x++) views[x] = cogemm_view(layout, matrices[x], order);
    double staged = INFINITY, copied = INFINITY;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = MPI_Wtime();
        cogemm_check(cogemm_dgemm(context, 'N', 'N', 1, views[0], views[1], 0, views[2]));
        double middle = MPI_Wtime();
        copy(matrices, bytes, buffers, threads);
        staged = fmin(staged, middle - start), copied = fmin(copied, MPI_Wtime() - middle);
    }
    printf("| %d | %.1f | %.1f | %.2f |\n", threads, 3e-9 * bytes / staged, 3e-9 * bytes / copied, copied / staged);
    cogemm_layout_destroy(layout);
    cogemm_context_destroy(context);
    cogemm_options_destroy(options);
    free(buffers);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const int order = count(argc > 2 ? argv[1] : "", 100000);
    char *matrices[3];
    for (int x = 0; x < 3; x++) matrices[x] = touched(sizeof(double) * order * order);
    puts("| threads | staging, GB/s | a plain copy, GB/s | staging ÷ copy |\n|---|---|---|---|");
    for (int word = 2; word < argc; word++) race(matrices, order, argv[word]);
    for (int x = 0; x < 3; x++) free(matrices[x]);
    MPI_Finalize();
    return 0;
}
