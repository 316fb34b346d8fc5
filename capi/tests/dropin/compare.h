/* What the parts of compare share: random grids and matrices, and the two libraries' routines. */
#ifndef COMPARE_H
#define COMPARE_H

#include "support.h"

enum { OURS, THEIRS };

typedef struct {
    Int handle, shape[2], place[2];
} Grid;

typedef struct {
    char type;
    Int desc[11], start[2], size[2];
    Int local[2], lld;
    /* The global index of each local row and column. */
    Int *global[2];
    /* One copy for each library, and one that stays as it was. */
    void *data[3];
} Matrix;

/* How freely a matrix is dealt out. Each allows less than the one before. */
typedef enum { ANY_LAYOUT, NO_COPIES, NINE_ENTRIES, WHOLE_SQUARE_BLOCKS } Freedom;

extern uint64_t seed;
/* A number below the bound; the same on every rank, as long as all draw equally often. */
Int draw(Int below);
Int draw_len(void);
char draw_letter(const char *letters);
/* Writes a number of the type, and returns whether it is zero. */
int draw_scalar(char type, double scalar[2]);
/* Some of the ranks, or all, in any order. */
Grid draw_grid(int all);
/* A matrix around a rows x cols window, which holds NaN if it must not be read. */
Matrix draw_matrix(const Grid *grid, char type, Int rows, Int cols, int unread, Freedom freedom);
/* Other entries in the layout of x. */
Matrix draw_alike(const Grid *grid, const Matrix *x);
void discard(Matrix *x);

/* Puts a number that would spoil any result in the window's other triangle, and on a diagonal that diag calls unit. */
void keep_triangle(Matrix *x, char uplo, char diag);
/* Makes the window's diagonal real and so heavy that solving with either triangle is well conditioned. */
void make_dominant(Matrix *x);
void set_diagonal_entry(Matrix *x, Int index, double value);

int is_complex(char type);
char real_type(char type);
double get(char type, const void *data, size_t at);
void put(char type, void *data, size_t at, double value);
/* Whether the libraries' arrays are equal, or only differ by rounding. NaN equals nothing. */
int results_agree(const Matrix *x, int rounded);
int unchanged(const Matrix *x);
void check_the_checker(void);

/* Takes pointers only, as many as ScaLAPACK's routine does. */
typedef void (*Routine)();
/* Both libraries' versions of a routine, ours from libcogemm_LIBRARY and in any of its spellings. */
void find(Routine routine[2], const char *library, const char *prefix, char type, const char *stem);
#define PASS(x, side) (x).data[side], &(x).start[0], &(x).start[1], (x).desc

extern int call_number, calls_made, calls_refused;
/* The code that PB_Cabort or PXERBLA was given last, negative. */
extern Int refusal;

void compare_solver(const Grid *grid);
/* Collective over the world. */
void compare_accuracy(const Grid *grid);

#endif
