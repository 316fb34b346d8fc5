/* sub_grids [whole]: the first and the last rank multiply on a GPU that is too full, and print the error, which says
 * how many ranks share it. With `whole`, all ranks have multiplied together before. */
#include <cogemm.h>
#include <stdio.h>

void cuda_stand_in_configure(const char *text);

static int multiply(MPI_Comm comm) {
    enum { N = 32 };
    static double a[N * N], c[N * N];
    int ranks;
    cogemm_context *context;
    cogemm_layout *layout;
    MPI_Comm_size(comm, &ranks);
    cogemm_check(cogemm_context_create(comm, NULL, &context));
    cogemm_check(cogemm_layout_block_cyclic(N, N, 8, 8, 1, ranks, 'R', &layout));
    const cogemm_matrix view = cogemm_view(layout, a, N);
    const int status = cogemm_dgemm(context, 'N', 'N', 1, view, view, 0, cogemm_view(layout, c, N));
    if (status) puts(cogemm_last_error());
    cogemm_context_destroy(context);
    return status;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    /* Each rank sees one card. The last has its own, and the others share one. */
    const int is_last = rank == ranks - 1;
    cuda_stand_in_configure(is_last ? "first_card=1" : "");
    if (argc > 1) cogemm_check(multiply(MPI_COMM_WORLD));

    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 || is_last ? 0 : MPI_UNDEFINED, 0, &pair);
    /* The smallest tiles, of 6144 bytes, fit a half of this with room to spare, but not a quarter. */
    if (!is_last) cuda_stand_in_configure("reported_free=30K");
    if (pair != MPI_COMM_NULL) multiply(pair);
    return MPI_Finalize();
}
