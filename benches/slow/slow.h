/* Slow motion: a library, preloaded under an MPI program, that lets a few cores stand in for many.
 *
 * Between `slow_start` and `slow_stop`, all that the calling thread does outside MPI takes as long as on a slow core
 * of its own. The thread does the work at full speed and sleeps for the rest, which leaves the real cores to the other
 * ranks. docs/performance.md gives the model and its limits. */
#ifndef SLOW_H
#define SLOW_H

#include <stdbool.h>

/* What a rank was charged between a start and a stop. */
typedef struct {
    double gemm_flops;    /* 2mnk, summed over the calls of dgemm */
    double gemm_seconds;  /* the price of those calls */
    double other_seconds; /* all other CPU time outside MPI, stretched */
    long mpi_calls;
} slow_bill;

/* Times this machine's dgemm and clock. Collective over MPI_COMM_WORLD; it comes before the first start. */
void slow_calibrate(void);
void slow_start(void);
/* Sleeps off what is still owed. */
slow_bill slow_stop(void);

/* For mpi.c, which puts these around each call that communicates. A call that `blocks` sleeps while it is idle. */
void slow_enter_mpi(bool blocks);
void slow_leave_mpi(void);

#endif
