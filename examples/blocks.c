/* Custom blocks, options, a lent workspace and a status, on two ranks or more. */
#include <cogemm.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    cogemm_options *options;
    cogemm_context *context;
    cogemm_check(cogemm_options_create(&options));
    cogemm_check(cogemm_options_set(options, "max_memory", "64M"));
    cogemm_check(cogemm_options_set(options, "check_arguments", "on"));
    cogemm_check(cogemm_context_create(MPI_COMM_WORLD, options, &context));
    cogemm_options_destroy(options);

    /* 100 x 100 in four blocks: rank 0 has the two on the diagonal, rank 1 the others. */
    const int64_t cuts[] = {0, 30, 100};
    const int owners[] = {0, 1, 1, 0};
    cogemm_layout *layout;
    cogemm_check(cogemm_layout_blocks(2, cuts, 2, cuts, owners, &layout));

    cogemm_darray arrays[2];
    int64_t count, rows, cols;
    cogemm_check(cogemm_local_count(layout, rank, &count));
    for (int64_t i = 0; i < count; i++) {
        cogemm_check(cogemm_local_shape(layout, rank, i, &rows, &cols));
        double *data = malloc(rows * cols * sizeof *data);
        for (int64_t at = 0; at < rows * cols; at++) data[at] = 1;
        arrays[i] = (cogemm_darray){data, rows};
    }
    cogemm_matrix a = cogemm_dview_arrays(layout, arrays, count);

    /* The result is 50 x 50, and all on rank 0. */
    static double result[50 * 50];
    cogemm_layout *on_first;
    cogemm_check(cogemm_layout_block_cyclic(50, 50, 50, 50, 1, 1, 'R', &on_first));
    cogemm_matrix top = cogemm_sub(a, 0, 0, 50, 100), c = cogemm_dview(on_first, result, 50);

    size_t bytes;
    cogemm_check(cogemm_dworkspace_bytes(context, 'N', 'T', top, top, c, &bytes));
    void *workspace = malloc(bytes);
    cogemm_check(cogemm_dgemm_with_workspace(context, 'N', 'T', 1, top, top, 0, c, workspace, bytes));
    free(workspace);

    int status = cogemm_dgemm(context, 'N', 'N', 1.0, top, top, 0.0, c); /* the shapes do not fit */
    if (status != COGEMM_SUCCESS && rank == 0) puts(cogemm_last_error());

    for (int64_t i = 0; i < count; i++) free(arrays[i].data);
    cogemm_layout_destroy(layout);
    cogemm_layout_destroy(on_first);
    cogemm_finalize();
    MPI_Finalize();
    return status != COGEMM_ERROR_ARGUMENT || (rank == 0 && result[50 * 50 - 1] != 100);
}
