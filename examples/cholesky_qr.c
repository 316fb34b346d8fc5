/* Orthonormalises the columns of a tall matrix by Cholesky QR, twice, and checks the result. Any number of ranks. */
#include <cogemm.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, COLS = 12 };

/* Column j holds x to the power j, at points between -1 and 1. The columns are far from orthogonal. */
static void power(int64_t row, int64_t col, void *value, void *data) {
    (void)data;
    *(double *)value = pow(2.0 * row / (ROWS - 1) - 1, (double)col);
}

static void identity(int64_t row, int64_t col, void *value, void *data) {
    (void)data;
    *(double *)value = row == col;
}

/* Room for this rank's share. The program ends soon, and frees nothing. */
static cogemm_matrix allocate(const cogemm_layout *layout, int rank) {
    int64_t rows, cols;
    cogemm_check(cogemm_local_shape(layout, rank, 0, &rows, &cols));
    return cogemm_view(layout, malloc(rows * cols * sizeof(double)), rows);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    cogemm_context *context;
    cogemm_layout *tall, *small;
    cogemm_check(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    cogemm_check(cogemm_layout_row_slabs(ROWS, COLS, ranks, &tall));
    cogemm_check(cogemm_layout_replicated(COLS, COLS, ranks, &small));
    const cogemm_matrix a = allocate(tall, rank), q = allocate(tall, rank);
    const cogemm_matrix r = allocate(small, rank), g = allocate(small, rank);
    const double one = 1, zero = 0, minus_one = -1;
    cogemm_check(cogemm_fill(context, COGEMM_F64, a, power, NULL));
    cogemm_check(cogemm_fill(context, COGEMM_F64, r, identity, NULL));
    cogemm_check(cogemm_redistribute(context, COGEMM_F64, 'N', a, q));

    for (int pass = 0; pass < 2; pass++) {
        /* G := chol(Q' Q), Q := Q / G, R := G R */
        cogemm_check(cogemm_syrk(context, COGEMM_F64, 'U', 'T', &one, q, &zero, g));
        cogemm_check(cogemm_potrf(context, COGEMM_F64, 'U', g, NULL));
        cogemm_check(cogemm_trsm(context, COGEMM_F64, 'R', 'U', 'N', 'N', &one, g, q));
        cogemm_check(cogemm_trmm(context, COGEMM_F64, 'L', 'U', 'N', 'N', &one, g, r));
    }

    double size, residual, skew;
    cogemm_check(cogemm_norm(context, COGEMM_F64, a, &size));
    cogemm_check(cogemm_dgemm(context, 'N', 'N', minus_one, q, r, one, a));
    cogemm_check(cogemm_norm(context, COGEMM_F64, a, &residual));
    cogemm_check(cogemm_fill(context, COGEMM_F64, g, identity, NULL));
    cogemm_check(cogemm_dgemm(context, 'T', 'N', minus_one, q, q, one, g));
    cogemm_check(cogemm_norm(context, COGEMM_F64, g, &skew));
    if (rank == 0) printf("|A - Q R| / |A| = %.1e, |I - Q' Q| = %.1e\n", residual / size, skew);

    cogemm_finalize();
    MPI_Finalize();
    return residual < 1e-13 * size && skew < 1e-12 ? 0 : 1;
}
