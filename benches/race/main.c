/* race KEY=VALUE... -- LIBRARY...
 *
 * Runs one case; benches/groups.py holds the cases and explains the keys. Rank 0 prints `start NAME` before a library's
 * first call, so that a crash can be put down to it, and at the end one line for each library:
 *     result NAME ok|wrong SECONDS SAMPLES EXTRA_MIB WORK HOST_MB RESIDUAL
 * SECONDS is the median over the samples of the slowest rank's time for one call, and HOST_MB that of the most
 * megabytes that entered a host. A figure that the case does not measure is -1. The limit has a line for each way. */
#define _GNU_SOURCE
#include <malloc.h>
#include <math.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "race.h"

enum { MOST_ROUNDS = 501, MOST_LANES = 16 };

typedef struct {
    library lib;
    void (*limit)(void); /* NULL for a library */
    bool right, asks_for_panel;
    int samples;
    double extra_mib, first_call, residual, last_host_mb, seconds[MOST_ROUNDS], host_mb[MOST_ROUNDS];
} lane;

int my_rank, rank_count;
static char **arguments;
static int argument_count;

void die(const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    fputs("race: ", stderr);
    vfprintf(stderr, format, rest);
    fputc('\n', stderr);
    va_end(rest);
    MPI_Abort(MPI_COMM_WORLD, 2);
    exit(2);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) die("no memory for %zu items of %zu bytes", count, size);
    return memory;
}

const char *text_argument(const char *key, const char *otherwise) {
    const size_t length = strlen(key);
    for (int i = argument_count; i-- > 0;)
        if (!strncmp(arguments[i], key, length) && arguments[i][length] == '=') return arguments[i] + length + 1;
    return otherwise;
}

double number_argument(const char *key, double otherwise) {
    const char *text = text_argument(key, NULL);
    if (!text) return otherwise;
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end) die("%s must be a number, not '%s'", key, text);
    return value;
}

char letter_argument(const char *key, const char *letters) {
    const char *text = text_argument(key, NULL);
    if (text && (strlen(text) != 1 || !strchr(letters, *text)))
        die("%s must be one of the letters %s here, not '%s'", key, letters, text);
    return text ? *text : *letters;
}

static grid grid_argument(const char *key, const char *otherwise) {
    const char *text = text_argument(key, otherwise);
    grid g;
    if (sscanf(text, "%dx%d", &g.rows, &g.cols) != 2 || g.rows < 1 || g.rows * g.cols != rank_count)
        die("%s must be ROWSxCOLS with %d ranks in all, not '%s'", key, rank_count, text);
    return g;
}

static double largest(double mine) {
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return mine;
}

static double peak_resident_mib(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    double kib = 0;
    while (status && fgets(line, sizeof line, status) && sscanf(line, "VmHWM: %lf", &kib) != 1) {}
    if (status) fclose(status);
    return kib / 1024;
}

/* Also hands back what earlier libraries freed, which the next would otherwise get without growing. */
static double restart_peak_resident_mib(void) {
    malloc_trim(0);
    FILE *control = fopen("/proc/self/clear_refs", "w");
    if (!control || fputs("5", control) < 0 || fclose(control)) die("cannot reset the peak of resident memory");
    return peak_resident_mib();
}

/* The megabytes that have entered this host through `link`, once all ranks are here and so have nothing under way. */
static double megabytes_through(const char *link) {
    char path[128];
    double bytes;
    MPI_Barrier(MPI_COMM_WORLD);
    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_bytes", link);
    FILE *counter = fopen(path, "r");
    if (!counter || fscanf(counter, "%lf", &bytes) != 1) die("cannot read %s", path);
    fclose(counter);
    return bytes / 1e6;
}

/* Times `calls` calls in a row, numbered from `first`. A single call is also checked. */
static double sample(const task *job, lane *who, long first, int calls, bool weigh) {
    const bool check = !who->limit && calls == 1;
    const char *link = text_argument("link", NULL);
    if (!who->limit) job->choose(&who->lib);
    if (check) job->prepare(first);
    /* The workers of a threaded library spin for a while after a call, and would slow the next one down. */
    const double pause = number_argument("pause", 0);
    if (pause > 0) usleep(1e6 * pause);
    const double before = weigh ? restart_peak_resident_mib() : 0;
    const double entered = link ? megabytes_through(link) : 0;
    set_panel(who->lib.panel);
    /* The first call is the one that is weighed. Its time is not reported, so it may run at full speed. */
    const bool slow = is_slow() && !weigh;

    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (slow) start_slow_motion();
    for (int i = 0; i < calls; i++) {
        if (who->limit)
            who->limit();
        else
            job->run(first + i);
    }
    const double end = slow ? stop_slow_motion(who->lib.name, !who->limit && rank_count > 1) : MPI_Wtime();
    const double seconds = largest((end - start) / calls);

    who->last_host_mb = link ? largest(megabytes_through(link) - entered) / calls : -1;
    if (weigh) who->asks_for_panel = largest(set_panel(STOCK_PANEL));
    if (weigh) who->extra_mib = largest(peak_resident_mib() - before);
    if (check) who->right &= job->is_right();
    who->residual = job->residual ? job->residual() : -1;
    return seconds;
}

