/* cogemm: products of dense matrices spread over MPI ranks. docs/c-and-fortran.md is the guide.
 *
 * - A function that returns int returns a status: COGEMM_SUCCESS, or a code whose cause cogemm_last_error gives.
 * - A function marked "collective" is called by all ranks of the context, in the same order. The others are local.
 * - Indices and ranks count from 0. Local arrays are column-major, unless cogemm_row_major says otherwise.
 * - No pointer to the caller's memory is kept after a call returns.
 * - Handles are checked: one that is null or was destroyed gives a status. Destroying one of those does nothing.
 * - A function with an element type or a void pointer among its arguments is for code that is generic in the type. Other
 *   code should call its typed form, such as cogemm_dview, cogemm_dtrsm or cogemm_zpotrf. cogemm_typed.h has them all,
 *   and this header includes it.
 *
 * Define COGEMM_NO_MPI to leave out mpi.h and cogemm_context_create, the one function that needs it. */
#ifndef COGEMM_H
#define COGEMM_H

#include <stddef.h>
#include <stdint.h>

#if !defined(COGEMM_NO_MPI) && defined(__has_include)
#if !__has_include(<mpi.h>)
#define COGEMM_NO_MPI
#endif
#endif
#ifndef COGEMM_NO_MPI
#include <mpi.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Version ---- */

#define COGEMM_VERSION_MAJOR 0
#define COGEMM_VERSION_MINOR 2
#define COGEMM_VERSION_PATCH 0

/* The version of the library that is loaded, such as "0.2.0". */
const char *cogemm_version(void);

/* ---- Statuses. Later versions may add more. ---- */

enum {
    COGEMM_SUCCESS = 0,
    COGEMM_ERROR_ARGUMENT = 1,      /* a bad value, a null pointer or a dead handle */
    COGEMM_ERROR_SETTING = 2,       /* a bad option or COGEMM_ variable */
    COGEMM_ERROR_BUDGET = 3,        /* the memory limit or the lent workspace is too small */
    COGEMM_ERROR_OUT_OF_MEMORY = 4, /* the system refused memory to a rank */
    COGEMM_ERROR_MISMATCH = 5,      /* the ranks passed different values for a shared argument */
    COGEMM_ERROR_PEER = 6,          /* another rank failed during the call, and has the cause */
    COGEMM_ERROR_MPI = 7,           /* MPI is not running, is of another family, or refused a call */
    COGEMM_ERROR_DEVICE = 8,        /* the GPU is missing, full or faulty */
    COGEMM_ERROR_VERIFICATION = 9,  /* the product failed the check that the option "verify" asks for */
    COGEMM_ERROR_INTERNAL = 10,     /* a fault in cogemm itself */
    COGEMM_ERROR_NOT_POSITIVE_DEFINITE = 11, /* the matrix has no Cholesky factor */
    COGEMM_ERROR_SINGULAR = 12      /* a triangular matrix has a zero on its diagonal */
};

/* A few fixed words for any status. */
const char *cogemm_status_text(int status);

/* The cause of this thread's latest failure, or "". Valid until the thread's next failure. */
const char *cogemm_last_error(void);

/* Returns if status is COGEMM_SUCCESS. Otherwise prints the cause and ends the job with MPI_Abort. */
void cogemm_check(int status);

/* ---- Options ---- */

typedef struct cogemm_options cogemm_options;

/* Options as the COGEMM_ variables of the environment set them. */
int cogemm_options_create(cogemm_options **options);

/* Sets one. The name is its variable's, without COGEMM_ and in any case, and so is the value: "max_memory", "512M". */
int cogemm_options_set(cogemm_options *options, const char *name, const char *value);

int cogemm_options_destroy(cogemm_options *options);

/* ---- Contexts ---- */

/* Owns a duplicate of a communicator, workspace, threads and plans. It serves all types, and one thread at a time. */
typedef struct cogemm_context cogemm_context;

/* Collective over comm. With null options the environment decides. On failure *context is null. */
#ifndef COGEMM_NO_MPI
int cogemm_context_create(MPI_Comm comm, const cogemm_options *options, cogemm_context **context);
#endif

/* The same from a Fortran handle: MPI_Comm_c2f(comm). */
int cogemm_context_create_fortran(int comm, const cogemm_options *options, cogemm_context **context);

