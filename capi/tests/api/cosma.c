/* libcogemm_cosma and the prefixed p?gemm calls. */
#include <cogemm_cosma.h>
#include <stdlib.h>

#include "harness.h"

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int cols);
void Cblacs_gridexit(int context);

enum { M = 14, N = 9, K = 11 };

typedef struct {
    matrix x;
    int row_cuts[4], col_cuts[3], owners[6];
    struct block blocks[6];
    struct layout layout;
} described;

/* 3 x 2 blocks on three of the ranks, which list theirs backwards. The middle row of blocks may be empty. */
static void describe(described *d, int type, int rows, int cols, int seed) {
    *d = (described){.row_cuts = {0, 3, seed == 2 ? 3 : 7, rows}, .col_cuts = {0, 5, cols}};
    for (int i = 0; i < 6; i++) d->owners[i] = (i * i + i / 2 + seed) % 3;
    cogemm_layout *layout;
    OK(cogemm_layout_blocks(3, (int64_t[]){0, 3, d->row_cuts[2], rows}, 2, (int64_t[]){0, 5, cols}, d->owners,
                            &layout));
    d->x = make_matrix(type, layout, seed);
    int count = 0;
    for (int i = 5, array = (int)d->x.count; i >= 0; i--) {
        if (d->owners[i] != rank) continue;
        const bool empty = d->row_cuts[i / 2] == d->row_cuts[i / 2 + 1];
        const cogemm_array own = empty ? (cogemm_array){NULL, 0} : d->x.arrays[--array];
        d->blocks[count++] = (struct block){own.data, (int)own.ld, i / 2, i % 2};
    }
    d->layout = (struct layout){3, 2, d->row_cuts, d->col_cuts, d->owners, count, count ? d->blocks : NULL};
}

static void custom_blocks_multiply_exactly(MPI_Comm comm) {
    for (int turn = 0; turn < 4 * 9; turn++) {
        const int type = COGEMM_F32 + turn % 4;
        const char ta = "NTC"[turn / 4 % 3], tb = "NTC"[turn / 12];
        const window in_a = {0, 0, ta == 'N' ? M : K, ta == 'N' ? K : M},
                     in_b = {0, 0, tb == 'N' ? K : N, tb == 'N' ? N : K};
        described a, b, c;
        describe(&a, type, in_a.rows, in_a.cols, 1), describe(&b, type, in_b.rows, in_b.cols, 2),
            describe(&c, type, M, N, 3);
        if (getenv("FORGET_A_BLOCK") && rank == 0) c.layout.nlocalblocks--;
        const product p = {ta, tb, 2 + I, -1 - 2 * I, &a.x, &b.x, &c.x, in_a, in_b, {0, 0, M, N}};
        const scalar alpha = make_scalar(type, p.alpha), beta = make_scalar(type, p.beta);
        if (type == COGEMM_F32 || type == COGEMM_C32)
            (type == COGEMM_F32 ? smultiply_using_layout : cmultiply_using_layout)(comm, &ta, &tb, &alpha.s, &a.layout,
                                                                                   &b.layout, &beta.s, &c.layout);
        else
            (type == COGEMM_F64 ? dmultiply_using_layout : zmultiply_using_layout)(comm, &ta, &tb, &alpha.d, &a.layout,
                                                                                   &b.layout, &beta.d, &c.layout);
        CHECK(holds(p));
        free_matrix(&a.x), free_matrix(&b.x), free_matrix(&c.x);
    }
}

static void every_spelling_of_pgemm_multiplies_exactly(void) {
    typedef void (*routine)();
    const routine spellings[4][5] = {{cosma_psgemm, cosma_psgemm_, COSMA_PSGEMM, COSMA_PSGEMM_, cogemm_psgemm},
                                     {cosma_pdgemm, cosma_pdgemm_, COSMA_PDGEMM, COSMA_PDGEMM_, cogemm_pdgemm},
                                     {cosma_pcgemm, cosma_pcgemm_, COSMA_PCGEMM, COSMA_PCGEMM_, cogemm_pcgemm},
                                     {cosma_pzgemm, cosma_pzgemm_, COSMA_PZGEMM, COSMA_PZGEMM_, cogemm_pzgemm}};
    const int m = M, n = N, k = K, at[] = {1, 2, 3, 4, 5, 6};
    int grid;
    Cblacs_get(-1, 0, &grid);
    Cblacs_gridinit(&grid, "R", 2, 2);
    for (int turn = 0; turn < 20; turn++) {
        const int type = COGEMM_F32 + turn / 5;
        matrix x[3];
        int desc[3][9];
        for (int i = 0; i < 3; i++) {
            x[i] = make_cyclic(type, 20, 20, 2 + i, 1 + i);
            const int entries[9] = {1, grid, 20, 20, 2 + i, 2 + i, 0, 0, (int)x[i].arrays[0].ld};
            for (int e = 0; e < 9; e++) desc[i][e] = entries[e];
        }
        const product p = {'C', 'N', 2 + I, 3 - I, &x[0], &x[1], &x[2], {0, 1, K, M}, {2, 3, K, N}, {4, 5, M, N}};
        const scalar alpha = make_scalar(type, p.alpha), beta = make_scalar(type, p.beta);
        spellings[turn / 5][turn % 5]("C", "N", &m, &n, &k, &alpha, x[0].arrays[0].data, &at[0], &at[1], desc[0],
                                      x[1].arrays[0].data, &at[2], &at[3], desc[1], &beta, x[2].arrays[0].data, &at[4],
                                      &at[5], desc[2]);
        CHECK(holds(p));
        for (int i = 0; i < 3; i++) free_matrix(&x[i]);
    }
    Cblacs_gridexit(grid);
}

void test_cosma(void) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    custom_blocks_multiply_exactly(copy);
    MPI_Comm_free(&copy);
    cogemm_finalize();
    custom_blocks_multiply_exactly(MPI_COMM_WORLD);
    every_spelling_of_pgemm_multiplies_exactly();
}
