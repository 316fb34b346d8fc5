/* libcogemm_pblas: takes over p?gemm and the other level-3 routines of PBLAS. */
#include "pxgemm.c"

#ifdef COGEMM_STATIC
/* A program may be linked with libcogemm_pxgemm.a too, which defines the same names. */
#define PRAGMA(words) _Pragma(#words)
#define SHARED_WITH_PXGEMM(name, NAME) PRAGMA(weak name) PRAGMA(weak name##_) PRAGMA(weak NAME) PRAGMA(weak NAME##_)
SHARED_WITH_PXGEMM(psgemm, PSGEMM)
SHARED_WITH_PXGEMM(pdgemm, PDGEMM)
SHARED_WITH_PXGEMM(pcgemm, PCGEMM)
SHARED_WITH_PXGEMM(pzgemm, PZGEMM)
#endif

#define SYMM(name, NAME)                                                                        \
    FORWARD(name, NAME,                                                                         \
            (const char *side, const char *uplo, const Int *m, const Int *n, const void *alpha, \
             SUBMATRIX(a), SUBMATRIX(b), const void *beta, SUBMATRIX(c)),                       \
            (side, uplo, m, n, alpha, PASS(a), PASS(b), beta, PASS(c)))

#define SYRK(name, NAME)                                                                         \
    FORWARD(name, NAME,                                                                          \
            (const char *uplo, const char *trans, const Int *n, const Int *k, const void *alpha, \
             SUBMATRIX(a), const void *beta, SUBMATRIX(c)),                                      \
            (uplo, trans, n, k, alpha, PASS(a), beta, PASS(c)))

#define SYR2K(name, NAME)                                                                        \
    FORWARD(name, NAME,                                                                          \
            (const char *uplo, const char *trans, const Int *n, const Int *k, const void *alpha, \
             SUBMATRIX(a), SUBMATRIX(b), const void *beta, SUBMATRIX(c)),                        \
            (uplo, trans, n, k, alpha, PASS(a), PASS(b), beta, PASS(c)))

#define TRIANGULAR(name, NAME)                                                                       \
    FORWARD(name, NAME,                                                                              \
            (const char *side, const char *uplo, const char *transa, const char *diag, const Int *m, \
             const Int *n, const void *alpha, SUBMATRIX(a), SUBMATRIX(b)),                           \
            (side, uplo, transa, diag, m, n, alpha, PASS(a), PASS(b)))

SYMM(pssymm, PSSYMM)
SYMM(pdsymm, PDSYMM)
SYMM(pcsymm, PCSYMM)
SYMM(pzsymm, PZSYMM)
SYMM(pchemm, PCHEMM)
SYMM(pzhemm, PZHEMM)

SYRK(pssyrk, PSSYRK)
SYRK(pdsyrk, PDSYRK)
SYRK(pcsyrk, PCSYRK)
SYRK(pzsyrk, PZSYRK)
SYRK(pcherk, PCHERK)
SYRK(pzherk, PZHERK)

SYR2K(pssyr2k, PSSYR2K)
SYR2K(pdsyr2k, PDSYR2K)
SYR2K(pcsyr2k, PCSYR2K)
SYR2K(pzsyr2k, PZSYR2K)
SYR2K(pcher2k, PCHER2K)
SYR2K(pzher2k, PZHER2K)

TRIANGULAR(pstrmm, PSTRMM)
TRIANGULAR(pdtrmm, PDTRMM)
TRIANGULAR(pctrmm, PCTRMM)
TRIANGULAR(pztrmm, PZTRMM)
TRIANGULAR(pstrsm, PSTRSM)
TRIANGULAR(pdtrsm, PDTRSM)
TRIANGULAR(pctrsm, PCTRSM)
TRIANGULAR(pztrsm, PZTRSM)
