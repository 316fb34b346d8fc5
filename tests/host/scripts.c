/* Small calls that repeat go on working when malloc refuses the memory in which their steps would be stored. */
#define _GNU_SOURCE
#include <stdlib.h>

#include "calls.h"

void *__libc_malloc(size_t bytes);

static _Thread_local int refusing, refusals;

void *malloc(size_t bytes) {
    if (refusing && bytes > 32 << 10) return refusals++, NULL;
    return __libc_malloc(bytes);
}

int main(void) {
    start_mpi();
    /* This leaves the process set up, so that only the new grid's own memory is missing. */
    const Operands first = operands(row_grid(0, world_ranks), 'd', 8), x = operands(row_grid(0, world_ranks), 'd', 8);
    checked_calls(&first);
    for (int round = 0; round < 6; round++) {
        refusing = round < 3;
        checked_calls(&x);
    }
    DEMAND(refusals > 0, "nothing was refused");
    return MPI_Finalize();
}
