/* Destroys a context from an exit handler, as a C++ static would, after cuBLAS has shut down.
 * The handler is registered before the driver starts or, with an argument, between that and the first product. */
#include <cogemm.h>
#include <stdio.h>
#include <stdlib.h>

static cogemm_context *context;

static void destroy(void) {
    cogemm_context_destroy(context);
    puts("destroyed");
}

int main(int argc, char **argv) {
    if (argc == 1) atexit(destroy);
    MPI_Init(&argc, &argv);
    cogemm_layout *layout;
    double a = 3, c = 0;
    cogemm_check(cogemm_context_create(MPI_COMM_SELF, NULL, &context));
    if (argc > 1) atexit(destroy);
    cogemm_check(cogemm_layout_block_cyclic(1, 1, 1, 1, 1, 1, 'R', &layout));
    cogemm_matrix view = cogemm_view(layout, &a, 1);
    cogemm_check(cogemm_dgemm(context, 'N', 'N', 1.0, view, view, 0.0, cogemm_view(layout, &c, 1)));
    cogemm_layout_destroy(layout);
    MPI_Finalize();
    return c != 9;
}
