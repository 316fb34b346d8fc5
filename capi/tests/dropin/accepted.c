/* On two ranks: calls that look wrong, but that ScaLAPACK's source accepts; and the prefixed routines of cogemm.h. */
#include <cogemm.h>
#include <stdio.h>
#include <string.h>

#include "support.h"

void pdgeadd_(const char *, const int *, const int *, const double *, SUBMATRIX, const double *, SUBMATRIX);

enum { N = 10 };
static const int n = N, one = 1;
static double a[N * N], b[N * N];

static int new_grid(int rows, int cols)
{
    int grid;
    Cblacs_get(-1, 0, &grid);
    Cblacs_gridinit(&grid, "R", rows, cols);
    for (int at = 0; at < N * N; at++)
        a[at] = at + 1000 * world_rank, b[at] = -1;
    return grid;
}

static void a_rank_with_no_rows_may_copy_with_a_stride_of_zero(void)
{
    const int grid = new_grid(2, 1), from[9] = {1, grid, N, N, N, N, 0, 0, world_rank ? 0 : N};
    const int to[9] = {1, grid, N, N, N, N, 1, 0, world_rank ? N : 0};
    pdgemr2d_(&n, &n, a, &one, &one, from, b, &one, &one, to, &grid);
    for (int at = 0; at < N * N; at++)
        DEMAND(b[at] == (world_rank ? at : -1), "B has %g at %d", b[at], at);
}

/* On a grid of one row, each rank may have its own block height, matrix height and first row. */
static void the_ranks_of_a_copy_may_differ_on_what_moves_nothing(void)
{
    const int grid = new_grid(1, 2), rows = 4, first_row = 1 + world_rank;
    const int from[9] = {0, grid, 8 + world_rank, N, 2 + world_rank, 5, 0, 0, N}, to[9] = {1, grid, N, N, N, N, 0, 0, N};
    pdgemr2d_(&rows, &n, a, &first_row, &one, from, b, &one, &one, to, &grid);
    for (int at = 0; at < N * N; at++) {
        const double wanted = world_rank || at % N >= rows ? -1 : at < 5 * N ? at : 1000 + at - 5 * N + 1;
        DEMAND(b[at] == wanted, "B has %g at %d", b[at], at);
    }
}

static void a_copy_may_shift_a_matrix_within_its_own_array(void)
{
    const int grid = new_grid(1, 2), rows = N - 1, two = 2, desc[9] = {1, grid, N, N, 3, 5, 0, 0, N};
    pdgemr2d_(&rows, &n, a, &one, &one, desc, a, &two, &one, desc, &grid);
    for (int at = 0; at < N * 5; at++)
        DEMAND(a[at] == at - (at % N > 0) + 1000 * world_rank, "A has %g at %d", a[at], at);
}

static void a_call_that_changes_nothing_needs_no_other_rank(void)
{
    const int grid = new_grid(2, 1), desc[9] = {1, grid, N, N, 5, 5, 0, 0, N};
    const double zero = 0, unit = 1;
    if (world_rank == 1) {
        pdgeadd_("N", &n, &n, &zero, a, &one, &one, desc, &unit, b, &one, &one, desc);
        pdgemm_("N", "N", &n, &n, &n, &zero, a, &one, &one, desc, a, &one, &one, desc, &unit, b, &one, &one, desc);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    DEMAND(b[0] == -1, "B changed");
}

/* Rank 1 is outside the grid. A = [4 2; 2 5] has the factor L = [2 0; 1 2], and L' L = [5 2; 2 4]. */
static void outside_its_grid_a_solver_returns(void)
{
    const int two = 2, desc[9] = {1, new_grid(1, 1), 2, 2, 2, 2, 0, 0, 2};
    double x[4] = {4, 2, 99, 5};
    int info;
    cogemm_pdpotrf("Lower", &two, x, &one, &one, desc, &info);
    cogemm_pdlauum("Lower", &two, x, &one, &one, desc);
    DEMAND(info == (world_rank ? -602 : 0), "INFO is %d", info);
    DEMAND(!memcmp(x, world_rank ? (double[]){4, 2, 99, 5} : (double[]){5, 2, 99, 4}, sizeof x), "wrong result");
}

int main(void)
{
    start_mpi();
    DEMAND(world_ranks == 2, "run this on two ranks");
    a_rank_with_no_rows_may_copy_with_a_stride_of_zero();
    the_ranks_of_a_copy_may_differ_on_what_moves_nothing();
    a_copy_may_shift_a_matrix_within_its_own_array();
    a_call_that_changes_nothing_needs_no_other_rank();
    outside_its_grid_a_solver_returns();
    return MPI_Finalize();
}
