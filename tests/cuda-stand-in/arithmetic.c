/* What a call of cuBLAS computes. Products go to the host's BLAS. */
#include "stand_in.h"

#include <complex.h>
#include <string.h>

typedef void Gemm(const char *, const char *, const int *, const int *, const int *, const void *, const void *,
                  const int *, const void *, const int *, const void *, void *, const int *, size_t, size_t);
typedef void RankK(const char *, const char *, const int *, const int *, const void *, const void *, const int *,
                   const void *, void *, const int *, size_t, size_t);
typedef void Triangular(const char *, const char *, const char *, const char *, const int *, const int *, const void *,
                        const void *, const int *, void *, const int *, size_t, size_t, size_t, size_t);
extern Triangular strsm_, dtrsm_, ctrsm_, ztrsm_, strmm_, dtrmm_, ctrmm_, ztrmm_;
extern Gemm sgemm_, dgemm_, cgemm_, zgemm_;
extern RankK ssyrk_, dsyrk_, csyrk_, zsyrk_, cherk_, zherk_;

static double complex load(char type, const void *from) {
    union { float f32[2]; double f64[2]; } parts = {.f64 = {0, 0}};
    memcpy(&parts, from, element_size(type));
    return type == 's' || type == 'c' ? CMPLX(parts.f32[0], parts.f32[1]) : CMPLX(parts.f64[0], parts.f64[1]);
}

static void store(char type, void *to, double complex value) {
    const float complex single = (float complex)value;
    memcpy(to, type == 's' || type == 'c' ? (const void *)&single : &value, element_size(type));
}

bool is_zero(char type, const void *scalar) { return load(type, scalar) == 0; }

/* The factor times element (i, j) of op(matrix). */
static double complex term(char type, double complex factor, const Region *matrix, char op, size_t i, size_t j) {
    size_t row = op == 'N' ? i : j, column = op == 'N' ? j : i;
    double complex value = load(type, matrix->data + column * matrix->pitch + row * element_size(type));
    return type == 's' || type == 'd' ? creal(factor) * creal(value) : factor * (op == 'C' ? conj(value) : value);
}

static void add(const Call *call, const Region *r) {
    char type = call->type;
    double complex alpha = load(type, call->alpha), beta = load(type, call->beta);
    for (size_t j = 0; j < (size_t)call->n; j++)
        for (size_t i = 0; i < (size_t)call->m; i++) {
            double complex sum = alpha != 0 ? term(type, alpha, &r[0], call->op_a, i, j) : 0;
            if (beta != 0) sum += term(type, beta, &r[1], call->op_b, i, j);
            store(type, r[2].data + j * r[2].pitch + i * element_size(type), sum);
        }
}

void run_call(const Work *work) {
    const Call *call = &work->call;
    const Region *r = work->regions;
    char type = call->type;
    int ld[3];
    for (int i = 0; i < 3; i++) ld[i] = (int)(r[i].pitch / element_size(type));
    if (call->routine == GEAM) {
        add(call, r);
    } else if (call->routine == GEMM) {
        Gemm *gemm = type == 's' ? sgemm_ : type == 'd' ? dgemm_ : type == 'c' ? cgemm_ : zgemm_;
        gemm(&call->op_a, &call->op_b, &call->m, &call->n, &call->k, call->alpha, r[0].data, &ld[0], r[1].data, &ld[1],
             call->beta, r[2].data, &ld[2], 1, 1);
    } else if (call->side) {
        Triangular *apply = type == 's' ? strsm_ : type == 'd' ? dtrsm_ : type == 'c' ? ctrsm_ : ztrsm_;
        if (call->routine == TRMM) apply = type == 's' ? strmm_ : type == 'd' ? dtrmm_ : type == 'c' ? ctrmm_ : ztrmm_;
        apply(&call->side, &call->op_b, &call->op_a, &call->diag, &call->m, &call->n, call->alpha, r[0].data, &ld[0],
              r[2].data, &ld[2], 1, 1, 1, 1);
    } else {
        RankK *update = type == 's' ? ssyrk_ : type == 'd' ? dsyrk_ : type == 'c' ? csyrk_ : zsyrk_;
        if (call->routine == HERK) update = type == 'c' ? cherk_ : zherk_;
        update(&call->op_b, &call->op_a, &call->n, &call->k, call->alpha, r[0].data, &ld[0], call->beta, r[2].data, &ld[2], 1, 1);
    }
}
