/* compare SEED COUNT: makes seeded random calls to the drop-ins and to ScaLAPACK's own routines, and
 * demands equal arrays for legal calls and equal codes for illegal ones. Entries are small integers,
 * so every order of summation gives the same result. */
#define _GNU_SOURCE
#include <ctype.h>
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

typedef void Geadd(const char *, const int *, const int *, const void *, SUBMATRIX, const void *, SUBMATRIX);
typedef void Tran(const int *, const int *, const void *, SUBMATRIX, const void *, SUBMATRIX);
typedef void CGemr2d(int, int, void *, int, int, const int *, void *, int, int, const int *, int);

enum { OURS, THEIRS };

typedef struct {
    int handle, shape[2], place[2];
} Grid;

typedef struct {
    char type;
    int desc[11], start[2], size[2];
    int local[2], lld;
    /* The global index of each local row and column. */
    int *global[2];
    /* One copy for each library, and one that stays as it was. */
    void *data[3];
} Matrix;

static uint64_t seed;
static int call_number, refusal, calls_made, calls_refused;

/* These replace PBLAS's own, so that an illegal call returns. */
void PB_Cabort(int context, char *name, int code) { (void)context, (void)name, refusal = code; }
void PB_Cwarn(int context, ...) { (void)context; }

/* The same on every rank, as long as all draw equally often. */
static int draw(int below)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int)((seed >> 33) % (unsigned)below);
}

static int draw_len(void) { return draw(12) ? 1 + draw(draw(6) ? 24 : 150) : 0; }

static int parts(char type) { return type == 'c' || type == 'z' ? 2 : 1; }
static size_t part_bytes(char type) { return type == 'd' || type == 'z' ? 8 : 4; }
static size_t count(const Matrix *x) { return (size_t)x->lld * x->local[1] * parts(x->type); }

static double get(char type, const void *data, size_t at)
{
    return type == 'i' ? ((const int *)data)[at] : part_bytes(type) == 8 ? ((const double *)data)[at] : ((const float *)data)[at];
}

static void put(char type, void *data, size_t at, double value)
{
    if (type == 'i') /* As floats these are denormals, quiet NaNs and signalling NaNs. */
        ((int *)data)[at] = isnan(value) ? 99 : value > 2 ? 0x7f800000 + (int)value : (int)value;
    else if (part_bytes(type) == 8)
        ((double *)data)[at] = value;
    else
        ((float *)data)[at] = (float)value;
}

/* Both libraries' versions of a routine, ours in any of its spellings. */
static void find(void *routine[2], const char *prefix, char type, const char *stem)
{
    char name[32];
    Dl_info scalapack, owner;
    int for_c = prefix[0] == 'C';
    snprintf(name, sizeof name, "%s%c%s%s", prefix, type, stem, for_c ? "" : "_");
    dladdr(dlsym(RTLD_DEFAULT, "descinit_"), &scalapack);
    routine[THEIRS] = dlsym(dlopen(scalapack.dli_fname, RTLD_LAZY), name);
    if (!for_c && draw(2))
        name[strlen(name) - 1] = 0;
    if (!for_c && draw(2))
        for (char *letter = name; *letter; letter++)
            *letter = (char)toupper(*letter);
    routine[OURS] = dlsym(RTLD_DEFAULT, name);
    DEMAND(dladdr(routine[OURS], &owner) && strstr(owner.dli_fname, "libcogemm_"), "%s is not ours", name);
    DEMAND(routine[THEIRS] && routine[THEIRS] != routine[OURS], "ScaLAPACK's %s is missing", name);
}