/* Gives the context's pooled memory back to the system. The context stays usable. */
int cogemm_context_release(cogemm_context *context);

/* Collective. Ends the context. It may come after MPI_Finalize, or never. */
int cogemm_context_destroy(cogemm_context *context);

/* One rank's figures since the context was created. Later versions may add fields at the end. */
typedef struct cogemm_stats {
    int64_t calls;      /* products, sums and other operations */
    int64_t bytes_held; /* workspace in the host's memory, now */
    int64_t peak_bytes_held;
    int64_t gpu_bytes_held;
    int64_t peak_gpu_bytes_held;
    int64_t bytes_sent;
    int64_t bytes_received;
    int64_t messages_sent;
    double seconds_planning; /* the times leave out very small calls, unless a diagnostic is on */
    double seconds_computing;
    double seconds_packing;
    double seconds_waiting;
} cogemm_stats;

/* size is sizeof(cogemm_stats). */
int cogemm_context_stats(const cogemm_context *context, cogemm_stats *stats, size_t size);

/* cogemm_context_release on every context, and on the state that the p?gemm calls keep for their grids.
 * It passes over those that another thread is using. */
void cogemm_release(void);

/* Collective over all of these: ends them. It may be repeated, come after MPI_Finalize, or be left out.
 * Afterwards the p?gemm calls work as before, and so do layouts, options and new contexts. */
void cogemm_finalize(void);

/* ---- Layouts: which rank holds what. They need no context. ---- */

typedef struct cogemm_layout cogemm_layout;

/* Blocks dealt over a grid, as in ScaLAPACK. Ranks 0, 1, ... fill the grid by rows (order 'R') or by columns ('C'). */
int cogemm_layout_block_cyclic(int64_t rows, int64_t cols, int64_t block_rows, int64_t block_cols, int grid_rows,
                               int grid_cols, char order, cogemm_layout **layout);

enum { COGEMM_REPLICATED = -1 };

/* The rows or the columns of a block-cyclic matrix. */
typedef struct cogemm_axis {
    int64_t length;
    int64_t first_block; /* the size of the first block */
    int64_t block;       /* the size of the others */
    int processes;       /* the grid's rows or columns */
    int source;          /* which of them has the first block; COGEMM_REPLICATED if each has everything */
} cogemm_axis;

/* Any layout of a ScaLAPACK descriptor. ranks lists the grid row after row; null means 0, 1, 2, ... */
int cogemm_layout_cyclic(cogemm_axis rows, cogemm_axis cols, const int *ranks, cogemm_layout **layout);

/* The layout of a ScaLAPACK descriptor, of 9 or 11 entries, on the BLACS grid that its CTXT names, in whatever order or
 * map. It needs MPI, and only the grid's processes can make it. It suits any context that has all of them, and may
 * outlive the grid. To cogemm_local_shape and its kin, a rank is one of the smallest such context that is alive; with
 * none, the grid's processes count from 0 in the order of MPI_COMM_WORLD. LLD is not looked at. */
int cogemm_layout_blacs(const int *descriptor, cogemm_layout **layout);

/* The same, if CTXT names a BLACS grid of this process; it must then have this shape. Otherwise, as with CTXT = -1,
 * the grid is as in cogemm_layout_block_cyclic. */
int cogemm_layout_descriptor(const int *descriptor, int grid_rows, int grid_cols, char order, cogemm_layout **layout);

/* Each rank has the next ceil(rows / ranks) whole rows, until none are left; or columns likewise. */
int cogemm_layout_row_slabs(int64_t rows, int64_t cols, int ranks, cogemm_layout **layout);
int cogemm_layout_column_slabs(int64_t rows, int64_t cols, int ranks, cogemm_layout **layout);

/* Collective. Each rank has whole rows, as many as it says in rows, in the order of the ranks; or columns likewise.
 * rows x cols is the shape of its own array, which may be empty. The other size is the same on all ranks, or all get
 * COGEMM_ERROR_MISMATCH. */
int cogemm_context_row_slabs(cogemm_context *context, int64_t rows, int64_t cols, cogemm_layout **layout);
int cogemm_context_column_slabs(cogemm_context *context, int64_t rows, int64_t cols, cogemm_layout **layout);

/* Each rank has the whole matrix. An operation that writes it writes every copy. */
int cogemm_layout_replicated(int64_t rows, int64_t cols, int ranks, cogemm_layout **layout);

