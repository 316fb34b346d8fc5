/* The solvers on ill-conditioned, scaled and graded matrices. Each residual must be within ten times ScaLAPACK's, whose
 * algorithms are LAPACK's. If ScaLAPACK raises no floating-point flag, our routine runs with traps. */
#define _GNU_SOURCE
#include <complex.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "compare.h"

enum { TRSM, TRMM, TRTRI, POTRF, POTRI, LAUUM, HEGST, KINDS };
enum { LARGEST = 230, SAMPLES = 8, FLAGS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

typedef double complex Z;
/* A whole square matrix, by rows. All matrices of a trial have its order. */
typedef Z (*Dense)[LARGEST];
/* The library gets a matrix with its rows and columns multiplied by these powers of two. */
typedef struct {
    int sign;
    const int *rows, *cols;
} Grading;

static char type;
static Int n;
static const int level[LARGEST];

static double epsilon(void) { return real_type(type) == 's' ? FLT_EPSILON : DBL_EPSILON; }
static double uniform(void) { return draw(1 << 30) / (double)(1 << 29) - 1; }
static Z noise(void) { const double re = uniform(); return re + I * is_complex(type) * uniform(); }
static Z phase(void) { return is_complex(type) ? cexp(4 * I * uniform()) : draw(2) ? 1 : -1; }
static Z rounded(Z x) { return real_type(type) == 's' ? (float complex)x : x; }

#define EACH(i, j) for (Int i = 0; i < n; i++) for (Int j = 0; j < n; j++)

/* The matrices of one trial. */
static Z pool[16][LARGEST][LARGEST];
static int pool_used;

static Dense zeros(void)
{
    Dense x = pool[pool_used++];
    EACH(i, j) x[i][j] = 0;
    return x;
}

static Dense turned(Dense x, char op)
{
    if (op == 'N')
        return x;
    Dense y = zeros();
    EACH(i, j) y[i][j] = op == 'C' ? conj(x[j][i]) : x[j][i];
    return y;
}

/* The overlap matrix of Gaussians, or of vectors of which some nearly depend on the others. */
static Dense overlap(void)
{
    Dense a = zeros(), vectors = zeros();
    const int gaussians = (int)draw(2);
    const double shift = real_type(type) == 's' ? 1e-4 : 1e-10;
    for (Int i = 0; i < n; i++) {
        const int weak = i > 1 && !draw(20);
        vectors[i][i] = phase() * (weak && !gaussians ? 0 : 1);
        for (Int k = 0; k < i && !gaussians; k++)
            vectors[i][k] = weak ? 0.5 * vectors[1][k] + 0.7 * vectors[i - 1][k] : noise() / sqrt(n);
        for (Int j = 0; j <= i; j++) {
            Z sum = gaussians && i - j < 24 ? exp(-(i - j) * (i - j) / 16.0) * vectors[i][i] * conj(vectors[j][j]) : 0;
            for (Int k = 0; k <= j && !gaussians; k++)
                sum += vectors[i][k] * conj(vectors[j][k]);
            a[i][j] = rounded(i == j ? creal(sum) + shift : sum);
            a[j][i] = conj(a[i][j]);
        }
    }
    return a;
}

static Dense factor_of(Dense a)
{
    Dense l = zeros();
    for (Int i = 0; i < n; i++)
        for (Int j = 0; j <= i; j++) {
            Z sum = a[i][j];
            for (Int k = 0; k < j; k++)
                sum -= l[i][k] * conj(l[j][k]);
            l[i][j] = i == j ? sqrt(creal(sum)) : sum / creal(l[j][j]);
        }
    EACH(i, j) l[i][j] = rounded(l[i][j]);
    return l;
}

/* No scaling, one scale for all, or one for each index. Two of them together span half of the type's range. */
static void draw_exponents(int exponents[])
{
    const int most = real_type(type) == 's' ? 30 : 250, style = (int)draw(3), common = draw(2) ? most : -most;
    for (Int i = 0; i < n; i++)
        exponents[i] = style == 0 ? 0 : style == 1 ? common : (int)draw(2 * most + 1) - most;
}

/* Runs the statement for each local entry (i, j) of the window, which is number `at` of the array. */
#define EACH_LOCAL(x, statement)                                                                      \
    for (Int q = 0; q < (x)->local[1]; q++)                                                           \
        for (Int p = 0; p < (x)->local[0]; p++) {                                                     \
            const Int i = (x)->global[0][p] + 1 - (x)->start[0], j = (x)->global[1][q] + 1 - (x)->start[1]; \
            const size_t at = (p + (size_t)q * (x)->lld) * (1 + is_complex(type));                    \
            if (i >= 0 && i < n && j >= 0 && j < n) {                                                 \
                statement;                                                                            \
            }                                                                                         \
        }

static double scale_of(Grading grading, Int i, Int j) { return ldexp(1, grading.sign * (grading.rows[i] + grading.cols[j])); }

static void deal(Matrix *x, Dense whole, Grading grading)
{
    for (int side = OURS; side <= THEIRS; side++)
        EACH_LOCAL(x, put(type, x->data[side], at, creal(whole[i][j]) * scale_of(grading, i, j));
                   if (is_complex(type)) put(type, x->data[side], at + 1, cimag(whole[i][j]) * scale_of(grading, i, j)))
}

/* Collective over the world: a library's result, or only the triangle `uplo` of it, without its grading. */
static Dense collect(const Matrix *x, int side, char uplo, Grading grading)
{
    Dense whole = zeros();
    EACH_LOCAL(x, if (uplo == 'L' ? i >= j : uplo != 'U' || i <= j) whole[i][j] = (get(type, x->data[side], at)
                      + I * (is_complex(type) ? get(type, x->data[side], at + 1) : 0)) / scale_of(grading, i, j))
    MPI_Allreduce(MPI_IN_PLACE, whole, 2 * LARGEST * (int)n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return whole;
}

static Dense mirrored(Dense x, char uplo)
{
    EACH(i, j) if (uplo == 'L' ? i < j : i > j) x[i][j] = conj(x[j][i]);
    return x;
}

/* The largest entry in some columns of (the product of the factors − wanted), in units of rounding. An entry counts
 * relative to the sizes of its own terms if `own` is set, and otherwise to the largest such size. NULL stands for 1. */
static double residual(Dense first, Dense second, Dense third, Dense wanted, int own)
{
    const Dense factors[] = {third, second, first};
    double worst = 0, largest = 0;
    for (Int j = 0; j < n; j += 1 + n / SAMPLES) {
        long double complex column[LARGEST] = {0}, next[LARGEST];
        double sizes[LARGEST] = {0}, next_sizes[LARGEST], longest = 0;
        column[j] = sizes[j] = 1;
        for (int f = 0; f < 3; f++) {
            for (Int i = 0; i < n && factors[f]; i++) {
                next[i] = next_sizes[i] = 0;
                for (Int k = 0; k < n; k++) {
                    const Z entry = factors[f][i][k];
                    if (sizes[k] != 0)
                        next[i] += entry * column[k], next_sizes[i] += (fabs(creal(entry)) + fabs(cimag(entry))) * sizes[k];
                }
            }
            for (Int i = 0; i < n && factors[f]; i++)
                column[i] = next[i], sizes[i] = next_sizes[i];
        }
        for (Int i = 0; i < n; i++)
            longest = fmax(longest, sizes[i]);
        largest = fmax(largest, longest);
        for (Int i = 0; i < n; i++) {
            /* Entries far below the others may have underflowed. */
            const double error = (double)cabsl(column[i] - (wanted ? wanted[i][j] : i == j)) / (own ? sizes[i] + 1e-5 * longest : 1);
            worst = isnan(error) ? INFINITY : fmax(worst, error);
        }
    }
    return worst / (own ? 1 : largest) / epsilon();
}

void compare_accuracy(const Grid *grid)
{
    type = draw_letter("sdcz"), n = 1 + draw(draw(3) ? 70 : LARGEST), pool_used = 0;
    const int kind = (int)draw(KINDS);
    const char *stem = (const char *[]){"trsm", "trmm", "trtri", "potrf", "potri", "lauum", is_complex(type) ? "hegst" : "sygst"}[kind];
    const char uplo = draw_letter("UL"), side = draw_letter("LR"), op = draw_letter("NTC");
    const char diag = kind <= TRTRI ? draw_letter("NNU") : 'N';
    const Int form = 1 + draw(2);
    Routine routine[2];
    find(routine, kind < TRTRI ? "pblas" : "cholesky", "p", type, stem);

    /* T is the triangle that is passed, and B is the other matrix. */
    int rows[LARGEST], cols[LARGEST];
    draw_exponents(rows), draw_exponents(cols);
    Dense a = overlap(), l = factor_of(a), b = zeros();
    for (Int j = 0; j < n && kind <= TRTRI; j++) {
        const Z multiplier = diag == 'U' ? 1 / l[j][j] : phase();
        for (Int i = j; i < n; i++)
            l[i][j] = i == j && diag == 'U' ? 1 : rounded(l[i][j] * multiplier);
        cols[j] = diag == 'U' ? -rows[j] : cols[j];
    }
    Dense lh = turned(l, 'C'), t = uplo == 'L' ? l : lh;
    EACH(i, j) b[i][j] = rounded(kind == HEGST && i == j ? creal(noise()) : noise());
    const Grading of_factor = {1, uplo == 'L' ? rows : level, uplo == 'L' ? level : rows};
    Grading of_t = of_factor, given = {1, level, level}, of_result = given;
    if (kind <= TRTRI)
        of_t = (Grading){1, rows, cols}, of_result = (Grading){-1, cols, rows};
    if (kind <= TRMM) {
        /* A product with op(T) undoes one of its two scalings, and has the other. */
        const int left = side == 'L', *outer = left == (op == 'N') ? rows : cols, *inner = outer == rows ? cols : rows;
        const Grading factor = {-1, left ? inner : level, left ? level : inner}, product = {1, left ? outer : level, left ? level : outer};
        given = kind == TRSM ? product : factor, of_result = kind == TRSM ? factor : product;
    }
    if (kind == POTRF)
        of_t = (Grading){1, rows, rows}, of_result = of_factor;
    if (kind == POTRI)
        of_result = (Grading){-1, rows, rows};
    if (kind == LAUUM)
        of_t = (Grading){1, of_factor.cols, of_factor.rows}, of_result = (Grading){1, rows, rows};
    if (kind == HEGST)
        mirrored(b, 'L'), given = (Grading){form == 1 ? 1 : -1, rows, rows};

    Matrix x = draw_matrix(grid, type, n, n, 0, kind <= TRMM ? NO_COPIES : WHOLE_SQUARE_BLOCKS);
    Matrix y = kind <= TRMM ? draw_matrix(grid, type, n, n, 0, NO_COPIES) : draw_alike(grid, &x);
    deal(&x, kind == POTRF ? a : t, of_t), deal(&y, b, given);

    double residuals[2], one[2], scale[1];
    put(type, one, 0, 1), put(type, one, 1, 0);
    int theirs_raised = 0;
    for (int who = THEIRS; who >= OURS; who--) {
        Int info = 0;
        const size_t len = 1; /* of a Fortran string */
        feclearexcept(FLAGS);
        if (who == OURS && !theirs_raised)
            feenableexcept(FLAGS);
        if (grid->handle >= 0 && kind <= TRMM)
            routine[who](&side, &uplo, &op, &diag, &n, &n, one, PASS(x, who), PASS(y, who));
        else if (grid->handle >= 0 && kind == TRTRI)
            routine[who](&uplo, &diag, &n, PASS(x, who), &info, len, len);
        else if (grid->handle >= 0 && kind == LAUUM)
            routine[who](&uplo, &n, PASS(x, who), len);
        else if (grid->handle >= 0 && kind == HEGST)
            routine[who](&form, &uplo, &n, PASS(y, who), PASS(x, who), scale, &info, len);
        else if (grid->handle >= 0)
            routine[who](&uplo, &n, PASS(x, who), &info, len);
        int raised = fetestexcept(FLAGS);
        fedisableexcept(FLAGS);
        DEMAND(!info, "call %d, p%c%s of library %d: INFO is %ld", call_number, type, stem, who, (long)info);
        DEMAND(who == THEIRS || theirs_raised || !raised, "call %d, p%c%s: flags %#x", call_number, type, stem, raised);
        MPI_Allreduce(&raised, &theirs_raised, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);

        Dense r = collect(kind <= TRMM || kind == HEGST ? &y : &x, who, kind <= TRMM ? 'A' : uplo, of_result);
        for (Int i = 0; i < n && who == OURS && kind >= POTRF; i++)
            DEMAND(cimag(r[i][i]) == 0, "call %d, p%c%s: the diagonal is not real", call_number, type, stem);
        for (Int i = 0; i < n && kind == TRTRI && diag == 'U'; i++)
            r[i][i] = 1;
        if (world_rank != 0)
            continue;
        Dense other = kind == POTRF ? turned(r, 'C') : kind <= TRMM ? turned(t, op) : NULL;
        Dense sides = kind == TRSM ? r : b, product = kind == TRSM ? b : r;
        residuals[who] = kind <= TRMM  ? residual(side == 'L' ? other : sides, side == 'L' ? sides : other, NULL, product, 1)
                       : kind == TRTRI ? residual(r, t, NULL, NULL, 1)
                       : kind == POTRF ? residual(uplo == 'L' ? r : other, uplo == 'L' ? other : r, NULL, a, 1)
                       : kind == POTRI ? residual(l, lh, mirrored(r, uplo), NULL, 0)
                       : kind == LAUUM ? residual(lh, l, NULL, mirrored(r, uplo), 1)
                       : form == 1     ? residual(l, mirrored(r, uplo), lh, b, 0)
                                       : residual(lh, b, l, mirrored(r, uplo), 0);
    }
    /* A residual below one unit of rounding is luck. A large one of ScaLAPACK's would let anything pass. */
    DEMAND(world_rank != 0 || (residuals[OURS] <= 10 * fmax(residuals[THEIRS], 1) && residuals[THEIRS] * epsilon() < 1e-3),
           "call %d, p%c%s %c%c%c%c of order %ld: the residual is %g units of rounding, and ScaLAPACK's is %g", call_number,
           type, stem, side, uplo, op, diag, (long)n, residuals[OURS], residuals[THEIRS]);
    calls_made++;
    discard(&x), discard(&y);
}
