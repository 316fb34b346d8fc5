/* With `slow=1`, the timed calls run in the slow motion of benches/slow, which must be preloaded. */
#include <mpi.h>

#include "../slow/slow.h"
#include "race.h"

/* The program is not linked to the library, so that no other case pays for its wrappers. */
#pragma weak slow_calibrate
#pragma weak slow_start
#pragma weak slow_stop

bool is_slow(void) { return number_argument("slow", 0); }

void prepare_slow_motion(void) {
    if (!slow_calibrate) die("slow=1 needs libslow.so in LD_PRELOAD");
    slow_calibrate();
}

void start_slow_motion(void) { slow_start(); }

double stop_slow_motion(const char *name, bool communicates) {
    const slow_bill bill = slow_stop();
    const double end = MPI_Wtime();
    double seen[2] = {bill.gemm_flops, bill.mpi_calls};
    MPI_Allreduce(MPI_IN_PLACE, seen, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    /* A library that gets past the wrappers would be timed under other rules than the rest. */
    if (seen[0] == 0) die("%s never called dgemm, the only kernel that slow motion has a price for", name);
    if (seen[1] == 0 && communicates) die("%s made no MPI call that slow motion sees", name);
    return end;
}