/* Custom blocks. Block (i, j) has the rows from row_cuts[i] up to row_cuts[i + 1], and columns likewise, and lives on
 * the rank owners[i * col_blocks + j]. Cuts start at 0 and never decrease. Empty blocks are not stored. */
int cogemm_layout_blocks(int64_t row_blocks, const int64_t *row_cuts, int64_t col_blocks, const int64_t *col_cuts,
                         const int *owners, cogemm_layout **layout);

/* The layouts of A (m x k), B (k x n) and C (m x n) in which their product moves the least data. */
int cogemm_layout_native(int64_t m, int64_t n, int64_t k, int ranks, cogemm_layout **a, cogemm_layout **b,
                         cogemm_layout **c);

/* The same for a context's ranks, which moves least between its nodes first. Local, and the same on all ranks. */
int cogemm_context_native_layouts(cogemm_context *context, int64_t m, int64_t n, int64_t k, cogemm_layout **a,
                                  cogemm_layout **b, cogemm_layout **c);

int cogemm_layout_destroy(cogemm_layout *layout);

/* The shape of the whole matrix. */
int cogemm_layout_shape(const cogemm_layout *layout, int64_t *rows, int64_t *cols);

/* How many arrays a rank stores. With custom blocks these are its non-empty ones, row after row; else at most one. */
int cogemm_local_count(const cogemm_layout *layout, int rank, int64_t *count);

/* The shape of one of those arrays. Array 0 of a rank that stores nothing is 0 x 0. */
int cogemm_local_shape(const cogemm_layout *layout, int rank, int64_t array, int64_t *rows, int64_t *cols);

/* Writes the global index of each of that array's rows to rows, and of each of its columns to cols. */
int cogemm_local_indices(const cogemm_layout *layout, int rank, int64_t array, int64_t *rows, int64_t *cols);

/* ---- Views: a layout with this rank's memory ---- */

/* A plain value that owns nothing. Making one cannot fail: its faults are reported by the call that is given it. */
typedef struct cogemm_matrix {
    int64_t opaque[20];
} cogemm_matrix;

/* Element types. A complex number is its real part followed by its imaginary part, as in C, C++ and Fortran. */
enum { COGEMM_F32 = 1, COGEMM_F64 = 2, COGEMM_C32 = 3, COGEMM_C64 = 4 };

/* This rank's one array, whose columns lie ld elements apart. A rank that stores nothing may pass anything. */
cogemm_matrix cogemm_view(const cogemm_layout *layout, const void *data, int64_t ld);

/* The same for an array of size elements of this type, so that a wrong type or a short array gives a status. */
cogemm_matrix cogemm_view_checked(const cogemm_layout *layout, const void *data, int64_t ld, int type, int64_t size);

typedef struct cogemm_array {
    void *data;
    int64_t ld;
} cogemm_array;

/* This rank's arrays, in the order of cogemm_local_count. The list is not copied: keep it while the view is used. */
cogemm_matrix cogemm_view_arrays(const cogemm_layout *layout, const cogemm_array *arrays, int64_t count);

/* The same for arrays of this type, so that a call for another gives a status. */
cogemm_matrix cogemm_view_arrays_checked(const cogemm_layout *layout, const cogemm_array *arrays, int64_t count,
                                         int type);

/* The rows x cols submatrix that starts at the global position (row, col) of matrix, before any trans. */
cogemm_matrix cogemm_sub(cogemm_matrix matrix, int64_t row, int64_t col, int64_t rows, int64_t cols);

/* Declares that the view's arrays are row-major: their rows lie ld elements apart. Shapes, positions, uplo and side
 * remain those of the matrix. The operands of a call may differ in this. The ranks may not, even those that store
 * nothing: if they do, all get COGEMM_ERROR_MISMATCH. */
cogemm_matrix cogemm_row_major(cogemm_matrix matrix);

/* Declares that the view's data are GPU memory, ordered by stream: a cudaStream_t, or null. See docs/gpu.md. */
cogemm_matrix cogemm_on_device(cogemm_matrix matrix, void *stream);

/* ---- Operations ----
 *
 * Layouts, submatrices, types, trans ('N', 'T' or 'C'), alpha and beta must be equal on all ranks; the option
 * "check_arguments" finds one that is not. If any rank passes a bad argument, every rank gets COGEMM_ERROR_ARGUMENT
 * and C is unchanged. The exception is a bad context, through which no other rank can be told.
 *
 * Operands may overlap: the result is as if all inputs were read before anything was written. Where a function takes
 * a type, its void pointers point to numbers of that type. */

