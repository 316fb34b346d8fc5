/* The typed forms of cogemm.h's functions. Include that header, which states what each of them does.
 *
 * A typed form has the BLAS's letter before its name, and no argument type:
 *
 *   s  float      c  cogemm_c32: float _Complex in C, std::complex<float> in C++
 *   d  double     z  cogemm_c64: double _Complex in C, std::complex<double> in C++
 *
 * It takes alpha and beta by value, so the compiler converts any number, and it takes arrays and results as pointers to
 * their type. A typed view remembers its type, so a call for another gives a status.
 *
 *   cogemm_matrix a = cogemm_dview(layout, data, ld);
 *   cogemm_dtrsm(context, 'L', 'U', 'N', 'N', 1, a, b);
 *
 * cogemm_cgemm and cogemm_zgemm take pointers, as CBLAS does. Their typed forms are cogemm_cgemm_by_value and
 * cogemm_zgemm_by_value. As in LAPACK, hemm, herk, her2k and hegst are for c and z, and hegst is sygst for s and d. */
#ifndef COGEMM_H
#error "include cogemm.h, not cogemm_typed.h"
#endif

/* A program may include cogemm.h within extern "C". */
#ifdef __cplusplus
extern "C++" {
#include <complex>
typedef std::complex<float> cogemm_c32;
typedef std::complex<double> cogemm_c64;
#define COGEMM_CAST_(Pointer, value) static_cast<Pointer>(value)
#else
#ifndef __STDC_NO_COMPLEX__
typedef float _Complex cogemm_c32;
typedef double _Complex cogemm_c64;
#endif
#define COGEMM_CAST_(Pointer, value) ((Pointer)(value))
#endif

/* For the letter p, the element type T and its code. */
#define COGEMM_TYPED_(p, T, code)                                                                                      \
    static inline cogemm_matrix cogemm_##p##view(const cogemm_layout *layout, const T *data, int64_t ld) {             \
        return cogemm_view_checked(layout, data, ld, code, INT64_MAX);                                                 \
    }                                                                                                                  \
    static inline cogemm_matrix cogemm_##p##view_checked(const cogemm_layout *layout, const T *data, int64_t ld,       \
            int64_t size) {                                                                                            \
        return cogemm_view_checked(layout, data, ld, code, size);                                                      \
    }                                                                                                                  \
    typedef struct cogemm_##p##array {                                                                                 \
        T *data;                                                                                                       \
        int64_t ld;                                                                                                    \
    } cogemm_##p##array;                                                                                               \
    static inline cogemm_matrix cogemm_##p##view_arrays(const cogemm_layout *layout, const cogemm_##p##array *arrays,  \
            int64_t count) {                                                                                           \
        const void *list = arrays;                                                                                     \
        return cogemm_view_arrays_checked(layout, COGEMM_CAST_(const cogemm_array *, list), count, code);              \
    }                                                                                                                  \
                                                                                                                       \
    static inline int cogemm_##p##workspace_bytes(cogemm_context *context, char transa, char transb, cogemm_matrix a,  \
            cogemm_matrix b, cogemm_matrix c, size_t *bytes) {                                                         \
        return cogemm_workspace_bytes(context, code, transa, transb, a, b, c, bytes);                                  \
    }                                                                                                                  \
    static inline int cogemm_##p##gemm_with_workspace(cogemm_context *context, char transa, char transb, T alpha,      \
            cogemm_matrix a, cogemm_matrix b, T beta, cogemm_matrix c, void *workspace, size_t bytes) {                \
        return cogemm_gemm_with_workspace(context, code, transa, transb, &alpha, a, b, &beta, c, workspace, bytes);    \
    }                                                                                                                  \
    static inline int cogemm_##p##redistribute(cogemm_context *context, char trans, cogemm_matrix a,                   \
            cogemm_matrix c) {                                                                                         \
        return cogemm_redistribute(context, code, trans, a, c);                                                        \
    }                                                                                                                  \
    static inline int cogemm_##p##add(cogemm_context *context, char trans, T alpha, cogemm_matrix a, T beta,           \
            cogemm_matrix c) {                                                                                         \
        return cogemm_add(context, code, trans, &alpha, a, &beta, c);                                                  \
    }                                                                                                                  \
    static inline int cogemm_##p##gather(cogemm_context *context, cogemm_matrix a, int root, T *whole, int64_t ld) {   \
        return cogemm_gather(context, code, a, root, whole, ld);                                                       \
    }                                                                                                                  \
    static inline int cogemm_##p##scatter(cogemm_context *context, int root, const T *whole, int64_t ld,               \
            cogemm_matrix a) {                                                                                         \
        return cogemm_scatter(context, code, root, whole, ld, a);                                                      \
    }                                                                                                                  \
    static inline int cogemm_##p##trace(cogemm_context *context, cogemm_matrix a, T *trace) {                          \
        return cogemm_trace(context, code, a, trace);                                                                  \
    }                                                                                                                  \
    static inline int cogemm_##p##norm(cogemm_context *context, cogemm_matrix a, double *norm) {                       \
        return cogemm_norm(context, code, a, norm);                                                                    \
    }                                                                                                                  \
    static inline int cogemm_##p##dot(cogemm_context *context, cogemm_matrix a, cogemm_matrix b, T *dot) {             \
        return cogemm_dot(context, code, a, b, dot);                                                                   \
    }                                                                                                                  \
    static inline int cogemm_##p##scale_rows(cogemm_context *context, const T *factors, int64_t count,                 \
            cogemm_matrix a) {                                                                                         \
        return cogemm_scale_rows(context, code, factors, count, a);                                                    \
    }                                                                                                                  \
    static inline int cogemm_##p##scale_columns(cogemm_context *context, const T *factors, int64_t count,              \
            cogemm_matrix a) {                                                                                         \
        return cogemm_scale_columns(context, code, factors, count, a);                                                 \
    }                                                                                                                  \
    static inline int cogemm_##p##column_norms(cogemm_context *context, char trans, cogemm_matrix a, double *norms,    \
            int64_t count) {                                                                                           \
        return cogemm_column_norms(context, code, trans, a, norms, count);                                             \
    }                                                                                                                  \
    static inline int cogemm_##p##diagonal(cogemm_context *context, cogemm_matrix a, T *diagonal, int64_t count) {     \
        return cogemm_diagonal(context, code, a, diagonal, count);                                                     \
    }                                                                                                                  \
    static inline int cogemm_##p##add_identity(cogemm_context *context, T alpha, cogemm_matrix a) {                    \
        return cogemm_add_identity(context, code, &alpha, a);                                                          \
    }                                                                                                                  \
    static inline int cogemm_##p##mirror(cogemm_context *context, char uplo, char trans, cogemm_matrix a) {            \
        return cogemm_mirror(context, code, uplo, trans, a);                                                           \
    }                                                                                                                  \
    static inline int cogemm_##p##symm(cogemm_context *context, char side, char uplo, T alpha, cogemm_matrix a,        \
            cogemm_matrix b, T beta, cogemm_matrix c) {                                                                \
        return cogemm_symm(context, code, side, uplo, &alpha, a, b, &beta, c);                                         \
    }                                                                                                                  \
    static inline int cogemm_##p##syrk(cogemm_context *context, char uplo, char trans, T alpha, cogemm_matrix a,       \
            T beta, cogemm_matrix c) {                                                                                 \
        return cogemm_syrk(context, code, uplo, trans, &alpha, a, &beta, c);                                           \
    }                                                                                                                  \
    static inline int cogemm_##p##syr2k(cogemm_context *context, char uplo, char trans, T alpha, cogemm_matrix a,      \
            cogemm_matrix b, T beta, cogemm_matrix c) {                                                                \
        return cogemm_syr2k(context, code, uplo, trans, &alpha, a, b, &beta, c);                                       \
    }                                                                                                                  \
    static inline int cogemm_##p##trmm(cogemm_context *context, char side, char uplo, char trans, char diag, T alpha,  \
            cogemm_matrix a, cogemm_matrix b) {                                                                        \
        return cogemm_trmm(context, code, side, uplo, trans, diag, &alpha, a, b);                                      \
    }                                                                                                                  \
    static inline int cogemm_##p##trsm(cogemm_context *context, char side, char uplo, char trans, char diag, T alpha,  \
            cogemm_matrix a, cogemm_matrix b) {                                                                        \
        return cogemm_trsm(context, code, side, uplo, trans, diag, &alpha, a, b);                                      \
    }                                                                                                                  \
    static inline int cogemm_##p##potrf(cogemm_context *context, char uplo, cogemm_matrix a, int64_t *order) {         \
        return cogemm_potrf(context, code, uplo, a, order);                                                            \
    }                                                                                                                  \
    static inline int cogemm_##p##potri(cogemm_context *context, char uplo, cogemm_matrix a, int64_t *order) {         \
        return cogemm_potri(context, code, uplo, a, order);                                                            \
    }                                                                                                                  \
    static inline int cogemm_##p##trtri(cogemm_context *context, char uplo, char diag, cogemm_matrix a,                \
            int64_t *order) {                                                                                          \
        return cogemm_trtri(context, code, uplo, diag, a, order);                                                      \
    }                                                                                                                  \
    static inline int cogemm_##p##lauum(cogemm_context *context, char uplo, cogemm_matrix a) {                         \
        return cogemm_lauum(context, code, uplo, a);                                                                   \
    }                                                                                                                  \
                                                                                                                       \
    /* Gives element (row, col). */                                                                                    \
    typedef T (*cogemm_##p##element)(int64_t row, int64_t col, void *data);                                            \
    typedef struct cogemm_##p##formula_ {                                                                              \
        cogemm_##p##element element;                                                                                   \
        void *data;                                                                                                    \
    } cogemm_##p##formula_;                                                                                            \
    static inline void cogemm_##p##evaluate_(int64_t row, int64_t col, void *value, void *formula) {                   \
        const cogemm_##p##formula_ *given = COGEMM_CAST_(const cogemm_##p##formula_ *, formula);                       \
        *COGEMM_CAST_(T *, value) = given->element(row, col, given->data);                                             \
    }                                                                                                                  \
    static inline int cogemm_##p##fill(cogemm_context *context, cogemm_matrix a, cogemm_##p##element element,          \
            void *data) {                                                                                              \
        cogemm_##p##formula_ formula = {element, data};                                                                \
        return cogemm_fill(context, code, a, element ? cogemm_##p##evaluate_ : NULL, &formula);                        \
    }

/* What only a real type has. */
#define COGEMM_TYPED_REAL_(p, T, code)                                                                                 \
    static inline int cogemm_##p##sygst(cogemm_context *context, int form, char uplo, cogemm_matrix a,                 \
            cogemm_matrix b) {                                                                                         \
        return cogemm_hegst(context, code, form, uplo, a, b);                                                          \
    }

