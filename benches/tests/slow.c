/* Tests what slow motion charges a rank. No check has an upper bound on a time, so a busy machine cannot fail one. */
#define _GNU_SOURCE
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

#include "../slow/slow.h"

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *, size_t, size_t);

enum { M = 300, N = 200, K = 100 };
static const double PRICE = (2.0 * M * N * K + 16.0 * (M * K + K * N + M * N)) / 0.6e9;
static double a[M * K], b[K * N], c[M * N];

static void expect(bool holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "slow motion broke its promise that %s\n", promise);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void multiply(void) {
    const int m = M, n = N, k = K;
    const double one = 1;
    dgemm_("N", "N", &m, &n, &k, &one, a, &m, b, &k, &one, c, &m, 1, 1);
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void dgemm_is_charged_by_its_size_and_only_after_the_start(void) {
    for (int i = 0; i < M * K; i++) a[i] = 2;
    for (int i = 0; i < K * N; i++) b[i] = 3;
    multiply();
    slow_start();
    multiply();
    multiply();
    const slow_bill bill = slow_stop();
    expect(bill.gemm_flops == 2 * 2.0 * M * N * K, "the flops of two products are counted");
    expect(fabs(bill.gemm_seconds / (2 * PRICE) - 1) < 1e-12, "a product costs its flops and its elements");
    expect(c[0] == 3 * 6 * K && c[M * N - 1] == 3 * 6 * K, "the products are computed");
}

static void other_work_is_stretched(void) {
    const double work = 1e-3;
    slow_start();
    const double begun = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < begun + work) {}
    const slow_bill bill = slow_stop();
    /* Even the reference BLAS is faster than the slow core by more than this. */
    expect(bill.other_seconds > 1.2 * work && bill.gemm_seconds == 0, "work outside dgemm is stretched");
}

/* Both ranks are on this machine, so they read the same clock. */
static void a_message_leaves_only_when_the_work_before_it_is_paid(int me) {
    double begun = seconds_on(CLOCK_MONOTONIC);
    MPI_Request request;
    slow_start();
    if (me == 0) {
        multiply();
        MPI_Issend(&begun, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request);
    } else {
        MPI_Irecv(&begun, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
    }
    int done, index;
    MPI_Waitsome(1, &request, &done, &index, &(MPI_Status){0});
    const double arrived = seconds_on(CLOCK_MONOTONIC);
    expect(slow_stop().mpi_calls == 2, "each call of MPI is seen once");
    expect(arrived - begun > 0.98 * PRICE, "a rank sleeps before it sends");
}

int main(int argc, char **argv) {
    int me;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    slow_calibrate();
    dgemm_is_charged_by_its_size_and_only_after_the_start();
    other_work_is_stretched();
    a_message_leaves_only_when_the_work_before_it_is_paid(me);
    return MPI_Finalize();
}
