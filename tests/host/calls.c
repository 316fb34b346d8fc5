/* With L for the lower triangle of ones, L L^T is M = min(i, j) + 1, whose inverse is tridiagonal.
 * So every result is a small integer, which all four types hold exactly. */
#include "calls.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 32 };

#define FLAG const char *
#define SIZE const int *
#define FACTOR const void *
typedef void Geadd(FLAG, SIZE, SIZE, FACTOR, SUBMATRIX, FACTOR, SUBMATRIX);
typedef void Syrk(FLAG, FLAG, SIZE, SIZE, FACTOR, SUBMATRIX, FACTOR, SUBMATRIX);
typedef void Trsm(FLAG, FLAG, FLAG, FLAG, SIZE, SIZE, FACTOR, SUBMATRIX, SUBMATRIX);
typedef void Symm(FLAG, FLAG, SIZE, SIZE, FACTOR, SUBMATRIX, SUBMATRIX, FACTOR, SUBMATRIX);
typedef void Potrf(FLAG, SIZE, SUBMATRIX, int *);
#define ALL_TYPES(name) ps##name##_, pd##name##_, pc##name##_, pz##name##_
Gemm ALL_TYPES(gemm);
Geadd ALL_TYPES(geadd);
Syrk ALL_TYPES(syrk);
Trsm ALL_TYPES(trsm), ALL_TYPES(trmm);
Symm ALL_TYPES(symm);
Potrf ALL_TYPES(potrf), ALL_TYPES(potri);
#define ROUTINE(name) \
    (x->type == 's' ? ps##name##_ : x->type == 'd' ? pd##name##_ : x->type == 'c' ? pc##name##_ : pz##name##_)

typedef int Entry(int i, int j, int n);
#define ENTRY(name, value) \
    static int name(int i, int j, int n) { return (void)n, value; }
ENTRY(lower, i >= j)
ENTRY(upper, i <= j)
ENTRY(identity, i == j)
ENTRY(least, (i < j ? i : j) + 1)
ENTRY(inverse, i == j ? 2 - (i == n - 1) : -(abs(i - j) == 1))

static int is_single(const Operands *x) { return x->type == 's' || x->type == 'c'; }
static int parts(const Operands *x) { return x->type == 'c' || x->type == 'z' ? 2 : 1; }
static int global_column(const Operands *x, int q) { return (q / BLOCK * x->cols + x->col) * BLOCK + q % BLOCK; }

Operands operands(int grid, char type, int n) {
    Operands x = {.type = type, .n = n, .desc = {1, grid, n, n, BLOCK, BLOCK, 0, 0, n}};
    int rows, row, zero = 0;
    Cblacs_gridinfo(grid, &rows, &x.cols, &row, &x.col);
    x.width = numroc_(&n, &x.desc[5], &x.col, &zero, &x.cols);
    const size_t bytes = (size_t)n * (x.width + 1) * parts(&x) * (is_single(&x) ? 4 : 8);
    x.a = malloc(bytes), x.b = malloc(bytes), x.c = malloc(bytes);
    DEMAND(rows == 1 && x.a && x.b && x.c, "the matrices cannot be made");
    return x;
}

void free_operands(Operands x) { free(x.a), free(x.b), free(x.c); }

static void fill(const Operands *x, void *matrix, Entry *entry) {
    size_t at = 0;
    for (int q = 0; q < x->width; q++)
        for (int i = 0; i < x->n; i++)
            for (int part = 0; part < parts(x); part++, at++) {
                const int value = part ? 0 : entry(i, global_column(x, q), x->n);
                if (is_single(x)) ((float *)matrix)[at] = value;
                else ((double *)matrix)[at] = value;
            }
}

/* Demands that C has these entries wherever `within` is not zero. */
static void demand_c(const Operands *x, const char *routine, Entry *entry, Entry *within) {
    size_t at = 0;
    for (int q = 0; q < x->width; q++)
        for (int i = 0, j = global_column(x, q); i < x->n; i++)
            for (int part = 0; part < parts(x); part++, at++) {
                const double found = is_single(x) ? ((float *)x->c)[at] : ((double *)x->c)[at];
                DEMAND(!within(i, j, x->n) || found == (part ? 0 : entry(i, j, x->n)), "p%c%s gave C(%d, %d) = %g",
                       x->type, routine, i, j, found);
            }
}

void checked_calls(const Operands *x) {
    static const float single_one[2] = {1, 0};
    static const double double_one[2] = {1, 0}, zero[2] = {0, 0};
    const void *one = is_single(x) ? (const void *)single_one : double_one;
    const int *n = &x->n, first = 1;
    int info;
#define WHOLE(matrix) x->matrix, &first, &first, x->desc

    fill(x, x->a, lower), fill(x, x->b, upper);
    ROUTINE(gemm)("N", "N", n, n, n, one, WHOLE(a), WHOLE(b), zero, WHOLE(c));
    demand_c(x, "gemm", least, least);
    ROUTINE(geadd)("T", n, n, one, WHOLE(a), zero, WHOLE(c));
    demand_c(x, "geadd", upper, least);
    ROUTINE(gemm)("N", "T", n, n, n, one, WHOLE(a), WHOLE(a), zero, WHOLE(c));
    demand_c(x, "gemm of one matrix", least, least);
    ROUTINE(trsm)("L", "L", "N", "N", n, n, one, WHOLE(a), WHOLE(c));
    demand_c(x, "trsm", upper, least);
    ROUTINE(trmm)("L", "L", "N", "N", n, n, one, WHOLE(a), WHOLE(c));
    demand_c(x, "trmm", least, least);
    ROUTINE(potrf)("L", n, WHOLE(c), &info);
    demand_c(x, "potrf", lower, lower);
    ROUTINE(potri)("L", n, WHOLE(c), &info);
    demand_c(x, "potri", inverse, lower);
    ROUTINE(syrk)("L", "N", n, n, one, WHOLE(a), zero, WHOLE(c));
    demand_c(x, "syrk", least, lower);
    fill(x, x->a, least), fill(x, x->b, inverse);
    ROUTINE(symm)("L", "U", n, n, one, WHOLE(a), WHOLE(b), zero, WHOLE(c));
    demand_c(x, "symm", identity, least);
}

int workers(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file) continue;
        count += fgets(name, sizeof name, file) && !strncmp(name, "cogemm-", 7);
        fclose(file);
    }
    closedir(tasks);
    return count;
}
