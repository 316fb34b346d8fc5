/* Settings, counters, injected failures, devices and contexts. */
#include "stand_in.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An H100 SXM on PCIe 5. docs/stand-in.md says where each rate is from. */
static const Settings defaults = {
    .devices = 1, .memory = 80.0 * (1 << 30), .max_pitch = INT32_MAX, .version = 13000, .capability = 90,
    .sharers = 1, .latency = 5e-6,
    .flops = 66.9e12, .f32_gain = 1, .block_start = 128, .unaligned = 0.28,
    .link = 55e9, .duplex = 1.4, .row_bytes = 512,
    .thread_rate = 4.8e9, .host_rate = 37e9, .thread_start = 150e-6};

/* What `ideal=1` stands for, besides products whose time ignores their shape. */
static void make_ideal(void) {
    settings.flops = 60e12, settings.link = 50e9, settings.latency = 5e-6, settings.duplex = 2, settings.row_bytes = 0;
}

Settings settings;
Counters counters;
Device devices[MAX_DEVICES];
__thread Device *current;
__thread int streams_created;
double host_time;
bool initialized, copy_was_queued;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool hidden;
static const char *running = "start-up";
static uint64_t random_state;
static bool exiting;

typedef struct {
    const char *name;
    double *value;
} Field;

#define SETTING(name) {#name, &settings.name}
static const Field setting_fields[] = {
    SETTING(devices),    SETTING(memory),      SETTING(max_pitch),      SETTING(reported_free),
    SETTING(order),      SETTING(dry),         SETTING(tolerant),       SETTING(leaks_fail),
    SETTING(fail_call),  SETTING(fault_call),  SETTING(fail_allocation), SETTING(drop_waiter),
    SETTING(drop_signaller), SETTING(flops),   SETTING(link),           SETTING(staging),
    SETTING(version),    SETTING(kept),        SETTING(f32_gain),       SETTING(first_card),
    SETTING(capability), SETTING(coherent),    SETTING(strict_pitch),   SETTING(ideal),
    SETTING(trace),      SETTING(sharers),     SETTING(latency),        SETTING(block_start),
    SETTING(unaligned),  SETTING(duplex),      SETTING(row_bytes),      SETTING(threads),
    SETTING(thread_rate), SETTING(host_rate),  SETTING(thread_start),
    {NULL, NULL}};

#define COUNTER(name) {#name, &counters.name}
static const Field counter_fields[] = {
    COUNTER(calls),           COUNTER(allocations),       COUNTER(late_allocations),  COUNTER(violations),
    COUNTER(injected),        COUNTER(dropped_waits),     COUNTER(gemms),             COUNTER(uploaded),
    COUNTER(downloaded),      COUNTER(pageable_copies),   COUNTER(device_syncs),      COUNTER(null_stream_uses),
    COUNTER(devices_used),    COUNTER(peak_device_bytes), COUNTER(peak_pinned_bytes), COUNTER(compute_seconds),
    COUNTER(device_bytes),    COUNTER(pinned_bytes),      COUNTER(registered_bytes),  COUNTER(streams),
    COUNTER(events),          COUNTER(handles),           COUNTER(contexts),          COUNTER(contexts_started),
    COUNTER(handles_created), COUNTER(kernels_loaded),    COUNTER(cublas_version),    COUNTER(staged),
    COUNTER(triangulars),
    COUNTER(syrks),           COUNTER(geams),             COUNTER(device_copied),     COUNTER(coherent_copies),
    COUNTER(mpi_device_pointers), COUNTER(mpi_host_pointers),
    {NULL, NULL}};

static double *field(const Field *fields, const char *name, size_t length) {
    for (; fields->name; fields++)
        if (strlen(fields->name) == length && !strncmp(fields->name, name, length)) return fields->value;
    fprintf(stderr, "CUDA stand-in: unknown name '%.*s'\n", (int)length, name);
    abort();
}

/* Takes `name=value` words, such as "devices=2 memory=64M", over the defaults, and restarts counts and clock. */
EXPORT void cuda_stand_in_configure(const char *text) {
    pthread_mutex_lock(&lock);
    settings = defaults;
    if (strstr(text, "ideal=1")) make_ideal();
    while (*(text += strspn(text, " ,"))) {
        size_t length = strcspn(text, "=");
        double *value = field(setting_fields, text, length);
        char *end;
        *value = strtod(text + length + (text[length] == '='), &end);
        const char *units = "KMG", *unit = *end ? strchr(units, *end) : NULL;
        if (unit) *value *= 1 << (10 * (unit - units + 1));
        text = end + (unit != NULL);
    }
    if (settings.devices > MAX_DEVICES) settings.devices = MAX_DEVICES;
    memset(&counters, 0, offsetof(Counters, device_bytes));
    for (int i = 0; i < MAX_DEVICES; i++) devices[i].ordinal = i, devices[i].faulted = false;
    random_state = (uint64_t)settings.order;
    copy_was_queued = false;
    reset_clock();
    pthread_mutex_unlock(&lock);
}

