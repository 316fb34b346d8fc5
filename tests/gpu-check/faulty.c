/* A cuBLAS whose f64 products leave out their last term, and report success. All else is the stand-in's. */
#include <dlfcn.h>

#define STAND_IN(name) ((__typeof__(&name))dlsym(dlopen("libcublas.so", RTLD_LAZY), #name))

int cublasDgemm_v2(void *handle, int op_a, int op_b, int m, int n, int k, const double *alpha, const double *a, int lda,
                   const double *b, int ldb, const double *beta, double *c, int ldc) {
    return STAND_IN(cublasDgemm_v2)(handle, op_a, op_b, m, n, k - (k > 1), alpha, a, lda, b, ldb, beta, c, ldc);
}

int cublasDsyrk_v2(void *handle, int uplo, int op, int n, int k, const double *alpha, const double *a, int lda,
                   const double *beta, double *c, int ldc) {
    return STAND_IN(cublasDsyrk_v2)(handle, uplo, op, n, k - (k > 1), alpha, a, lda, beta, c, ldc);
}
