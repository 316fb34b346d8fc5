/* The drop-in sets the GPU up once, however many grids come and go, and again after a release. */
#include <cogemm.h>

#include "../../capi/tests/dropin/support.h"

double cuda_stand_in_count(const char *name);

static void demand_count(const char *name, double wanted) {
    double found = cuda_stand_in_count(name);
    DEMAND(found == wanted, "%s is %.0f, not %.0f", name, found, wanted);
}

int main(void) {
    start_mpi();
    for (int region = 1; region <= 2; region++) {
        if (region > 1) cogemm_release();
        demand_count("contexts", 0);
        for (int round = 0; round < 3; round++) {
            int grid = row_grid(0, world_ranks);
            checked_product(pdgemm_, grid, 20);
            Cblacs_gridexit(grid);
            demand_count("device_bytes", 0);
            demand_count("pinned_bytes", 0);
        }
        demand_count("contexts_started", region);
        demand_count("handles_created", region);
    }
    MPI_Finalize();
    demand_count("contexts", 0);
    return 0;
}
