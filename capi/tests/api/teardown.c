/* Every order of ending things works or gives a clear status. Each order needs a process of its own. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

enum { N = 20 };

static cogemm_context *context;
static matrix a, c;
static long communicators_alive;

/* MPI's profiling interface lets the test count the communicators that the library makes and frees. */
static int note_death(MPI_Comm comm, int key, void *value, void *extra) {
    (void)comm, (void)key, (void)value, (void)extra;
    communicators_alive--;
    return MPI_SUCCESS;
}

int MPI_Comm_split(MPI_Comm comm, int colour, int order, MPI_Comm *copy) {
    static int key = MPI_KEYVAL_INVALID;
    if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_death, &key, NULL);
    const int status = PMPI_Comm_split(comm, colour, order, copy);
    if (*copy == MPI_COMM_NULL) return status;
    communicators_alive++;
    MPI_Comm_set_attr(*copy, key, NULL);
    return status;
}

static int square(void) { return cogemm_dgemm(context, 'N', 'N', 1, view(&a), view(&a), 0, view(&c)); }

static void create_and_multiply(void) {
    free_matrix(&c);
    c = make_cyclic(COGEMM_F64, N, N, 3, 0);
    OK(cogemm_context_create(MPI_COMM_WORLD, NULL, &context));
    OK(square());
    CHECK(holds(square_product(&a, &a, &c, N)));
}

static void finalize_ends_every_context_and_may_be_repeated(void) {
    create_and_multiply();
    create_and_multiply();
    CHECK(communicators_alive >= 2);
    cogemm_finalize();
    cogemm_finalize();
    CHECK(communicators_alive == 0);
    REFUSED(square(), "destroyed");
    OK(cogemm_context_destroy(context));

    for (int cycle = 0; cycle < 200; cycle++) {
        cogemm_context *stale = context;
        create_and_multiply();
        REFUSED(cogemm_context_release(stale), "destroyed");
        OK(cogemm_context_destroy(context));
        OK(cogemm_context_destroy(context));
    }
    CHECK(communicators_alive == 0);
}

static void everything_may_come_after_mpi_has_ended(void) {
    cogemm_context *late;
    CHECK(square() != COGEMM_SUCCESS && strstr(cogemm_last_error(), "MPI_Finalize"));
    FAILS(cogemm_context_create(MPI_COMM_WORLD, NULL, &late), COGEMM_ERROR_MPI, "after MPI_Finalize");
    cogemm_release();
    OK(cogemm_context_destroy(context));
    cogemm_finalize();
    cogemm_finalize();
}

void test_teardown(const char *order) {
    a = make_cyclic(COGEMM_F64, N, N, 3, 1);
    if (!strcmp(order, "early")) finalize_ends_every_context_and_may_be_repeated();
    create_and_multiply();
    create_and_multiply();
    if (!strcmp(order, "unchecked"))
        cogemm_check(cogemm_dgemm(context, 'N', 'N', 1, view(&a), view(&a), 0, (cogemm_matrix){{0}}));
    MPI_Finalize();
    if (!strcmp(order, "late")) everything_may_come_after_mpi_has_ended();
    if (!strcmp(order, "at-exit")) atexit(everything_may_come_after_mpi_has_ended), atexit(cogemm_finalize);
}
