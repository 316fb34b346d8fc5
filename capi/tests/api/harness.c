/* api-test products|solving|typed|descriptors|observed|faults|cosma..., on four ranks; or api-test teardown ORDER, on any number. */
#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PADDING = 3 };

int rank, ranks;

void fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: rank %d: failed: %s\n", file, line, rank, what);
    exit(1);
}

void expect_status(const char *file, int line, int status, int wanted, const char *words) {
    if (status == wanted && (!words || strstr(cogemm_last_error(), words))) return;
    fprintf(stderr, "wanted status %d with '%s', got %d\n", wanted, words ? words : "", status);
    fail(file, line, cogemm_last_error());
}

static size_t bytes_of(int type) { return type == COGEMM_F32 ? 4 : type == COGEMM_C64 ? 16 : 8; }

scalar make_scalar(int type, double complex value) {
    scalar x = {.z = value};
    if (type == COGEMM_F32) x.s = (float)creal(value);
    if (type == COGEMM_F64) x.d = creal(value);
    if (type == COGEMM_C32) x.c = (float complex)value;
    return x;
}

static double complex value_of(int type, scalar x) {
    return type == COGEMM_F32 ? x.s : type == COGEMM_F64 ? x.d : type == COGEMM_C32 ? x.c : x.z;
}

static double complex in_type(int type, double complex value) { return value_of(type, make_scalar(type, value)); }

static double complex first_value(const matrix *x, int64_t i, int64_t j) {
    if (x->seed == 0) return NAN;
    const int64_t mixed = (i * 7 + j * j * 3 + i * j + x->seed * 31) % 143;
    return in_type(x->type, mixed % 11 - 5 + (mixed % 13 - 6) * I);
}

static double complex after_op(const matrix *x, char op, window in, int64_t i, int64_t j) {
    if (op == 'N') return first_value(x, in.row + i, in.col + j);
    const double complex value = first_value(x, in.row + j, in.col + i);
    return op == 'C' ? conj(value) : value;
}

static double complex expected(const product *p, int64_t row, int64_t col) {
    const int64_t i = row - p->in_c.row, j = col - p->in_c.col;
    const double complex old = first_value(p->c, row, col);
    if (i < 0 || i >= p->in_c.rows || j < 0 || j >= p->in_c.cols) return old;
    double complex sum = p->b ? 0 : after_op(p->a, p->transa, p->in_a, i, j);
    for (int64_t l = 0; p->b && p->alpha != 0 && l < (p->transa == 'N' ? p->in_a.cols : p->in_a.rows); l++)
        sum += after_op(p->a, p->transa, p->in_a, i, l) * after_op(p->b, p->transb, p->in_b, l, j);
    return in_type(p->c->type, p->alpha) * sum + (p->beta == 0 ? 0 : in_type(p->c->type, p->beta) * old);
}

/* Compares this rank's C with the product, or fills it with that. */
static bool visit(const product *p, bool fill) {
    const matrix *c = p->c;
    bool same = true;
    for (int64_t array = 0; array < c->count; array++) {
        int64_t rows, cols;
        OK(cogemm_local_shape(c->layout, rank, array, &rows, &cols));
        int64_t global_row[rows], global_col[cols];
        OK(cogemm_local_indices(c->layout, rank, array, global_row, global_col));
        char *at = c->arrays[array].data;
        for (int64_t j = 0; j < cols; j++)
            for (int64_t i = 0; i < rows + PADDING; i++, at += bytes_of(c->type)) {
                const double complex wanted = i < rows ? expected(p, global_row[i], global_col[j]) : NAN;
                scalar element = make_scalar(c->type, wanted);
                if (fill) memcpy(at, &element, bytes_of(c->type));
                memcpy(&element, at, bytes_of(c->type));
                const double complex found = value_of(c->type, element);
                same &= isnan(creal(wanted)) ? isnan(creal(found)) != 0 : found == wanted;
            }
    }
    return same;
}

bool holds(product p) { return visit(&p, false); }

bool is_unchanged(const matrix *x) { return holds((product){.c = x}); }

product square_product(const matrix *a, const matrix *b, const matrix *c, int64_t n) {
    const window all = {0, 0, n, n};
    return (product){'N', 'N', 1, 0, a, b, c, all, all, all};
}

matrix make_matrix(int type, cogemm_layout *layout, int seed) {
    matrix x = {.type = type, .seed = seed, .layout = layout};
    OK(cogemm_local_count(layout, rank, &x.count));
    CHECK(x.count <= MOST_ARRAYS);
    for (int64_t i = 0; i < x.count; i++) {
        int64_t rows, cols;
        OK(cogemm_local_shape(layout, rank, i, &rows, &cols));
        x.arrays[i] = (cogemm_array){malloc((rows + PADDING) * cols * bytes_of(type)), rows + PADDING};
    }
    visit(&(product){.c = &x}, true);
    return x;
}

matrix make_cyclic(int type, int64_t rows, int64_t cols, int64_t block, int seed) {
    const int grid_rows = ranks % 2 ? 1 : 2;
    cogemm_layout *layout;
    OK(cogemm_layout_block_cyclic(rows, cols, block, block, grid_rows, ranks / grid_rows, 'R', &layout));
    return make_matrix(type, layout, seed);
}

void free_matrix(matrix *x) {
    for (int64_t i = 0; i < x->count; i++) free(x->arrays[i].data);
    OK(cogemm_layout_destroy(x->layout));
}

cogemm_matrix view(const matrix *x) {
    if (x->count > 1) return cogemm_view_arrays(x->layout, x->arrays, x->count);
    return cogemm_view(x->layout, x->arrays[0].data, x->arrays[0].ld);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    cogemm_context *too_early;
    FAILS(cogemm_context_create(MPI_COMM_WORLD, NULL, &too_early), COGEMM_ERROR_MPI, "before MPI_Init");
    cogemm_release();
    cogemm_finalize();

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc == 3 && !strcmp(argv[1], "teardown")) {
        test_teardown(argv[2]);
        return 0;
    }
    CHECK(ranks == 4);
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "products"))
            test_products();
        else if (!strcmp(argv[i], "solving"))
            test_solving();
        else if (!strcmp(argv[i], "orders"))
            test_orders();
        else if (!strcmp(argv[i], "typed"))
            test_typed();
        else if (!strcmp(argv[i], "descriptors"))
            test_descriptors();
        else if (!strcmp(argv[i], "observed"))
            test_observed();
        else if (!strcmp(argv[i], "faults"))
            test_faults();
        else if (!strcmp(argv[i], "cosma"))
            test_cosma();
        else
            fail(__FILE__, __LINE__, "no such test");
    }
    return MPI_Finalize();
}
