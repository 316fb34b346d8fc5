/* stack KIB: a thread with a stack of that size makes the process's first calls, small and large, in every type. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

#include "calls.h"

static void *make_calls(void *grid) {
    const int orders[] = {3, 14, 70, 330};
    for (const char *type = "dzsc"; *type; type++)
        for (int i = 0; i < 4; i++) {
            const Operands x = operands(*(int *)grid, *type, orders[i]);
            checked_calls(&x);
            free_operands(x);
        }
    return NULL;
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
    int grid = row_grid(0, world_ranks);

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    DEMAND(!pthread_attr_setstacksize(&attributes, atol(argv[1]) << 10), "the stack is too small for any thread");
    /* A large frame of the BLAS could step over a guard of one page. */
    pthread_attr_setguardsize(&attributes, 4 << 20);
    DEMAND(!pthread_create(&thread, &attributes, make_calls, &grid), "the thread does not start");
    pthread_join(thread, NULL);
    return MPI_Finalize();
}
