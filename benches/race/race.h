/* The race: one case, timed on several libraries in turn within one process, with every library's result checked. */
#ifndef RACE_H
#define RACE_H

#include <complex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- main.c ---- */

extern int my_rank, rank_count;

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *allocate(size_t count, size_t size);

/* The value of a `key=value` argument, or `otherwise`. */
const char *text_argument(const char *key, const char *otherwise);
double number_argument(const char *key, double otherwise);
/* One of `letters`, and by default the first. */
char letter_argument(const char *key, const char *letters);

/* ---- library.c ---- */

typedef void (*routine)();

/* Grids have their ranks in row order, so all libraries agree on who holds what and can share the matrices. */
typedef struct {
    int rows, cols;
} grid;

typedef struct {
    const char *name;
    void *handles[4];
    int handle_count; /* 0 for the ScaLAPACK that the program is linked to */
    int panel;        /* the width that the linked ScaLAPACK gives its panels */
    int contexts[2];  /* BLACS contexts for the grid of the inputs and for that of the result */
} library;

enum { STOCK_PANEL = 32 };

/* `spec` is NAME or NAME-PANEL for the linked ScaLAPACK, else NAME=PATH[:PATH...]. Collective. */
library library_open(char *spec, const grid grids[2]);
/* The library's own definition of `name`; NULL if it has none or only passes ScaLAPACK's on. */
routine library_own(const library *lib, const char *name);
/* The library's own definition of `name`, else ScaLAPACK's. */
routine library_any(const library *lib, const char *name);
/* Sends the pdgemm calls made inside the linked ScaLAPACK to `target`; returns their number since it was last set. */
long route_pdgemm(routine target);
/* Sets the width of the linked ScaLAPACK's panels; returns whether it asked for the width since that was last set. */
bool set_panel(int width);

/* ---- matrix.c ---- */

/* A block-cyclic matrix. Its entries are small integers, so that products are exact in every type. */
typedef struct {
    char type; /* s, d, c or z */
    int rows, cols, block;
    int local_rows, local_cols, ld;
    int *global_row, *global_col;
    void *data;
} matrix;

/* op(X(row : , col : )), which has `rows` x `cols` entries after op. Offsets count from 0. */
typedef struct {
    const matrix *of;
    char op;
    int row, col, rows, cols;
} window;

/* op(X) for a whole X, or for the triangle `uplo` of X: U or L, and u or l without the diagonal. With `mirror` T or C
 * it is the symmetric or Hermitian matrix that this triangle stores. */
typedef struct {
    const matrix *of;
    char op, uplo, mirror;
} factor;

uint64_t scramble(uint64_t x);
size_t type_size(char type);
bool is_complex(char type);
void store(char type, void *data, size_t at, double complex value);

matrix matrix_new(char type, int rows, int cols, int block, grid on);
void matrix_fill(matrix *x, uint64_t seed);
void matrix_describe(const matrix *x, int context, int descriptor[9]);

/* Vectors are whole on every rank; the caller frees them. */
double complex *probe_vector(int length);
double complex *window_times(window w, const double complex *x);
/* The product of a list that ends in a factor without a matrix, times x. */
double complex *factors_times(const factor *list, const double complex *x);

/* ---- products.c, structured.c, accuracy.c, moves.c, solvers.c ---- */

/* What the limit needs to know of a task. */
typedef struct {
    char type;      /* 0 if it has no limit */
    const char *op; /* NULL unless it is the plain product below */
    int m, n, k;
    double beta;
} arithmetic;

typedef struct {
    double work;      /* flops, or bytes for a copy */
    bool repeatable;  /* may run again without `prepare` */
    bool (*choose)(const library *lib); /* false if the library lacks the routine */
    void (*prepare)(long call);
    void (*run)(long call);
    bool (*is_right)(void);   /* for one run after `prepare`; the same on all ranks */
    double (*residual)(void); /* that `is_right` last found; may be NULL */
    arithmetic arithmetic;
} task;

task product_task(const grid grids[2]);
bool is_structured(const char *kind);
task structured_task(const char *kind, const grid grids[2]);
task accuracy_task(const char *kind, const grid grids[2]);
task move_task(const char *kind, const grid grids[2]);
task solver_task(const char *kind, const grid grids[2]);

/* ---- slow.c ---- */

bool is_slow(void);
/* Collective, and needed once before the first start. */
void prepare_slow_motion(void);
void start_slow_motion(void);
/* Returns MPI_Wtime at the end of this rank's slowed work. Collective: it checks that the work was charged. */
double stop_slow_motion(const char *name, bool communicates);

/* ---- limit.c ---- */

enum { MOST_WAYS = 2 };

/* Fills in the ways to do an even share of the task on the local BLAS, and returns their number. */
int limit_ways(const task *job, void (*ways[MOST_WAYS])(void));

#endif
