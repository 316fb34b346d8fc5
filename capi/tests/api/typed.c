/* Each typed function, on 2 x 2 matrices whose results are known exactly. Factors are ints and floats on purpose. */
#include "harness.h"

static cogemm_context *context;
static cogemm_layout *layout;

#define IS(x, x00, x10, x01, x11) CHECK(x[0] == (x00) && x[1] == (x10) && x[2] == (x01) && x[3] == (x11))

/* A = [2 0; 1 4] and B = I. gst is the name of the reduction. */
#define EVERY_FUNCTION(p, T, gst)                                                              \
    static T element_##p(int64_t row, int64_t col, void *data) { return *(int *)data + row + 2 * col; } \
    static void every_function_takes_##p(void) {                                               \
        T x[4] = {2, 1, 0, 4}, y[4] = {1, 0, 0, 1}, z[4], whole[4], number;                    \
        const cogemm_##p##array list = {z, 2};                                                 \
        const cogemm_matrix a = cogemm_##p##view(layout, x, 2), b = cogemm_##p##view_checked(layout, y, 2, 4); \
        const cogemm_matrix c = cogemm_##p##view_arrays(layout, &list, 1);                     \
        int first = 1;                                                                         \
        double norm;                                                                           \
        size_t bytes;                                                                          \
        static char workspace[1 << 20];                                                        \
        OK(cogemm_##p##fill(context, c, element_##p, &first));                                 \
        IS(z, 1, 2, 3, 4);                                                                     \
        REFUSED(cogemm_##p##fill(context, c, NULL, NULL), "element");                          \
        OK(cogemm_##p##add(context, 'T', 2, a, 3.0f, c));                                      \
        OK(cogemm_##p##gather(context, c, 0, whole, 2));                                       \
        IS(whole, 7, 6, 11, 20);                                                               \
        OK(cogemm_##p##trace(context, c, &number));                                            \
        CHECK(number == 27);                                                                   \
        OK(cogemm_##p##dot(context, a, c, &number));                                           \
        CHECK(number == 100);                                                                  \
        OK(cogemm_##p##norm(context, cogemm_sub(a, 0, 1, 2, 1), &norm));                       \
        CHECK(norm == 4);                                                                      \
        OK(cogemm_##p##redistribute(context, 'T', a, c));                                      \
        OK(cogemm_##p##workspace_bytes(context, 'N', 'T', a, b, c, &bytes));                   \
        CHECK(bytes <= sizeof workspace);                                                      \
        OK(cogemm_##p##gemm_with_workspace(context, 'N', 'T', 2, a, b, 1, c, workspace, bytes)); \
        IS(z, 6, 2, 1, 12);                                                                    \
        OK(cogemm_##p##symm(context, 'L', 'L', 2, a, b, -1, c));                               \
        IS(z, -2, 0, 1, -4);                                                                   \
        OK(cogemm_##p##syr2k(context, 'L', 'N', 2, a, b, 1, c));                               \
        IS(z, 6, 2, 1, 12);                                                                    \
        OK(cogemm_##p##trmm(context, 'L', 'L', 'N', 'U', 2, a, c));                            \
        IS(z, 12, 16, 2, 26);                                                                  \
        OK(cogemm_##p##trsm(context, 'L', 'L', 'N', 'U', 0.5f, a, c));                         \
        IS(z, 6, 2, 1, 12);                                                                    \
        OK(cogemm_##p##syrk(context, 'L', 'N', 1, a, 0, c));                                   \
        OK(cogemm_##p##potrf(context, 'L', c, NULL));                                          \
        IS(z, 2, 1, 1, 4);                                                                     \
        OK(cogemm_##p##trtri(context, 'L', 'N', c, NULL));                                     \
        IS(z, 0.5, -0.125, 1, 0.25);                                                           \
        OK(cogemm_##p##potri(context, 'L', c, NULL));                                          \
        IS(z, 5, 4, 1, 16);                                                                    \
        OK(cogemm_##p##scatter(context, 0, x, 2, c));                                          \
        OK(cogemm_##p##lauum(context, 'L', c));                                                \
        IS(z, 5, 4, 0, 16);                                                                    \
        OK(cogemm_##p##gst(context, 2, 'L', b, a));                                            \
        IS(y, 5, 4, 0, 16);                                                                    \
        OK(cogemm_##p##mirror(context, 'L', 'T', b));                                          \
        OK(cogemm_##p##add_identity(context, -2, b));                                          \
        OK(cogemm_##p##column_norms(context, 'N', cogemm_sub(b, 0, 0, 2, 1), &norm, 1));       \
        CHECK(norm == 5);                                                                      \
        OK(cogemm_##p##diagonal(context, a, whole, 2));                                        \
        OK(cogemm_##p##scale_rows(context, whole, 2, b));                                      \
        OK(cogemm_##p##scale_columns(context, y, 2, b));                                       \
        IS(y, 36, 96, 128, 896);                                                               \
    }

/* A = i, of order 1. */
#define COMPLEX_FUNCTIONS(p, T)                                                                \
    static void complex_functions_take_##p(void) {                                             \
        T x[4] = {I}, z[4] = {1};                                                              \
        const cogemm_matrix a = cogemm_sub(cogemm_##p##view(layout, x, 2), 0, 0, 1, 1);        \
        const cogemm_matrix c = cogemm_sub(cogemm_##p##view(layout, z, 2), 0, 0, 1, 1);        \
        OK(cogemm_##p##herk(context, 'L', 'N', 2, a, 3, c));                                   \
        CHECK(z[0] == 5);                                                                      \
        OK(cogemm_##p##her2k(context, 'L', 'N', 1 + I, a, a, 2, c));                           \
        CHECK(z[0] == 12);                                                                     \
        OK(cogemm_##p##gemm_by_value(context, 'C', 'N', 2 * I, a, a, 0.5f, c));                \
        CHECK(z[0] == 6 + 2 * I);                                                              \
        OK(cogemm_##p##hemm(context, 'L', 'L', I, c, a, 2, a));                                \
        CHECK(x[0] == -6 + 2 * I);                                                             \
    }

EVERY_FUNCTION(s, float, sygst)
EVERY_FUNCTION(d, double, sygst)
EVERY_FUNCTION(c, float complex, hegst)
EVERY_FUNCTION(z, double complex, hegst)
COMPLEX_FUNCTIONS(c, float complex)
COMPLEX_FUNCTIONS(z, double complex)

static void a_view_of_another_type_is_refused(void) {
    float x[4] = {1, 0, 0, 1};
    const cogemm_sarray list = {x, 2};
    REFUSED(cogemm_dlauum(context, 'L', cogemm_sview(layout, x, 2)), "its elements are f32, but the call is for f64");
    REFUSED(cogemm_dlauum(context, 'L', cogemm_sview_arrays(layout, &list, 1)), "its elements are f32");
}

void test_typed(void) {
    OK(cogemm_context_create(MPI_COMM_SELF, NULL, &context));
    OK(cogemm_layout_replicated(2, 2, 1, &layout));
    every_function_takes_s();
    every_function_takes_d();
    every_function_takes_c();
    every_function_takes_z();
    complex_functions_take_c();
    complex_functions_take_z();
    a_view_of_another_type_is_refused();
    OK(cogemm_layout_destroy(layout));
    OK(cogemm_context_destroy(context));
}