/* A counter by name, or "seconds" for the simulated clock. */
EXPORT double cuda_stand_in_count(const char *name) {
    pthread_mutex_lock(&lock);
    double value = strcmp(name, "seconds") ? *field(counter_fields, name, strlen(name)) : latest_time();
    pthread_mutex_unlock(&lock);
    return value;
}

/* Makes the calling thread see a machine without a GPU. */
EXPORT void cuda_stand_in_hide_devices(void) { hidden = true; }

__attribute__((constructor)) static void start(void) {
    const char *text = getenv("CUDA_STAND_IN");
    cuda_stand_in_configure(text ? text : "");
}

static void report_leaks(void) {
    exiting = true;
    const Counters *c = &counters;
    if (c->device_bytes + c->pinned_bytes + c->registered_bytes + c->streams + c->events + c->handles + c->contexts == 0)
        return;
    fprintf(stderr,
            "CUDA stand-in: left at exit: %.0f device, %.0f pinned and %.0f registered bytes, "
            "%.0f streams, %.0f events, %.0f cuBLAS handles, %.0f context references\n",
            c->device_bytes, c->pinned_bytes, c->registered_bytes, c->streams, c->events, c->handles, c->contexts);
    if (settings.leaks_fail) _exit(70);
}

uint64_t next_random(void) { /* SplitMix64 */
    uint64_t z = random_state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

int stand_in_violation(int code, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA stand-in: %s: %s\n", running, text);
    counters.violations++;
    if (!settings.tolerant) abort();
    return code;
}

int stand_in_enter(const char *name, int needs) {
    pthread_mutex_lock(&lock);
    running = name;
    if (exiting) return stand_in_violation(NOT_INITIALIZED, "called while the process exits");
    if ((needs & NEEDS_INIT) && !initialized) return NOT_INITIALIZED;
    bool bound = (needs & NEEDS_CONTEXT) == NEEDS_CONTEXT;
    if (bound && (!current || !current->references)) return stand_in_violation(INVALID_CONTEXT, "no live context is current");
    if (bound && !current->id) return stand_in_violation(CONTEXT_IS_DESTROYED, "the current context has been reset");
    host_time += 2e-6;
    run_some_work();
    if (needs & GIVES_BACK) return OK;

    counters.calls++;
    if (bound && settings.fault_call && counters.calls >= settings.fault_call && !counters.injected)
        counters.injected++, current->faulted = true;
    if (bound && current->faulted) return ILLEGAL_ADDRESS;
    if (counters.calls == settings.fail_call) return counters.injected++, UNKNOWN;
    return needs & ALLOCATES ? stand_in_allocation() : OK;
}

int stand_in_allocation(void) {
    counters.late_allocations += copy_was_queued;
    if (++counters.allocations == settings.fail_allocation) return counters.injected++, OUT_OF_MEMORY;
    return OK;
}

void stand_in_leave(const int *status) {
    (void)status;
    pthread_mutex_unlock(&lock);
}

Device *stand_in_current(void) { return current; }

static bool exists(int ordinal) { return ordinal >= 0 && ordinal < settings.devices; }

EXPORT int cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    if (flags) return stand_in_violation(INVALID_VALUE, "flags must be 0");
    if (hidden || !settings.devices) return NO_DEVICE;
    /* Like the real driver, it shuts down before the exit handlers that were registered earlier. */
    if (!initialized) atexit(report_leaks);
    initialized = true;
    return OK;
}

EXPORT int cuDriverGetVersion(int *version) {
    *version = (int)settings.version;
    return OK;
}

EXPORT int cuGetErrorString(int code, const char **text) {
    *text = code == OUT_OF_MEMORY     ? "out of memory"
            : code == NO_DEVICE       ? "no CUDA-capable device is detected"
            : code == INVALID_DEVICE  ? "invalid device ordinal"
            : code == ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                      : "unknown error";
    return OK;
}

EXPORT int cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = (int)settings.devices;
    return OK;
}

