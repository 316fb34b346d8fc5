/* On two ranks, with COGEMM_SCALAPACK_BELOW above N: a call whose output overlaps an input gives what it gives with a
 * copy of that input. */
#include <math.h>

#include "support.h"

typedef void Triangular(const char *, const char *, const char *, const char *, const int *, const int *, const double *,
                        SUBMATRIX, SUBMATRIX);
Triangular cogemm_pdtrmm, cogemm_pdtrsm;
Gemm cogemm_pdgemm;
void cogemm_pdsymm(const char *, const char *, const int *, const int *, const double *, SUBMATRIX, SUBMATRIX,
                   const double *, SUBMATRIX);
void cogemm_pdsyrk(const char *, const char *, const int *, const int *, const double *, SUBMATRIX, const double *,
                   SUBMATRIX);
void cogemm_pdsyr2k(const char *, const char *, const int *, const int *, const double *, SUBMATRIX, SUBMATRIX,
                    const double *, SUBMATRIX);
void cogemm_pdsygst(const int *, const char *, const int *, SUBMATRIX, SUBMATRIX, double *, int *);

enum { N = 40, WHOLE = 96, BLOCK = 4, ROUTINES = 7 };

/* The inputs start at (1, 1) of input, and the output at (start, start) of output. */
static void call(int routine, double *input, double *output, int start, const int *desc)
{
    const int n = N, one = 1;
    const double alpha = 0.5, beta = 2;
    double scale;
    int info = 0;
#define IN input, &one, &one, desc
#define OUT output, &start, &start, desc
    switch (routine) {
    case 0: cogemm_pdgemm("N", "T", &n, &n, &n, &alpha, IN, IN, &beta, OUT); break;
    case 1: cogemm_pdsymm("L", "U", &n, &n, &alpha, IN, IN, &beta, OUT); break;
    case 2: cogemm_pdsyrk("L", "N", &n, &n, &alpha, IN, &beta, OUT); break;
    case 3: cogemm_pdsyr2k("U", "T", &n, &n, &alpha, IN, IN, &beta, OUT); break;
    case 4: cogemm_pdtrmm("L", "L", "N", "N", &n, &n, &alpha, IN, OUT); break;
    case 5: cogemm_pdtrsm("R", "U", "N", "N", &n, &n, &alpha, IN, OUT); break;
    default: cogemm_pdsygst(&one, "L", &n, OUT, IN, &scale, &info);
    }
    DEMAND(info == 0, "INFO is %d", info);
}

int main(void)
{
    static double shared[WHOLE * WHOLE], input[WHOLE * WHOLE], output[WHOLE * WHOLE];
    start_mpi();
    for (int rows = 1; rows <= 2; rows++) {
        int grid;
        Cblacs_get(-1, 0, &grid);
        Cblacs_gridinit(&grid, "R", rows, 2 / rows);
        const int desc[9] = {1, grid, WHOLE, WHOLE, BLOCK, BLOCK, 0, 0, WHOLE};
        /* The same window; a shifted one; one that shares a single element, on one rank; and one that shares none. */
        const int starts[] = {1, 1 + 2 * BLOCK, N, 1 + N};
        for (int trial = 0; trial < 4 * ROUTINES; trial++) {
            const int routine = trial / 4, start = starts[trial % 4];
            /* p?sygst wants both matrices at the start of a block. ScaLAPACK's would misread the shifted ones. */
            if (routine == ROUTINES - 1 && start % BLOCK != 1)
                continue;
            for (int at = 0; at < WHOLE * WHOLE; at++)
                shared[at] = input[at] = output[at] = 1.5 + sin(at * 1.7 + world_rank);
            call(routine, input, output, start, desc);
            call(routine, shared, shared, start, desc);
            for (int at = 0; at < WHOLE * WHOLE; at++)
                DEMAND(fabs(shared[at] - output[at]) <= 1e-9 * (1 + fabs(output[at])),
                       "routine %d from %d gives %g at %d, and not %g", routine, start, shared[at], at, output[at]);
        }
    }
    return MPI_Finalize();
}