/* Some of the ranks, or all, in any order. */
static Grid draw_grid(int all)
{
    int map[world_ranks], ranks = all || draw(2) ? world_ranks : 1 + draw(world_ranks), rows = 1 + draw(ranks);
    for (int i = 0; i < world_ranks; i++) {
        int j = draw(i + 1);
        map[i] = i == j ? i : map[j];
        map[j] = i;
    }
    while (ranks % rows)
        rows--;
    Grid grid = {.shape = {rows, ranks / rows}};
    int unused;
    Cblacs_get(-1, 0, &grid.handle);
    Cblacs_gridmap(&grid.handle, map, rows, rows, ranks / rows);
    Cblacs_gridinfo(grid.handle, &unused, &unused, &grid.place[0], &grid.place[1]);
    return grid;
}

/* A matrix around a rows x cols window, which holds NaN if it must not be read. */
static Matrix draw_matrix(const Grid *grid, char type, int rows, int cols, int unread, int plain)
{
    Matrix x = {.type = type, .size = {rows, cols}};
    int long_form = !plain && draw(2), salt = draw(100), len[2], first[2], block[2], source[2];
    for (int axis = 0; axis < 2; axis++) {
        x.start[axis] = 1 + (draw(2) ? draw(9) : 0);
        len[axis] = x.start[axis] + x.size[axis] - (x.size[axis] ? draw(2) : 0);
        block[axis] = 1 + draw(draw(4) ? 7 : 64);
        first[axis] = long_form ? 1 + draw(12) : block[axis];
        source[axis] = !plain && !draw(8) ? -1 : draw(grid->shape[axis]);
        x.global[axis] = malloc(len[axis] * sizeof(int));
        for (int i = 0; i < len[axis] && grid->handle >= 0; i++) {
            int blocks = i < first[axis] ? 0 : 1 + (i - first[axis]) / block[axis];
            if (source[axis] < 0 || (source[axis] + blocks) % grid->shape[axis] == grid->place[axis])
                x.global[axis][x.local[axis]++] = i;
        }
    }
    x.lld = (x.local[0] ? x.local[0] : 1) + draw(3);
    int nine[11] = {1, grid->handle, len[0], len[1], block[0], block[1], source[0], source[1], x.lld};
    int eleven[11] = {2, grid->handle, len[0], len[1], first[0], first[1], block[0], block[1], source[0], source[1], x.lld};
    memcpy(x.desc, long_form ? eleven : nine, sizeof x.desc);
    if (grid->handle < 0) /* Outside the grid only CTXT counts. */
        for (int entry = 2; entry < 11; entry++)
            x.desc[entry] = -7;

    for (int copy = 0; copy < 3; copy++) {
        x.data[copy] = malloc((count(&x) + 1) * part_bytes(type));
        for (size_t at = 0; at < count(&x); at++) {
            int p = (int)(at / parts(type) % x.lld), j = x.global[1][at / parts(type) / x.lld];
            int i = p < x.local[0] ? x.global[0][p] : -5, row = i + 1 - x.start[0], col = j + 1 - x.start[1];
            int inside = row >= 0 && row < rows && col >= 0 && col < cols;
            put(type, x.data[copy], at, unread && inside ? NAN : (i * 5 + j * 3 + i * j + salt + (int)(at % parts(type))) % 9 - 4);
        }
    }
    return x;
}

static void discard(Matrix *x)
{
    for (int i = 0; i < 3; i++)
        free(x->data[i]);
    free(x->global[0]);
    free(x->global[1]);
}

static void draw_scalar(char type, double scalar[2], int *zero)
{
    int re = draw(5) - 2, im = draw(2) * (draw(5) - 2) * (parts(type) - 1);
    put(type, scalar, 0, re);
    put(type, scalar, 1, im);
    *zero = !re && !im;
}

/* NaN equals nothing, so it fails too. */
static int results_agree(const Matrix *x)
{
    for (size_t at = 0; at < count(x); at++)
        if (!(get(x->type, x->data[OURS], at) == get(x->type, x->data[THEIRS], at)))
            return 0;
    return 1;
}

static int unchanged(const Matrix *x) { return !memcmp(x->data[OURS], x->data[2], count(x) * part_bytes(x->type)); }

