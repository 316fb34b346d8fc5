/* Seeded random grids and matrices, with a copy of the entries for each library. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compare.h"

uint64_t seed;

Int draw(Int below)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (Int)((seed >> 33) % (unsigned)below);
}

Int draw_len(void) { return draw(12) ? 1 + draw(draw(6) ? 24 : 150) : 0; }

char draw_letter(const char *letters) { return letters[draw((Int)strlen(letters))]; }

int is_complex(char type) { return type == 'c' || type == 'z'; }
char real_type(char type) { return type == 'c' ? 's' : type == 'z' ? 'd' : type; }

static Int parts(char type) { return 1 + is_complex(type); }
static size_t part_bytes(char type) { return type == 'i' ? sizeof(Int) : real_type(type) == 'd' ? 8 : 4; }
static size_t count(const Matrix *x) { return (size_t)x->lld * x->local[1] * parts(x->type); }

double get(char type, const void *data, size_t at)
{
    return type == 'i' ? ((const Int *)data)[at] : part_bytes(type) == 8 ? ((const double *)data)[at] : ((const float *)data)[at];
}

void put(char type, void *data, size_t at, double value)
{
    if (type == 'i') /* As floats these are denormals, quiet NaNs and signalling NaNs. */
        ((Int *)data)[at] = isnan(value) ? 99 : value > 2 ? 0x7f800000 + (Int)value : (Int)value;
    else if (part_bytes(type) == 8)
        ((double *)data)[at] = value;
    else
        ((float *)data)[at] = (float)value;
}

Grid draw_grid(int all)
{
    Int map[world_ranks], ranks = all || draw(2) ? world_ranks : 1 + draw(world_ranks), rows = 1 + draw(ranks);
    for (Int i = 0; i < world_ranks; i++) {
        Int j = draw(i + 1);
        map[i] = i == j ? i : map[j];
        map[j] = i;
    }
    while (ranks % rows)
        rows--;
    Grid grid = {.shape = {rows, ranks / rows}};
    Int unused;
    Cblacs_get(-1, 0, &grid.handle);
    Cblacs_gridmap(&grid.handle, map, rows, rows, ranks / rows);
    Cblacs_gridinfo(grid.handle, &unused, &unused, &grid.place[0], &grid.place[1]);
    return grid;
}

/* Runs the statement for each number `at` of the array: part `imaginary` of the window's entry (row, col). The
 * padding and the rest of the matrix are not `inside`. */
#define EACH_NUMBER(x, statement)                                                                   \
    for (size_t at = 0; at < count(x); at++) {                                                      \
        const Int imaginary = at % parts((x)->type), local = at / parts((x)->type) % (x)->lld;      \
        const Int row = (local < (x)->local[0] ? (x)->global[0][local] : -5) + 1 - (x)->start[0];   \
        const Int col = (x)->global[1][at / parts((x)->type) / (x)->lld] + 1 - (x)->start[1];       \
        const int inside = row >= 0 && row < (x)->size[0] && col >= 0 && col < (x)->size[1];        \
        (void)imaginary;                                                                            \
        statement;                                                                                  \
    }

static void put_in_all(Matrix *x, size_t at, double value)
{
    for (int copy = 0; copy < 3; copy++)
        put(x->type, x->data[copy], at, value);
}

/* Gives a matrix whose descriptor is set its local indices and its entries. */
static void fill(Matrix *x, const Grid *grid, int unread)
{
    const int long_form = x->desc[0] == 2;
    const Int *len = x->desc + 2, *first = len + 2, *block = first + 2 * long_form, *source = block + 2;
    for (int axis = 0; axis < 2; axis++) {
        x->global[axis] = malloc(len[axis] * sizeof(Int));
        x->local[axis] = 0;
        for (Int i = 0; i < len[axis] && grid->handle >= 0; i++) {
            Int blocks = i < first[axis] ? 0 : 1 + (i - first[axis]) / block[axis];
            if (source[axis] < 0 || (source[axis] + blocks) % grid->shape[axis] == grid->place[axis])
                x->global[axis][x->local[axis]++] = i;
        }
    }
    x->lld = x->desc[long_form ? 10 : 8] = (x->local[0] ? x->local[0] : 1) + draw(3);
    for (int copy = 0; copy < 3; copy++)
        x->data[copy] = malloc((count(x) + 1) * part_bytes(x->type));
    const Int salt = 1000 + draw(100);
    EACH_NUMBER(x, put_in_all(x, at, unread && inside ? NAN : (row * 5 + col * 3 + row * col + salt + imaginary) % 9 - 4));
}

