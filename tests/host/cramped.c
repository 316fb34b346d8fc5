/* cramped ORDER MIB: makes each kind of call while the last rank has only that much address space left. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "calls.h"

int main(int argc, char **argv) {
    start_mpi();
    DEMAND(argc == 3, "usage: cramped ORDER MIB");
    const Operands x = operands(row_grid(0, world_ranks), 'd', atoi(argv[1]));
    if (world_rank == world_ranks - 1) {
        FILE *file = fopen("/proc/self/statm", "r");
        long pages;
        DEMAND(file && fscanf(file, "%ld", &pages) == 1, "the address space cannot be read");
        fclose(file);
        const struct rlimit limit = {pages * getpagesize() + (atol(argv[2]) << 20), RLIM_INFINITY};
        DEMAND(!setrlimit(RLIMIT_AS, &limit), "the address space cannot be limited");
    }
    checked_calls(&x);
    setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    return MPI_Finalize();
}