EXPORT int cuDeviceGet(int *device, int ordinal) {
    ENTER(NEEDS_INIT);
    *device = ordinal;
    return exists(ordinal) ? OK : INVALID_DEVICE;
}

EXPORT int cuDeviceGetName(char *name, int length, int device) {
    ENTER(NEEDS_INIT);
    snprintf(name, (size_t)length, "CUDA stand-in");
    return exists(device) ? OK : INVALID_DEVICE;
}

EXPORT int cuDeviceGetUuid_v2(char *uuid, int device) {
    ENTER(NEEDS_INIT);
    memset(uuid, 0x40 + (int)settings.first_card + device, 16);
    return exists(device) ? OK : INVALID_DEVICE;
}

EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MAX_PITCH = 11, KILOHERTZ = 13, UNITS = 16, MAJOR = 75, MINOR = 76, F32_GAIN = 87 };
    enum { USES_HOST_PAGE_TABLES = 100 };
    ENTER(NEEDS_INIT);
    int capability = (int)settings.capability;
    int lanes = capability == 60 || capability == 80 || capability / 10 == 7 ? 64 : 128;
    /* The driver's ratio leaves out the f64 tensor cores, which double the rate. */
    int tensor_gain = capability == 80 || capability == 90 ? 2 : 1;
    switch (attribute) {
    case MAX_PITCH: *value = (int)settings.max_pitch; break;
    case KILOHERTZ: *value = (int)(settings.flops * settings.f32_gain / (2e3 * MULTIPROCESSORS * lanes)); break;
    case UNITS: *value = MULTIPROCESSORS; break;
    case MAJOR: *value = capability / 10; break;
    case MINOR: *value = capability % 10; break;
    case F32_GAIN: *value = (int)(settings.f32_gain * tensor_gain); break;
    case USES_HOST_PAGE_TABLES: *value = settings.coherent != 0; break;
    default: return stand_in_violation(INVALID_VALUE, "attribute %d is not modelled", attribute);
    }
    return exists(device) ? OK : INVALID_DEVICE;
}

static void end_context(Device *device) {
    device->id = device->kept = 0;
    memset(device->kernels, 0, sizeof device->kernels);
}

EXPORT int cuDevicePrimaryCtxRetain(Device **context, int device) {
    static uint64_t last_id;
    ENTER(NEEDS_INIT | ALLOCATES);
    if (!exists(device)) return INVALID_DEVICE;
    *context = &devices[device];
    if (!devices[device].id) devices[device].id = ++last_id, counters.contexts_started++;
    devices[device].references++;
    counters.contexts++;
    return OK;
}

EXPORT int cuDevicePrimaryCtxRelease_v2(int ordinal) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    if (!exists(ordinal) || !devices[ordinal].references) return stand_in_violation(INVALID_CONTEXT, "it was not retained");
    Device *device = &devices[ordinal];
    counters.contexts--;
    if (--device->references) return OK;
    end_context(device);
    return device->objects ? stand_in_violation(OK, "the context ends with %d objects in it", device->objects) : OK;
}

/* What cudaDeviceReset does: everything in the context dies, but the references to it and its address stay. */
EXPORT int cuDevicePrimaryCtxReset_v2(int ordinal) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    if (!exists(ordinal)) return INVALID_DEVICE;
    Device *device = &devices[ordinal];
    destroy_streams_and_events(device);
    destroy_memory(device);
    counters.handles -= device->handles;
    device->objects = device->handles = 0;
    end_context(device);
    return OK;
}

EXPORT int cuCtxGetId(const Device *context, uint64_t *id) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    *id = context->id;
    return context->id ? OK : stand_in_violation(CONTEXT_IS_DESTROYED, "the context has been destroyed");
}

EXPORT int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    if (!exists(ordinal)) return INVALID_DEVICE;
    *flags = 0, *active = devices[ordinal].id != 0;
    return OK;
}

EXPORT int cuCtxGetCurrent(Device **context) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    *context = current;
    return OK;
}

EXPORT int cuCtxSetCurrent(Device *context) {
    ENTER(NEEDS_INIT | GIVES_BACK);
    if (context && (context < devices || context >= devices + MAX_DEVICES))
        return stand_in_violation(INVALID_CONTEXT, "%p is not a context", (void *)context);
    current = context;
    return OK;
}

EXPORT int cuCtxGetDevice(int *device) {
    ENTER(NEEDS_INIT);
    if (!current) return stand_in_violation(INVALID_CONTEXT, "no context is current");
    if (!current->id) return CONTEXT_IS_DESTROYED;
    *device = current->ordinal;
    return OK;
}
