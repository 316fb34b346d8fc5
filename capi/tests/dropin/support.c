#include "support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int world_rank, world_ranks;

void give_up(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %d: ", file, line, world_rank);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(3);
}

void start_mpi(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
}

Int row_grid(Int first, Int count)
{
    Int map[count], grid;
    for (Int i = 0; i < count; i++)
        map[i] = (first + i) % world_ranks;
    Cblacs_get(-1, 0, &grid);
    Cblacs_gridmap(&grid, map, 1, 1, count);
    return grid;
}

enum { BLOCK = 2 };

static double entry(Int i, Int j) { return i % 5 - j % 3; }

static Int global(Int local, Int place, Int count) { return (local / BLOCK * count + place) * BLOCK + local % BLOCK; }

/* Runs the statement for each local entry at of the matrix, which is its entry (i, j). */
#define EACH_ENTRY(matrix, statement)                                                          \
    do {                                                                                       \
        Int rows, cols, row, col, block = BLOCK, zero = 0;                                     \
        Cblacs_gridinfo((matrix).desc[1], &rows, &cols, &row, &col);                           \
        Int height = numroc_(&(matrix).desc[2], &block, &row, &zero, &rows);                   \
        Int width = numroc_(&(matrix).desc[3], &block, &col, &zero, &cols);                    \
        for (Int q = 0; q < width; q++)                                                        \
            for (Int p = 0; p < height; p++) {                                                 \
                Int i = global(p, row, rows), j = global(q, col, cols);                        \
                double *at = &(matrix).data[p + (size_t)q * (matrix).desc[8]];                 \
                statement;                                                                     \
            }                                                                                  \
    } while (0)

Square square(Int grid, Int n)
{
    Square matrix = {{1, grid, n, n, BLOCK, BLOCK, 0, 0, n}, calloc((size_t)n * n, sizeof(double))};
    DEMAND(matrix.data, "out of memory");
    EACH_ENTRY(matrix, *at = entry(i, j));
    return matrix;
}

void checked_product(Gemm *gemm, Int grid, Int n)
{
    if (grid < 0)
        return;
    Square a = square(grid, n), c = square(grid, n);
    const double alpha = 1, beta = 0;
    const Int one = 1;
    gemm("N", "N", &n, &n, &n, &alpha, a.data, &one, &one, a.desc, a.data, &one, &one, a.desc, &beta,
         c.data, &one, &one, c.desc);

    /* The product repeats as the entries do, so 15 sums check a matrix of any size. */
    double expected[5][3] = {{0}};
    for (Int i = 0; i < 5; i++)
        for (Int j = 0; j < 3; j++)
            for (Int l = 0; l < n; l++)
                expected[i][j] += entry(i, l) * entry(l, j);
    EACH_ENTRY(c, DEMAND(*at == expected[i % 5][j % 3], "C(%d, %d) is %g", (int)i, (int)j, *at));
    free(a.data);
    free(c.data);
}
