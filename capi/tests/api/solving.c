/* Level 3, the Cholesky family, and what else a solver needs, against plain loops on a gathered copy. */
#include <math.h>
#include <string.h>

#include "harness.h"

enum { N = 7, LD = N + 2, Z = COGEMM_C64 };

static cogemm_context *context;

/* A whole matrix; at[j][i] is its element (i, j). */
typedef struct {
    double complex at[N][LD];
} dense;

#define EACH(i, j) for (int j = 0; j < N; j++) for (int i = 0; i < N; i++)

static dense gathered(const matrix *x) {
    dense whole = {{{0}}};
    OK(cogemm_gather(context, Z, view(x), 2, rank == 2 ? whole.at : NULL, rank == 2 ? LD : -1));
    MPI_Bcast(&whole, sizeof whole, MPI_BYTE, 2, MPI_COMM_WORLD);
    return whole;
}

static matrix scattered(dense whole, int block) {
    const matrix x = make_cyclic(Z, N, N, block, 0);
    OK(cogemm_scatter(context, Z, 1, rank == 1 ? whole.at : NULL, LD, view(&x)));
    return x;
}

static dense some(int seed) {
    matrix x = make_cyclic(Z, N, N, 2, seed);
    const dense whole = gathered(&x);
    free_matrix(&x);
    return whole;
}

static dense turned(dense x, char op) {
    dense y = x;
    EACH(i, j) y.at[j][i] = op == 'N' ? x.at[j][i] : op == 'T' ? x.at[i][j] : conj(x.at[i][j]);
    return y;
}

/* alpha x y + beta z */
static dense times(double complex alpha, dense x, dense y, double complex beta, dense z) {
    EACH(i, j) {
        z.at[j][i] *= beta;
        for (int l = 0; l < N; l++) z.at[j][i] += alpha * x.at[l][i] * y.at[j][l];
    }
    return z;
}

static dense product_of(dense x, dense y) { return times(1, x, y, 0, x); }

/* The lower triangle of x, with the strict upper one of y. */
static dense joined(dense x, dense y) {
    EACH(i, j) if (i < j) x.at[j][i] = y.at[j][i];
    return x;
}

static dense with_diagonal(dense x, double value) {
    for (int i = 0; i < N; i++) x.at[i][i] = value;
    return x;
}

static bool is_near(dense x, dense y) {
    bool near = true;
    EACH(i, j) near &= cabs(x.at[j][i] - y.at[j][i]) <= 1e-9;
    return near;
}

/* Makes the call on views a, b and c of these three, and gives what c holds then. */
#define AFTER(x, y, z, call, result)                                           \
    do {                                                                       \
        matrix held[3] = {scattered(x, 2), scattered(y, 3), scattered(z, 1)};  \
        const cogemm_matrix a = view(held), b = view(held + 1), c = view(held + 2); \
        (void)a, (void)b;                                                      \
        call;                                                                  \
        result = gathered(held + 2);                                           \
        for (int i = 0; i < 3; i++) free_matrix(held + i);                     \
    } while (0)

#define GIVES(x, y, z, call, wanted)      \
    do {                                  \
        dense found;                      \
        AFTER(x, y, z, OK(call), found);  \
        CHECK(is_near(found, wanted));    \
    } while (0)

static const dense zeros;

static void level_3_follows_its_formulas_and_leaves_the_other_triangle(void) {
    const dense x = with_diagonal(some(1), 9), y = some(2), z = with_diagonal(some(3), 2), lower = joined(x, zeros);
    const double complex alpha = 2 - I, beta = -3 + 2 * I, one = 1;
    CHECK(!is_near(x, y));
    GIVES(x, y, z, cogemm_add(context, Z, 'C', &alpha, a, &beta, c), times(alpha, turned(x, 'C'), with_diagonal(zeros, 1), beta, z));
    GIVES(x, y, z, cogemm_symm(context, Z, 'L', 'L', &alpha, a, b, &beta, c), times(alpha, joined(x, turned(x, 'T')), y, beta, z));
    GIVES(x, y, z, cogemm_hemm(context, Z, 'r', 'u', &alpha, a, b, &beta, c), times(alpha, y, joined(turned(x, 'C'), x), beta, z));
    GIVES(x, y, z, cogemm_syrk(context, Z, 'L', 'T', &alpha, a, &beta, c), joined(times(alpha, turned(x, 'T'), x, beta, z), z));
    GIVES(x, y, z, cogemm_herk(context, Z, 'L', 'N', 2, a, -3, c), joined(times(2, x, turned(x, 'C'), -3, z), z));
    GIVES(x, y, z, cogemm_syr2k(context, Z, 'L', 'N', &alpha, a, b, &beta, c),
          joined(times(alpha, x, turned(y, 'T'), 1, times(alpha, y, turned(x, 'T'), beta, z)), z));
    GIVES(x, y, z, cogemm_her2k(context, Z, 'L', 'C', &alpha, a, b, -3, c),
          joined(times(alpha, turned(x, 'C'), y, 1, times(conj(alpha), turned(y, 'C'), x, -3, z)), z));
    GIVES(x, y, z, cogemm_trmm(context, Z, 'R', 'L', 'C', 'U', &alpha, a, c),
          times(alpha, z, turned(with_diagonal(lower, 1), 'C'), 0, z));
    GIVES(x, y, product_of(turned(lower, 'T'), z), cogemm_trsm(context, Z, 'L', 'L', 'T', 'N', &one, a, c), z);
}

