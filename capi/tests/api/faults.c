/* Calls that are wrong give a status that names the cause, on every rank, and lose nothing. */
#define _POSIX_C_SOURCE 200112L
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { N = 12 };

static cogemm_context *context;
static matrix a, c;

static int square(cogemm_context *on, cogemm_matrix left, cogemm_matrix result) {
    return cogemm_dgemm(on, 'N', 'N', 1, left, view(&a), 0, result);
}

static void check_that_it_still_works(cogemm_context *on) {
    matrix fresh = make_cyclic(COGEMM_F64, N, N, 3, 0);
    CHECK(is_unchanged(&c));
    OK(square(on, view(&a), view(&fresh)));
    CHECK(holds(square_product(&a, &a, &fresh, N)));
    free_matrix(&fresh);
}

static cogemm_context *context_with(const char *name, const char *value) {
    cogemm_options *options;
    cogemm_context *made;
    OK(cogemm_options_create(&options));
    OK(cogemm_options_set(options, name, value));
    OK(cogemm_context_create(MPI_COMM_WORLD, options, &made));
    OK(cogemm_options_destroy(options));
    return made;
}

static void bad_layouts_are_refused(void) {
    cogemm_layout *layout = a.layout, *other;
    const cogemm_axis axis = {8, 2, 2, 2, 0};
    const int64_t cuts[] = {0, 4, 8};
    int64_t number;
    REFUSED(cogemm_layout_block_cyclic(-1, 8, 2, 2, 1, 1, 'R', &layout), "rows: -1 is negative");
    CHECK(layout == NULL);
    REFUSED(cogemm_layout_block_cyclic(8, 8, 2, 0, 1, 1, 'R', &layout), "block size is 0");
    REFUSED(cogemm_layout_block_cyclic(8, 8, 2, 2, 0, 1, 'R', &layout), "grid");
    REFUSED(cogemm_layout_block_cyclic(8, 8, 2, 2, 1, 1, 'X', &layout), "order: 'X'");
    REFUSED(cogemm_layout_block_cyclic(INT64_MAX, 8, 2, 2, 1, 1, 'R', &layout), "limit");
    REFUSED(cogemm_layout_block_cyclic(8, 8, 2, 2, 1, 1, 'R', NULL), "layout: the pointer is null");
    REFUSED(cogemm_layout_cyclic(axis, (cogemm_axis){8, 2, 2, 2, -2}, NULL, &layout), "cols.source");
    REFUSED(cogemm_layout_cyclic(axis, axis, (int[]){0, 1, 1, 2}, &layout), "more than once");
    REFUSED(cogemm_layout_blocks(2, NULL, 2, cuts, (int[]){0, 0, 0, 0}, &layout), "row_cuts");
    REFUSED(cogemm_layout_blocks(INT64_MAX, cuts, 2, cuts, NULL, &layout), "row_cuts");
    REFUSED(cogemm_layout_blocks(2, cuts, 2, (int64_t[]){0, 9, 8}, (int[]){0, 0, 0, 0}, &layout), "col_cuts");
    REFUSED(cogemm_layout_blocks(2, cuts, 2, cuts, (int[]){0, -3, 0, 0}, &layout), "owners: -3");
    REFUSED(cogemm_context_native_layouts(NULL, 8, 8, 8, &layout, &other, &other), "context");
    REFUSED(cogemm_layout_native(8, 8, 8, 0, &layout, &other, &other), "ranks");
    REFUSED(cogemm_layout_native(8, 8, 8, 2, &layout, NULL, &other), "b: the pointer is null");
    REFUSED(cogemm_local_count(NULL, 0, &number), "layout handle is null");
    REFUSED(cogemm_local_count(a.layout, -1, &number), "rank");
    REFUSED(cogemm_local_count(a.layout, 0, NULL), "count");
    REFUSED(cogemm_local_shape(a.layout, 0, 1, &number, &number), "array");
    REFUSED(cogemm_local_indices(a.layout, 0, 0, NULL, NULL), "rows");
}

static void bad_options_are_refused(void) {
    cogemm_options *options;
    REFUSED(cogemm_options_create(NULL), "options");
    OK(cogemm_options_create(&options));
    FAILS(cogemm_options_set(options, "max_memry", "1G"), COGEMM_ERROR_SETTING, "");
    FAILS(cogemm_options_set(options, "max_memory", "100"), COGEMM_ERROR_SETTING, "unit");
    REFUSED(cogemm_options_set(options, NULL, "1G"), "name");
    REFUSED(cogemm_options_set(options, "max_memory", NULL), "value");
    OK(cogemm_options_destroy(options));
    OK(cogemm_options_destroy(options));
    REFUSED(cogemm_options_set(options, "max_memory", "1G"), "destroyed");
}

