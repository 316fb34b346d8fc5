/* What libcogemm_cosma defines: the C entry points of COSMA 2.8, with its names and binary interface.
 * A program that includes COSMA's own headers needs neither this one nor a change.
 *
 * All calls are collective. A bad argument ends the job with a message. Complex numbers are pairs of reals. */
#ifndef COGEMM_COSMA_H
#define COGEMM_COSMA_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A column-major array that holds the block in block row `row` and block column `col`, both counted from 0. */
struct block {
    void *data;
    int ld;
    int row;
    int col;
};

/* A matrix as it is stored, before any transposition. */
struct layout {
    int rowblocks;
    int colblocks;
    const int *rowsplit; /* rowblocks + 1 cuts, from 0 up to the number of rows */
    const int *colsplit;
    const int *owners; /* the rank of each block, row after row */
    int nlocalblocks;
    struct block *localblocks; /* this rank's, in any order */
};

#define COGEMM_COSMA_LAYOUT_PARAMETERS(real)                                                                          \
    MPI_Comm comm, const char *transa, const char *transb, const real *alpha, const struct layout *a,                 \
        const struct layout *b, const real *beta, const struct layout *c

/* C = alpha op(A) op(B) + beta C */
void smultiply_using_layout(COGEMM_COSMA_LAYOUT_PARAMETERS(float));
void dmultiply_using_layout(COGEMM_COSMA_LAYOUT_PARAMETERS(double));
void cmultiply_using_layout(COGEMM_COSMA_LAYOUT_PARAMETERS(float));
void zmultiply_using_layout(COGEMM_COSMA_LAYOUT_PARAMETERS(double));

#define COGEMM_COSMA_PGEMM_PARAMETERS(real)                                                                           \
    const char *transa, const char *transb, const int *m, const int *n, const int *k, const real *alpha,              \
        const real *a, const int *ia, const int *ja, const int *desca, const real *b, const int *ib, const int *jb,   \
        const int *descb, const real *beta, real *c, const int *ic, const int *jc, const int *descc

/* ScaLAPACK's p?gemm, in four spellings each. */
typedef void cogemm_cosma_pgemm_float(COGEMM_COSMA_PGEMM_PARAMETERS(float));
typedef void cogemm_cosma_pgemm_double(COGEMM_COSMA_PGEMM_PARAMETERS(double));
cogemm_cosma_pgemm_float cosma_psgemm, cosma_psgemm_, COSMA_PSGEMM, COSMA_PSGEMM_;
cogemm_cosma_pgemm_double cosma_pdgemm, cosma_pdgemm_, COSMA_PDGEMM, COSMA_PDGEMM_;
cogemm_cosma_pgemm_float cosma_pcgemm, cosma_pcgemm_, COSMA_PCGEMM, COSMA_PCGEMM_;
cogemm_cosma_pgemm_double cosma_pzgemm, cosma_pzgemm_, COSMA_PZGEMM, COSMA_PZGEMM_;

#ifdef __cplusplus
}
#endif

#endif
