/* cogemm's workers serve all grids, follow the caller's floating-point mode, and end when they are released.
 * It runs on one rank, with COGEMM_THREADS=4. */
#define _GNU_SOURCE
#include <cogemm.h>
#include <fenv.h>
#include <float.h>
#include <string.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "calls.h"

enum { GRIDS = 60, THREADS = 4, N = 320 };

/* The system may list a thread for a moment after it has been joined. */
static void demand_workers(int wanted) {
    for (int tries = 0; tries < 1000 && workers() != wanted; tries++) usleep(1000);
    DEMAND(workers() == wanted, "there are %d workers, not %d", workers(), wanted);
}

static void grids_share_the_workers(void) {
    for (int round = 0; round < 3; round++) {
        int grids[GRIDS];
        const int count = round ? 2 : GRIDS;
        for (int i = 0; i < count; i++) checked_product(pdgemm_, grids[i] = row_grid(0, 1), N);
        demand_workers(THREADS);
        if (round == 0) cogemm_release();
        if (round == 1) cogemm_finalize();
        if (round < 2) demand_workers(0);
        for (int i = 0; i < count; i++) Cblacs_gridexit(grids[i]);
        demand_workers(0);
    }
}

/* Demands that each element of (left I) times a matrix full of `right` is what this thread computes. */
static void demand_the_callers_result(const Operands *x, const char *mode, volatile double left, double right) {
    double *a = x->a, *b = x->b, *c = x->c;
    for (int at = 0; at < N * N; at++) a[at] = at % (N + 1) ? 0 : left, b[at] = right;
    const double one = 1, zero = 0;
    const volatile double product = left * right;
    const int first = 1;
    pdgemm_("N", "N", &x->n, &x->n, &x->n, &one, a, &first, &first, x->desc, b, &first, &first, x->desc, &zero, c,
            &first, &first, x->desc);
    const double wanted = product;
    for (int at = 0; at < N * N; at++)
        DEMAND(!memcmp(&c[at], &wanted, sizeof wanted), "%s, element %d is %a, not %a", mode, at, c[at], wanted);
}

static void workers_follow_the_callers_mode(void) {
    const Operands x = operands(row_grid(0, 1), 'd', N);
    /* The workers start while overflow traps, and must not trap once the caller no longer does. */
    feenableexcept(FE_OVERFLOW);
    demand_the_callers_result(&x, "with traps", 2, 3);
    fedisableexcept(FE_OVERFLOW);
    demand_the_callers_result(&x, "without traps", DBL_MAX, 2);
    const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST};
    for (int i = 0; i < 3; i++) {
        fesetround(roundings[i]);
        demand_the_callers_result(&x, "after a change of rounding", 1 + DBL_EPSILON, 1 + DBL_EPSILON);
    }
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    demand_the_callers_result(&x, "under flush-to-zero", DBL_MIN, 0.3);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_OFF);
    demand_the_callers_result(&x, "after flush-to-zero", DBL_MIN, 0.3);
#endif
    demand_workers(THREADS);
    free_operands(x);
}

int main(int argc, char **argv) {
    start_mpi();
    DEMAND(argc == 2, "usage: pool grids|modes");
    if (!strcmp(argv[1], "grids")) grids_share_the_workers();
    else workers_follow_the_callers_mode();
    MPI_Finalize();
    demand_workers(0);
    return 0;
}
