/* Preloaded in front of everything else, this times the routines that cogemm can replace, whoever serves them.
 * A call from within another of them counts for the outer one. At exit, each process that made a call writes
 * stopwatch.PID, with a line for each routine: its name, calls, seconds, and the library that served it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Every argument is a pointer or an integer, so it takes one word. p?gemm has the most, with its two string
 * lengths. For the others the words beyond their last are copied from the caller's stack, and never used. */
#define WORDS(t) t a, t b, t c, t d, t e, t f, t g, t h, t i, t j, t k, t l, t m, t n, t o, t p, t q, t r, t s, t u, t v
typedef void Call(WORDS(long));

typedef struct Routine {
    const char *name;
    Call *call;
    long calls;
    double seconds;
    struct Routine *next;
} Routine;

static Routine *called;
static _Thread_local int depth;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void look_up(Routine *routine, void *caller)
{
    /* Python opens its modules with RTLD_LOCAL, so their ScaLAPACK is found only through the calling file. */
    Dl_info file;
    routine->call = (Call *)dlsym(RTLD_NEXT, routine->name);
    if (!routine->call && dladdr(caller, &file))
        routine->call = (Call *)dlsym(dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD), routine->name);
    if (!routine->call) {
        fprintf(stderr, "stopwatch: no library has %s\n", routine->name);
        abort();
    }
    routine->next = called;
    called = routine;
}

#define TIMED(symbol)                                               \
    void symbol(WORDS(long))                                        \
    {                                                               \
        static Routine routine = {.name = #symbol};                 \
        if (!routine.call)                                          \
            look_up(&routine, __builtin_return_address(0));         \
        double start = depth++ ? 0 : now();                         \
        routine.call(WORDS());                                      \
        if (--depth == 0) {                                         \
            routine.calls++;                                        \
            routine.seconds += now() - start;                       \
        }                                                           \
    }
#define REAL(stem) TIMED(ps##stem##_) TIMED(pd##stem##_)
#define COMPLEX(stem) TIMED(pc##stem##_) TIMED(pz##stem##_)
#define BOTH(stem) REAL(stem) COMPLEX(stem)

BOTH(gemm) BOTH(symm) COMPLEX(hemm) BOTH(syrk) COMPLEX(herk) BOTH(syr2k) COMPLEX(her2k) BOTH(trmm) BOTH(trsm)
BOTH(potrf) BOTH(potri) BOTH(trtri) BOTH(lauum) REAL(sygst) COMPLEX(hegst) REAL(syngst) COMPLEX(hengst)
BOTH(geadd) BOTH(gemr2d) REAL(tran) COMPLEX(tranu) COMPLEX(tranc) TIMED(Cpdgemr2d) TIMED(Cpzgemr2d)
TIMED(cosma_pdgemm) TIMED(cosma_pzgemm)

__attribute__((destructor)) static void report(void)
{
    char name[40];
    snprintf(name, sizeof name, "stopwatch.%d", (int)getpid());
    FILE *out = called ? fopen(name, "w") : NULL;
    if (!out)
        return;
    for (const Routine *routine = called; routine; routine = routine->next) {
        Dl_info library;
        if (routine->calls && dladdr((void *)routine->call, &library))
            fprintf(out, "%s %ld %.6f %s\n", routine->name, routine->calls, routine->seconds, library.dli_fname);
    }
    fclose(out);
}
