/* Row-major arrays, and slabs from each rank's own count. */
#include <string.h>

#include "harness.h"

enum { M = 6, N = 3, LD = N + 1 };

static cogemm_context *context;
static const int counts[] = {2, 0, 3, 1}, firsts[] = {0, 2, 2, 5};

static double complex element(int64_t row, int64_t col, void *unused) {
    (void)unused;
    return (row * col + row) % 5 + (row + 2 * col) % 3 * I;
}

static void a_c_array_is_used_as_it_is(cogemm_layout *slabs, cogemm_layout *small) {
    double complex a[M][LD] = {{0}}, by_rows[N][N], by_columns[N][N], whole[M][N];
    const cogemm_matrix view_a = cogemm_row_major(cogemm_zview(slabs, *a, LD));
    OK(cogemm_zfill(context, view_a, element, NULL));
    for (int i = 0; i < M; i++)
        for (int j = 0; j < LD; j++) CHECK(a[i][j] == (i < counts[rank] && j < N ? element(firsts[rank] + i, j, NULL) : 0));

    OK(cogemm_zgather(context, view_a, 1, *whole, N));
    MPI_Bcast(whole, sizeof whole, MPI_BYTE, 1, MPI_COMM_WORLD);
    OK(cogemm_zherk(context, 'U', 'C', 1, view_a, 0, cogemm_row_major(cogemm_zview(small, *by_rows, N))));
    OK(cogemm_zgemm_by_value(context, 'C', 'N', 1, view_a, view_a, 0, cogemm_zview(small, *by_columns, N)));
    for (int i = 0; i < N; i++)
        for (int j = i; j < N; j++) {
            double complex sum = 0;
            for (int l = 0; l < M; l++) sum += conj(element(l, i, NULL)) * whole[l][j];
            CHECK(by_rows[i][j] == sum && by_columns[j][i] == sum);
        }

    OK(cogemm_zscatter(context, 3, whole[0], N, cogemm_sub(view_a, 2, 1, 3, 2)));
    CHECK(rank != 2 || (a[2][2] == whole[2][1] && a[1][0] == whole[3][0]));
}

static void faults_reach_every_rank(cogemm_layout *slabs) {
    double a[M * M] = {1}, c[M * M] = {2}, norm;
    const cogemm_matrix input = cogemm_dview(slabs, a, M), output = cogemm_dview(slabs, c, M);
    /* Rank 1 stores nothing. */
    for (int odd = 0; odd < 2; odd++) {
        const cogemm_matrix unlike = rank == odd ? cogemm_row_major(input) : input;
        FAILS(cogemm_dadd(context, 'N', 1, unlike, 1, output), COGEMM_ERROR_MISMATCH, "the storage order");
        FAILS(cogemm_dnorm(context, unlike, &norm), COGEMM_ERROR_MISMATCH, "the storage order");
    }
    REFUSED(cogemm_dadd(context, 'N', 1, cogemm_row_major(cogemm_dview(slabs, a, rank == 3 ? 2 : N)), 1, output),
            "a: on rank 3, the leading dimension 2 is less than the 3 local columns");
    REFUSED(cogemm_dadd(context, 'N', 1, cogemm_row_major(cogemm_dview_checked(slabs, a, M, 2 * M + 2)), 1, output),
            "a: on rank 2, the array is too small");
    CHECK(c[0] == 2);

    cogemm_layout *bad = slabs;
    FAILS(cogemm_context_row_slabs(context, 1, N + (rank == 2), &bad), COGEMM_ERROR_MISMATCH, "columns: from 3 to 4");
    CHECK(!bad);
    REFUSED(cogemm_context_row_slabs(context, rank == 1 ? -1 : 1, N, &bad), "rows: on rank 1, -1 is negative");
    REFUSED(cogemm_context_column_slabs(context, 1, N, rank == 3 ? NULL : &bad), "layout: on rank 3");
    REFUSED(cogemm_context_column_slabs(context, 1, INT64_MAX, &bad), "above the limit");
}

void test_orders(void) {
    cogemm_layout *slabs, *turned, *small;
    int64_t shapes[4];
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    OK(cogemm_context_row_slabs(context, counts[rank], N, &slabs));
    OK(cogemm_context_column_slabs(context, N, counts[rank], &turned));
    OK(cogemm_layout_replicated(N, N, ranks, &small));
    OK(cogemm_layout_shape(slabs, shapes, shapes + 1));
    OK(cogemm_local_shape(turned, 3, 0, shapes + 2, shapes + 3));
    CHECK(!memcmp(shapes, (int64_t[]){M, N, N, 1}, sizeof shapes));
    a_c_array_is_used_as_it_is(slabs, small);
    faults_reach_every_rank(slabs);
    OK(cogemm_layout_destroy(slabs));
    OK(cogemm_layout_destroy(turned));
    OK(cogemm_layout_destroy(small));
    OK(cogemm_context_destroy(context));
}