/* Collective. C = alpha op(A) op(B) + beta C. With beta = 0, C need not be set; with alpha = 0, A and B are not read. */
int cogemm_sgemm(cogemm_context *context, char transa, char transb, float alpha, cogemm_matrix a, cogemm_matrix b,
                 float beta, cogemm_matrix c);
int cogemm_dgemm(cogemm_context *context, char transa, char transb, double alpha, cogemm_matrix a, cogemm_matrix b,
                 double beta, cogemm_matrix c);
/* alpha and beta point to complex numbers, as in CBLAS. cogemm_zgemm_by_value is the typed form. */
int cogemm_cgemm(cogemm_context *context, char transa, char transb, const void *alpha, cogemm_matrix a,
                 cogemm_matrix b, const void *beta, cogemm_matrix c);
int cogemm_zgemm(cogemm_context *context, char transa, char transb, const void *alpha, cogemm_matrix a,
                 cogemm_matrix b, const void *beta, cogemm_matrix c);

/* The workspace that such a product needs: the same on all ranks, and within the context's limit. The views' data are
 * not looked at. */
int cogemm_workspace_bytes(cogemm_context *context, int type, char transa, char transb, cogemm_matrix a,
                           cogemm_matrix b, cogemm_matrix c, size_t *bytes);

/* Collective. A product in the caller's workspace, of at least that size and any alignment, instead of the context's. */
int cogemm_gemm_with_workspace(cogemm_context *context, int type, char transa, char transb, const void *alpha,
                               cogemm_matrix a, cogemm_matrix b, const void *beta, cogemm_matrix c, void *workspace,
                               size_t bytes);

/* Collective. C = op(A), between any two layouts. */
int cogemm_redistribute(cogemm_context *context, int type, char trans, cogemm_matrix a, cogemm_matrix c);

/* Collective. C = alpha op(A) + beta C, between any two layouts. */
int cogemm_add(cogemm_context *context, int type, char trans, const void *alpha, cogemm_matrix a, const void *beta,
               cogemm_matrix c);

/* Collective. Copies A to or from the array whole on the rank root, whose columns lie ld elements apart; or its rows,
 * if A is row-major. The other ranks' whole and ld are not looked at. */
int cogemm_gather(cogemm_context *context, int type, cogemm_matrix a, int root, void *whole, int64_t ld);
int cogemm_scatter(cogemm_context *context, int type, int root, const void *whole, int64_t ld, cogemm_matrix a);

/* Collective. The sum of a square A's diagonal; the Frobenius norm; the sum of conj(A(i, j)) B(i, j), in any two
 * layouts. Every rank gets the same bits, and they overflow only if the result does. */
int cogemm_trace(cogemm_context *context, int type, cogemm_matrix a, void *trace);
int cogemm_norm(cogemm_context *context, int type, cogemm_matrix a, double *norm);
int cogemm_dot(cogemm_context *context, int type, cogemm_matrix a, cogemm_matrix b, void *dot);

/* Collective. Multiplies row i of A by factors[i]; or column j by factors[j]. Here and in the next two, a vector is in
 * host memory, is whole and the same on every rank, and has exactly count numbers. */
int cogemm_scale_rows(cogemm_context *context, int type, const void *factors, int64_t count, cogemm_matrix a);
int cogemm_scale_columns(cogemm_context *context, int type, const void *factors, int64_t count, cogemm_matrix a);

/* Collective. The Euclidean norm of each column of op(A). It overflows or underflows only if its value does. */
int cogemm_column_norms(cogemm_context *context, int type, char trans, cogemm_matrix a, double *norms, int64_t count);

/* Collective. Gives the elements (i, i) of A; and adds alpha to each of them. A need not be square. */
int cogemm_diagonal(cogemm_context *context, int type, cogemm_matrix a, void *diagonal, int64_t count);
int cogemm_add_identity(cogemm_context *context, int type, const void *alpha, cogemm_matrix a);

/* Collective. Fills in a square A from its triangle uplo ('U' or 'L'). With trans 'T' it becomes symmetric, and with 'C'
 * Hermitian, with a real diagonal. */