/* Makes the call illegal on every rank, and often in several ways. */
static void spoil(Matrix *matrices[], int number)
{
    for (int faults = 1 + draw(3); faults--;) {
        Matrix *x = matrices[draw(number)];
        int entries = x->desc[10] ? 11 : 9, axis = draw(2);
        switch (draw(6)) {
        case 0: x->start[axis] = -draw(2); break;
        case 1: x->desc[0] = 3; break;
        case 2: x->desc[1] = 900 + draw(50); break;
        case 3: x->desc[2 + draw(entries - 2)] = -2; break;
        case 4: x->desc[entries - 3 + axis] = world_ranks; break;
        default: /* These two may be legal, so a certain fault comes after them. */
            x->start[axis] += 2 * draw(2);
            x->desc[entries - 1] = 1;
            matrices[number - 1]->desc[matrices[number - 1]->desc[10] ? 10 : 8] = -1;
        }
    }
}

#define PASS(x, side) (x).data[side], &(x).start[0], &(x).start[1], (x).desc

static void judge(const char *name, const int codes[2], int illegal, Matrix *matrices[], int number)
{
    Matrix *result = matrices[number - 1];
    DEMAND(codes[OURS] == codes[THEIRS] && illegal == (codes[OURS] < 0), "call %d, p%c%s: code %d, ScaLAPACK's %d",
           call_number, result->type, name, codes[OURS], codes[THEIRS]);
    DEMAND(illegal ? unchanged(result) : results_agree(result), "call %d, p%c%s: wrong result", call_number, result->type, name);
    for (int i = 0; i < number - 1; i++)
        DEMAND(unchanged(matrices[i]), "call %d, p%c%s: an input changed", call_number, result->type, name);
    calls_refused += illegal;
    calls_made++;
}

static void compare_gemm(const Grid *grid)
{
    char type = "sdcz"[draw(4)], trans[2] = {"NnTtCc"[draw(6)], "NnTtCc"[draw(6)]};
    int m = draw_len(), n = draw_len(), k = draw_len(), no_alpha, no_beta, codes[2];
    int flip[2] = {toupper(trans[0]) != 'N', toupper(trans[1]) != 'N'}, illegal = !draw(5);
    double alpha[2], beta[2];
    void *routine[2];
    draw_scalar(type, alpha, &no_alpha);
    draw_scalar(type, beta, &no_beta);
    find(routine, "p", type, "gemm");
    Matrix a = draw_matrix(grid, type, flip[0] ? k : m, flip[0] ? m : k, no_alpha, 0);
    Matrix b = draw_matrix(grid, type, flip[1] ? n : k, flip[1] ? k : n, no_alpha, 0);
    Matrix c = draw_matrix(grid, type, m, n, no_beta, 0), *all[] = {&a, &b, &c};
    if (illegal) {
        spoil(all, 3);
        if (!draw(8))
            trans[draw(2)] = 'X';
        if (!draw(8))
            k = -1;
    }
    for (int side = OURS; side <= THEIRS && grid->handle >= 0; side++) {
        refusal = 0;
        ((Gemm *)routine[side])(&trans[0], &trans[1], &m, &n, &k, alpha, PASS(a, side), PASS(b, side), beta, PASS(c, side));
        codes[side] = refusal;
    }
    if (grid->handle >= 0)
        judge("gemm", codes, illegal, all, 3);
    discard(&a), discard(&b), discard(&c);
}

