/* libraries [LIBRARY]: multiplies, and prints the version of the cuBLAS that did it.
 * It first loads LIBRARY privately, as a Python module would. */
#include <cogemm.h>
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1 && !dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)) return puts(dlerror()), 1;
    cogemm_context *context;
    cogemm_layout *layout;
    double a = 3, c = 0;
    cogemm_check(cogemm_context_create(MPI_COMM_SELF, NULL, &context));
    cogemm_check(cogemm_layout_block_cyclic(1, 1, 1, 1, 1, 1, 'R', &layout));
    cogemm_matrix view = cogemm_view(layout, &a, 1);
    cogemm_check(cogemm_dgemm(context, 'N', 'N', 1.0, view, view, 0.0, cogemm_view(layout, &c, 1)));

    double (*count)(const char *);
    *(void **)&count = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuda_stand_in_count");
    printf("used cuBLAS %.0f\n", count("cublas_version"));
    cogemm_layout_destroy(layout);
    cogemm_context_destroy(context);
    MPI_Finalize();
    return c != 9;
}
