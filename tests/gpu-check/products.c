/* The drop-in's p?gemm against ScaLAPACK's own, in all types, on a general and on a Gram product. These are larger than
 * the calls of `compare`, so that they take several tiles. Entries are small integers, so the results are equal. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "../../capi/tests/dropin/compare.h"

static Gemm *find_in(const char *library, char type) {
    char name[] = "p?gemm_";
    name[1] = type;
    void *handle = dlopen(library, RTLD_LAZY);
    Gemm *routine = handle ? (Gemm *)dlsym(handle, name) : NULL;
    DEMAND(routine, "%s", dlerror());
    return routine;
}

static void compare_product(const Grid *grid, Gemm *routine[2], char type, int is_gram) {
    const Int n = 300, k = is_gram ? 2500 : 500;
    double alpha[2], beta[2];
    put(type, alpha, 0, 2), put(type, alpha, 1, 0);
    put(type, beta, 0, !is_gram), put(type, beta, 1, 0);
    Matrix a = draw_matrix(grid, type, k, n, 0, NINE_ENTRIES), other = draw_alike(grid, &a);
    Matrix c = draw_matrix(grid, type, n, n, is_gram, NINE_ENTRIES), *b = is_gram ? &a : &other;
    for (int side = OURS; side <= THEIRS; side++)
        routine[side]("C", "N", &n, &n, &k, alpha, PASS(a, side), PASS(*b, side), beta, PASS(c, side));
    DEMAND(results_agree(&c, 0) && unchanged(&a) && unchanged(b), "p%cgemm: wrong result of a %s product", type,
           is_gram ? "Gram" : "general");
    discard(&a), discard(&other), discard(&c);
}

int main(void) {
    Dl_info scalapack;
    start_mpi();
    dladdr(dlsym(RTLD_DEFAULT, "descinit_"), &scalapack);
    const Grid grid = draw_grid(1);
    for (const char *type = "sdcz"; *type; type++) {
        Gemm *routine[2] = {find_in("libcogemm_pxgemm.so", *type), find_in(scalapack.dli_fname, *type)};
        DEMAND(routine[OURS] != routine[THEIRS], "p%cgemm is the same in both libraries", *type);
        compare_product(&grid, routine, *type, 0);
        compare_product(&grid, routine, *type, 1);
    }
    Cblacs_gridexit(grid.handle);
    return MPI_Finalize();
}
