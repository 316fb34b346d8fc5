/* misuse FAULT: makes one faulty call, which must end the job with a message. */
#include <string.h>

#include "support.h"

int main(int argc, char **argv)
{
    DEMAND(argc == 2, "usage: misuse FAULT");
#define FAULT(name) !strcmp(argv[1], name)
    Int n = 8, one = 1, grid = 0;
    double alpha = 1, entries[64] = {0};
    Square a = {{1, 0, n, n, n, n, 0, 0, n}, entries}, c = a;
    if (!FAULT("before-init")) {
        start_mpi();
        grid = row_grid(0, world_ranks);
        a = square(grid, n);
        c = square(grid, n);
        checked_product(pdgemm_, grid, n);
    }
    if (FAULT("after-finalize"))
        MPI_Finalize();
    if (FAULT("dead-grid"))
        Cblacs_gridexit(grid);
    if (FAULT("short-lld") && world_rank == 1)
        a.desc[8] = 3;
    if (FAULT("wide-descriptor")) {
        memcpy(a.desc, (int64_t[]){1, grid, n, n, 2, 2, 0, 0, n}, sizeof a.desc);
        c = a;
    }
    if (FAULT("null-array") && world_rank == 1)
        a.data = NULL;
    if (FAULT("copy-half-a-grid") && world_rank == 1)
        c.desc[1] = -1;
    if (FAULT("copy-other-blocks") && world_rank == 1)
        a.desc[5] = 4;
    if (FAULT("empty-on-one-rank") && world_rank == 1)
        n = 0;
    if (FAULT("copy-too-much"))
        n++;

    if (!strncmp(argv[1], "copy", 4))
        pdgemr2d_(&n, &n, a.data, &one, &one, a.desc, c.data, &one, &one, c.desc, &grid);
    else
        pdgemm_("N", "N", &n, &n, &n, FAULT("null-alpha") ? NULL : &alpha, a.data, &one, &one, a.desc, a.data,
                &one, &one, a.desc, &alpha, c.data, &one, &one, c.desc);
    MPI_Finalize();
    return 0;
}