static void compare_add(const Grid *grid)
{
    char type = "sdcz"[draw(4)], trans = "NTC"[draw(3)];
    int m = draw_len(), n = draw_len(), no_alpha, no_beta, codes[2], illegal = !draw(5);
    int fixed = trans != 'N' && draw(2);
    const char *stem = !fixed ? "geadd" : parts(type) == 1 ? "tran" : trans == 'T' ? "tranu" : "tranc";
    double alpha[2], beta[2];
    void *routine[2];
    draw_scalar(type, alpha, &no_alpha);
    draw_scalar(type, beta, &no_beta);
    find(routine, "p", type, stem);
    Matrix a = draw_matrix(grid, type, trans == 'N' ? m : n, trans == 'N' ? n : m, no_alpha, 0);
    Matrix c = draw_matrix(grid, type, m, n, no_beta, 0), *all[] = {&a, &c};
    if (illegal)
        spoil(all, 2);
    for (int side = OURS; side <= THEIRS && grid->handle >= 0; side++) {
        refusal = 0;
        if (fixed)
            ((Tran *)routine[side])(&m, &n, alpha, PASS(a, side), beta, PASS(c, side));
        else
            ((Geadd *)routine[side])(&trans, &m, &n, alpha, PASS(a, side), beta, PASS(c, side));
        codes[side] = refusal;
    }
    if (grid->handle >= 0)
        judge(stem, codes, illegal, all, 2);
    discard(&a), discard(&c);
}

static void compare_gemr2d(const Grid *from, const Grid *to, const Grid *both)
{
    char type = "sdczi"[draw(5)];
    int m = draw_len(), n = draw_len(), for_c = draw(2), codes[2] = {0, 0};
    void *routine[2], *fortran[2];
    find(routine, "Cp", type, "gemr2d");
    find(fortran, "p", type, "gemr2d");
    Matrix a = draw_matrix(from, type, m, n, 0, 1), b = draw_matrix(to, type, m, n, 1, 1), *all[] = {&a, &b};
    for (int side = OURS; side <= THEIRS; side++) {
        /* ScaLAPACK's Fortran spelling only calls the C one, and would reach ours. */
        if (for_c || side == THEIRS)
            ((CGemr2d *)routine[side])(m, n, a.data[side], a.start[0], a.start[1], a.desc, b.data[side], b.start[0],
                                       b.start[1], b.desc, both->handle);
        else
            ((Gemr2d *)fortran[side])(&m, &n, PASS(a, side), PASS(b, side), &both->handle);
    }
    judge("gemr2d", codes, 0, all, 2);
    discard(&a), discard(&b);
}

static void the_checker_fails_on_a_wrong_entry_and_on_nan(void)
{
    Grid alone = {0, {1, 1}, {0, 0}};
    Matrix x = draw_matrix(&alone, 'z', 3, 3, 0, 0);
    size_t last = count(&x) - 1;
    DEMAND(results_agree(&x) && unchanged(&x), "the checker fails on equal arrays");
    put('z', x.data[OURS], last, 100);
    DEMAND(!results_agree(&x) && !unchanged(&x), "the checker misses a wrong entry");
    put('z', x.data[OURS], last, NAN);
    put('z', x.data[THEIRS], last, NAN);
    DEMAND(!results_agree(&x), "the checker misses NaN");
    discard(&x);
}

int main(int argc, char **argv)
{
    DEMAND(argc == 3, "usage: compare SEED COUNT");
    start_mpi();
    seed = strtoull(argv[1], NULL, 10);
    the_checker_fails_on_a_wrong_entry_and_on_nan();
    while (call_number < atoi(argv[2])) {
        Grid grids[3];
        for (int i = 0; i < 3; i++)
            grids[i] = draw_grid(i == 2);
        for (int i = 0; i < 20; i++, call_number++) {
            const Grid *grid = &grids[draw(3)];
            if (i % 4 < 2)
                compare_gemm(grid);
            else if (i % 4 == 2)
                compare_add(grid);
            else
                compare_gemr2d(grid, &grids[draw(3)], &grids[2]);
        }
        for (int i = 0; i < 3; i++)
            if (grids[i].handle >= 0)
                Cblacs_gridexit(grids[i].handle);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        printf("%d calls on rank 0 agree with ScaLAPACK, %d of them refused\n", calls_made, calls_refused);
    MPI_Finalize();
    return 0;
}