static void the_cholesky_family_undoes_what_products_do(void) {
    const dense rest = some(2), l = joined(with_diagonal(some(1), 9), zeros), lh = turned(l, 'C');
    const dense unit = with_diagonal(zeros, 1), h = with_diagonal(joined(rest, turned(rest, 'C')), 3);
    int64_t order = -1;
    dense inverse;
    GIVES(l, l, joined(product_of(l, lh), rest), cogemm_potrf(context, Z, 'L', c, &order), joined(l, rest));
    CHECK(order == 0);
    GIVES(l, l, joined(l, rest), cogemm_lauum(context, Z, 'L', c), joined(product_of(lh, l), rest));
    AFTER(l, l, lh, OK(cogemm_trtri(context, Z, 'U', 'N', c, NULL)), inverse);
    CHECK(is_near(product_of(inverse, lh), unit));
    GIVES(l, l, l, cogemm_potri(context, Z, 'L', c, NULL), joined(product_of(inverse, turned(inverse, 'C')), zeros));
    GIVES(l, l, h, cogemm_hegst(context, Z, 3, 'L', c, b), joined(product_of(product_of(lh, h), l), h));
    GIVES(l, l, joined(product_of(product_of(l, h), lh), h), cogemm_hegst(context, Z, 1, 'L', c, b), h);

    dense flawed = unit, left;
    flawed.at[4][4] = 0;
    AFTER(l, l, flawed, FAILS(cogemm_potrf(context, Z, 'U', c, &order), COGEMM_ERROR_NOT_POSITIVE_DEFINITE, "5"), left);
    CHECK(order == 5);
    AFTER(l, l, flawed, FAILS(cogemm_potri(context, Z, 'L', c, &order), COGEMM_ERROR_SINGULAR, "5"), left);
    CHECK(order == 5 && is_near(left, flawed));
}

static void from_table(int64_t row, int64_t col, void *value, void *data) {
    *(double complex *)value = ((const dense *)data)->at[col][row];
}

static void a_filled_matrix_has_its_trace_norm_and_dot_product(void) {
    dense x = some(1), y = some(2), filled;
    double complex trace = 0, dot = 0, found[2];
    double squares = 0, norm;
    EACH(i, j) {
        trace += i == j ? x.at[j][i] : 0;
        dot += conj(x.at[j][i]) * y.at[j][i];
        squares += creal(conj(x.at[j][i]) * x.at[j][i]);
    }
    AFTER(y, y, zeros, {
        OK(cogemm_fill(context, Z, c, from_table, &x));
        OK(cogemm_trace(context, Z, c, found));
        OK(cogemm_dot(context, Z, c, b, found + 1));
        OK(cogemm_norm(context, Z, c, &norm));
    }, filled);
    CHECK(is_near(filled, x) && found[0] == trace && found[1] == dot && norm == sqrt(squares));
}

