/* p?gemm. With `fresh=1` every call has sizes and offsets of its own, so that no stored plan fits it. */
#include <stdlib.h>
#include <string.h>

#include "race.h"

static matrix a, b, c;
static int m, n, k, desc_a[9], desc_b[9], desc_c[9];
static const char *op;
static bool fresh;
static double beta_value;
static double complex alpha, beta; /* room for a scalar of any type */
static routine gemm, local_gemm;
static double complex *probe, *expected;
static window checked;

typedef struct {
    window a, b, c;
} operands;

/* Sizes between a half and one and a half of those asked for, at any offset that fits. */
static operands operands_of(long call) {
    int sizes[3] = {m, n, k}, at[3] = {0, 0, 0};
    for (int i = 0; fresh && i < 3; i++) {
        const uint64_t bits = scramble(3 * call + i);
        at[i] = (uint32_t)(bits >> 32) % (sizes[i] / 2 + 1);
        sizes[i] = (sizes[i] + 1) / 2 + (uint32_t)bits % sizes[i];
    }
    const bool plain_a = op[0] == 'N', plain_b = op[1] == 'N';
    return (operands){{&a, op[0], at[plain_a ? 0 : 2], at[plain_a ? 2 : 0], sizes[0], sizes[2]},
                      {&b, op[1], at[plain_b ? 2 : 1], at[plain_b ? 1 : 2], sizes[2], sizes[1]},
                      {&c, 'N', at[0], at[1], sizes[0], sizes[1]}};
}

static bool choose(const library *lib) {
    const char name[] = {'p', c.type, 'g', 'e', 'm', 'm', '_', 0};
    matrix_describe(&a, lib->contexts[0], desc_a);
    matrix_describe(&b, lib->contexts[0], desc_b);
    matrix_describe(&c, lib->contexts[0], desc_c);
    return (gemm = library_own(lib, name)) != NULL;
}

static void prepare(long call) {
    const operands x = operands_of(call);
    matrix_fill(&c, 3);
    checked = x.c;
    if (expected && !fresh) return;
    double complex *bx = window_times(x.b, probe), *cx = window_times(x.c, probe);
    free(expected);
    expected = window_times(x.a, bx);
    for (int i = 0; i < x.c.rows; i++) expected[i] += beta_value * cx[i];
    free(bx);
    free(cx);
}

static void run(long call) {
    operands x = operands_of(call);
    int at[] = {x.a.row + 1, x.a.col + 1, x.b.row + 1, x.b.col + 1, x.c.row + 1, x.c.col + 1};
    gemm(&op[0], &op[1], &x.c.rows, &x.c.cols, &x.a.cols, &alpha, a.data, &at[0], &at[1], desc_a, b.data, &at[2],
         &at[3], desc_b, &beta, c.data, &at[4], &at[5], desc_c);
}

static bool is_right(void) {
    double complex *found = window_times(checked, probe);
    bool right = true;
    for (int i = 0; i < checked.rows; i++) right &= found[i] == expected[i];
    free(found);
    return right;
}

/* The longest dimension is divided among the ranks, which leaves the BLAS its best shape. */
static void run_limit(void) {
    static matrix share[3];
    static int size[3];
    if (!share[0].data) {
        size[0] = m, size[1] = n, size[2] = k;
        int *longest = &size[k > m && k > n ? 2 : m > n ? 0 : 1];
        *longest = (*longest + rank_count - 1) / rank_count;
        const size_t counts[3] = {(size_t)size[0] * size[2], (size_t)size[2] * size[1], (size_t)size[0] * size[1]};
        for (int i = 0; i < 3; i++) {
            share[i].data = allocate(counts[i], type_size(c.type));
            for (size_t at = 0; at < counts[i]; at++) store(c.type, share[i].data, at, 1 + at % 3);
        }
    }
    local_gemm(&op[0], &op[1], &size[0], &size[1], &size[2], &alpha, share[0].data, &size[op[0] == 'N' ? 0 : 2],
               share[1].data, &size[op[1] == 'N' ? 2 : 1], &beta, share[2].data, &size[0], (size_t)1, (size_t)1);
}

static matrix operand(char type, char how, int rows, int cols, const char *block_key, grid on) {
    const int block = number_argument(block_key, number_argument("block", 64)), room = fresh ? 2 : 1;
    return matrix_new(type, room * (how == 'N' ? rows : cols), room * (how == 'N' ? cols : rows), block, on);
}

task product_task(const grid grids[2]) {
    const char type = *text_argument("type", "d");
    m = number_argument("m", 0), n = number_argument("n", m), k = number_argument("k", m);
    op = text_argument("op", "NN");
    if (strlen(op) != 2 || strspn(op, "NTC") != 2) die("op must be two of N, T and C");
    fresh = number_argument("fresh", 0);
    beta_value = number_argument("beta", 0);
    store(type, &alpha, 0, 1);
    store(type, &beta, 0, beta_value);

    a = operand(type, op[0], m, k, "ablock", grids[0]);
    b = operand(type, op[1], k, n, "bblock", grids[0]);
    c = operand(type, 'N', m, n, "cblock", grids[0]);
    matrix_fill(&a, 1);
    matrix_fill(&b, 2);
    probe = probe_vector(c.cols);

    const char name[] = {type, 'g', 'e', 'm', 'm', '_', 0};
    local_gemm = library_any(&(library){.name = "the BLAS"}, name);
    const double flops = (is_complex(type) ? 8.0 : 2.0) * m * n * k;
    return (task){flops, true, choose, prepare, run, is_right, fresh ? NULL : run_limit};
}