int cogemm_mirror(cogemm_context *context, int type, char uplo, char trans, cogemm_matrix a);

/* Writes element (row, col) to value. */
typedef void (*cogemm_element)(int64_t row, int64_t col, void *value, void *data);

/* Sets this rank's elements of A, in host memory, through element, which is handed data. A submatrix counts from its
 * own corner. */
int cogemm_fill(cogemm_context *context, int type, cogemm_matrix a, cogemm_element element, void *data);

/* ---- Symmetric, Hermitian and triangular matrices ----
 *
 * All are collective, and follow the BLAS and LAPACK routines of their names, on any layouts, in any memory. uplo
 * ('U' or 'L') names the triangle that is stored; the other is neither read nor written, nor is the diagonal if diag
 * is 'U' and not 'N'. side ('L' or 'R') says where A stands. For a real type, Hermitian means symmetric. */

/* C = alpha A B + beta C, or with B A. */
int cogemm_symm(cogemm_context *context, int type, char side, char uplo, const void *alpha, cogemm_matrix a,
                cogemm_matrix b, const void *beta, cogemm_matrix c);
int cogemm_hemm(cogemm_context *context, int type, char side, char uplo, const void *alpha, cogemm_matrix a,
                cogemm_matrix b, const void *beta, cogemm_matrix c);

/* C = alpha op(A) op(A)^T + beta C; and with ^H. A complex type takes trans 'N' or 'T' in syrk, 'N' or 'C' in herk. */
int cogemm_syrk(cogemm_context *context, int type, char uplo, char trans, const void *alpha, cogemm_matrix a,
                const void *beta, cogemm_matrix c);
int cogemm_herk(cogemm_context *context, int type, char uplo, char trans, double alpha, cogemm_matrix a, double beta,
                cogemm_matrix c);

/* C = alpha op(A) op(B)^T + its transpose + beta C; and with ^H and the conjugate transpose. */
int cogemm_syr2k(cogemm_context *context, int type, char uplo, char trans, const void *alpha, cogemm_matrix a,
                 cogemm_matrix b, const void *beta, cogemm_matrix c);
int cogemm_her2k(cogemm_context *context, int type, char uplo, char trans, const void *alpha, cogemm_matrix a,
                 cogemm_matrix b, double beta, cogemm_matrix c);

/* B = alpha op(A) B, or with B op(A); and the same with the inverse of op(A). */
int cogemm_trmm(cogemm_context *context, int type, char side, char uplo, char trans, char diag, const void *alpha,
                cogemm_matrix a, cogemm_matrix b);
int cogemm_trsm(cogemm_context *context, int type, char side, char uplo, char trans, char diag, const void *alpha,
                cogemm_matrix a, cogemm_matrix b);

/* Replaces A by its Cholesky factor, or gives COGEMM_ERROR_NOT_POSITIVE_DEFINITE on all ranks. Unless order is null,
 * *order is then that of the first leading minor that is not positive definite, as LAPACK's INFO is, and otherwise 0. */
int cogemm_potrf(cogemm_context *context, int type, char uplo, cogemm_matrix a, int64_t *order);

/* Replaces the Cholesky factor of a matrix by that matrix's inverse; and a triangular A by its own. A zero on the
 * diagonal gives COGEMM_ERROR_SINGULAR on all ranks, with A unchanged and its place, counted from 1, in *order. */
int cogemm_potri(cogemm_context *context, int type, char uplo, cogemm_matrix a, int64_t *order);
int cogemm_trtri(cogemm_context *context, int type, char uplo, char diag, cogemm_matrix a, int64_t *order);

/* A = L^H L, or A = U U^H. */
int cogemm_lauum(cogemm_context *context, int type, char uplo, cogemm_matrix a);

/* Reduces a generalised eigenproblem, with the Cholesky factor in B. Form 1 gives L^-1 A L^-H or U^-H A U^-1, and
 * forms 2 and 3 give L^H A L or U A U^H. */
int cogemm_hegst(cogemm_context *context, int type, int form, char uplo, cogemm_matrix a, cogemm_matrix b);

/* ---- ScaLAPACK's routines under names that override nothing ----
 *
 * cogemm_pdgemm, cogemm_pztrsm, cogemm_pspotrf and so on. The arguments, the BLACS grid and the handling of errors are
 * ScaLAPACK's. Collective over the grid. For a ScaLAPACK with 64-bit integers, add _ilp64: cogemm_pdgemm_ilp64. */

