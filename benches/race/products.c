/* p?gemm. With `fresh=1` every call has sizes and offsets of its own, so that no stored plan fits it.
 * With `gram=1` one array is both A and B. */
#include <stdlib.h>
#include <string.h>

#include "race.h"

static matrix a, b, c;
static int m, n, k, desc_a[9], desc_b[9], desc_c[9];
static const char *op;
static bool fresh;
static double beta_value;
static double complex alpha, beta; /* room for a scalar of any type */
static routine gemm;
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
    const bool gram = number_argument("gram", 0);
    if (gram && (m != n || (op[0] == 'N') == (op[1] == 'N'))) die("gram needs m = n and one operand transposed");
    b = gram ? a : operand(type, op[1], k, n, "bblock", grids[0]);
    c = operand(type, 'N', m, n, "cblock", grids[0]);
    matrix_fill(&a, 1);
    if (!gram) matrix_fill(&b, 2);
    probe = probe_vector(c.cols);

    const double flops = (is_complex(type) ? 8.0 : 2.0) * m * n * k / (gram ? 2 : 1);
    const arithmetic work = {fresh ? 0 : type, gram ? NULL : op, m, n, k, beta_value};
    return (task){flops, true, choose, prepare, run, is_right, .arithmetic = work};
}
