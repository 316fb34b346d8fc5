/* The limit: an even share of a task's arithmetic on the local BLAS, with no communication.
 *
 * A BLAS's rate depends on the shape, the operations and the leading dimensions, and a library is free to change all
 * three. So the share is timed as one call in the task's own shape, and as calls in a shape that suits any BLAS, and
 * the faster of the two counts. */
#include <math.h>

#include "race.h"

/* Large enough to hide the BLAS's packing. The padding keeps the columns of a tile out of each other's cache sets. */
enum { TILE = 1536, DEPTH = 768, PADDING = 24 };

typedef struct {
    int rows, cols, ld;
    void *data;
} block;

typedef struct {
    const char *op;
    double complex beta; /* room for a scalar of any type */
    block a, b, c;
} local_product;

static char type;
static routine gemm;
static double complex one;
static local_product own_shape, tile;
static long tile_columns;

static block block_new(char op, int rows, int cols, int padding) {
    block x = {rows, cols, (op == 'N' ? rows : cols) + padding, NULL};
    const size_t count = (size_t)x.ld * (op == 'N' ? cols : rows);
    x.data = allocate(count, type_size(type));
    for (size_t at = 0; at < count; at++) store(type, x.data, at, 1 + at % 3);
    return x;
}

static local_product product_new(const char *op, const int size[3], double beta, int padding) {
    local_product p = {op, 0, block_new(op[0], size[0], size[2], padding), block_new(op[1], size[2], size[1], padding),
                       block_new('N', size[0], size[1], padding)};
    store(type, &p.beta, 0, beta);
    return p;
}

static void multiply(local_product *p, int cols) {
    gemm(&p->op[0], &p->op[1], &p->c.rows, &cols, &p->a.cols, &one, p->a.data, &p->a.ld, p->b.data, &p->b.ld, &p->beta,
         p->c.data, &p->c.ld, (size_t)1, (size_t)1);
}

static void run_own_shape(void) { multiply(&own_shape, own_shape.c.cols); }

static void run_tiles(void) {
    for (long left = tile_columns; left > 0; left -= TILE) multiply(&tile, left < TILE ? left : TILE);
}

int limit_ways(const task *job, void (*ways[MOST_WAYS])(void)) {
    const arithmetic *work = &job->arithmetic;
    if (!work->type) return 0;
    type = work->type;
    gemm = library_any(&(library){.name = "the BLAS"}, (char[]){type, 'g', 'e', 'm', 'm', '_', 0});
    store(type, &one, 0, 1);

    int count = 0;
    if (work->op) {
        /* The longest dimension is divided among the ranks, which leaves the BLAS its best shape. */
        int size[3] = {work->m, work->n, work->k};
        int *longest = &size[size[2] > size[0] && size[2] > size[1] ? 2 : size[0] > size[1] ? 0 : 1];
        *longest = (*longest + rank_count - 1) / rank_count;
        own_shape = product_new(work->op, size, work->beta, 0);
        ways[count++] = run_own_shape;
    }
    tile_columns = ceil(job->work / rank_count / (is_complex(type) ? 8 : 2) / TILE / DEPTH);
    tile = product_new("NN", (int[]){TILE, TILE, DEPTH}, 1, PADDING);
    ways[count++] = run_tiles;
    return count;
}