/* What only a complex type has. R is its real type. */
#define COGEMM_TYPED_COMPLEX_(p, T, R, code)                                                                           \
    static inline int cogemm_##p##gemm_by_value(cogemm_context *context, char transa, char transb, T alpha,            \
            cogemm_matrix a, cogemm_matrix b, T beta, cogemm_matrix c) {                                               \
        return cogemm_##p##gemm(context, transa, transb, &alpha, a, b, &beta, c);                                      \
    }                                                                                                                  \
    static inline int cogemm_##p##hemm(cogemm_context *context, char side, char uplo, T alpha, cogemm_matrix a,        \
            cogemm_matrix b, T beta, cogemm_matrix c) {                                                                \
        return cogemm_hemm(context, code, side, uplo, &alpha, a, b, &beta, c);                                         \
    }                                                                                                                  \
    static inline int cogemm_##p##herk(cogemm_context *context, char uplo, char trans, R alpha, cogemm_matrix a,       \
            R beta, cogemm_matrix c) {                                                                                 \
        return cogemm_herk(context, code, uplo, trans, alpha, a, beta, c);                                             \
    }                                                                                                                  \
    static inline int cogemm_##p##her2k(cogemm_context *context, char uplo, char trans, T alpha, cogemm_matrix a,      \
            cogemm_matrix b, R beta, cogemm_matrix c) {                                                                \
        return cogemm_her2k(context, code, uplo, trans, &alpha, a, b, beta, c);                                        \
    }                                                                                                                  \
    static inline int cogemm_##p##hegst(cogemm_context *context, int form, char uplo, cogemm_matrix a,                 \
            cogemm_matrix b) {                                                                                         \
        return cogemm_hegst(context, code, form, uplo, a, b);                                                          \
    }

COGEMM_TYPED_(s, float, COGEMM_F32)
COGEMM_TYPED_(d, double, COGEMM_F64)
COGEMM_TYPED_REAL_(s, float, COGEMM_F32)
COGEMM_TYPED_REAL_(d, double, COGEMM_F64)
#if defined(__cplusplus) || !defined(__STDC_NO_COMPLEX__)
COGEMM_TYPED_(c, cogemm_c32, COGEMM_C32)
COGEMM_TYPED_(z, cogemm_c64, COGEMM_C64)
COGEMM_TYPED_COMPLEX_(c, cogemm_c32, float, COGEMM_C32)
COGEMM_TYPED_COMPLEX_(z, cogemm_c64, double, COGEMM_C64)
#endif

#ifdef __cplusplus
}
#endif
