/* The level-3 routines other than p?gemm, and the Cholesky family.
 *
 * Each is checked by an identity between products of its matrices, whose two sides multiply one probe vector. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

typedef enum { SYMM, SYRK, SYR2K, TRMM, TRSM, POTRF, POTRI, TRTRI, LAUUM, SYGST } family;

static const struct {
    const char *name;
    family family;
} kinds[] = {{"symm", SYMM},   {"hemm", SYMM},   {"syrk", SYRK},   {"herk", SYRK},  {"syr2k", SYR2K},
             {"her2k", SYR2K}, {"trmm", TRMM},   {"trsm", TRSM},   {"potrf", POTRF}, {"potri", POTRI},
             {"trtri", TRTRI}, {"lauum", LAUUM}, {"sygst", SYGST}, {"hegst", SYGST}};
enum { KIND_COUNT = sizeof kinds / sizeof *kinds };

static family which;
static char name[16], side, uplo, op, mirror;
/* The routine overwrites `c`, which starts as a copy of `old`. */
static matrix a, b, c, old;
static int m, n, k, desc_a[9], desc_b[9], desc_c[9], info;
static double complex beta; /* its first half serves a routine that takes a real one */
static routine solve;
static double complex *probe, *expected, *other_triangle;

static bool writes_triangle(void) { return which != SYMM && which != TRMM && which != TRSM; }

/* The factors' product with the probe. */
#define TIMES(...) factors_times((factor[]){__VA_ARGS__, {0}}, probe)

static factor whole(const matrix *x, char how) { return (factor){x, how, 0, 0}; }
static factor triangular(const matrix *x, char how) { return (factor){x, how, uplo, 0}; }
static factor mirrored(const matrix *x) { return (factor){x, 'N', uplo, mirror}; }
/* A triangle as the Cholesky factor L, and as its adjoint, whichever of the two is stored. */
static factor lower(const matrix *x) { return triangular(x, uplo == 'L' ? 'N' : 'C'); }
static factor upper(const matrix *x) { return triangular(x, uplo == 'L' ? 'C' : 'N'); }

static double complex *from_side(factor square, factor other) {
    return side == 'L' ? TIMES(square, other) : TIMES(other, square);
}

static double complex *outer(const matrix *x, const matrix *y) {
    return TIMES(whole(x, op), whole(y, op == 'N' ? mirror : 'N'));
}

static double complex *add(double complex *sum, double complex scale, double complex *term) {
    for (int i = 0; i < m; i++) sum[i] += scale * term[i];
    free(term);
    return sum;
}

static double complex *side_of_inputs(void) {
    switch (which) {
    case SYMM: return add(from_side(mirrored(&a), whole(&b, 'N')), beta, TIMES(whole(&old, 'N')));
    case SYRK: return add(outer(&a, &a), beta, TIMES(mirrored(&old)));
    case SYR2K: return add(add(outer(&a, &b), 1, outer(&b, &a)), beta, TIMES(mirrored(&old)));
    case TRMM: return from_side(triangular(&a, op), whole(&old, 'N'));
    case TRSM: return TIMES(whole(&old, 'N'));
    case POTRF:
    case SYGST: return TIMES(mirrored(&old));
    case LAUUM: return TIMES(upper(&old), lower(&old));
    default: return probe_vector(n);
    }
}

static double complex *side_of_result(void) {
    switch (which) {
    case TRSM: return from_side(triangular(&a, op), whole(&c, 'N'));
    case POTRF: return TIMES(lower(&c), upper(&c));
    case POTRI: return TIMES(lower(&old), upper(&old), mirrored(&c));
    case TRTRI: return TIMES(lower(&old), lower(&c));
    case SYGST: return TIMES(lower(&a), mirrored(&c), upper(&a));
    default: return TIMES(writes_triangle() ? mirrored(&c) : whole(&c, 'N'));
    }
}

static double complex *other_triangle_of(const matrix *x) { return TIMES({x, 'N', uplo == 'U' ? 'l' : 'u', 0}); }

/* Whether `found`, which this frees, is within `tolerance` of the largest entry of `wanted`. */
static bool agrees(double complex *found, const double complex *wanted, double tolerance) {
    double largest = 0;
    bool close = true;
    for (int i = 0; i < m; i++) largest = fmax(largest, cabs(wanted[i]));
    for (int i = 0; i < m; i++) close &= cabs(found[i] - wanted[i]) <= tolerance * largest;
    free(found);
    return close;
}

static bool is_right(void) {
    const bool divides = which >= TRSM && which != LAUUM;
    bool right = agrees(side_of_result(), expected, divides ? 1e-12 : 0);
    if (writes_triangle()) right &= agrees(other_triangle_of(&c), other_triangle, 0);
    return right && info == 0;
}

