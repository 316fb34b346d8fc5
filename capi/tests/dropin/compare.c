/* compare SEED COUNT: makes seeded random calls to the drop-ins and to ScaLAPACK's own routines, and
 * demands equal arrays for legal calls and equal codes for illegal ones. Entries are small integers,
 * so every order of summation gives the same result, except in the routines that divide.
 * compare SEED COUNT accuracy: compares the solvers' residuals on hard matrices instead. */
#define _GNU_SOURCE
#include "compare.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void CGemr2d(Int, Int, void *, Int, Int, const Int *, void *, Int, Int, const Int *, Int);

int call_number, calls_made, calls_refused;
Int refusal;

/* These replace ScaLAPACK's own, so that an illegal call returns and leaves its code. */
void PB_Cabort(Int context, char *name, Int code) { (void)context, (void)name, refusal = code; }
void PB_Cwarn(Int context, ...) { (void)context; }
void pxerbla_(const Int *context, const char *name, const Int *code) { (void)context, (void)name, refusal = -*code; }

/* A library that is opened locally takes nothing over, so ScaLAPACK's solvers stay ScaLAPACK's throughout. */
void find(Routine routine[2], const char *library, const char *prefix, char type, const char *stem)
{
    char name[32], file[64];
    Dl_info scalapack, owner;
    int for_c = prefix[0] == 'C';
    snprintf(name, sizeof name, "%s%c%s%s", prefix, type, stem, for_c ? "" : "_");
    snprintf(file, sizeof file, "libcogemm_%s%s.so", library, sizeof(Int) == 8 ? "_ilp64" : "");
    dladdr(dlsym(RTLD_DEFAULT, "descinit_"), &scalapack);
    routine[THEIRS] = dlsym(dlopen(scalapack.dli_fname, RTLD_LAZY), name);
    if (!for_c && draw(2))
        name[strlen(name) - 1] = 0;
    if (!for_c && draw(2))
        for (char *letter = name; *letter; letter++)
            *letter = (char)toupper(*letter);
    void *ours = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    DEMAND(ours, "%s", dlerror());
    routine[OURS] = dlsym(ours, name);
    DEMAND(dladdr(routine[OURS], &owner) && strstr(owner.dli_fname, file), "%s is not ours", name);
    DEMAND(routine[THEIRS] && routine[THEIRS] != routine[OURS], "ScaLAPACK's %s is missing", name);
}

