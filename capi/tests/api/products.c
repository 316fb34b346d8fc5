/* Calls that are right give exactly the right result. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { SIDE = 23, LAYOUT_KINDS = 6 };

static cogemm_context *context;

static cogemm_layout *layout_of_kind(int kind) {
    cogemm_layout *layout, *others[2];
    const cogemm_axis shifted = {SIDE, 7, 2, 2, 1}, everywhere = {SIDE, 1, 1, 2, COGEMM_REPLICATED};
    const int64_t row_cuts[] = {0, 4, 4, 15, SIDE}, col_cuts[] = {0, 1, 12, SIDE};
    switch (kind % LAYOUT_KINDS) {
    case 0: OK(cogemm_layout_block_cyclic(SIDE, SIDE, 3, 5, 2, 2, 'C', &layout)); break;
    case 1: OK(cogemm_layout_block_cyclic(SIDE, SIDE, 1, 1, 1, 3, 'r', &layout)); break;
    case 2: OK(cogemm_layout_cyclic(shifted, shifted, (int[]){3, 0, 2, 1}, &layout)); break;
    case 3: OK(cogemm_layout_cyclic(everywhere, shifted, NULL, &layout)); break;
    case 4:
        OK(cogemm_layout_blocks(4, row_cuts, 3, col_cuts, (int[]){0, 1, 3, 2, 2, 2, 1, 1, 0, 3, 0, 0}, &layout));
        break;
    default:
        OK(cogemm_layout_native(SIDE, SIDE, SIDE, ranks, &others[0], &others[1], &layout));
        OK(cogemm_layout_destroy(others[0]));
        OK(cogemm_layout_destroy(others[1]));
    }
    return layout;
}

static cogemm_matrix part(const matrix *x, window in) { return cogemm_sub(view(x), in.row, in.col, in.rows, in.cols); }

static int multiply(product p) {
    const scalar alpha = make_scalar(p.c->type, p.alpha), beta = make_scalar(p.c->type, p.beta);
    const cogemm_matrix a = part(p.a, p.in_a), b = part(p.b, p.in_b), c = part(p.c, p.in_c);
    switch (p.c->type) {
    case COGEMM_F32: return cogemm_sgemm(context, p.transa, p.transb, alpha.s, a, b, beta.s, c);
    case COGEMM_F64: return cogemm_dgemm(context, p.transa, p.transb, alpha.d, a, b, beta.d, c);
    case COGEMM_C32: return cogemm_cgemm(context, p.transa, p.transb, &alpha, a, b, &beta, c);
    default: return cogemm_zgemm(context, p.transa, p.transb, &alpha, a, b, &beta, c);
    }
}

static window stored(char op, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    return op == 'N' ? (window){row, col, rows, cols} : (window){row, col, cols, rows};
}

static void layouts_give_each_rank_what_the_header_says(void) {
    int64_t rows[SIDE], cols[SIDE], height, width, count;
    cogemm_layout *by_columns = layout_of_kind(0), *mapped = layout_of_kind(2), *blocks = layout_of_kind(4);
    OK(cogemm_local_indices(by_columns, 1, 0, rows, cols));
    CHECK(rows[0] == 3 && rows[3] == 9 && cols[0] == 0 && cols[5] == 10);
    OK(cogemm_local_indices(mapped, 0, 0, rows, cols));
    CHECK(rows[0] == 7 && rows[2] == 11 && cols[6] == 6 && cols[7] == 9);
    OK(cogemm_local_count(blocks, 1, &count));
    OK(cogemm_local_shape(blocks, 1, 1, &height, &width));
    CHECK(count == 3 && height == 11 && width == 1);
    OK(cogemm_local_count(blocks, 2, &count));
    OK(cogemm_local_shape(blocks, 2, 0, &height, &width));
    CHECK(count == 0 && height == 0 && width == 0);
}

static void every_type_operation_and_layout_multiplies_exactly(void) {
    for (int turn = 0; turn < 4 * 9 * LAYOUT_KINDS; turn++) {
        const int type = COGEMM_F32 + turn / 54, fresh_c = turn % 5 == 0;
        const char transa = "NTC"[turn / 6 % 3], transb = "NTC"[turn / 18 % 3];
        matrix a = make_matrix(type, layout_of_kind(turn), 1),
               b = make_matrix(type, layout_of_kind(turn + turn / 6), 2);
        matrix c = make_matrix(type, layout_of_kind(turn + turn / 36), fresh_c ? 0 : 3);
        const product p = {transa,
                           transb,
                           2 - I,
                           fresh_c ? 0 : -3 + 2 * I,
                           &a,
                           &b,
                           &c,
                           stored(transa, 1, 3, 17, 11),
                           stored(transb, 4, 0, 11, 19),
                           {5, 2, 17, 19}};
        OK(multiply(p));
        CHECK(holds(p) && is_unchanged(&a) && is_unchanged(&b));
        free_matrix(&a), free_matrix(&b), free_matrix(&c);
    }
}

static void the_checker_sees_a_wrong_entry_and_nan(void) {
    matrix a = make_cyclic(COGEMM_F64, 8, 8, 2, 1), c = make_cyclic(COGEMM_F64, 8, 8, 2, 0);
    const product p = square_product(&a, &a, &c, 8);
    CHECK(!holds(p));
    OK(multiply(p));
    CHECK(holds(p));
    ((double *)c.arrays[0].data)[1] += 1;
    CHECK(!holds(p));
    free_matrix(&a), free_matrix(&c);
}

static void one_array_may_be_all_three_operands_and_submatrices_nest(void) {
    matrix x = make_cyclic(COGEMM_F64, 20, 20, 3, 1);
    const cogemm_matrix below = cogemm_sub(view(&x), 4, 0, 16, 20);
    OK(cogemm_dgemm(context, 'n', 'n', -1, cogemm_sub(below, 0, 0, 16, 4), cogemm_sub(view(&x), 0, 4, 4, 16), 1,
                    cogemm_sub(below, 0, 4, 16, 16)));
    CHECK(holds((product){'N', 'N', -1, 1, &x, &x, &x, {4, 0, 16, 4}, {0, 4, 4, 16}, {4, 4, 16, 16}}));
    free_matrix(&x);
}

static void overlapping_operands_are_read_before_they_are_written(void) {
    const window all = {0, 0, SIDE, SIDE}, first = {0, 1, 15, 15}, second = {6, 3, 15, 15}, third = {4, 8, 15, 15};
    for (int turn = 0; turn < 4 * LAYOUT_KINDS; turn++) {
        const int type = COGEMM_F32 + turn / 5 % 4, kind = turn / LAYOUT_KINDS;
        matrix x = make_matrix(type, layout_of_kind(turn), 1);
        const product calls[4] = {{'N', 'N', 1, 0, &x, &x, &x, all, all, all},
                                  {'C', 'N', 2 - I, -3, &x, &x, &x, first, second, third},
                                  {'T', 'N', 1, 0, &x, NULL, &x, all, {0}, all},
                                  {'C', 'N', 2 - I, 1 + I, &x, NULL, &x, first, {0}, second}};
        const product p = calls[kind];
        const scalar alpha = make_scalar(type, p.alpha), beta = make_scalar(type, p.beta);
        OK(p.b ? multiply(p) : cogemm_add(context, type, p.transa, &alpha, part(&x, p.in_a), &beta, part(&x, p.in_c)));
        CHECK(holds(p));
        free_matrix(&x);
    }
}

static void alpha_zero_needs_no_a_or_b(void) {
    matrix c = make_cyclic(COGEMM_F64, 9, 9, 2, 3);
    const cogemm_matrix absent = cogemm_view(c.layout, NULL, 0);
    OK(cogemm_dgemm(context, 'N', 'N', 0, absent, absent, 2, view(&c)));
    product p = square_product(&c, &c, &c, 9);
    p.alpha = 0, p.beta = 2;
    CHECK(holds(p));
    free_matrix(&c);
}

static void redistribution_copies_between_any_layouts(void) {
    for (int turn = 0; turn < LAYOUT_KINDS * LAYOUT_KINDS; turn++) {
        const int type = COGEMM_F32 + turn % 4;
        const char op = "NTC"[turn / 4 % 3];
        matrix a = make_matrix(type, layout_of_kind(turn), 1), c = make_matrix(type, layout_of_kind(turn / 6), 0);
        const product p = {op, 'N', 1, 0, &a, NULL, &c, stored(op, 2, 1, 20, 13), {0}, {3, 9, 20, 13}};
        OK(cogemm_redistribute(context, type, op, part(&a, p.in_a), part(&c, p.in_c)));
        CHECK(holds(p));
        free_matrix(&a), free_matrix(&c);
    }
}

static cogemm_stats stats(void) {
    cogemm_stats figures;
    OK(cogemm_context_stats(context, &figures, sizeof figures));
    return figures;
}

static void a_lent_workspace_replaces_the_pool_and_is_forgotten(void) {
    enum { N = 150, GUARD = 64 };
    matrix a = make_cyclic(COGEMM_F64, N, N, 7, 1), layout_only = {.layout = a.layout};
    const double one = 1, zero = 0;
    size_t bytes;
    OK(cogemm_workspace_bytes(context, COGEMM_F64, 'N', 'N', view(&layout_only), view(&a), view(&a), &bytes));
    CHECK(bytes > 0);
    OK(cogemm_context_release(context));

    /* At a new, odd address each time. */
    for (int turn = 0; turn < 2; turn++) {
        matrix c = make_cyclic(COGEMM_F64, N, N, 7, 0);
        char *memory = calloc(1 + turn + bytes + GUARD, 1), *workspace = memory + 1 + turn;
        OK(cogemm_gemm_with_workspace(context, COGEMM_F64, 'N', 'N', &one, view(&a), view(&a), &zero, view(&c),
                                      workspace, bytes));
        CHECK(memory[turn] == 0 && !memcmp(workspace + bytes, (char[GUARD]){0}, GUARD));
        free(memory);
        CHECK(holds(square_product(&a, &a, &c, N)) && stats().bytes_held == 0);
        free_matrix(&c);
    }

    matrix c = make_cyclic(COGEMM_F64, N, N, 7, 3);
    FAILS(cogemm_gemm_with_workspace(context, COGEMM_F64, 'N', 'N', &one, view(&a), view(&a), &zero, view(&c), NULL, 0),
          COGEMM_ERROR_BUDGET, "workspace");
    CHECK(is_unchanged(&c));

    /* Too little on one rank only. */
    void *workspace = malloc(bytes);
    const int status = cogemm_gemm_with_workspace(context, COGEMM_F64, 'N', 'N', &one, view(&a), view(&a), &zero,
                                                  view(&c), workspace, rank == 2 ? 8 : bytes);
    CHECK(rank == 2 ? status == COGEMM_ERROR_BUDGET : status != COGEMM_SUCCESS || holds(square_product(&a, &a, &c, N)));
    free(workspace);
    free_matrix(&a), free_matrix(&c);
}