static void a_context_that_one_rank_cannot_make_is_made_on_none(void) {
    cogemm_context *made = context;
    REFUSED(cogemm_context_create(MPI_COMM_WORLD, NULL, rank == 2 ? NULL : &made), "context");
    CHECK(rank == 2 || made == NULL);
    REFUSED(cogemm_context_create(MPI_COMM_WORLD, rank == 1 ? (cogemm_options *)a.layout : NULL, &made), "options");
    if (rank == 3) setenv("COGEMM_MAX_MEMORY", "plenty", 1);
    FAILS(cogemm_context_create(MPI_COMM_WORLD, NULL, &made), COGEMM_ERROR_SETTING, "COGEMM_MAX_MEMORY");
    unsetenv("COGEMM_MAX_MEMORY");
    REFUSED(cogemm_context_create_fortran(MPI_Comm_c2f(MPI_COMM_WORLD) == 0 ? 9999 : 0, NULL, &made),
            "not a communicator");
    REFUSED(cogemm_context_create(MPI_COMM_NULL, NULL, &made), "comm");
    REFUSED(cogemm_context_create_fortran(MPI_Comm_c2f(MPI_COMM_NULL), NULL, &made), "comm");
}

static void a_bad_context_is_refused(void) {
    cogemm_stats stats;
    REFUSED(square(NULL, view(&a), view(&c)), "context handle is null");
    REFUSED(square((cogemm_context *)a.layout, view(&a), view(&c)), "context");
    REFUSED(cogemm_context_release(NULL), "context");
    REFUSED(cogemm_context_stats(NULL, &stats, sizeof stats), "context");
    REFUSED(cogemm_context_stats(context, NULL, sizeof stats), "stats");
    REFUSED(cogemm_workspace_bytes(context, COGEMM_F64, 'N', 'N', view(&a), view(&a), view(&c), NULL), "bytes");
    OK(cogemm_context_destroy(NULL));
    OK(cogemm_layout_destroy(NULL));
}

/* `guilty` is true on the ranks that make each mistake. */
static void a_bad_operand_is_reported_to_all(bool guilty) {
    const cogemm_matrix va = view(&a), vc = view(&c);
    const cogemm_array own = a.arrays[0];
    const double one = 1;
    cogemm_layout *dead;
    OK(cogemm_layout_block_cyclic(N, N, 3, 3, 2, 2, 'R', &dead));
    OK(cogemm_layout_destroy(dead));
    const struct {
        cogemm_matrix view;
        const char *words;
    } bad[] = {
        {cogemm_view(a.layout, NULL, own.ld), "the pointer is null"},
        {cogemm_view(a.layout, (char *)own.data + 1, own.ld), "not aligned"},
        {cogemm_view(a.layout, own.data, 5), "leading dimension 5 is less than the 6 local rows"},
        {cogemm_view(a.layout, own.data, -9), "leading dimension -9"},
        {cogemm_view(a.layout, own.data, INT64_MAX), "cannot fit in memory"},
        {cogemm_view(NULL, own.data, own.ld), "layout handle is null"},
        {cogemm_view(dead, own.data, own.ld), "destroyed"},
        {{{0}}, "layout handle is null"},
        {cogemm_view_checked(a.layout, own.data, own.ld, COGEMM_F32, 1000), "f32"},
        {cogemm_view_checked(a.layout, own.data, own.ld, COGEMM_F64, 5 * own.ld + 5), "too small"},
        {cogemm_view_arrays(a.layout, NULL, 1), "the pointer is null"},
        {cogemm_view_arrays(a.layout, a.arrays, 2), "the view has 2"},
        {cogemm_sub(va, 1, 0, N, N), "does not fit in 12 x 12"},
        {cogemm_sub(va, INT64_MIN, INT64_MAX, INT64_MAX, -1), "does not fit"},
        {cogemm_sub(cogemm_sub(va, 0, 0, 4, 4), 0, 0, N, N), "does not fit in 4 x 4"},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        REFUSED(square(context, guilty ? bad[i].view : va, vc), bad[i].words);
        CHECK(strstr(cogemm_last_error(), "cogemm_dgemm: bad argument a:"));
        REFUSED(cogemm_redistribute(context, COGEMM_F64, 'N', va, guilty ? bad[i].view : vc), "argument c:");
    }
    REFUSED(cogemm_dgemm(context, 'N', guilty ? 'X' : 'N', 1, va, va, 0, vc), "transb");
    REFUSED(cogemm_redistribute(context, guilty ? 0 : COGEMM_F64, 'N', va, vc), "type");
    REFUSED(cogemm_gemm_with_workspace(context, COGEMM_F64, 'N', 'N', guilty ? NULL : &one, va, va, &one, vc, NULL, 0),
            "alpha");
    REFUSED(cogemm_gemm_with_workspace(context, guilty ? 5 : COGEMM_F64, 'N', 'N', &one, va, va, &one, vc, NULL, 0),
            "type");
    REFUSED(cogemm_gemm_with_workspace(context, COGEMM_F64, 'N', 'N', &one, va, va, &one, vc, NULL, guilty ? 9 : 0),
            "workspace");
    REFUSED(square(context, guilty ? cogemm_sub(va, 0, 0, N, 5) : va, vc), "bad argument");
    REFUSED(cogemm_redistribute(context, COGEMM_F64, 'N', guilty ? cogemm_sub(va, 0, 0, N, 5) : va, vc),
            "bad argument");
    check_that_it_still_works(context);
}

