/* pdgemr2d, pdtran and pdgeadd: C = op(A) + beta C, between two layouts. */
#include <stdlib.h>
#include <string.h>

#include "race.h"

static enum { COPY, TRANSPOSE, ADD } which;
static const char *const names[] = {"pdgemr2d_", "pdtran_", "pdgeadd_"};
static matrix a, c;
static int desc_a[9], desc_c[9];
static char op;
static double beta;
static routine move;
static double complex *probe, *expected;

static window whole_c(void) { return (window){&c, 'N', 0, 0, c.rows, c.cols}; }

static bool choose(const library *lib) {
    matrix_describe(&a, lib->contexts[0], desc_a);
    matrix_describe(&c, lib->contexts[1], desc_c);
    return (move = library_own(lib, names[which])) != NULL;
}

static void prepare(long call) {
    (void)call;
    matrix_fill(&c, 3);
}

static void run(long call) {
    (void)call;
    int one = 1;
    double alpha = 1;
    if (which == COPY)
        move(&c.rows, &c.cols, a.data, &one, &one, desc_a, c.data, &one, &one, desc_c, &desc_a[1]);
    else if (which == TRANSPOSE)
        move(&c.rows, &c.cols, &alpha, a.data, &one, &one, desc_a, &beta, c.data, &one, &one, desc_c);
    else
        move(&op, &c.rows, &c.cols, &alpha, a.data, &one, &one, desc_a, &beta, c.data, &one, &one, desc_c);
}

static bool is_right(void) {
    double complex *found = window_times(whole_c(), probe);
    bool right = true;
    for (int i = 0; i < c.rows; i++) right &= found[i] == expected[i];
    free(found);
    return right;
}

task move_task(const char *kind, const grid grids[2]) {
    which = !strcmp(kind, "gemr2d") ? COPY : !strcmp(kind, "tran") ? TRANSPOSE : ADD;
    if (which != COPY && grids[0].rows != grids[1].rows) die("only gemr2d works between two grids");
    op = which == COPY ? 'N' : which == TRANSPOSE ? 'T' : *text_argument("op", "N");
    beta = which == COPY ? 0 : number_argument("beta", 0);
    const int m = number_argument("m", 0), n = number_argument("n", m), block = number_argument("block", 64);

    a = matrix_new('d', op == 'N' ? m : n, op == 'N' ? n : m, number_argument("ablock", block), grids[0]);
    c = matrix_new('d', m, n, number_argument("cblock", block), grids[1]);
    matrix_fill(&a, 1);
    prepare(0);
    probe = probe_vector(n);
    expected = window_times((window){&a, op, 0, 0, m, n}, probe);
    double complex *cx = window_times(whole_c(), probe);
    for (int i = 0; i < m; i++) expected[i] += beta * cx[i];
    free(cx);
    return (task){8.0 * m * n, true, choose, prepare, run, is_right, .residual = NULL};
}