Matrix draw_matrix(const Grid *grid, char type, Int rows, Int cols, int unread, Freedom freedom)
{
    Matrix x = {.type = type, .size = {rows, cols}};
    Int long_form = freedom < NINE_ENTRIES && draw(2), len[2], first[2], block[2], source[2];
    for (int axis = 0; axis < 2; axis++) {
        block[axis] = axis && freedom == WHOLE_SQUARE_BLOCKS ? block[0] : 1 + draw(draw(4) ? 7 : 64);
        /* ScaLAPACK's p?sygst takes the first row of B for its first column in one place, so they are equal. */
        x.start[axis] = freedom < WHOLE_SQUARE_BLOCKS ? 1 + draw(2) * draw(9) : axis ? x.start[0] : 1 + block[0] * draw(3);
        len[axis] = x.start[axis] + x.size[axis] - (x.size[axis] ? draw(2) : 0);
        first[axis] = long_form ? 1 + draw(12) : block[axis];
        source[axis] = freedom == ANY_LAYOUT && !draw(8) ? -1 : draw(grid->shape[axis]);
    }
    Int nine[11] = {1, grid->handle, len[0], len[1], block[0], block[1], source[0], source[1]};
    Int eleven[11] = {2, grid->handle, len[0], len[1], first[0], first[1], block[0], block[1], source[0], source[1]};
    memcpy(x.desc, long_form ? eleven : nine, sizeof x.desc);
    fill(&x, grid, unread);
    return x;
}

Matrix draw_alike(const Grid *grid, const Matrix *x)
{
    Matrix alike = *x;
    fill(&alike, grid, 0);
    return alike;
}

void discard(Matrix *x)
{
    for (int i = 0; i < 3; i++)
        free(x->data[i]);
    free(x->global[0]);
    free(x->global[1]);
}

void keep_triangle(Matrix *x, char uplo, char diag)
{
    EACH_NUMBER(x, if (inside && (row == col ? toupper(diag) == 'U' : (row > col) == (toupper(uplo) == 'U')))
                       put_in_all(x, at, 1e6));
}

void make_dominant(Matrix *x)
{
    EACH_NUMBER(x, if (inside) put_in_all(x, at, row != col ? get(x->type, x->data[2], at) / (8 * x->size[0])
                                                 : imaginary ? 0 : 2 + row % 3));
}

void set_diagonal_entry(Matrix *x, Int index, double value)
{
    EACH_NUMBER(x, if (inside && row == index && col == index) put_in_all(x, at, imaginary ? 0 : value));
}

int draw_scalar(char type, double scalar[2])
{
    Int re = draw(5) - 2, im = draw(2) * (draw(5) - 2) * is_complex(type);
    put(type, scalar, 0, re);
    put(type, scalar, 1, im);
    return !re && !im;
}

int results_agree(const Matrix *x, int rounded)
{
    const double allowed = !rounded ? 0 : real_type(x->type) == 'd' ? 1e-11 : 1e-3;
    for (size_t at = 0; at < count(x); at++)
        if (!(fabs(get(x->type, x->data[OURS], at) - get(x->type, x->data[THEIRS], at)) <= allowed))
            return 0;
    return 1;
}

int unchanged(const Matrix *x) { return !memcmp(x->data[OURS], x->data[2], count(x) * part_bytes(x->type)); }

void check_the_checker(void)
{
    Grid alone = {0, {1, 1}, {0, 0}};
    Matrix x = draw_matrix(&alone, 'z', 3, 3, 0, ANY_LAYOUT);
    size_t last = count(&x) - 1;
    DEMAND(results_agree(&x, 1) && unchanged(&x), "the checker fails on equal arrays");
    put('z', x.data[OURS], last, get('z', x.data[OURS], last) + 1e-9);
    DEMAND(!results_agree(&x, 1) && !unchanged(&x), "the checker misses a wrong entry");
    put('z', x.data[OURS], last, NAN);
    put('z', x.data[THEIRS], last, NAN);
    DEMAND(!results_agree(&x, 1), "the checker misses NaN");
    discard(&x);
}
