/* Orthonormalises the columns of a tall matrix by Cholesky QR, twice, and checks the result. Any number of ranks. */
#include <cogemm.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 20000, COLS = 12 };

/* Column j holds x to the power j, at points between -1 and 1. The columns are far from orthogonal. */
static double power(int64_t row, int64_t col, void *data) {
    (void)data;
    return pow(2.0 * row / (ROWS - 1) - 1, (double)col);
}

static double identity(int64_t row, int64_t col, void *data) {
    (void)data;
    return row == col;
}

/* Room for this rank's share. The program ends soon, and frees nothing. */
static cogemm_matrix allocate(const cogemm_layout *layout, int rank) {
    int64_t rows, cols;
    cogemm_check(cogemm_local_shape(layout, rank, 0, &rows, &cols));
    return cogemm_dview(layout, malloc(rows * cols * sizeof(double)), rows);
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
    cogemm_check(cogemm_dfill(context, a, power, NULL));
    cogemm_check(cogemm_dfill(context, r, identity, NULL));
    cogemm_check(cogemm_dredistribute(context, 'N', a, q));

    for (int pass = 0; pass < 2; pass++) {
        /* G := chol(Q' Q), Q := Q / G, R := G R */
        cogemm_check(cogemm_dsyrk(context, 'U', 'T', 1, q, 0, g));
        cogemm_check(cogemm_dpotrf(context, 'U', g, NULL));
        cogemm_check(cogemm_dtrsm(context, 'R', 'U', 'N', 'N', 1, g, q));
        cogemm_check(cogemm_dtrmm(context, 'L', 'U', 'N', 'N', 1, g, r));
    }

    double size, residual, skew;
    cogemm_check(cogemm_dnorm(context, a, &size));
    cogemm_check(cogemm_dgemm(context, 'N', 'N', -1, q, r, 1, a));
    cogemm_check(cogemm_dnorm(context, a, &residual));
    cogemm_check(cogemm_dfill(context, g, identity, NULL));
    cogemm_check(cogemm_dgemm(context, 'T', 'N', -1, q, q, 1, g));
    cogemm_check(cogemm_dnorm(context, g, &skew));
    if (rank == 0) printf("|A - Q R| / |A| = %.1e, |I - Q' Q| = %.1e\n", residual / size, skew);

    cogemm_finalize();
    MPI_Finalize();
    return residual < 1e-13 * size && skew < 1e-12 ? 0 : 1;
}
