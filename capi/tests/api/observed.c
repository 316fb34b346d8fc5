/* The diagnostics raise no floating-point flag of their own, even on ranks that hold nothing. */
#include <fenv.h>

#include "harness.h"

enum { FAULTS = FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO };

#define QUIET(call) (OK(call), CHECK(!fetestexcept(FAULTS)))

/* Matrices of order 1 on rank 0. The results are in range, but the sums of a check of them need not be. */
static void calls_raise_no_flag(cogemm_context *context, double size) {
    cogemm_layout *layout;
    OK(cogemm_layout_block_cyclic(1, 1, 1, 1, 2, 2, 'R', &layout));
    double x = size, y = size;
    const cogemm_matrix a = cogemm_view(layout, &x, 1), c = cogemm_view(layout, &y, 1);
    const double one = 1;
    QUIET(cogemm_trsm(context, COGEMM_F64, 'L', 'L', 'N', 'U', &one, a, c));
    QUIET(cogemm_potrf(context, COGEMM_F64, 'L', a, NULL));
    QUIET(cogemm_trtri(context, COGEMM_F64, 'L', 'N', a, NULL));
    QUIET(cogemm_hegst(context, COGEMM_F64, 2, 'L', c, a));
    QUIET(cogemm_dgemm(context, 'N', 'N', 1, a, a, 0, c));
    QUIET(cogemm_dgemm(context, 'N', 'N', 0, a, a, 0, c));
    QUIET(cogemm_dgemm(context, 'N', 'N', 1, cogemm_sub(a, 0, 0, 0, 1), a, 0, cogemm_sub(c, 0, 0, 0, 1)));
    QUIET(cogemm_redistribute(context, COGEMM_F64, 'N', a, c));
    OK(cogemm_layout_destroy(layout));
}

void test_observed(void) {
    const char *settings[][2] = {{"verify", "on"}, {"summary", "on"}, {"trace", "trace.json"}, {"record", "calls.txt"}};
    cogemm_options *options;
    cogemm_context *context;
    OK(cogemm_options_create(&options));
    for (int i = 0; i < 4; i++) OK(cogemm_options_set(options, settings[i][0], settings[i][1]));
    OK(cogemm_context_create(MPI_COMM_WORLD, options, &context));
    feclearexcept(FAULTS);
    calls_raise_no_flag(context, 4);
    calls_raise_no_flag(context, 1e-300);
    calls_raise_no_flag(context, 1.7e308);

    /* The program's own flags stay. */
    feraiseexcept(FE_DIVBYZERO);
    matrix x = make_cyclic(COGEMM_F64, 4, 4, 2, 1);
    OK(cogemm_lauum(context, COGEMM_F64, 'L', view(&x)));
    CHECK(fetestexcept(FE_DIVBYZERO));
    free_matrix(&x);
    feclearexcept(FAULTS);
    QUIET(cogemm_context_destroy(context));
    OK(cogemm_options_destroy(options));
}
