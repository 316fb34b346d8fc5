/* A ScaLAPACK program for 2 or 3 ranks whose grids overlap and end in different orders, or never.
 * With the argument "forget" it does not even end MPI, and with "help" it does not start it. With "without-rank-0",
 * only ranks 1 and 2 multiply, if there are three. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridmap(int *context, int *map, int ld, int rows, int cols);
void Cblacs_gridexit(int context);
void pdgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
             const int *, const int *, const int *, const double *, const int *, const int *, const int *,
             const double *, double *, const int *, const int *, const int *);

enum { LD = 50 };

/* One row of the given ranks; -1 on the others. */
static int grid(int ranks, int *map) {
    int context;
    Cblacs_get(-1, 0, &context);
    Cblacs_gridmap(&context, map, 1, 1, ranks);
    return context;
}

static void multiply(int context, int n, int times) {
    static double a[LD * LD], c[LD * LD];
    const int one = 1, three = 3, descriptor[9] = {1, context, LD, LD, 4, 4, 0, 0, LD};
    const double alpha = 0.5, beta = 2;
    for (int i = 0; i < LD * LD; i++) a[i] = (double)rand() / RAND_MAX;
    while (context >= 0 && times-- > 0)
        pdgemm_("N", "T", &n, &n, &n, &alpha, a, &one, &three, descriptor, a, &three, &one, descriptor, &beta, c,
                &three, &three, descriptor);
}

int main(int argc, char **argv) {
    int ranks;
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "help")) return 0;
    const int with_first = strcmp(mode, "without-rank-0") != 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int all = grid(ranks, (int[]){0, 1, 2});
    multiply(all, 40, 2 * with_first);
    if (ranks == 3) {
        const int without_first = grid(2, (int[]){2, 1}), ends = grid(2, (int[]){0, 2});
        multiply(without_first, 30, 3);
        multiply(ends, 20, 2 * with_first);
        if (without_first >= 0) Cblacs_gridexit(without_first);
    }
    multiply(all, 40, with_first);
    if (!strcmp(mode, "forget")) return 0;
    Cblacs_gridexit(all);
    MPI_Finalize();
    return 0;
}
