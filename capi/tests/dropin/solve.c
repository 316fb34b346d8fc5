/* A program that reaches pdgemm only from inside ScaLAPACK: the kind that a linker's --as-needed
 * separates from the drop-in. */
#include "support.h"

void pdgetrf_(const int *m, const int *n, SUBMATRIX, int *pivots, int *info);

int main(void)
{
    start_mpi();
    int n = 12, one = 1, pivots[24], info;
    Square a = square(row_grid(0, world_ranks), n);
    pdgetrf_(&n, &n, a.data, &one, &one, a.desc, pivots, &info);
    DEMAND(info >= 0, "pdgetrf refused argument %d", -info);
    Cblacs_exit(0);
    return 0;
}
