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
