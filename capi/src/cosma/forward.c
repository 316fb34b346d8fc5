/* libcogemm_cosma: COSMA's C names, each handing its call to libcogemm. */
#include <cogemm.h>
#include <cogemm_cosma.h>

void cogemm_internal_multiply_using_layout(int type, MPI_Comm comm, const char *transa, const char *transb,
                                           const void *alpha, const struct layout *a, const struct layout *b,
                                           const void *beta, const struct layout *c);

/* The spellings are one function. By that, `cogemm doctor` tells them from COSMA's in a static link. */
#define SPELLING(name, lower, real)                                                                                   \
    void name(COGEMM_COSMA_PGEMM_PARAMETERS(real)) __attribute__((alias("forward_" #lower)));

#define ROUTINES(lower, upper, real, type)                                                                            \
    static void forward_##lower(COGEMM_COSMA_PGEMM_PARAMETERS(real)) {                                                \
        cogemm_p##lower##gemm(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, beta, c, ic, jc,    \
                              descc);                                                                                 \
    }                                                                                                                 \
    SPELLING(cosma_p##lower##gemm, lower, real)                                                                       \
    SPELLING(cosma_p##lower##gemm_, lower, real)                                                                      \
    SPELLING(COSMA_P##upper##GEMM, lower, real)                                                                       \
    SPELLING(COSMA_P##upper##GEMM_, lower, real)                                                                      \
    void lower##multiply_using_layout(COGEMM_COSMA_LAYOUT_PARAMETERS(real)) {                                         \
        cogemm_internal_multiply_using_layout(type, comm, transa, transb, alpha, a, b, beta, c);                      \
    }

ROUTINES(s, S, float, COGEMM_F32)
ROUTINES(d, D, double, COGEMM_F64)
ROUTINES(c, C, float, COGEMM_C32)
ROUTINES(z, Z, double, COGEMM_C64)
