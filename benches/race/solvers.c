/* LU and inversion. A library without solvers of its own has the linked ScaLAPACK's run on its pdgemm. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

static bool invert, own_solver;
static matrix original, factors, solution;
static int desc[9], desc_solution[9], *pivots, *integer_work, work_length, info;
static double *work;
static routine gemm, getrf, getrs, getri;
static double complex *probe;

static bool choose(const library *lib) {
    matrix_describe(&factors, lib->contexts[0], desc);
    matrix_describe(&solution, lib->contexts[0], desc_solution);
    own_solver = lib->handle_count > 0 && library_own(lib, "pdgetrf_");
    getrf = library_any(lib, "pdgetrf_");
    getrs = library_any(lib, "pdgetrs_");
    getri = library_any(lib, "pdgetri_");
    return (gemm = library_own(lib, "pdgemm_")) != NULL;
}

static void prepare(long call) {
    (void)call;
    matrix_fill(&factors, 1);
    route_pdgemm(gemm);
}

static void run(long call) {
    (void)call;
    int one = 1, n = factors.rows;
    getrf(&n, &n, factors.data, &one, &one, desc, pivots, &info);
    if (invert && info == 0)
        getri(&n, factors.data, &one, &one, desc, pivots, work, &work_length, integer_work, &work_length, &info);
}

static double complex *solve_for_probe(void) {
    int one = 1, n = factors.rows;
    if (invert) return window_times((window){&factors, 'N', 0, 0, n, n}, probe);
    for (int i = 0; solution.local_cols && i < solution.local_rows; i++)
        store('d', solution.data, i, probe[solution.global_row[i]]);
    getrs("N", &n, &one, factors.data, &one, &one, desc, pivots, solution.data, &one, &one, desc_solution, &info,
          (size_t)1);
    return window_times((window){&solution, 'N', 0, 0, n, 1}, &(double complex){1});
}

/* The probe's entries lie between 1 and 1000, and a wrong update leaves a residual of that order. */
static bool is_right(void) {
    if (!route_pdgemm(gemm) && !own_solver) die("ScaLAPACK's solver never called pdgemm; is m above the block?");
    if (info != 0) return false;
    const int n = factors.rows;
    double complex *x = solve_for_probe(), *back = window_times((window){&original, 'N', 0, 0, n, n}, x);
    bool right = true;
    for (int i = 0; i < n; i++) right &= cabs(back[i] - probe[i]) < 1e-3;
    free(x);
    free(back);
    return right;
}

task solver_task(const char *kind, const grid grids[2]) {
    invert = !strcmp(kind, "inverse");
    const int n = number_argument("m", 0), block = number_argument("block", 64);
    original = matrix_new('d', n, n, block, grids[0]);
    factors = matrix_new('d', n, n, block, grids[0]);
    solution = matrix_new('d', n, 1, block, grids[0]);
    matrix_fill(&original, 1);
    probe = probe_vector(n);
    pivots = allocate(n + block, sizeof *pivots);
    work_length = (n + block) * (block + 4); /* above what pdgetri asks for either array, on any grid */
    work = allocate(work_length, sizeof *work);
    integer_work = allocate(work_length, sizeof *integer_work);
    return (task){(invert ? 2.0 : 2.0 / 3) * n * n * n, false, choose, prepare, run, is_right, .residual = NULL};
}
