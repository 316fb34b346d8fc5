/* libcogemm_pxgemm: takes over p?gemm, and nothing else. */
#include "forward.h"

#define GEMM(name, NAME)                                                                        \
    FORWARD(name, NAME,                                                                         \
            (const char *transa, const char *transb, const Int *m, const Int *n, const Int *k,  \
             const void *alpha, SUBMATRIX(a), SUBMATRIX(b), const void *beta, SUBMATRIX(c)),    \
            (transa, transb, m, n, k, alpha, PASS(a), PASS(b), beta, PASS(c)))

GEMM(psgemm, PSGEMM)
GEMM(pdgemm, PDGEMM)
GEMM(pcgemm, PCGEMM)
GEMM(pzgemm, PZGEMM)

REPORT_IF_NEVER_CALLED(pdgemm)
