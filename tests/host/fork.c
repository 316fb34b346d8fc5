/* fork [busy]: children of fork use a grid on which their parent has computed. Rank 0 prints how they ended.
 *
 * busy  another thread of the parent keeps using a second grid and releasing, so that forks meet cogemm's locks. */
#define _GNU_SOURCE
#include <cogemm.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

static atomic_int stop;

static void *keep_busy(void *grid) {
    while (!stop) {
        checked_product(pdgemm_, *(int *)grid, 140);
        cogemm_release();
    }
    return NULL;
}

/* A child that hangs is ended by its alarm. */
static int status_of_child(const Operands *x) {
    const pid_t child = fork();
    if (!child) {
        alarm(20);
        checked_calls(x);
        cogemm_release();
        cogemm_finalize();
        _exit(0);
    }
    int status;
    DEMAND(child > 0 && waitpid(child, &status, 0) == child, "there is no child");
    DEMAND(WIFEXITED(status), "the child was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_ranks);
    const int busy = argc > 1;
    int other_grid = row_grid(0, world_ranks), worst = 0;
    const Operands x = operands(row_grid(0, world_ranks), 'd', busy ? 140 : 320);
    checked_calls(&x);

    pthread_t thread;
    if (busy) {
        /* From here on this thread makes no MPI call, so the other one may. */
        checked_product(pdgemm_, other_grid, 140);
        pthread_create(&thread, NULL, keep_busy, &other_grid);
    }
    for (int child = 0; child < (busy ? 40 : 1); child++) worst |= status_of_child(&x);
    stop = 1;
    if (busy) pthread_join(thread, NULL);

    checked_calls(&x);
    if (world_rank == 0) printf("children ended with %d\n", worst);
    return MPI_Finalize();
}
