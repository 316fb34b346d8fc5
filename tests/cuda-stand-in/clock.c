/* What each operation costs on the simulated clock. docs/stand-in.md gives the formulas, and where each rate is from.
 *
 * Times are fixed when work is queued: it starts once the host has issued it, its stream has reached it and its
 * engine is free. They do not depend on when the work really runs. */
#include "stand_in.h"

#include <math.h>
#include <stdio.h>

/* The block of C that one multiprocessor computes, and how much of k it takes at a time. */
enum { BLOCK_ROWS = 64, BLOCK_COLUMNS = 128, BLOCK_DEPTH = 32 };

/* Bytes per second that kernels and copies read and write in the device's memory. */
static const double MEMORY_RATE = 2.6e12;

/* The last copies in each direction, for a new one to see which run beside it. */
enum { REMEMBERED = 64 };
static struct {
    struct { double start, end; } spans[REMEMBERED];
    unsigned next;
} crossings[MAX_DEVICES][2];

static bool threads_are_awake;

void forget_costs(void) {
    threads_are_awake = false;
    for (int i = 0; i < MAX_DEVICES; i++) crossings[i][0].next = crossings[i][1].next = 0;
}

static double bytes_of(const Region *region) { return (double)region->width * (double)region->height; }

static bool on_host(const Region *region) { return region->data && !(region->block && region->block->kind == DEVICE_MEMORY); }

/* The bytes that a host region is worth on the link. */
static double link_bytes(const Region *host) {
    bool contiguous = host->height == 1 || host->pitch == host->width;
    return bytes_of(host) + (contiguous ? 0 : settings.row_bytes * (double)host->height);
}

static bool aligned(const Region *region) { return ((uintptr_t)region->data | region->pitch | region->width) % 16 == 0; }

static double product_seconds(const Work *work) {
    const Call *call = &work->call;
    bool is_complex = call->type == 'c' || call->type == 'z', single = call->type == 's' || call->type == 'c';
    double term = (is_complex ? 8 : 2) / (settings.flops * (single ? settings.f32_gain : 1));
    double columns = call->routine == GEMM ? call->n : (call->n + 1) / 2.0;
    double useful = call->m * columns * call->k * term;
    counters.compute_seconds += useful;
    if (settings.ideal) return useful;

    double across = ceil((double)call->n / BLOCK_COLUMNS), blocks = ceil((double)call->m / BLOCK_ROWS) * across;
    if (call->routine != GEMM) blocks = fmin(blocks, blocks / 2 + across);
    double waves = ceil(blocks / MULTIPROCESSORS);
    double depth = BLOCK_DEPTH * ceil((double)call->k / BLOCK_DEPTH) + settings.block_start;
    double seconds = waves * MULTIPROCESSORS * BLOCK_ROWS * BLOCK_COLUMNS * depth * term;
    if (!aligned(&work->regions[0]) || !aligned(&work->regions[1]) || !aligned(&work->regions[2]))
        seconds *= 1 + settings.unaligned;
    if (call->beta[0] || call->beta[1]) seconds += call->m * columns * (double)element_size(call->type) / MEMORY_RATE;
    return seconds;
}

/* A sum or a copy. */
static double moving_seconds(const Work *work) {
    double link = 0, memory = 0;
    for (int i = 0; i < 3; i++)
        if (on_host(&work->regions[i])) link += link_bytes(&work->regions[i]) / settings.link;
        else memory += bytes_of(&work->regions[i]) / MEMORY_RATE;
    return fmax(link, memory);
}

/* When a copy ends that would take `seconds` alone. The times of earlier copies are fixed, so while one of them runs
 * the other way, this one gets only what that leaves of `duplex`. */
static double end_of_crossing(const Device *device, bool up, double start, double seconds) {
    double speed = fmin(fmax(settings.duplex - 1, 0), 1), time = start;
    __auto_type own = &crossings[device->ordinal][up];
    __auto_type other = &crossings[device->ordinal][!up];
    for (unsigned i = other->next > REMEMBERED ? other->next - REMEMBERED : 0; i < other->next; i++) {
        double from = fmax(other->spans[i % REMEMBERED].start, time), to = other->spans[i % REMEMBERED].end;
        if (to <= time) continue;
        if (from >= time + seconds) break;
        seconds -= from - time;
        double beside = fmin(to - from, seconds / speed);
        time = from + beside, seconds -= beside * speed;
    }
    own->spans[own->next % REMEMBERED].start = start;
    return own->spans[own->next++ % REMEMBERED].end = time + seconds;
}

static void trace(const Work *work, Engine engine, double start, double end) {
    static const char *const copies[] = {"upload", "download", "", "copy"};
    static const char *const routines[] = {"gemm", "syrk", "herk", "geam", "trsm", "trmm"};
    const Call *call = &work->call;
    fprintf(stderr, "issued %.6f, runs %.6f to %.6f: ", host_time, start, end);
    if (engine == COMPUTE_ENGINE)
        fprintf(stderr, "%c%s %c%c %d %d %d\n", call->type, routines[call->routine], call->op_a, call->op_b, call->m, call->n, call->k);
    else fprintf(stderr, "%s %zu x %zu bytes\n", copies[engine], work->regions[0].height, work->regions[0].width);
}

double end_of_work(Device *device, const Work *work, Engine engine, double ready) {
    bool product = engine == COMPUTE_ENGINE && work->call.routine != GEAM;
    double seconds = settings.sharers * (product ? product_seconds(work) : moving_seconds(work));
    double start = fmax(ready, device->engine_free[engine]), end = start + settings.latency + seconds;
    if (engine == UPLOAD_ENGINE || engine == DOWNLOAD_ENGINE)
        end = end_of_crossing(device, engine == UPLOAD_ENGINE, start + settings.latency, seconds);
    if (settings.trace) trace(work, engine, start, end);
    return device->engine_free[engine] = end;
}

double staging_seconds(const Region *host) {
    if (!host->block || !host->block->stages) return 0;
    if (settings.staging) return bytes_of(host) / settings.staging;
    if (!settings.threads) return 0;
    double waking = threads_are_awake ? 0 : (settings.threads - 1) * settings.thread_start;
    threads_are_awake = true;
    return waking + bytes_of(host) * (1 / (settings.threads * settings.thread_rate) + settings.sharers / settings.host_rate);
}
