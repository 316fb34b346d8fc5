/* Stand-ins for BLAS libraries, each with the thread controls of the real one and an untransposed dgemm.
 * At exit it prints the most threads that a large product would have started, and how many threads called one.
 *
 * OPENMP_OPENBLAS  follows OpenMP's count and not its own setter, as from OpenBLAS 0.3.22.
 * LOCKED_OPENBLAS  is serial, and may be called by several threads. UNLOCKED_OPENBLAS may not.
 * SMALL_OPENBLAS   was built for three threads, and like the real one ends the process if too many call it at once.
 * AOCL             follows OpenMP's count on a thread until its own setter is called there once.
 * FLEXIBLAS        passes products on to $BACKEND, and exports the controls of MKL and BLIS as well. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ARGUMENTS                                                                                                  \
    const char *transa, const char *transb, const int *m, const int *n, const int *k, const double *alpha,        \
        const double *a, const int *lda, const double *b, const int *ldb, const double *beta, double *c, const int *ldc

void sgemm_(void) { abort(); }
void cgemm_(void) { abort(); }
void zgemm_(void) { abort(); }

#ifdef FLEXIBLAS

static void *backend;
__attribute__((constructor)) static void load(void) { backend = dlopen(getenv("BACKEND"), RTLD_NOW | RTLD_LOCAL); }
int flexiblas_current_backend(char *name, size_t len) { return snprintf(name, len, "OPENBLAS-OPENMP"); }
int flexiblas_get_num_threads(void) { return 1; }
int MKL_Get_Max_Threads(void) { return 1; }
int bli_thread_get_num_threads(void) { return 1; }
void dgemm_(ARGUMENTS) {
    ((void (*)(ARGUMENTS))dlsym(backend, "dgemm_"))(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

#else

int omp_get_max_threads(void);

#ifdef AOCL
static _Thread_local long latched;
static int threads(void) { return latched ? latched : omp_get_max_threads(); }
long bli_thread_get_num_threads(void) { return threads(); }
void bli_thread_set_num_threads(long count) {
    latched = count;
    puts("blas: latched");
}
#else
#ifdef OPENMP_OPENBLAS
static int threads(void) { return omp_get_max_threads(); }
int openblas_get_parallel(void) { return 2; }
#elif defined SMALL_OPENBLAS
static int threads(void) { return 1; }
int openblas_get_parallel(void) { return 1; }
#else
static int threads(void) { return 1; }
int openblas_get_parallel(void) { return 0; }
#endif
#ifdef LOCKED_OPENBLAS
const char *openblas_get_config(void) { return "OpenBLAS 0.3.28 USE_LOCKING SINGLE_THREADED"; }
#elif defined SMALL_OPENBLAS
const char *openblas_get_config(void) { return "OpenBLAS 0.3.28 NO_AFFINITY SkylakeX MAX_THREADS=3"; }
#else
const char *openblas_get_config(void) { return "OpenBLAS 0.3.28"; }
#endif
const char *openblas_get_corename(void) { return "SkylakeX"; }
int openblas_get_num_threads(void) { return threads(); }
void openblas_set_num_threads(int count) { (void)count; }
#endif

static atomic_int widest, callers;

__attribute__((destructor)) static void report(void) {
    if (callers) printf("blas: %d wide, from %s\n", widest, callers > 1 ? "several threads" : "one thread");
}

void dgemm_(ARGUMENTS) {
    static _Thread_local int seen;
    if (*transa != 'N' || *transb != 'N') abort();
    if (!seen++) callers++;
    if (threads() > widest) widest = threads();
#ifdef SMALL_OPENBLAS
    static atomic_int inside;
    if (++inside > 3) abort();
    usleep(20000); /* The others get time to arrive, even on one core. */
    inside--;
#endif
    for (int j = 0; j < *n; j++) {
        double *out = &c[j * *ldc];
        for (int i = 0; i < *m; i++) out[i] = *beta == 0 ? 0 : *beta * out[i];
        for (int l = 0; l < *k; l++)
            for (int i = 0; i < *m; i++) out[i] += *alpha * a[l * *lda + i] * b[j * *ldb + l];
    }
}

#endif