static int ascending(const void *x, const void *y) {
    const double left = *(const double *)x, right = *(const double *)y;
    return (left > right) - (left < right);
}

static double median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[count / 2] + values[(count - 1) / 2]) / 2;
}

static void race(const task *job, lane *lanes, int count) {
    double fastest = INFINITY;
    for (int i = 0; i < count; i++) {
        if (my_rank == 0) printf("start %s\n", lanes[i].lib.name), fflush(stdout);
        lanes[i].first_call = sample(job, &lanes[i], 0, 1, true);
        fastest = fmin(fastest, lanes[i].first_call);
    }
    if (my_rank == 0) puts("timing"), fflush(stdout);

    /* Short calls are timed in batches, well above the clock's and the barrier's own cost. */
    const int batch = job->repeatable && job->work < 1e7 ? 2e7 / (job->work + 1e5) + 1 : 1;
    const double fewest = number_argument("rounds", 3), seconds = number_argument("seconds", 1), start = MPI_Wtime();
    int rounds = 0;
    do {
        for (int turn = 0; turn < count; turn++) {
            /* The order turns and flips, so that no library always finds the caches as the same other left them. */
            lane *who = &lanes[((rounds % 2 ? count - turn : turn) + rounds / 2) % count];
            /* One that is far behind would use up the time of all. */
            if (rounds > 0 && who->first_call > fmax(1, 10 * fastest)) continue;
            who->seconds[who->samples] = sample(job, who, 1 + (long)rounds * batch, batch, false);
            who->host_mb[who->samples++] = who->last_host_mb;
        }
    } while (++rounds < MOST_ROUNDS && (rounds < fewest || largest(MPI_Wtime() - start) < seconds));

    for (int i = 0; i < count; i++) {
        lane *who = &lanes[i];
        if (batch > 1) sample(job, who, 1 + (long)rounds * batch, 1, false);
        /* A ScaLAPACK that never asked for the width ran with its own, and must not pass for a tuned one. */
        if (my_rank == 0 && (who->limit || who->lib.panel == STOCK_PANEL || who->asks_for_panel))
            printf("result %s %s %.6e %d %.1f %.6e %.3f %.3e\n", who->lib.name, who->right ? "ok" : "wrong",
                   median(who->seconds, who->samples), who->samples, who->extra_mib, job->work,
                   median(who->host_mb, who->samples), who->residual);
    }
}

static task task_of(const char *kind, const grid grids[2]) {
    if (text_argument("condition", NULL)) return accuracy_task(kind, grids);
    if (is_structured(kind)) return structured_task(kind, grids);
    if (!strcmp(kind, "gemm")) return product_task(grids);
    if (!strcmp(kind, "lu") || !strcmp(kind, "inverse")) return solver_task(kind, grids);
    if (!strcmp(kind, "gemr2d") || !strcmp(kind, "tran") || !strcmp(kind, "geadd")) return move_task(kind, grids);
    die("there is no kind '%s'; benches/groups.py lists the kinds", kind);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &my_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    arguments = argv + 1;
    while (argument_count < argc - 1 && strcmp(arguments[argument_count], "--")) argument_count++;
    const int first_library = argument_count + 2;
    if (first_library >= argc || argc - first_library > MOST_LANES - MOST_WAYS)
        die("usage: race KEY=VALUE... -- NAME[=PATH[:PATH]]...   (up to %d libraries)", MOST_LANES - MOST_WAYS);

    const char *input_grid = text_argument("grid", "1x1");
    const grid grids[2] = {grid_argument("grid", input_grid), grid_argument("cgrid", input_grid)};
    const task job = task_of(text_argument("kind", "gemm"), grids);
    if (is_slow()) prepare_slow_motion();

    static lane lanes[MOST_LANES];
    /* The limit goes first, so that no library is charged for the buffers of the BLAS. */
    void (*ways[MOST_WAYS])(void);
    int count = number_argument("limit", 1) ? limit_ways(&job, ways) : 0;
    for (int i = 0; i < count; i++) lanes[i] = (lane){.lib.name = "limit", .limit = ways[i], .right = true};
    for (int i = first_library; i < argc; i++) {
        lanes[count] = (lane){.lib = library_open(argv[i], grids), .right = true};
        count += job.choose(&lanes[count].lib);
    }
    if (count > 0) race(&job, lanes, count);
    return MPI_Finalize();
}
