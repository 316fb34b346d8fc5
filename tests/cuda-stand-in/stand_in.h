/* A strict stand-in for libcuda.so and libcublas.so, for tests only. docs/stand-in.md describes its settings.
 *
 * One lock guards all state. Every entry point opens with ENTER, which takes the lock until the function returns.
 * Whatever CUDA leaves undefined is a violation: it is printed and, unless `tolerant=1`, ends the process. */
#ifndef STAND_IN_H
#define STAND_IN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    CONTEXT_IS_DESTROYED = 709,
    ALREADY_REGISTERED = 712,
    NOT_REGISTERED = 713,
    UNKNOWN = 999,
};

enum { MAX_DEVICES = 16, MULTIPROCESSORS = 132 };

/* Whom `drop_waiter` and `drop_signaller` name, besides streams 1, 2, 3… in the order a thread created them. */
enum { ROLE_HOST = -1, ROLE_NULL_STREAM = -2 };

typedef struct {
    double devices, memory, max_pitch, reported_free; /* the machine */
    double version, kept;                             /* the driver */
    double order, dry, tolerant, leaks_fail;          /* how work runs */
    double fail_call, fail_allocation, fault_call;    /* what goes wrong, counted from 1 */
    double drop_waiter, drop_signaller;               /* waits to ignore */
    double ideal, trace, sharers, latency;            /* the simulated clock */
    double flops, f32_gain, block_start, unaligned;   /* its cuBLAS */
    double link, duplex, row_bytes;                   /* its link */
    double staging, threads;                          /* its host */
    double thread_rate, host_rate, thread_start;
    double capability, coherent, strict_pitch;        /* what the card can do */
    double first_card;                                /* which card of the node is device 0 */
} Settings;

typedef struct {
    /* Since the settings were last given. */
    double calls, allocations, late_allocations, violations, injected, dropped_waits;
    double gemms, uploaded, downloaded, pageable_copies, device_syncs, null_stream_uses;
    double peak_device_bytes, peak_pinned_bytes, devices_used, compute_seconds;
    double staged, contexts_started, handles_created, kernels_loaded, cublas_version;
    double syrks, geams, triangulars, device_copied, coherent_copies, mpi_device_pointers, mpi_host_pointers;
    /* Alive now. */
    double device_bytes, pinned_bytes, registered_bytes, streams, events, handles, contexts;
} Counters;

typedef enum { UPLOAD_ENGINE, DOWNLOAD_ENGINE, COMPUTE_ENGINE, DEVICE_COPY_ENGINE, ENGINES } Engine;

typedef enum { GEMM, SYRK, HERK, GEAM, TRSM, TRMM, ROUTINES } Routine;

/* A device and its primary context. */
typedef struct {
    int ordinal, references, objects, handles;
    uint64_t id;                /* new each time the context starts, and 0 while it has ended or been reset */
    uint64_t kernels[ROUTINES]; /* a bit for each that cuBLAS has loaded */
    bool faulted;
    size_t used, kept; /* by allocations, and by the driver itself */
    double engine_free[ENGINES];
} Device;

typedef enum { DEVICE_MEMORY, PINNED_MEMORY, REGISTERED_MEMORY } MemoryKind;

typedef struct Block {
    struct Block *next;
    MemoryKind kind;
    Device *device;
    char *start; /* the address that callers see */
    char *data;  /* where the bytes are */
    size_t size;
    bool stages; /* pinned without flags, as cogemm's own buffers are */
    int pending; /* queued operations and messages that use it */
} Block;

/* Columns of `width` bytes. `block` is null for pageable memory. */
typedef struct {
    Block *block;
    char *data;
    size_t pitch, width, height;
} Region;

typedef struct Stream Stream;

/* The first `count` operations of a stream, which end at `time` on the simulated clock. */
typedef struct {
    Stream *stream;
    uint64_t count;
    double time;
} Mark;

/* A call of cuBLAS. The type and the operations are BLAS's letters. `op_b` is the triangle, if there is one. */
typedef struct {
    Routine routine;
    char type, op_a, op_b;
    int m, n, k;
    double alpha[2], beta[2];
    char side, diag;
} Call;

typedef struct Work {
    struct Work *next;
    void (*run)(const struct Work *);
    Mark after;
    double draining; /* the seconds that the host takes to empty the staging buffer which this fills */
    Region regions[3];
    Call call;
} Work;

struct Stream {
    Stream *next;
    Device *device;
    int role;
    Work *first, *last;
    uint64_t queued, done;
    double time;
};

/* state.c */
EXPORT extern Settings settings;
EXPORT extern Counters counters;
extern Device devices[MAX_DEVICES];
extern __thread Device *current;
extern __thread int streams_created;
extern double host_time;
extern bool initialized, copy_was_queued;

/* What a call needs. Calls that give something back work after a fault, and no failure is injected into them. */
enum { NEEDS_NOTHING = 0, NEEDS_INIT = 1, NEEDS_CONTEXT = 3, ALLOCATES = 4, GIVES_BACK = 8 };

EXPORT int stand_in_enter(const char *name, int needs);
EXPORT void stand_in_leave(const int *status);
EXPORT int stand_in_violation(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
EXPORT Device *stand_in_current(void);
EXPORT int stand_in_allocation(void);
uint64_t next_random(void);

#define ENTER_OR(needs, failure)                                                                                       \
    __attribute__((cleanup(stand_in_leave))) const int entry = stand_in_enter(__func__, needs);                        \
    if (entry != OK) return failure
#define ENTER(needs) ENTER_OR(needs, entry)

/* memory.c */
Block *overlapping(const void *address, size_t size);
void destroy_memory(const Device *device);
EXPORT int stand_in_region(Region *out, bool on_device, const void *start, size_t pitch, size_t width, size_t height);
EXPORT bool stand_in_is_pinned(const void *address);
EXPORT bool stand_in_overlap(const Region *a, const Region *b);
EXPORT void stand_in_cross_link(Work *work, const Region *host, bool up);

/* queue.c */
EXPORT Stream *stand_in_stream(Stream *handle);
EXPORT void stand_in_enqueue(Stream *stream, Work work, Engine engine);
EXPORT void stand_in_synchronize_device(void);
void destroy_streams_and_events(const Device *device);
void wait_on_host(Stream *stream);
void run_some_work(void);
bool any_queued_work(bool (*is_sought)(const Work *, const void *), const void *detail);
void reset_clock(void);
double latest_time(void);

/* arithmetic.c */
static inline size_t element_size(char type) { return type == 's' ? 4 : type == 'z' ? 16 : 8; }
bool is_zero(char type, const void *scalar);
void run_call(const Work *work);

/* loans.c. Lending turns `*address` into one that the host can use, and gives null for memory that CUDA does not know. */
typedef struct Loan Loan;
EXPORT Loan *stand_in_lend(const char *caller, void **address, size_t size, bool receives, bool takes_device_memory);
EXPORT void stand_in_advance_loan(const char *caller, Loan *loan, bool has_ended);
void check_against_loans(const Work *work);

/* clock.c */
double end_of_work(Device *device, const Work *work, Engine engine, double ready);
double staging_seconds(const Region *host);
void forget_costs(void);

#endif
