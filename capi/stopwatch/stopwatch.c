/* libcogemm-stopwatch times ScaLAPACK's routines, whoever serves them. `cogemm compare` and `cogemm run --summary`
 * preload it in front of all other libraries, and nothing links with it. It reads no argument and calls no MPI, so it
 * suits every MPI and both widths of integers.
 *
 * A routine is either one that a drop-in can replace, or a solver. A call from within another of its kind counts for
 * the outer one. A solver's time leaves out the replaceable routines that it calls, so no drop-in can reach it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Every argument of ScaLAPACK's is a pointer or an integer, so it takes one word. p?hegvx has the most: 36, and the
 * lengths of 3 strings. For the others, the words beyond their last are copied from the caller's stack and never used.
 * The floating-point registers and the result go through too, for a host's own function that has one of these names. */
#define EIGHT(type, x) type x##0, type x##1, type x##2, type x##3, type x##4, type x##5, type x##6, type x##7
#define WORDS(word, real) EIGHT(word, a), EIGHT(word, b), EIGHT(word, c), EIGHT(word, d), EIGHT(word, e), EIGHT(real, f)
typedef long Call(WORDS(long, double));

/* One spelling of one routine. */
typedef struct Routine {
    const char *name, *symbol;
    bool is_replaceable;
    /* The next definition in the global scope, and the definition that was called first. */
    Call *_Atomic global, *_Atomic first;
    _Atomic uint64_t calls, nanoseconds;
    /* How much of those a summary has shown. */
    uint64_t calls_taken, nanoseconds_taken;
    struct Routine *next;
} Routine;

/* A call in a program, and where it leads. */
typedef struct {
    Routine *routine;
    void *caller;
    Call *target;
} Site;

static Routine *_Atomic called;

enum { SITES = 61 };
static _Thread_local struct {
    /* The call that is just being entered, and earlier ones whose targets are not global. */
    Site entered, sites[SITES];
    bool in_solver, in_replaceable;
    uint64_t replaceable_nanoseconds;
} thread __attribute__((tls_model("initial-exec")));

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static struct link_map *library_of(void *address)
{
    Dl_info info;
    void *library;
    return dladdr1(address, &info, &library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* The definition in `library` or in what that needs, which then stays loaded. */
static Call *look_in(const struct link_map *library, const char *symbol)
{
    const bool is_other = library && *library->l_name && library != library_of(&called);
    void *handle = is_other ? dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = handle ? dlsym(handle, symbol) : NULL;
    if (handle && !found)
        dlclose(handle);
    return (Call *)found;
}

/* The definition that the loader would have chosen without this library. */
static Call *look_up(Routine *routine, void *caller)
{
    Site *site = &thread.sites[(uintptr_t)caller % SITES];
    if (site->routine == routine && site->caller == caller)
        return site->target;
    Call *target = routine->global = (Call *)dlsym(RTLD_NEXT, routine->symbol);
    /* Python opens its modules with RTLD_LOCAL, and each may have a ScaLAPACK of its own. */
    if (!target)
        target = look_in(library_of(caller), routine->symbol);
    /* After a tail call, the return address is not in the calling library. The latest libraries are the likeliest. */
    const struct link_map *library = library_of(&called);
    while (library->l_next)
        library = library->l_next;
    for (; library && !target; library = library->l_prev)
        target = look_in(library, routine->symbol);
    if (!target) {
        fprintf(stderr, "cogemm: error: the program calls %s, which no library but the stopwatch has\n",
                routine->symbol);
        exit(127);
    }
    Call *none = NULL;
    if (atomic_compare_exchange_strong(&routine->first, &none, target))
        for (routine->next = called; !atomic_compare_exchange_weak(&called, &routine->next, routine);) {}
    *site = (Site){routine, caller, target};
    return target;
}

__attribute__((noinline)) static long timed(WORDS(long, double))
{
    Routine *routine = thread.entered.routine;
    Call *target = routine->global ? routine->global : look_up(routine, thread.entered.caller);
    bool *is_inside = routine->is_replaceable ? &thread.in_replaceable : &thread.in_solver;
    if (*is_inside)
        return target(WORDS(, ));

    *is_inside = true;
    const uint64_t start = now() - thread.replaceable_nanoseconds;
    const long result = target(WORDS(, ));
    const uint64_t own = now() - thread.replaceable_nanoseconds - start;
    *is_inside = false;
    if (routine->is_replaceable)
        thread.replaceable_nanoseconds += own;
    routine->calls += 1;
    routine->nanoseconds += own;
    return result;
}

#define SPELLING(replaceable, lower, spelling)                                                          \
    long spelling(WORDS(long, double))                                                                  \
    {                                                                                                   \
        static Routine routine = {.name = #lower, .symbol = #spelling, .is_replaceable = replaceable};  \
        thread.entered = (Site){.routine = &routine, .caller = __builtin_return_address(0)};            \
        return timed(WORDS(, ));                                                                        \
    }
#include "routines.h"

static const char *server_of(const Routine *routine)
{
    const struct link_map *library = library_of((void *)routine->first);
    const char *path = library ? library->l_name : "", *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* For the summary: visits each routine that cogemm did not serve, with what has been timed since the last visit. */
void cogemm_stopwatch_take(void (*visit)(void *, const char *, int, uint64_t, uint64_t), void *state)
{
    for (Routine *it = called; it; it = it->next) {
        const uint64_t calls = it->calls - it->calls_taken, nanoseconds = it->nanoseconds - it->nanoseconds_taken;
        if (calls > 0 && strncmp(server_of(it), "libcogemm", strlen("libcogemm")) != 0)
            visit(state, it->name, it->is_replaceable, calls, nanoseconds);
        it->calls_taken += calls;
        it->nanoseconds_taken += nanoseconds;
    }
}

/* `cogemm compare` names a folder in _COGEMM_STOPWATCH. Each rank makes a file there when it starts, so that a missing
 * file shows a rank that the preloading did not reach. src/bin/cogemm/compare/reports.rs reads them. */
static char report[4096];
static pid_t reporter;
static long job_size;

/* What launchers call a process's rank and the job's size. */
static const char *const LAUNCHERS[][2] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
    {"PALS_RANKID", "PMI_SIZE"}, {"ALPS_APP_PE", "PMI_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static FILE *open_report(void) { return fopen(report, "ae"); }

__attribute__((constructor)) static void begin_report(void)
{
    const char *folder = getenv("_COGEMM_STOPWATCH"), *rank = NULL, *size = NULL;
    if (!folder)
        return;
    for (size_t i = 0; i < sizeof LAUNCHERS / sizeof *LAUNCHERS && !rank; i++)
        if ((rank = getenv(LAUNCHERS[i][0])))
            size = getenv(LAUNCHERS[i][1]);
    snprintf(report, sizeof report, "%s/%ld", folder, rank ? atol(rank) : 0);
    reporter = getpid();
    job_size = size ? atol(size) : 0;
    FILE *file = rank ? open_report() : NULL;
    if (file)
        fclose(file);
}

/* A child of fork has a copy of its parent's figures, and leaves them to it. */
__attribute__((destructor)) static void end_report(void)
{
    FILE *file = called && reporter == getpid() ? open_report() : NULL;
    if (!file)
        return;
    fprintf(file, "cogemm-stopwatch 1 %ld\n", job_size);
    for (const Routine *it = called; it; it = it->next)
        fprintf(file, "%s %ju %ju %s\n", it->name, (uintmax_t)it->calls, (uintmax_t)it->nanoseconds, server_of(it));
    fclose(file);
}
