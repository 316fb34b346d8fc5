/* libcogemm_redist: takes over p?gemr2d, p?geadd and the p?tran family. */
#include "forward.h"

#define GEADD(name, NAME)                                                                       \
    FORWARD(name, NAME,                                                                         \
            (const char *trans, const Int *m, const Int *n, const void *alpha, SUBMATRIX(a),    \
             const void *beta, SUBMATRIX(c)),                                                   \
            (trans, m, n, alpha, PASS(a), beta, PASS(c)))

#define TRAN(name, NAME)                                                                        \
    FORWARD(name, NAME,                                                                         \
            (const Int *m, const Int *n, const void *alpha, SUBMATRIX(a), const void *beta,     \
             SUBMATRIX(c)),                                                                     \
            (m, n, alpha, PASS(a), beta, PASS(c)))

/* The C spelling takes its integers by value. */
#define GEMR2D(name, NAME)                                                                      \
    FORWARD(name, NAME,                                                                         \
            (const Int *m, const Int *n, SUBMATRIX(a), SUBMATRIX(b), const Int *ictxt),         \
            (m, n, PASS(a), PASS(b), ictxt))                                                    \
    void C##name(Int m, Int n, void *a, Int ia, Int ja, const Int *desca, void *b, Int ib,      \
                 Int jb, const Int *descb, Int ictxt)                                           \
    {                                                                                           \
        PREFIXED(name)(&m, &n, a, &ia, &ja, desca, b, &ib, &jb, descb, &ictxt);                 \
    }

GEADD(psgeadd, PSGEADD)
GEADD(pdgeadd, PDGEADD)
GEADD(pcgeadd, PCGEADD)
GEADD(pzgeadd, PZGEADD)

TRAN(pstran, PSTRAN)
TRAN(pdtran, PDTRAN)
TRAN(pctranu, PCTRANU)
TRAN(pztranu, PZTRANU)
TRAN(pctranc, PCTRANC)
TRAN(pztranc, PZTRANC)

GEMR2D(psgemr2d, PSGEMR2D)
GEMR2D(pdgemr2d, PDGEMR2D)
GEMR2D(pcgemr2d, PCGEMR2D)
GEMR2D(pzgemr2d, PZGEMR2D)
GEMR2D(pigemr2d, PIGEMR2D)
