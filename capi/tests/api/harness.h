/* What the C tests share: checks, and matrices of any type whose entries are known small integers. */
#ifndef HARNESS_H
#define HARNESS_H

#include <cogemm.h>
#include <complex.h>
#include <stdbool.h>

extern int rank, ranks;

void fail(const char *file, int line, const char *what);
void expect_status(const char *file, int line, int status, int wanted, const char *words);

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) expect_status(__FILE__, __LINE__, call, COGEMM_SUCCESS, NULL)
/* The call gives this status, and a message with these words. */
#define FAILS(call, status, words) expect_status(__FILE__, __LINE__, call, status, words)
#define REFUSED(call, words) FAILS(call, COGEMM_ERROR_ARGUMENT, words)

enum { MOST_ARRAYS = 16 };

typedef struct {
    int type, seed;
    cogemm_layout *layout;
    int64_t count;
    cogemm_array arrays[MOST_ARRAYS]; /* with NaN between the columns */
} matrix;

typedef struct {
    int64_t row, col, rows, cols;
} window;

/* Takes over the layout. Seed 0 fills the matrix with NaN. */
matrix make_matrix(int type, cogemm_layout *layout, int seed);
/* Block-cyclic over all ranks. */
matrix make_cyclic(int type, int64_t rows, int64_t cols, int64_t block, int seed);
void free_matrix(matrix *x);
cogemm_matrix view(const matrix *x);

/* A scalar of any type. */
typedef union {
    float s;
    double d;
    float complex c;
    double complex z;
} scalar;
scalar make_scalar(int type, double complex value);

/* C(in_c) = alpha op(A(in_a)) op(B(in_b)) + beta C(in_c), on the first values of all three. No B means the identity. */
typedef struct {
    char transa, transb;
    double complex alpha, beta;
    const matrix *a, *b, *c;
    window in_a, in_b, in_c;
} product;

/* The plain product of three whole n x n matrices. */
product square_product(const matrix *a, const matrix *b, const matrix *c, int64_t n);
/* Whether this rank's C holds exactly the product, with the rest of C and its padding untouched. */
bool holds(product p);
bool is_unchanged(const matrix *x);

void test_products(void);
void test_solving(void);
void test_orders(void);
void test_typed(void);
void test_descriptors(void);
void test_observed(void);
void test_faults(void);
void test_cosma(void);
void test_teardown(const char *order);

#endif
