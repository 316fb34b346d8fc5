/* What the drop-in's test programs share: BLACS, a demand that ends the job, a checked product. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

/* ScaLAPACK's integer. */
#ifdef ILP64
typedef int64_t Int;
#else
typedef int Int;
#endif

void Cblacs_get(Int context, Int what, Int *value);
void Cblacs_gridinit(Int *context, const char *order, Int rows, Int cols);
void Cblacs_gridmap(Int *context, Int *map, Int ld, Int rows, Int cols);
void Cblacs_gridinfo(Int context, Int *rows, Int *cols, Int *row, Int *col);
void Cblacs_gridexit(Int context);
void Cblacs_exit(Int keep_mpi);
Int numroc_(const Int *len, const Int *block, const Int *place, const Int *source, const Int *count);

#define SUBMATRIX void *, const Int *, const Int *, const Int *
typedef void Gemm(const char *, const char *, const Int *, const Int *, const Int *, const void *,
                  SUBMATRIX, SUBMATRIX, const void *, SUBMATRIX);
typedef void Gemr2d(const Int *, const Int *, SUBMATRIX, SUBMATRIX, const Int *);
Gemm pdgemm_;
Gemr2d pdgemr2d_;

#define DEMAND(condition, ...) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, __VA_ARGS__))
void give_up(const char *file, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));

extern int world_rank, world_ranks;
void start_mpi(void);

/* A 1 x count grid of the world's ranks from first on, wrapping round; -1 on the other ranks. */
Int row_grid(Int first, Int count);

/* An n x n matrix of doubles in blocks of 2 x 2, whose entry (i, j) is entry(i, j). */
typedef struct {
    Int desc[9];
    double *data;
} Square;
Square square(Int grid, Int n);

/* Squares such a matrix with gemm and checks the result. Does nothing outside the grid. */
void checked_product(Gemm *gemm, Int grid, Int n);

#endif
