/* C = transpose(A) A on block-cyclic matrices, with no BLACS. Run it on any number of ranks. */
#include <cogemm.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const int64_t n = 500;
    int rank, ranks, grid[2] = {0, 0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, grid);

    cogemm_context *context;
    cogemm_layout *layout;
    int64_t rows, cols; /* of this rank's share */
    cogemm_check(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    cogemm_check(cogemm_layout_block_cyclic(n, n, 32, 32, grid[0], grid[1], 'R', &layout));
    cogemm_check(cogemm_local_shape(layout, rank, 0, &rows, &cols));

    double *a = malloc(rows * cols * sizeof *a), *c = malloc(rows * cols * sizeof *c);
    for (int64_t i = 0; i < rows * cols; i++) a[i] = 2;
    cogemm_matrix view_a = cogemm_dview(layout, a, rows), view_c = cogemm_dview(layout, c, rows);
    cogemm_check(cogemm_dgemm(context, 'T', 'N', 1.0, view_a, view_a, 0.0, view_c));

    int wrong = 0;
    for (int64_t i = 0; i < rows * cols; i++) wrong |= c[i] != 4 * n;
    if (rank == 0) printf("cogemm %s: C(0, 0) = %g\n", cogemm_version(), c[0]);

    free(a);
    free(c);
    cogemm_layout_destroy(layout);
    cogemm_context_destroy(context);
    MPI_Finalize();
    return wrong;
}
