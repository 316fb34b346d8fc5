/* The residuals of pdtrsm and pdpotrf on a matrix with a given condition number. Every rank holds whole copies.
 *
 *     trsm    |T X - B| / (|T| |X|), or with X T
 *     potrf   |L Lᵀ - A| / |A|
 *
 * The norms are Frobenius norms. That of the difference is estimated from its products with vectors of random signs,
 * in long double, because in double the check would round as much as the routine does. */
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

enum { PROBES = 8 };

static bool factorise;
static char side, uplo;
static int n, desc[9], info;
static double *triangle, *input, last_residual;
static matrix t, x;
static routine solve;

static double *square(void) { return allocate((size_t)n * n, sizeof(double)); }

static routine local(const char *name) { return library_any(&(library){.name = "the BLAS"}, name); }

static double *product(const char *op, const double *left, const double *right) {
    double *result = square(), one = 1, zero = 0;
    local("dgemm_")(&op[0], &op[1], &n, &n, &n, &one, left, &n, right, &n, &zero, result, &n, (size_t)1, (size_t)1);
    return result;
}

/* The R of D S = Q R, where S is the orthogonal sine matrix, and D falls evenly in the logarithm from 1 to
 * 1 / condition. Its diagonal blocks are ill conditioned too, which shows up a solver that inverts them. */
static double *graded_triangle(double condition) {
    double *r = square(), *work = allocate(65 * (size_t)n, sizeof *work);
    for (long i = 0; i < n; i++) {
        const double scale = pow(condition, -i / fmax(1, n - 1)) * sqrt(2.0 / (n + 1));
        for (long j = 0; j < n; j++) r[i + j * n] = scale * sin(acos(-1) * ((i + 1) * (j + 1) % (2 * n + 2)) / (n + 1));
    }
    local("dgeqrf_")(&n, &n, r, &n, work, work + n, &(int){64 * n}, &info);
    free(work);
    for (long j = 0; j < n; j++)
        for (long i = j + 1; i < n; i++) {
            r[i + j * n] = uplo == 'L' ? r[j + i * n] : 0;
            if (uplo == 'L') r[j + i * n] = 0;
        }
    return r;
}

static void deal(const double *whole, matrix *to) {
    for (size_t j = 0; j < (size_t)to->local_cols; j++)
        for (int i = 0; i < to->local_rows; i++)
            ((double *)to->data)[i + j * to->ld] = whole[to->global_row[i] + (size_t)to->global_col[j] * n];
}

static double *collect(const matrix *from, bool triangle_only) {
    double *whole = square();
    for (size_t j = 0; j < (size_t)from->local_cols; j++)
        for (int i = 0; i < from->local_rows; i++) {
            const size_t row = from->global_row[i], col = from->global_col[j];
            if (!triangle_only || (uplo == 'U' ? row <= col : row >= col))
                whole[row + col * n] = ((const double *)from->data)[i + j * from->ld];
        }
    MPI_Allreduce(MPI_IN_PLACE, whole, n * n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return whole;
}

static double norm(const double *whole) {
    double sum = 0;
    for (size_t at = 0; at < (size_t)n * n; at++) sum += whole[at] * whole[at];
    return sqrt(sum);
}

static void apply(char op, const double *whole, const long double *v, long double *result) {
    memset(result, 0, n * sizeof *result);
    for (long j = 0; j < n; j++)
        for (long i = 0; i < n; i++) result[op == 'N' ? i : j] += whole[i + j * n] * v[op == 'N' ? j : i];
}

/* |op(left) op(right) - input| */
static double misfit(const char *op, const double *left, const double *right) {
    long double *v = allocate(3 * (size_t)n, sizeof *v), *between = v + n, *found = v + 2 * n, sum = 0;
    for (int probe = my_rank; probe < PROBES; probe += rank_count) {
        for (int i = 0; i < n; i++) v[i] = scramble(probe * n + i) & 1 ? 1 : -1;
        apply(op[1], right, v, between);
        apply(op[0], left, between, found);
        apply('N', input, v, between);
        for (int i = 0; i < n; i++) sum += (found[i] - between[i]) * (found[i] - between[i]);
    }
    free(v);
    double mean = sum / PROBES;
    MPI_Allreduce(MPI_IN_PLACE, &mean, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sqrt(mean);
}

static bool choose(const library *lib) {
    matrix_describe(&x, lib->contexts[0], desc);
    route_pdgemm(library_any(lib, "pdgemm_"));
    return (solve = library_own(lib, factorise ? "pdpotrf_" : "pdtrsm_")) != NULL;
}

static void prepare(long call) {
    (void)call;
    deal(input, &x);
}

static void run(long call) {
    (void)call;
    int one = 1;
    if (factorise)
        solve(&uplo, &n, x.data, &one, &one, desc, &info, (size_t)1);
    else
        solve(&side, &uplo, "N", "N", &n, &n, &(double){1}, t.data, &one, &one, desc, x.data, &one, &one, desc);
}

/* A backward stable routine stays below n times the rounding unit. */
static bool is_right(void) {
    double *result = collect(&x, factorise);
    if (factorise)
        last_residual = misfit(uplo == 'U' ? "TN" : "NT", result, result) / norm(input);
    else
        last_residual = (side == 'L' ? misfit("NN", triangle, result) : misfit("NN", result, triangle)) /
                        (norm(triangle) * norm(result));
    free(result);
    return info == 0 && last_residual < n * 0x1p-53;
}

static double residual(void) { return last_residual; }

task accuracy_task(const char *kind, const grid grids[2]) {
    factorise = !strcmp(kind, "potrf");
    if (!factorise && strcmp(kind, "trsm")) die("only trsm and potrf take a condition number, not %s", kind);
    const double condition = number_argument("condition", 1);
    if (!(condition >= 1)) die("condition must be at least 1");
    side = letter_argument("side", "LR"), uplo = letter_argument("uplo", "UL"), n = number_argument("m", 0);
    t = matrix_new('d', n, n, number_argument("block", 64), grids[0]);
    x = matrix_new('d', n, n, t.block, grids[0]);

    triangle = graded_triangle(factorise ? sqrt(condition) : condition);
    if (factorise) {
        input = product(uplo == 'U' ? "TN" : "NT", triangle, triangle);
    } else {
        /* B comes from a solution of modest size. A random B has a huge one, beside which any residual looks small. */
        double *solution = square();
        for (size_t at = 0; at < (size_t)n * n; at++) solution[at] = scramble(at) * 0x1p-63 - 1;
        input = side == 'L' ? product("NN", triangle, solution) : product("NN", solution, triangle);
        free(solution);
    }
    deal(triangle, &t);
    return (task){(factorise ? 1.0 / 3 : 1) * n * n * n, false, choose, prepare, run, is_right, .residual = residual};
}