static void statistics_follow_products_and_release(void) {
    enum { N = 500 }; /* a small product is not timed */
    matrix a = make_cyclic(COGEMM_F64, N, N, 4, 1), c = make_cyclic(COGEMM_F64, N, N, 4, 0);
    const cogemm_stats before = stats();
    OK(multiply(square_product(&a, &a, &c, N)));
    const cogemm_stats after = stats();
    CHECK(after.calls == before.calls + 1 && after.bytes_held > 0 && after.peak_bytes_held >= after.bytes_held);
    int64_t moved[2] = {after.bytes_sent - before.bytes_sent, after.bytes_received - before.bytes_received};
    MPI_Allreduce(MPI_IN_PLACE, moved, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(moved[0] > 0 && moved[0] == moved[1]);
    CHECK(after.messages_sent > before.messages_sent && after.seconds_computing > before.seconds_computing);
    cogemm_release();
    CHECK(stats().bytes_held == 0 && stats().peak_bytes_held == after.peak_bytes_held);

    /* Programs built against an older or a newer header. */
    cogemm_stats two[2];
    memset(two, 0xff, sizeof two);
    OK(cogemm_context_stats(context, two, sizeof two[0].calls));
    CHECK(two[0].calls == after.calls && two[0].bytes_held == -1);
    OK(cogemm_context_stats(context, two, sizeof two));
    CHECK(two[1].calls == 0);
    free_matrix(&a), free_matrix(&c);
}

static void a_context_needs_only_its_own_ranks_and_outlives_their_communicator(void) {
    MPI_Comm pair;
    cogemm_context *own;
    const int world_rank = rank, world_ranks = ranks;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &pair);
    MPI_Comm_rank(pair, &rank);
    MPI_Comm_size(pair, &ranks);
    OK(cogemm_context_create_fortran(MPI_Comm_c2f(pair), NULL, &own));
    MPI_Comm_free(&pair);
    const int n = 10 + world_rank % 2;
    matrix a = make_cyclic(COGEMM_F64, n, n, 2, 1), c = make_cyclic(COGEMM_F64, n, n, 3, 0);
    OK(cogemm_dgemm(own, 'N', 'N', 1, view(&a), view(&a), 0, view(&c)));
    CHECK(holds(square_product(&a, &a, &c, n)));
    OK(cogemm_context_destroy(own));
    free_matrix(&a), free_matrix(&c);
    rank = world_rank, ranks = world_ranks;
}

static void the_library_has_the_headers_version(void) {
    char version[32];
    sprintf(version, "%d.%d.%d", COGEMM_VERSION_MAJOR, COGEMM_VERSION_MINOR, COGEMM_VERSION_PATCH);
    CHECK(!strcmp(version, cogemm_version()));
}

void test_products(void) {
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    the_library_has_the_headers_version();
    layouts_give_each_rank_what_the_header_says();
    the_checker_sees_a_wrong_entry_and_nan();
    every_type_operation_and_layout_multiplies_exactly();
    one_array_may_be_all_three_operands_and_submatrices_nest();
    overlapping_operands_are_read_before_they_are_written();
    alpha_zero_needs_no_a_or_b();
    redistribution_copies_between_any_layouts();
    a_lent_workspace_replaces_the_pool_and_is_forgotten();
    statistics_follow_products_and_release();
    a_context_needs_only_its_own_ranks_and_outlives_their_communicator();
    OK(cogemm_context_destroy(context));
}
