/* A ScaLAPACK program that solves a generalised eigenproblem and a linear system on one row of up to six ranks.
 * It prints its eigenvalues exactly, and fails if a result is wrong. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int cols);
void pdlaset_(const char *, const int *, const int *, const double *, const double *, double *, const int *,
              const int *, const int *, size_t);
void pdtran_(const int *, const int *, const double *, const double *, const int *, const int *, const int *,
             const double *, double *, const int *, const int *, const int *);
void pdgesv_(const int *, const int *, double *, const int *, const int *, const int *, int *, double *, const int *,
             const int *, const int *, int *);
void pdsygvx_(const int *, const char *, const char *, const char *, const int *, double *, const int *, const int *,
              const int *, double *, const int *, const int *, const int *, const double *, const double *,
              const int *, const int *, const double *, int *, int *, double *, const double *, double *, const int *,
              const int *, const int *, double *, const int *, int *, const int *, int *, int *, double *, int *,
              size_t, size_t, size_t);

enum { N = 24, WORK = 20000 };
static const int n = N, one = 1, room = WORK;
static int descriptor[9] = {1, 0, N, N, 4, 4, 0, 0, N};
#define WHOLE(x) x, &one, &one, descriptor

static void fill(double *x, double diagonal, double others) { pdlaset_("A", &n, &n, &others, &diagonal, WHOLE(x), 1); }
static int is_near(double x, double y) { return x - y < 1e-12 && y - x < 1e-12; }

int main(int argc, char **argv) {
    static double a[N * N], b[N * N], z[N * N], values[N], gaps[N], work[WORK];
    static int integers[WORK], failed[N], clusters[2 * N], pivots[2 * N];
    const double zero = 0, unit = 1;
    int rank, ranks, found, vectors, info[2] = {-1, -1};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Cblacs_get(-1, 0, &descriptor[1]);
    Cblacs_gridinit(&descriptor[1], "R", 1, ranks);

    fill(a, 3, 1);
    fill(b, 2, 0);
    pdsygvx_(&one, "V", "A", "L", &n, WHOLE(a), WHOLE(b), &zero, &zero, &one, &n, &zero, &found, &vectors, values,
             &zero, WHOLE(z), work, &room, integers, &room, failed, clusters, gaps, &info[0], 1, 1, 1);
    for (int i = 0; i < N && rank == 0; i++) printf("%a\n", values[i]);

    fill(z, 3, 1);
    fill(b, 1, 1);
    pdtran_(&n, &n, &unit, WHOLE(z), &zero, WHOLE(a));
    pdgesv_(&n, &n, WHOLE(a), pivots, WHOLE(b), &info[1]);
    MPI_Finalize();
    return info[0] || info[1] || !is_near(values[0], 1) || !is_near(values[N - 1], 1 + N / 2) ||
           !is_near(b[0], 1.0 / (N + 2));
}
