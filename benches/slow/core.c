/* The slow core: it prices a rank's work, and makes the rank sleep until the wall clock has caught up with that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "slow.h"

static const double FLOPS_PER_SECOND = 0.6e9;
/* A BLAS packs A and B, and reads and writes C. Without this price, many small products would be as good as one. */
static const double FLOPS_PER_ELEMENT = 16;
/* The system cannot time a shorter sleep well, so a smaller debt is carried on to the next call. */
static const double LEAST_DEBT = 200e-6;
/* A rank that had to queue for a real core may make up this much of the delay in its next work. */
static const double MOST_CREDIT = 2e-3;
/* A blocked rank looks for messages at these intervals: often at first, and seldom once it has waited for long. */
static const double SHORTEST_NAP = 50e-6, LONGEST_NAP = 1e-3;

typedef void gemm_routine(const char *, const char *, const int *, const int *, const int *, const double *,
                          const double *, const int *, const double *, const int *, const double *, double *,
                          const int *, size_t, size_t);

static gemm_routine *real_dgemm;
static double stretch;    /* how many times faster the real core is than the slow one */
static double clock_cost; /* the CPU time between two readings of the CPU clock with nothing in between */

static _Thread_local struct {
    bool slowed, blocks;
    int depth;        /* of MPI calls, which nest when MPI calls an attribute's destructor */
    double entered;   /* the wall clock at the start of the outermost one */
    double cpu_mark;  /* the CPU clock up to which work has been charged */
    double wall_mark; /* the wall clock up to which time has been set against the debt */
    double debt;      /* the price of the work less the time that has passed outside MPI; a credit if negative */
    slow_bill bill;
} rank;

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static double wall_clock(void) { return read_clock(CLOCK_MONOTONIC); }
static double cpu_clock(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

static void sleep_for(double seconds) {
    struct timespec left = {(time_t)seconds, (long)(1e9 * fmod(seconds, 1))};
    while (nanosleep(&left, &left) && errno == EINTR) {}
}

static _Noreturn void give_up(const char *why) {
    fprintf(stderr, "slow motion: %s\n", why);
    exit(2);
}

__attribute__((constructor)) static void find_dgemm(void) {
    void *address = dlsym(RTLD_NEXT, "dgemm_");
    if (!address) give_up("the program has no shared BLAS");
    memcpy(&real_dgemm, &address, sizeof real_dgemm);
}

static int ascending(const void *x, const void *y) {
    const double left = *(const double *)x, right = *(const double *)y;
    return (left > right) - (left < right);
}

static double median_clock_cost(void) {
    enum { READINGS = 201 };
    double gaps[READINGS];
    for (int i = 0; i < READINGS; i++) {
        const double before = cpu_clock();
        gaps[i] = cpu_clock() - before;
    }
    qsort(gaps, READINGS, sizeof *gaps, ascending);
    return gaps[READINGS / 2];
}

static double real_flops_per_second(void) {
    enum { SIDE = 400, TRIES = 4 };
    static double input[SIDE * SIDE], output[SIDE * SIDE];
    const int side = SIDE;
    const double one = 1;
    for (int i = 0; i < SIDE * SIDE; i++) input[i] = 1 + i % 3;
    double best = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        const double before = cpu_clock();
        real_dgemm("N", "N", &side, &side, &side, &one, input, &side, input, &side, &one, output, &side, 1, 1);
        best = fmin(best, cpu_clock() - before);
    }
    if (best <= 0) give_up("the clock of a thread's CPU time is too coarse on this system");
    return 2.0 * SIDE * SIDE * SIDE / best;
}

void slow_calibrate(void) {
    clock_cost = median_clock_cost();
    /* The ranks disturb each other, so the fastest one knows the core best. A core is never made faster than it is. */
    stretch = fmax(1, real_flops_per_second() / FLOPS_PER_SECOND);
    MPI_Allreduce(MPI_IN_PLACE, &stretch, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

/* The mark is the last thing that this library sets before it returns to the program, and this function is the first
 * thing that it calls on coming back. So its own share of the time in between is one reading of the clock. */
static void charge_cpu_time(void) {
    const double seconds = stretch * fmax(0, cpu_clock() - rank.cpu_mark - clock_cost);
    rank.bill.other_seconds += seconds;
    rank.debt += seconds;
}

static void pay_debt_above(double least) {
    const double due = rank.wall_mark + rank.debt, left = due - wall_clock();
    if (left > least) sleep_for(left);
    rank.debt = fmax(due - wall_clock(), -MOST_CREDIT);
}

static void resume_work(void) {
    rank.wall_mark = wall_clock();
    rank.cpu_mark = cpu_clock();
}

void slow_start(void) {
    rank.bill = (slow_bill){0};
    rank.debt = 0;
    rank.slowed = true;
    resume_work();
}

slow_bill slow_stop(void) {
    charge_cpu_time();
    pay_debt_above(0);
    rank.slowed = false;
    return rank.bill;
}

/* No other rank can tell what this one has done until it calls MPI, so this is the only place where it must sleep. */
void slow_enter_mpi(bool blocks) {
    if (rank.depth++ > 0) return;
    if (rank.slowed) {
        charge_cpu_time();
        pay_debt_above(LEAST_DEBT);
        rank.bill.mpi_calls++;
    }
    rank.blocks = blocks;
    rank.entered = wall_clock();
}

void slow_leave_mpi(void) {
    if (--rank.depth > 0 || !rank.slowed) return;
    /* A rank that came late and still had to wait has lost nothing by being late. */
    if (rank.blocks && rank.debt < 0) rank.debt = fmin(0, rank.debt + wall_clock() - rank.entered);
    resume_work();
}

void dgemm_(const char *op_a, const char *op_b, const int *m, const int *n, const int *k, const double *alpha,
            const double *a, const int *lda, const double *b, const int *ldb, const double *beta, double *c,
            const int *ldc, size_t op_a_length, size_t op_b_length) {
    if (rank.slowed) charge_cpu_time();
    real_dgemm(op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, op_a_length, op_b_length);
    if (!rank.slowed) return;
    /* The price follows from the sizes, because the real time depends on what other ranks have left in the caches. */
    const double rows = *m, cols = *n, depth = *k;
    const double flops = 2 * rows * cols * depth, elements = rows * depth + depth * cols + rows * cols;
    const double seconds = (flops + FLOPS_PER_ELEMENT * elements) / FLOPS_PER_SECOND;
    rank.bill.gemm_flops += flops;
    rank.bill.gemm_seconds += seconds;
    rank.debt += seconds;
    rank.cpu_mark = cpu_clock();
}

/* With mpi_yield_when_idle, Open MPI calls this whenever it has looked for messages and found none. Sleeping here keeps
 * its own algorithms for the blocking calls, which a loop around their nonblocking forms would replace. A call that
 * does not block keeps the core, as it would if the core were its own. */
int sched_yield(void) {
    if (rank.depth == 0) return syscall(SYS_sched_yield);
    if (rank.blocks) sleep_for(fmin(LONGEST_NAP, SHORTEST_NAP + (wall_clock() - rank.entered) / 8));
    return 0;
}
