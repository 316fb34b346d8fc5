/* Two threads of each rank multiply on their own ranks' grid and context, and call cogemm_release in between. */
#define _GNU_SOURCE
#include <cogemm.h>
#include <pthread.h>
#include <unistd.h>

#include "../../capi/tests/dropin/support.h"

enum { SIDE = 8, ROUNDS = 100 };

typedef struct {
    int grid;
    cogemm_context *context;
} team;

static cogemm_layout *layout;

static void on_context(const team *own) {
    double a[SIDE * SIDE], c[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) a[i] = 2;
    const cogemm_matrix view = cogemm_view(layout, a, SIDE);
    cogemm_check(cogemm_dgemm(own->context, 'N', 'N', 1, view, view, 0, cogemm_view(layout, c, SIDE)));
    DEMAND(c[0] == 4 * SIDE, "C(0, 0) is %g", c[0]);
}

static void *once_on_grid(void *own) {
    checked_product(pdgemm_, ((team *)own)->grid, SIDE);
    return NULL;
}

static void *again_and_again(void *own) {
    for (int round = 0; round < ROUNDS; round++) {
        once_on_grid(own);
        cogemm_release();
        on_context(own);
        cogemm_release();
    }
    return NULL;
}

int main(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
    DEMAND(level == MPI_THREAD_MULTIPLE && world_ranks == 2, "this needs two ranks with MPI_THREAD_MULTIPLE");
    cogemm_check(cogemm_layout_block_cyclic(SIDE, SIDE, 2, 2, 1, 2, 'R', &layout));
    team teams[2];
    for (int i = 0; i < 2; i++) {
        teams[i].grid = row_grid(0, 2);
        cogemm_check(cogemm_context_create(MPI_COMM_WORLD, NULL, &teams[i].context));
        once_on_grid(&teams[i]);
    }

    /* Each rank releases while its other thread waits in a product that the other rank joins only after its release. */
    pthread_t thread;
    pthread_create(&thread, NULL, once_on_grid, &teams[world_rank]);
    usleep(200000);
    cogemm_release();
    once_on_grid(&teams[1 - world_rank]);
    pthread_join(thread, NULL);

    pthread_create(&thread, NULL, again_and_again, &teams[0]);
    again_and_again(&teams[1]);
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
