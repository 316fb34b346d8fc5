/* A program that makes one checked product with the routine -DROUTINE=NAME, such as cosma_pdgemm. */
#include "support.h"

Gemm ROUTINE;

int main(void)
{
    start_mpi();
    checked_product(ROUTINE, row_grid(0, world_ranks), 40);
    Cblacs_exit(0);
    return 0;
}