#define COGEMM_OUT_(T, Int, x) T *x, const Int *i##x, const Int *j##x, const Int *desc##x
#define COGEMM_IN_(T, Int, x) const T *x, const Int *i##x, const Int *j##x, const Int *desc##x

/* p?symm, p?syrk and p?syr2k if sy is sy, and p?hemm, p?herk and p?her2k if it is he. Then S is the real type. */
#define COGEMM_MIRRORED_(p, sy, T, S, Int, end)                                                                        \
    void cogemm_##p##sy##mm##end(const char *side, const char *uplo, const Int *m, const Int *n, const T *alpha,       \
        COGEMM_IN_(T, Int, a), COGEMM_IN_(T, Int, b), const T *beta, COGEMM_OUT_(T, Int, c));                          \
    void cogemm_##p##sy##rk##end(const char *uplo, const char *trans, const Int *n, const Int *k, const S *alpha,      \
        COGEMM_IN_(T, Int, a), const S *beta, COGEMM_OUT_(T, Int, c));                                                 \
    void cogemm_##p##sy##r2k##end(const char *uplo, const char *trans, const Int *n, const Int *k, const T *alpha,     \
        COGEMM_IN_(T, Int, a), COGEMM_IN_(T, Int, b), const S *beta, COGEMM_OUT_(T, Int, c));

/* The routines of one element type T, whose real type is R. sy is sy for a real type and he for a complex one. */
#define COGEMM_OF_TYPE_(p, sy, T, R, Int, end)                                                                         \
    void cogemm_##p##gemm##end(const char *transa, const char *transb, const Int *m, const Int *n, const Int *k,       \
        const T *alpha, COGEMM_IN_(T, Int, a), COGEMM_IN_(T, Int, b), const T *beta, COGEMM_OUT_(T, Int, c));          \
    COGEMM_MIRRORED_(p, sy, T, R, Int, end)                                                                            \
    void cogemm_##p##trmm##end(const char *side, const char *uplo, const char *transa, const char *diag,               \
        const Int *m, const Int *n, const T *alpha, COGEMM_IN_(T, Int, a), COGEMM_OUT_(T, Int, b));                    \
    void cogemm_##p##trsm##end(const char *side, const char *uplo, const char *transa, const char *diag,               \
        const Int *m, const Int *n, const T *alpha, COGEMM_IN_(T, Int, a), COGEMM_OUT_(T, Int, b));                    \
    void cogemm_##p##potrf##end(const char *uplo, const Int *n, COGEMM_OUT_(T, Int, a), Int *info);                    \
    void cogemm_##p##potri##end(const char *uplo, const Int *n, COGEMM_OUT_(T, Int, a), Int *info);                    \
    void cogemm_##p##trtri##end(const char *uplo, const char *diag, const Int *n, COGEMM_OUT_(T, Int, a), Int *info);  \
    void cogemm_##p##lauum##end(const char *uplo, const Int *n, COGEMM_OUT_(T, Int, a));                               \
    void cogemm_##p##sy##gst##end(const Int *ibtype, const char *uplo, const Int *n, COGEMM_OUT_(T, Int, a),           \
        COGEMM_IN_(T, Int, b), R *scale, Int *info);                                                                   \
    void cogemm_##p##sy##ngst##end(const Int *ibtype, const char *uplo, const Int *n, COGEMM_OUT_(T, Int, a),          \
        COGEMM_IN_(T, Int, b), R *scale, T *work, const Int *lwork, Int *info);

#define COGEMM_OF_WIDTH_(Int, end)                                                                                     \
    COGEMM_OF_TYPE_(ps, sy, float, float, Int, end)                                                                    \
    COGEMM_OF_TYPE_(pd, sy, double, double, Int, end)                                                                  \
    COGEMM_OF_TYPE_(pc, he, void, float, Int, end)                                                                     \
    COGEMM_OF_TYPE_(pz, he, void, double, Int, end)                                                                    \
    COGEMM_MIRRORED_(pc, sy, void, void, Int, end)                                                                     \
    COGEMM_MIRRORED_(pz, sy, void, void, Int, end)

COGEMM_OF_WIDTH_(int, )
COGEMM_OF_WIDTH_(int64_t, _ilp64)

#ifdef __cplusplus
}
#endif

#include "cogemm_typed.h"

#endif