/* Makes the call illegal on every rank, and often in several ways. */
static void spoil(Matrix *matrices[], Int number)
{
    for (Int faults = 1 + draw(3); faults--;) {
        Matrix *x = matrices[draw(number)];
        Int entries = x->desc[10] ? 11 : 9, axis = draw(2);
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

/* One call to both libraries. Its last matrix is the result. */
typedef struct {
    const Grid *grid;
    char type;
    const char *stem;
    int illegal, rounded, number;
    Routine routine[2];
    Int codes[2];
    Matrix matrices[3];
} Trial;

static Trial draw_trial(const Grid *grid, const char *types)
{
    return (Trial){.grid = grid, .type = draw_letter(types), .illegal = !draw(5)};
}

static void choose(Trial *trial, const char *library, const char *stem)
{
    find(trial->routine, library, "p", trial->type, trial->stem = stem);
}

/* The trial's next matrix, which has these rows and columns after the operation op. */
static Matrix *operand(Trial *trial, char op, Int rows, Int cols, int unread, Freedom freedom)
{
    const int flip = toupper(op) != 'N';
    Matrix *x = &trial->matrices[trial->number++];
    *x = draw_matrix(trial->grid, trial->type, flip ? cols : rows, flip ? rows : cols, unread, freedom);
    return x;
}

/* If the trial is to be illegal, spoils its matrices, and perhaps one of its letters and a size. */
static void maybe_spoil(Trial *trial, char *letters, int count, Int *size)
{
    if (!trial->illegal)
        return;
    spoil((Matrix *[]){trial->matrices, trial->matrices + 1, trial->matrices + 2}, trial->number);
    if (!draw(4))
        letters[draw(count)] = 'X';
    if (!draw(8))
        *size = -1;
}

static void judge(Trial *trial)
{
    const Matrix *result = &trial->matrices[trial->number - 1];
    const long ours = trial->codes[OURS], theirs = trial->codes[THEIRS];
    const char *stem = trial->stem, type = trial->type;
    if (trial->grid->handle >= 0) {
        DEMAND(ours == theirs && trial->illegal == (ours < 0), "call %d, p%c%s: code %ld, ScaLAPACK's %ld", call_number,
               type, stem, ours, theirs);
        DEMAND(trial->illegal ? unchanged(result) : results_agree(result, trial->rounded), "call %d, p%c%s: wrong result",
               call_number, type, stem);
        for (const Matrix *input = trial->matrices; input < result; input++)
            DEMAND(unchanged(input), "call %d, p%c%s: an input changed", call_number, type, stem);
        calls_refused += trial->illegal;
        calls_made++;
    }
    for (int i = 0; i < trial->number; i++)
        discard(&trial->matrices[i]);
}

/* Calls both routines with these arguments, in which `side` says whose turn it is, and judges them. */
#define RUN(trial, ...)                                                       \
    do {                                                                      \
        for (int side = OURS; side <= THEIRS && grid->handle >= 0; side++) {  \
            refusal = 0;                                                      \
            (trial).routine[side](__VA_ARGS__);                               \
            (trial).codes[side] = refusal;                                    \
        }                                                                     \
        judge(&(trial));                                                      \
    } while (0)

static void compare_gemm(const Grid *grid)
{
    Trial trial = draw_trial(grid, "sdcz");
    char trans[2] = {draw_letter("NnTtCc"), draw_letter("NnTtCc")};
    Int m = draw_len(), n = draw_len(), k = draw_len();
    double alpha[2], beta[2];
    const int no_alpha = draw_scalar(trial.type, alpha), no_beta = draw_scalar(trial.type, beta);
    choose(&trial, draw(2) ? "pxgemm" : "pblas", "gemm");
    Matrix *a = operand(&trial, trans[0], m, k, no_alpha, ANY_LAYOUT);
    Matrix *b = operand(&trial, trans[1], k, n, no_alpha, ANY_LAYOUT);
    Matrix *c = operand(&trial, 'N', m, n, no_beta, ANY_LAYOUT);
    maybe_spoil(&trial, trans, 2, &k);
    RUN(trial, trans, trans + 1, &m, &n, &k, alpha, PASS(*a, side), PASS(*b, side), beta, PASS(*c, side));
}

static void compare_symm(const Grid *grid)
{
    Trial trial = draw_trial(grid, "sdcz");
    char letters[2] = {draw_letter("LlRr"), draw_letter("UuLl")};
    Int m = draw_len(), n = draw_len(), order = toupper(letters[0]) == 'L' ? m : n;
    double alpha[2], beta[2];
    const int no_alpha = draw_scalar(trial.type, alpha), no_beta = draw_scalar(trial.type, beta);
    choose(&trial, "pblas", is_complex(trial.type) && draw(2) ? "hemm" : "symm");
    Matrix *a = operand(&trial, 'N', order, order, no_alpha, NO_COPIES);
    Matrix *b = operand(&trial, 'N', m, n, no_alpha, NO_COPIES);
    Matrix *c = operand(&trial, 'N', m, n, no_beta, NO_COPIES);
    keep_triangle(a, letters[1], 'N');
    maybe_spoil(&trial, letters, 2, draw(2) ? &m : &n);
    RUN(trial, letters, letters + 1, &m, &n, alpha, PASS(*a, side), PASS(*b, side), beta, PASS(*c, side));
}

static void compare_rank_update(const Grid *grid)
{
    Trial trial = draw_trial(grid, "sdcz");
    const int hermitian = is_complex(trial.type) && draw(2), twice = (int)draw(2);
    char letters[2] = {draw_letter("UuLl"), draw_letter(hermitian ? "NnCc" : is_complex(trial.type) ? "NnTt" : "NTC")};
    Int n = draw_len(), k = draw_len();
    double alpha[2], beta[2];
    const int no_alpha = draw_scalar(hermitian && !twice ? real_type(trial.type) : trial.type, alpha);
    const int no_beta = draw_scalar(hermitian ? real_type(trial.type) : trial.type, beta);
    choose(&trial, "pblas", hermitian ? twice ? "her2k" : "herk" : twice ? "syr2k" : "syrk");
    Matrix *a = operand(&trial, letters[1], n, k, no_alpha, NO_COPIES);
    Matrix *b = twice ? operand(&trial, letters[1], n, k, no_alpha, NO_COPIES) : NULL;
    Matrix *c = operand(&trial, 'N', n, n, no_beta, NO_COPIES);
    keep_triangle(c, letters[0], 'N');
    for (Int i = 0; i < n && hermitian && !no_beta; i++)
        set_diagonal_entry(c, i, i % 5);
    if (trial.illegal && is_complex(trial.type) && !draw(3))
        letters[1] = hermitian ? 'T' : 'C';
    maybe_spoil(&trial, letters, 2, draw(2) ? &n : &k);
    if (twice)
        RUN(trial, letters, letters + 1, &n, &k, alpha, PASS(*a, side), PASS(*b, side), beta, PASS(*c, side));
    else
        RUN(trial, letters, letters + 1, &n, &k, alpha, PASS(*a, side), beta, PASS(*c, side));
}

static void compare_triangular(const Grid *grid)
{
    Trial trial = draw_trial(grid, "sdcz");
    char letters[4] = {draw_letter("LlRr"), draw_letter("UuLl"), draw_letter("NnTtCc"), draw_letter("NnUu")};
    Int m = draw_len(), n = draw_len(), order = toupper(letters[0]) == 'L' ? m : n;
    double alpha[2];
    const int no_alpha = draw_scalar(trial.type, alpha);
    trial.rounded = (int)draw(2);
    choose(&trial, "pblas", trial.rounded ? "trsm" : "trmm");
    Matrix *a = operand(&trial, 'N', order, order, no_alpha, NO_COPIES);
    Matrix *b = operand(&trial, 'N', m, n, no_alpha, NO_COPIES);
    if (trial.rounded)
        make_dominant(a);
    keep_triangle(a, letters[1], letters[3]);
    maybe_spoil(&trial, letters, 4, draw(2) ? &m : &n);
    RUN(trial, letters, letters + 1, letters + 2, letters + 3, &m, &n, alpha, PASS(*a, side), PASS(*b, side));
}

static void compare_add(const Grid *grid)
{
    Trial trial = draw_trial(grid, "sdcz");
    char trans = draw_letter("NTC");
    Int m = draw_len(), n = draw_len();
    double alpha[2], beta[2];
    const int no_alpha = draw_scalar(trial.type, alpha), no_beta = draw_scalar(trial.type, beta);
    const int fixed = trans != 'N' && draw(2);
    choose(&trial, "redist", !fixed ? "geadd" : !is_complex(trial.type) ? "tran" : trans == 'T' ? "tranu" : "tranc");
    Matrix *a = operand(&trial, trans, m, n, no_alpha, ANY_LAYOUT);
    Matrix *c = operand(&trial, 'N', m, n, no_beta, ANY_LAYOUT);
    maybe_spoil(&trial, &trans, 1, &n);
    if (fixed)
        RUN(trial, &m, &n, alpha, PASS(*a, side), beta, PASS(*c, side));
    else
        RUN(trial, &trans, &m, &n, alpha, PASS(*a, side), beta, PASS(*c, side));
}

static void compare_gemr2d(const Grid *from, const Grid *to, const Grid *both)
{
    Trial trial = {.grid = both, .type = draw_letter("sdczi"), .number = 2};
    Int m = draw_len(), n = draw_len(), for_c = draw(2);
    Routine by_value[2];
    find(by_value, "redist", "Cp", trial.type, "gemr2d");
    choose(&trial, "redist", "gemr2d");
    Matrix *a = trial.matrices, *b = a + 1;
    *a = draw_matrix(from, trial.type, m, n, 0, NINE_ENTRIES);
    *b = draw_matrix(to, trial.type, m, n, 1, NINE_ENTRIES);
    for (Matrix *x = a; x <= b; x++) {
        /* The type is not looked at, a rank with no rows needs no stride, and outside the grid only CTXT counts. */
        x->desc[0] = draw(3);
        if (draw(2) && !x->local[0])
            x->desc[8] = 0;
        for (int entry = 2; entry < 11 && x->desc[1] < 0; entry++)
            x->desc[entry] = -7;
    }
    for (int side = OURS; side <= THEIRS; side++) {
        /* ScaLAPACK's Fortran spelling only calls the C one, and may reach ours. */
        if (for_c || side == THEIRS)
            ((CGemr2d *)by_value[side])(m, n, a->data[side], a->start[0], a->start[1], a->desc, b->data[side],
                                        b->start[0], b->start[1], b->desc, both->handle);
        else
            trial.routine[side](&m, &n, PASS(*a, side), PASS(*b, side), &both->handle);
    }
    judge(&trial);
}

/* One array is every operand, through windows that are equal, overlap in part, or lie apart. ScaLAPACK may get such
 * a call wrong, so it reads its inputs from a copy, and is not handed such calls. */
static void compare_overlapping(const Grid *grid)
{
    if (getenv("COGEMM_SCALAPACK_BELOW"))
        return;
    Trial trial = {.grid = grid, .type = draw_letter("sdcz")};
    const char *stems[] = {"gemm", "geadd", "symm", "syr2k", "trmm"};
    const Int kind = draw(5), n = draw_len(), slack = draw(3) ? draw(2 * n + 1) : 0;
    char trans[2] = {draw_letter("NTC"), draw_letter("NTC")}, side_of_a = draw_letter("LR"), uplo = draw_letter("UL");
    double alpha[2], beta[2];
    draw_scalar(trial.type, alpha), draw_scalar(trial.type, beta);
    choose(&trial, kind == 1 ? "redist" : "pblas", stems[kind]);
    Matrix *x = operand(&trial, 'N', n + slack, n + slack, 0, kind < 2 ? ANY_LAYOUT : NO_COPIES);
    Int starts[3][2];
    for (int i = 0; i < 6; i++)
        starts[i / 2][i % 2] = x->start[i % 2] + draw(slack + 1);
#define INPUT(which) x->data[side == OURS ? OURS : 2], &starts[which][0], &starts[which][1], x->desc
#define OUTPUT x->data[side], &starts[2][0], &starts[2][1], x->desc
    switch (kind) {
    case 0: RUN(trial, trans, trans + 1, &n, &n, &n, alpha, INPUT(0), INPUT(1), beta, OUTPUT); break;
    case 1: RUN(trial, trans, &n, &n, alpha, INPUT(0), beta, OUTPUT); break;
    case 2: RUN(trial, &side_of_a, &uplo, &n, &n, alpha, INPUT(0), INPUT(1), beta, OUTPUT); break;
    case 3: RUN(trial, &uplo, *trans == 'N' ? "N" : "T", &n, &n, alpha, INPUT(0), INPUT(1), beta, OUTPUT); break;
    default: RUN(trial, &side_of_a, &uplo, trans, "N", &n, &n, alpha, INPUT(0), OUTPUT);
    }
}

int main(int argc, char **argv)
{
    DEMAND(argc == 3 || (argc == 4 && !strcmp(argv[3], "accuracy")), "usage: compare SEED COUNT [accuracy]");
    start_mpi();
    seed = strtoull(argv[1], NULL, 10);
    check_the_checker();
    void (*const on_one_grid[])(const Grid *) = {compare_gemm, compare_gemm, compare_symm, compare_rank_update,
        compare_rank_update, compare_triangular, compare_solver, compare_solver, compare_add, compare_overlapping};
    while (call_number < atoi(argv[2])) {
        Grid grids[3];
        for (int i = 0; i < 3; i++)
            grids[i] = draw_grid(i == 2);
        for (int i = 0; i < 22; i++, call_number++) {
            const Grid *grid = &grids[draw(3)];
            if (argc == 4)
                compare_accuracy(grid);
            else if (i < 20)
                on_one_grid[i % 10](grid);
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
