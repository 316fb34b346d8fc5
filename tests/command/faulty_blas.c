/* A BLAS with only an untransposed dgemm, which adds $FAULT to the first element of each result. */
#include <stdlib.h>

void sgemm_(void) { abort(); }
void cgemm_(void) { abort(); }
void zgemm_(void) { abort(); }

void dgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k, const double *alpha,
            const double *a, const int *lda, const double *b, const int *ldb, const double *beta, double *c,
            const int *ldc) {
    if (*transa != 'N' || *transb != 'N') abort();
    for (int j = 0; j < *n; j++) {
        for (int i = 0; i < *m; i++) {
            double sum = 0, *out = &c[j * *ldc + i];
            for (int l = 0; l < *k; l++) sum += a[l * *lda + i] * b[j * *ldb + l];
            *out = *alpha * sum + (*beta == 0 ? 0 : *beta * *out);
        }
    }
    c[0] += atof(getenv("FAULT"));
}
