/* Block-cyclic matrices, and their product with a vector, on which every check rests. */
#include <ctype.h>
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

uint64_t scramble(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}

bool is_complex(char type) { return type == 'c' || type == 'z'; }

size_t type_size(char type) {
    if (!type || !strchr("sdcz", type)) die("type must be s, d, c or z");
    return type == 's' ? 4 : type == 'z' ? 16 : 8;
}

void store(char type, void *data, size_t at, double complex value) {
    switch (type) {
    case 's': ((float *)data)[at] = (float)creal(value); break;
    case 'd': ((double *)data)[at] = creal(value); break;
    case 'c': ((float complex *)data)[at] = (float complex)value; break;
    default: ((double complex *)data)[at] = value;
    }
}

static double complex load(char type, const void *data, size_t at) {
    switch (type) {
    case 's': return ((const float *)data)[at];
    case 'd': return ((const double *)data)[at];
    case 'c': return ((const float complex *)data)[at];
    default: return ((const double complex *)data)[at];
    }
}

static int *my_indices(int length, int block, int me, int parts, int *count) {
    int *indices = allocate(length, sizeof *indices);
    *count = 0;
    for (int i = 0; i < length; i++)
        if (i / block % parts == me) indices[(*count)++] = i;
    return indices;
}

matrix matrix_new(char type, int rows, int cols, int block, grid on) {
    if (rows < 1 || cols < 1 || block < 1) die("sizes and blocks must be positive");
    matrix x = {.type = type, .rows = rows, .cols = cols, .block = block};
    x.global_row = my_indices(rows, block, my_rank / on.cols, on.rows, &x.local_rows);
    x.global_col = my_indices(cols, block, my_rank % on.cols, on.cols, &x.local_cols);
    x.ld = x.local_rows > 0 ? x.local_rows : 1;
    x.data = allocate((size_t)x.ld * x.local_cols, type_size(type));
    return x;
}

void matrix_fill(matrix *x, uint64_t seed) {
    for (int j = 0; j < x->local_cols; j++) {
        uint64_t column = scramble(scramble(seed) + x->global_col[j]);
        for (int i = 0; i < x->local_rows; i++) {
            uint64_t bits = scramble(column + x->global_row[i]);
            store(x->type, x->data, i + (size_t)j * x->ld, CMPLX((int)(bits & 7) - 3, (int)(bits >> 8 & 7) - 4));
        }
    }
}

void matrix_describe(const matrix *x, int context, int descriptor[9]) {
    const int entries[9] = {1, context, x->rows, x->cols, x->block, x->block, 0, 0, x->ld};
    memcpy(descriptor, entries, sizeof entries);
}

double complex *probe_vector(int length) {
    double complex *x = allocate(length, sizeof *x);
    for (int i = 0; i < length; i++) x[i] = 1 + (int)(scramble(i) % 997);
    return x;
}

/* Takes only the stored entries whose column less their row is from `lowest` to `highest`. */
static double complex *band_times(window w, int lowest, int highest, const double complex *x) {
    const matrix *of = w.of;
    const int stored_rows = w.op == 'N' ? w.rows : w.cols, stored_cols = w.op == 'N' ? w.cols : w.rows;
    double complex *y = allocate(w.rows, sizeof *y);
    for (int j = 0; j < of->local_cols; j++) {
        const int col = of->global_col[j] - w.col;
        if (col < 0 || col >= stored_cols) continue;
        double complex sum = 0;
        for (int i = 0; i < of->local_rows; i++) {
            const int row = of->global_row[i] - w.row;
            if (row < 0 || row >= stored_rows || col - row < lowest || col - row > highest) continue;
            const double complex entry = load(of->type, of->data, i + (size_t)j * of->ld);
            if (w.op == 'N')
                y[row] += entry * x[col];
            else
                sum += (w.op == 'C' ? conj(entry) : entry) * x[row];
        }
        if (w.op != 'N') y[col] = sum;
    }
    MPI_Allreduce(MPI_IN_PLACE, y, 2 * w.rows, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return y;
}

double complex *window_times(window w, const double complex *x) { return band_times(w, INT_MIN, INT_MAX, x); }

static int rows_of(factor f) { return f.op == 'N' ? f.of->rows : f.of->cols; }

static double complex *factor_times(factor f, const double complex *x) {
    const window all = {f.of, f.op, 0, 0, rows_of(f), f.op == 'N' ? f.of->cols : f.of->rows};
    const int gap = islower(f.uplo) ? 1 : 0, half = toupper(f.uplo);
    double complex *y = band_times(all, half == 'U' ? gap : INT_MIN, half == 'L' ? -gap : INT_MAX, x);
    if (f.mirror) {
        double complex *rest = factor_times((factor){f.of, f.mirror, tolower(f.uplo), 0}, x);
        for (int i = 0; i < all.rows; i++) y[i] += rest[i];
        free(rest);
    }
    return y;
}

double complex *factors_times(const factor *list, const double complex *x) {
    if (!list[1].of) return factor_times(list[0], x);
    double complex *inner = factors_times(list + 1, x), *y = factor_times(list[0], inner);
    free(inner);
    return y;
}
