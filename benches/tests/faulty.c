/* A peer for testing the benchmark: ScaLAPACK's routines with one entry spoilt, or a crash, as $FAULT says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef void (*routine)();

static void spoil(double *entry) {
    const char *fault = getenv("FAULT");
    if (!strcmp(fault, "crash")) _Exit(9);
    *entry = !strcmp(fault, "nan") ? NAN : *entry + 1;
}

/* The race program hides ScaLAPACK's pdgemm, so it is looked up in the library that holds pdgetrf. */
static routine scalapack(const char *name) {
    Dl_info info;
    dladdr(dlsym(RTLD_DEFAULT, "pdgetrf_"), &info);
    return (routine)dlsym(dlopen(info.dli_fname, RTLD_LAZY), name);
}

void pdgemm_(void *transa, void *transb, void *m, void *n, void *k, void *alpha, void *a, void *ia, void *ja,
             void *desca, void *b, void *ib, void *jb, void *descb, void *beta, double *c, void *ic, void *jc,
             void *descc) {
    scalapack("pdgemm_")(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, beta, c, ic, jc, descc);
    spoil(c);
}

void pdtran_(void *m, void *n, void *alpha, void *a, void *ia, void *ja, void *desca, void *beta, double *c, void *ic,
             void *jc, void *descc) {
    scalapack("pdtran_")(m, n, alpha, a, ia, ja, desca, beta, c, ic, jc, descc);
    spoil(c);
}

/* All of a routine's arguments are passed on as pointers; `written` is the place of the matrix that it overwrites. */
#define SPOILT(name, written)                                                                                          \
    void name(void *a0, void *a1, void *a2, void *a3, void *a4, void *a5, void *a6, void *a7, void *a8, void *a9,      \
              void *b0, void *b1, void *b2, void *b3, void *b4, void *b5, void *b6, void *b7) {                        \
        scalapack(#name)(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, b0, b1, b2, b3, b4, b5, b6, b7);                      \
        spoil(written);                                                                                                \
    }

SPOILT(pzhemm_, b4)
SPOILT(pdsyrk_, b0)
SPOILT(pzher2k_, b4)
SPOILT(pdtrmm_, b1)
SPOILT(pdtrsm_, b1)
SPOILT(pdpotrf_, a2)
SPOILT(pzpotri_, a2)
SPOILT(pdtrtri_, a3)
SPOILT(pdlauum_, a2)
SPOILT(pzhegst_, a3)
