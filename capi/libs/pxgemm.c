/* libcogemm_pxgemm: takes over p?gemm, and nothing else. */
#include "forward.h"

#define GEMM(name, NAME)                                                                        \
    FORWARD(name, NAME,                                                                         \
            (const char *transa, const char *transb, const int *m, const int *n, const int *k,  \
             const void *alpha, SUBMATRIX(a), SUBMATRIX(b), const void *beta, SUBMATRIX(c)),    \
            (transa, transb, m, n, k, alpha, PASS(a), PASS(b), beta, PASS(c)))

GEMM(psgemm, PSGEMM)
GEMM(pdgemm, PDGEMM)
GEMM(pcgemm, PCGEMM)
GEMM(pzgemm, PZGEMM)

void cogemm_internal_drop_in_unloads(int hidden);

__attribute__((destructor)) static void unload(void)
{
    /* Volatile, since the compiler takes an alias to be equal; the loader may know better. */
    __typeof__(local_pdgemm) *volatile chosen = pdgemm_;
    cogemm_internal_drop_in_unloads(chosen != local_pdgemm);
}
