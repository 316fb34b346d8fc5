/* A descriptor's layout is that of its own BLACS grid, whatever the order of the grid and of the context. */
#include "harness.h"

void Cblacs_get(int context, int what, int *value);
void Cblacs_gridmap(int *context, const int *map, int ld, int rows, int cols);
void Cblacs_gridinfo(int context, int *rows, int *cols, int *row, int *col);
void Cblacs_gridexit(int context);
int Csys2blacs_handle(MPI_Comm comm);

enum { N = 7, MB = 2, NB = 3 };

typedef struct {
    int entries[9];
} descriptor;

static descriptor on(int grid) { return (descriptor){{1, grid, N, N, MB, NB, 0, 0, N}}; }

/* map has a rank of comm for each place, column after column. */
static int mapped(MPI_Comm comm, int rows, int cols, const int *map) {
    int grid = Csys2blacs_handle(comm);
    Cblacs_gridmap(&grid, map, rows, rows, cols);
    return grid;
}

static double entry(int i, int j) { return (3 * i + j * j + i * j) % 11 - 5; }

/* Squares a matrix that is stored as BLACS says, in a context on comm, and checks this process's part. */
static void check_square(MPI_Comm comm, int grid, cogemm_layout *layout) {
    int shape[2], place[2], count[2] = {0, 0}, global[2][N], me;
    Cblacs_gridinfo(grid, shape, shape + 1, place, place + 1);
    for (int side = 0; side < 2 && grid >= 0; side++)
        for (int i = 0; i < N; i++)
            if (i / (side ? NB : MB) % shape[side] == place[side]) global[side][count[side]++] = i;
    double a[N][N] = {{0}}, c[N][N] = {{0}};
    for (int j = 0; j < count[1]; j++)
        for (int i = 0; i < count[0]; i++) a[j][i] = entry(global[0][i], global[1][j]);

    cogemm_context *context;
    OK(cogemm_context_create(comm, NULL, &context));
    OK(cogemm_dgemm(context, 'N', 'N', 1, cogemm_view(layout, a, N), cogemm_view(layout, a, N), 0, cogemm_view(layout, c, N)));
    for (int j = 0; j < count[1]; j++)
        for (int i = 0; i < count[0]; i++) {
            double sum = 0;
            for (int l = 0; l < N; l++) sum += entry(global[0][i], l) * entry(l, global[1][j]);
            CHECK(c[j][i] == sum);
        }

    int64_t rows, cols;
    MPI_Comm_rank(comm, &me);
    OK(cogemm_local_shape(layout, me, 0, &rows, &cols));
    CHECK(rows == count[0] && cols == count[1]);
    OK(cogemm_context_destroy(context));
    OK(cogemm_layout_destroy(layout));
}

/* Through both functions. The stated order is by rows, whatever the grid's is. */
static void check_grid(MPI_Comm comm, int grid, int rows, int cols) {
    cogemm_layout *layout;
    OK(cogemm_layout_descriptor(on(grid).entries, rows, cols, 'R', &layout));
    check_square(comm, grid, layout);
    OK(cogemm_layout_blacs(on(grid).entries, &layout));
    check_square(comm, grid, layout);
}

static void any_order_of_the_grid_suits_any_order_of_the_context(void) {
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    const int maps[][4] = {{0, 1, 2, 3}, {0, 2, 1, 3}, {2, 3, 1, 0}};
    for (int i = 0; i < 3; i++) {
        const int grid = mapped(MPI_COMM_WORLD, 2, 2, maps[i]);
        check_grid(MPI_COMM_WORLD, grid, 2, 2);
        check_grid(reversed, grid, 2, 2);
        Cblacs_gridexit(grid);
    }
    MPI_Comm_free(&reversed);
}

static void grids_side_by_side_suit_their_own_contexts_only(void) {
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    const int grid = mapped(half, 2, 1, (int[]){1, 0});
    check_grid(half, grid, 2, 1);

    cogemm_layout *layout;
    cogemm_context *alone;
    double a[N * N] = {0}, norm;
    int64_t rows, cols;
    OK(cogemm_layout_blacs(on(grid).entries, &layout));
    Cblacs_gridexit(grid);
    OK(cogemm_context_create(MPI_COMM_SELF, NULL, &alone));
    REFUSED(cogemm_norm(alone, COGEMM_F64, cogemm_view(layout, a, N), &norm), "a process that the context lacks");
    OK(cogemm_local_shape(layout, 0, 0, &rows, &cols));
    CHECK(rows == 3 && cols == N);
    OK(cogemm_context_destroy(alone));
    OK(cogemm_layout_destroy(layout));
    MPI_Comm_free(&half);
}

static void ranks_outside_the_grid_need_its_true_order(void) {
    cogemm_layout *layout;
    int grid = mapped(MPI_COMM_WORLD, 2, 1, (int[]){0, 1});
    OK(cogemm_layout_descriptor(on(grid).entries, 2, 1, 'C', &layout));
    check_square(MPI_COMM_WORLD, grid, layout);
    if (grid < 0) REFUSED(cogemm_layout_blacs(on(grid).entries, &layout), "in no such BLACS grid");
    if (grid >= 0) REFUSED(cogemm_layout_descriptor(on(grid).entries, 1, 2, 'R', &layout), "names a 2 x 1 BLACS grid");
    if (grid >= 0) Cblacs_gridexit(grid);

    cogemm_context *context;
    double a[N * N] = {0}, norm;
    grid = mapped(MPI_COMM_WORLD, 2, 1, (int[]){3, 1});
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    OK(cogemm_layout_descriptor(on(grid).entries, 2, 1, 'R', &layout));
    REFUSED(cogemm_norm(context, COGEMM_F64, cogemm_view(layout, a, N), &norm), "not in the stated order");
    OK(cogemm_context_destroy(context));
    OK(cogemm_layout_destroy(layout));
    if (grid >= 0) Cblacs_gridexit(grid);
}

void test_descriptors(void) {
    int world;
    Cblacs_get(-1, 0, &world);
    any_order_of_the_grid_suits_any_order_of_the_context();
    grids_side_by_side_suit_their_own_contexts_only();
    ranks_outside_the_grid_need_its_true_order();
}