static void a_layout_with_too_many_ranks_is_reported_to_all(void) {
    cogemm_layout *layout;
    OK(cogemm_layout_block_cyclic(N, N, 1, 1, 1, ranks + 1, 'R', &layout));
    matrix wide = make_matrix(COGEMM_F64, layout, 1);
    REFUSED(square(context, view(rank == 1 ? &wide : &a), view(&c)), "on rank 1, its layout uses rank 4");
    free_matrix(&wide);
}

static void the_checking_option_names_the_argument_that_differs(void) {
    cogemm_context *checking = context_with("check_arguments", "on");
    matrix other = make_cyclic(COGEMM_F64, N, N, rank == 3 ? 2 : 3, 1);
    const cogemm_matrix va = view(&a), vc = view(&c);
    FAILS(cogemm_dgemm(checking, 'N', 'N', rank == 1 ? 2 : 1, va, va, 0, vc), COGEMM_ERROR_MISMATCH, "alpha");
    FAILS(cogemm_dgemm(checking, 'N', 'N', 1, va, va, rank == 0, vc), COGEMM_ERROR_MISMATCH, "beta");
    FAILS(cogemm_dgemm(checking, rank == 2 ? 'T' : 'N', 'N', 1, va, va, 0, vc), COGEMM_ERROR_MISMATCH, "");
    FAILS(square(checking, view(&other), vc), COGEMM_ERROR_MISMATCH, "layout");
    check_that_it_still_works(checking);
    free_matrix(&other);
    OK(cogemm_context_destroy(checking));
}

static void a_limit_that_nothing_fits_leaves_c_alone(void) {
    cogemm_context *starved = context_with("max_memory", "1B");
    FAILS(square(starved, view(&a), view(&c)), COGEMM_ERROR_BUDGET, "COGEMM_MAX_MEMORY");
    CHECK(is_unchanged(&c));
    OK(cogemm_context_destroy(starved));
}

static void every_status_has_words_of_its_own(void) {
    for (int status = COGEMM_SUCCESS; status <= COGEMM_ERROR_SINGULAR; status++)
        for (int other = -1; other < status; other++)
            CHECK(strcmp(cogemm_status_text(status), cogemm_status_text(other)));
    CHECK(!strcmp(cogemm_status_text(COGEMM_ERROR_SINGULAR + 1), "unknown status"));
}

void test_faults(void) {
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    a = make_cyclic(COGEMM_F64, N, N, 3, 1), c = make_cyclic(COGEMM_F64, N, N, 3, 3);
    every_status_has_words_of_its_own();
    bad_layouts_are_refused();
    bad_options_are_refused();
    a_context_that_one_rank_cannot_make_is_made_on_none();
    a_bad_context_is_refused();
    a_bad_operand_is_reported_to_all(true);
    a_bad_operand_is_reported_to_all(rank == 2);
    CHECK(strstr(cogemm_last_error(), "rank 2"));
    a_layout_with_too_many_ranks_is_reported_to_all();
    the_checking_option_names_the_argument_that_differs();
    a_limit_that_nothing_fits_leaves_c_alone();
    free_matrix(&a), free_matrix(&c);
    OK(cogemm_context_destroy(context));
}
