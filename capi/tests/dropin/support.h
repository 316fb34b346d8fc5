/* What the drop-in's test programs share: BLACS, a demand that ends the job, a checked product. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <mpi.h>
#include <stddef.h>

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int cols);
void Cblacs_gridmap(int *context, int *map, int ld, int rows, int cols);
void Cblacs_gridinfo(int context, int *rows, int *cols, int *row, int *col);
void Cblacs_gridexit(int context);
void Cblacs_exit(int keep_mpi);
int numroc_(const int *len, const int *block, const int *place, const int *source, const int *count);

#define SUBMATRIX void *, const int *, const int *, const int *
typedef void Gemm(const char *, const char *, const int *, const int *, const int *, const void *,
                  SUBMATRIX, SUBMATRIX, const void *, SUBMATRIX);
typedef void Gemr2d(const int *, const int *, SUBMATRIX, SUBMATRIX, const int *);
Gemm pdgemm_;
Gemr2d pdgemr2d_;

#define DEMAND(condition, ...) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, __VA_ARGS__))
void give_up(const char *file, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));

extern int world_rank, world_ranks;
void start_mpi(void);

/* A 1 x count grid of the world's ranks from first on, wrapping round; -1 on the other ranks. */
int row_grid(int first, int count);

/* An n x n matrix of doubles in blocks of 2 x 2, whose entry (i, j) is entry(i, j). */
typedef struct {
    int desc[9];
    double *data;
} Square;
Square square(int grid, int n);

/* Squares such a matrix with gemm and checks the result. Does nothing outside the grid. */
void checked_product(Gemm *gemm, int grid, int n);

#endif