static void a_fault_on_one_rank_reaches_all_and_changes_nothing(void) {
    matrix x = make_cyclic(Z, N, N, 2, 1), y = make_cyclic(Z, N, N, 3, 2);
    const cogemm_matrix a = view(&x), c = view(&y), narrow = cogemm_sub(a, 0, 0, N, N - (rank == 3));
    const double complex one = 1;
    double complex number;
    dense whole;
    REFUSED(cogemm_symm(context, Z, rank == 1 ? 'U' : 'L', 'L', &one, a, a, &one, c), "side: on rank 1, 'U' is not 'L' or 'R'");
    REFUSED(cogemm_hemm(context, Z, 'L', 'L', &one, a, narrow, &one, c), "b: on rank 3, it is 7 x 6, but must be 7 x 7");
    REFUSED(cogemm_syrk(context, Z, 'L', 'C', &one, a, &one, c), "'C' is not 'N' or 'T'");
    REFUSED(cogemm_herk(context, Z, 'L', 'C', 1, narrow, 1, c), "argument c: on rank 3");
    REFUSED(cogemm_trsm(context, Z, 'L', 'L', 'N', 'N', rank == 2 ? NULL : &one, a, c), "alpha: on rank 2");
    REFUSED(cogemm_trtri(context, rank ? Z : 9, 'L', 'N', c, NULL), "argument type");
    REFUSED(cogemm_potrf(context, Z, 'L', narrow, NULL), "argument a: on rank 3");
    REFUSED(cogemm_hegst(context, Z, 4, 'L', c, a), "form");
    REFUSED(cogemm_trace(context, Z, narrow, &number), "argument a: on rank 3");
    REFUSED(cogemm_dot(context, Z, a, c, rank == 1 ? NULL : &number), "dot: on rank 1");
    REFUSED(cogemm_gather(context, Z, a, 4, whole.at, LD), "root");
    REFUSED(cogemm_scatter(context, Z, 2, whole.at, N - 1, c), "whole: on rank 2, the leading dimension");
    REFUSED(cogemm_scale_rows(context, Z, whole.at, N - (rank == 2), c), "factors: on rank 2, it has 6 numbers, but the matrix has 7 rows");
    REFUSED(cogemm_scale_columns(context, Z, rank == 1 ? NULL : whole.at, N, c), "factors: on rank 1, the pointer is null");
    REFUSED(cogemm_column_norms(context, Z, 'N', narrow, (double[N]){0}, N), "norms: on rank 3");
    REFUSED(cogemm_diagonal(context, Z, a, whole.at, rank ? N : -1), "diagonal: on rank 0");
    REFUSED(cogemm_add_identity(context, Z, rank == 3 ? NULL : &one, c), "alpha: on rank 3");
    REFUSED(cogemm_mirror(context, Z, 'L', rank == 1 ? 'N' : 'C', c), "trans: on rank 1, 'N' is not 'T' or 'C'");
    REFUSED(cogemm_mirror(context, Z, 'L', 'C', narrow), "argument a: on rank 3");
    REFUSED(cogemm_fill(context, Z, c, NULL, NULL), "element");
    CHECK(is_unchanged(&x) && is_unchanged(&y));
    free_matrix(&x), free_matrix(&y);
}

static void ready_made_layouts_give_each_rank_what_the_header_says(void) {
    cogemm_layout *layouts[5];
    const int64_t on_rank_2[5][2] = {{3, 5}, {10, 1}, {10, 5}, {6, 2}, {10, 1}};
    OK(cogemm_layout_row_slabs(10, 5, 4, layouts));
    OK(cogemm_layout_column_slabs(10, 5, 3, layouts + 1));
    OK(cogemm_layout_replicated(10, 5, 3, layouts + 2));
    OK(cogemm_layout_descriptor((int[]){1, -1, 10, 5, 3, 3, 0, 0, 0}, 2, 2, 'C', layouts + 3));
    OK(cogemm_layout_descriptor((int[]){2, -1, 10, 5, 1, 4, 3, 3, -1, 1, 0}, 2, 2, 'R', layouts + 4));
    for (int i = 0; i < 5; i++) {
        int64_t shape[2];
        OK(cogemm_local_shape(layouts[i], 2, 0, shape, shape + 1));
        CHECK(!memcmp(shape, on_rank_2[i], sizeof shape));
        OK(cogemm_layout_destroy(layouts[i]));
    }
    REFUSED(cogemm_layout_descriptor((int[]){7, 0, 10, 5, 3, 3, 0, 0, 0}, 2, 2, 'R', layouts), "descriptor");
    REFUSED(cogemm_layout_row_slabs(10, 5, 0, layouts), "ranks");
}

void test_solving(void) {
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    ready_made_layouts_give_each_rank_what_the_header_says();
    level_3_follows_its_formulas_and_leaves_the_other_triangle();
    the_cholesky_family_undoes_what_products_do();
    a_filled_matrix_has_its_trace_norm_and_dot_product();
    a_fault_on_one_rank_reaches_all_and_changes_nothing();
    OK(cogemm_context_destroy(context));
}
