/* guest SIDE [local=BLAS] [room=MIB] [early]: an OpenMP host that multiplies once through the C API. It demands that
 * the product is exact and that its own thread settings survive, and rank 0 prints which threads appeared.
 *
 * local  opens a BLAS as Python opens a module.
 * room   leaves the last rank only that much address space, from just before the product or, if early, the context. */
#define _GNU_SOURCE
#include <cogemm.h>
#include <dirent.h>
#include <dlfcn.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int rank, ranks;

static void demand(int condition, const char *complaint) {
    if (condition) return;
    fprintf(stderr, "guest: rank %d: %s\n", rank, complaint);
    exit(3);
}

static const char *option(char **argv, const char *name) {
    for (; *argv; argv++)
        if (!strncmp(*argv, name, strlen(name))) return *argv + strlen(name);
    return NULL;
}

typedef struct {
    int counts[4];
    cpu_set_t cpus;
} settings;

static settings settings_of(void *blas) {
    static const char *names[] = {"openblas_get_num_threads", "MKL_Get_Max_Threads", "bli_thread_get_num_threads"};
    settings found = {.counts[3] = omp_get_max_threads()};
    for (int i = 0; i < 3; i++) {
        int (*get)(void) = (int (*)(void))dlsym(blas, names[i]);
        found.counts[i] = get ? get() : 0;
    }
    sched_getaffinity(0, sizeof found.cpus, &found.cpus);
    return found;
}

typedef struct {
    int workers, others, fewest_cpus;
} threads;

/* cogemm's workers, the fewest CPUs that one of them may use, and all other threads. */
static threads threads_now(void) {
    threads found = {0};
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file) continue;
        const int ours = fgets(name, sizeof name, file) && !strncmp(name, "cogemm-", 7);
        fclose(file);
        cpu_set_t cpus;
        sched_getaffinity(atoi(task->d_name), sizeof cpus, &cpus);
        if (ours && (!found.workers++ || CPU_COUNT(&cpus) < found.fewest_cpus)) found.fewest_cpus = CPU_COUNT(&cpus);
        found.others += !ours;
    }
    closedir(tasks);
    return found;
}

static void leave_room(const char *mib) {
    if (!mib || rank != ranks - 1) return;
    FILE *file = fopen("/proc/self/statm", "r");
    long pages;
    demand(file && fscanf(file, "%ld", &pages) == 1, "the address space cannot be read");
    fclose(file);
    const struct rlimit limit = {pages * getpagesize() + (atol(mib) << 20), RLIM_INFINITY};
    demand(!setrlimit(RLIMIT_AS, &limit), "the address space cannot be limited");
}

static double entry(int64_t i, int64_t j) { return i % 5 - j % 3; }

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const char *local = option(argv, "local="), *room = option(argv, "room=");
    void *blas = local ? dlopen(local, RTLD_NOW | RTLD_LOCAL) : RTLD_DEFAULT;
    demand(blas || !local, "the BLAS does not load");

    const int64_t n = atol(argv[1]);
    int64_t rows, cols, row[n], col[n];
    cogemm_layout *layout;
    cogemm_check(cogemm_layout_block_cyclic(n, n, 8, 8, 1, ranks, 'R', &layout));
    cogemm_check(cogemm_local_shape(layout, rank, 0, &rows, &cols));
    cogemm_check(cogemm_local_indices(layout, rank, 0, row, col));
    double *a = malloc(rows * cols * sizeof *a), *c = malloc(rows * cols * sizeof *c), sums[5][3] = {{0}};
    for (int64_t at = 0; at < rows * cols; at++) a[at] = entry(row[at % rows], col[at / rows]), c[at] = 7;
    for (int64_t at = 0; at < 15 * n; at++) sums[at % 5][at % 3] += entry(at % 5, at / 15) * entry(at / 15, at % 3);

    omp_get_num_places(); /* LLVM's runtime binds this thread only now. */
    const settings before = settings_of(blas);
    const int others = threads_now().others;
    cogemm_context *context;
    leave_room(option(argv, "early") ? room : NULL);
    int status = cogemm_context_create(MPI_COMM_WORLD, NULL, &context);
    leave_room(option(argv, "early") ? NULL : room);
    const cogemm_matrix view_a = cogemm_view(layout, a, rows), view_c = cogemm_view(layout, c, rows);
    if (!status) status = cogemm_dgemm(context, 'N', 'N', 1, view_a, view_a, 2, view_c);
    setrlimit(RLIMIT_AS, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});

    int extremes[2] = {status, -status};
    MPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    demand(extremes[0] == -extremes[1], "the ranks got different statuses");
    demand(!status || room, cogemm_last_error());
    for (int64_t at = 0; at < rows * cols; at++)
        demand(c[at] == (status ? 7 : sums[row[at % rows] % 5][col[at / rows] % 3] + 14), "C is wrong");
    const settings after = settings_of(blas);
    demand(!memcmp(&before, &after, sizeof before), "the host's thread counts or CPUs have changed");

    const threads now = threads_now();
    if (rank == 0 && status) printf("refused: %s\n", cogemm_last_error());
    if (rank == 0 && !status)
        printf("exact; %d workers on %d CPUs, %d other threads\n", now.workers, now.fewest_cpus, now.others - others);
    cogemm_context_destroy(context);
    return MPI_Finalize();
}
