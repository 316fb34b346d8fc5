/* libcogemm_cholesky: takes over p?potrf, p?potri, p?trtri, p?lauum and the p?sygst family. */
#include "forward.h"

#ifdef COGEMM_STATIC
/* As forward.h does for BLACS. */
void pxerbla_(void);
__attribute__((used)) static void (*const reporter)(void) = pxerbla_;
#endif

#define FACTOR(name, NAME)                                             \
    FORWARD(name, NAME,                                                \
            (const char *uplo, const Int *n, SUBMATRIX(a), Int *info), \
            (uplo, n, PASS(a), info))

#define TRTRI(name, NAME)                                                                \
    FORWARD(name, NAME,                                                                  \
            (const char *uplo, const char *diag, const Int *n, SUBMATRIX(a), Int *info), \
            (uplo, diag, n, PASS(a), info))

#define LAUUM(name, NAME)                                   \
    FORWARD(name, NAME,                                     \
            (const char *uplo, const Int *n, SUBMATRIX(a)), \
            (uplo, n, PASS(a)))

#define GST(name, NAME)                                                                     \
    FORWARD(name, NAME,                                                                     \
            (const Int *ibtype, const char *uplo, const Int *n, SUBMATRIX(a), SUBMATRIX(b), \
             void *scale, Int *info),                                                       \
            (ibtype, uplo, n, PASS(a), PASS(b), scale, info))

#define NGST(name, NAME)                                                                    \
    FORWARD(name, NAME,                                                                     \
            (const Int *ibtype, const char *uplo, const Int *n, SUBMATRIX(a), SUBMATRIX(b), \
             void *scale, void *work, const Int *lwork, Int *info),                         \
            (ibtype, uplo, n, PASS(a), PASS(b), scale, work, lwork, info))

FACTOR(pspotrf, PSPOTRF)
FACTOR(pdpotrf, PDPOTRF)
FACTOR(pcpotrf, PCPOTRF)
FACTOR(pzpotrf, PZPOTRF)
FACTOR(pspotri, PSPOTRI)
FACTOR(pdpotri, PDPOTRI)
FACTOR(pcpotri, PCPOTRI)
FACTOR(pzpotri, PZPOTRI)

TRTRI(pstrtri, PSTRTRI)
TRTRI(pdtrtri, PDTRTRI)
TRTRI(pctrtri, PCTRTRI)
TRTRI(pztrtri, PZTRTRI)

LAUUM(pslauum, PSLAUUM)
LAUUM(pdlauum, PDLAUUM)
LAUUM(pclauum, PCLAUUM)
LAUUM(pzlauum, PZLAUUM)

GST(pssygst, PSSYGST)
GST(pdsygst, PDSYGST)
GST(pchegst, PCHEGST)
GST(pzhegst, PZHEGST)

NGST(pssyngst, PSSYNGST)
NGST(pdsyngst, PDSYNGST)
NGST(pchengst, PCHENGST)
NGST(pzhengst, PZHENGST)

REPORT_IF_NEVER_CALLED(pdpotrf)