static bool choose(const library *lib) {
    matrix_describe(&a, lib->contexts[0], desc_a);
    matrix_describe(&b, lib->contexts[0], desc_b);
    matrix_describe(&c, lib->contexts[0], desc_c);
    route_pdgemm(library_any(lib, "pdgemm_"));
    return (solve = library_own(lib, name)) != NULL;
}

static void prepare(long call) {
    (void)call;
    memcpy(c.data, old.data, (size_t)c.ld * c.local_cols * type_size(c.type));
}

#define WHOLE(x) x.data, &one, &one, desc_##x

static void run(long call) {
    (void)call;
    int one = 1;
    double complex alpha = 1;
    double scale;
    const size_t letter = 1;
    switch (which) {
    case SYMM: solve(&side, &uplo, &m, &n, &alpha, WHOLE(a), WHOLE(b), &beta, WHOLE(c)); break;
    case SYRK: solve(&uplo, &op, &n, &k, &alpha, WHOLE(a), &beta, WHOLE(c)); break;
    case SYR2K: solve(&uplo, &op, &n, &k, &alpha, WHOLE(a), WHOLE(b), &beta, WHOLE(c)); break;
    case TRMM:
    case TRSM: solve(&side, &uplo, &op, "N", &m, &n, &alpha, WHOLE(a), WHOLE(c)); break;
    case POTRF:
    case POTRI: solve(&uplo, &n, WHOLE(c), &info, letter); break;
    case TRTRI: solve(&uplo, "N", &n, WHOLE(c), &info, letter, letter); break;
    case LAUUM: solve(&uplo, &n, WHOLE(c), letter); break;
    case SYGST: solve(&one, &uplo, &n, WHOLE(c), WHOLE(a), &scale, &info, letter);
    }
}

/* A square one gets a real diagonal that outweighs the rest: it is then definite and well conditioned. */
static matrix operand(char type, int rows, int cols, uint64_t seed, bool dominant, grid on) {
    matrix x = matrix_new(type, rows, cols, number_argument("block", 64), on);
    matrix_fill(&x, seed);
    for (int j = 0; dominant && j < x.local_cols; j++)
        for (int i = 0; i < x.local_rows; i++)
            if (x.global_row[i] == x.global_col[j]) store(type, x.data, i + (size_t)j * x.ld, 6 * rows);
    return x;
}

static int index_of(const char *kind) {
    int i = 0;
    while (i < KIND_COUNT && strcmp(kind, kinds[i].name)) i++;
    return i;
}

bool is_structured(const char *kind) { return index_of(kind) < KIND_COUNT; }

task structured_task(const char *kind, const grid grids[2]) {
    which = kinds[index_of(kind)].family;
    const char type = letter_argument("type", kind[0] == 'h' ? "z" : which == SYGST ? "d" : "dz");
    snprintf(name, sizeof name, "p%c%s_", type, kind);
    mirror = kind[0] == 's' ? 'T' : 'C';
    side = letter_argument("side", "LR"), uplo = letter_argument("uplo", "UL");
    const bool updates = which == SYRK || which == SYR2K;
    op = letter_argument("op", !updates ? "NTC" : mirror == 'T' ? "NT" : "NC");
    beta = number_argument("beta", 0);
    m = number_argument("m", 0), n = writes_triangle() ? m : number_argument("n", m), k = number_argument("k", m);

    const int order = side == 'L' ? m : n;
    const int a_rows = !updates ? order : op == 'N' ? n : k, a_cols = !updates ? order : op == 'N' ? k : n;
    a = b = c = operand(type, m, n, 3, false, grids[0]);
    old = operand(type, m, n, 3, writes_triangle(), grids[0]);
    if (which <= TRSM || which == SYGST) a = operand(type, a_rows, a_cols, 1, !updates, grids[0]);
    if (which == SYMM) b = operand(type, m, n, 2, false, grids[0]);
    if (which == SYR2K) b = operand(type, a_rows, a_cols, 2, false, grids[0]);
    probe = probe_vector(n);
    expected = side_of_inputs();
    if (writes_triangle()) other_triangle = other_triangle_of(&old);

    /* The leading terms of the counts in LAPACK Working Note 41. */
    const double per_entry[] = {[SYMM] = 2.0 * order, [SYRK] = k,        [SYR2K] = 2.0 * k,     [TRMM] = order,
                                [TRSM] = order,       [POTRF] = n / 3.0, [POTRI] = 2 * n / 3.0, [TRTRI] = n / 3.0,
                                [LAUUM] = n / 3.0,    [SYGST] = n};
    const double flops = (is_complex(type) ? 4 : 1) * per_entry[which] * m * n;
    return (task){flops, false, choose, prepare, run, is_right, .arithmetic.type = type};
}
