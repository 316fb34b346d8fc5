/* Streams and events, and their times on the simulated clock.
 *
 * Work runs only when the host has to be told that it is done. With `order=SEED` some also runs early: at random
 * calls, a random stream races ahead as far as its waits allow. Both are orders that CUDA permits. */
#include "stand_in.h"

#include <math.h>
#include <stdlib.h>

typedef struct Event {
    struct Event *next;
    Device *device;
    Mark mark; /* without a stream until it is recorded, which counts as complete */
    bool refused, timed;
} Event;

/* Simulated time between two looks at an unfinished event. */
static const double POLL_SECONDS = 20e-6;

/* Destroyed streams move to `retired`, since events and waits may still name them. */
static Stream *streams, *retired;
static Stream null_streams[MAX_DEVICES];
static Event *events;

/* The host's time for emptying the staging buffers that have been filled since it last waited. */
static double undrained;

static void run_until(Mark mark) {
    Stream *stream = mark.stream;
    while (stream && stream->done < mark.count) {
        Work *work = stream->first;
        run_until(work->after);
        if (work->run && !settings.dry && !stream->device->faulted) work->run(work);
        for (int i = 0; i < 3; i++)
            if (work->regions[i].block) work->regions[i].block->pending--;
        undrained += work->draining;
        stream->first = work->next;
        stream->done++;
        free(work);
    }
}

static Mark end_of(Stream *stream) { return (Mark){stream, stream->queued, stream->time}; }

void run_some_work(void) {
    if (!settings.order) return;
    for (Stream *stream = streams; stream; stream = stream->next)
        if (stream->first && next_random() % 16 == 0) run_until(end_of(stream));
}

bool any_queued_work(bool (*is_sought)(const Work *, const void *), const void *detail) {
    const Stream *lists[2 + MAX_DEVICES] = {streams, retired};
    for (int i = 0; i < MAX_DEVICES; i++) lists[2 + i] = &null_streams[i];
    for (int i = 0; i < 2 + MAX_DEVICES; i++)
        for (const Stream *stream = lists[i]; stream; stream = stream->next)
            for (const Work *work = stream->first; work; work = work->next)
                if (is_sought(work, detail)) return true;
    return false;
}

static void append(Stream *stream, Work work) {
    Work *copy = malloc(sizeof *copy);
    *copy = work;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->queued++;
}

void stand_in_enqueue(Stream *stream, Work work, Engine engine) {
    check_against_loans(&work);
    for (int i = 0; i < 3; i++)
        if (work.regions[i].block) work.regions[i].block->pending++;
    stream->time = end_of_work(stream->device, &work, engine, fmax(host_time, stream->time));
    append(stream, work);
}

static bool dropped(int waiter, Mark mark) {
    bool drop = mark.stream && waiter == settings.drop_waiter && mark.stream->role == settings.drop_signaller;
    counters.dropped_waits += drop;
    return drop;
}

static void reach(Mark mark) {
    run_until(mark);
    host_time = fmax(host_time, mark.time) + undrained;
    undrained = 0;
}

void wait_on_host(Stream *stream) { reach(end_of(stream)); }

void stand_in_synchronize_device(void) {
    wait_on_host(&null_streams[current->ordinal]);
    for (Stream *stream = streams; stream; stream = stream->next)
        if (stream->device == current) wait_on_host(stream);
}

static void retire(Stream **link) {
    Stream *stream = *link;
    *link = stream->next;
    stream->next = retired;
    retired = stream;
    counters.streams--, stream->device->objects--, streams_created--;
}

static void destroy_event(Event **link) {
    Event *event = *link;
    *link = event->next;
    counters.events--, event->device->objects--;
    free(event);
}

void destroy_streams_and_events(const Device *device) {
    wait_on_host(&null_streams[device->ordinal]);
    for (Stream **link = &streams; *link;)
        if ((*link)->device == device) wait_on_host(*link), retire(link);
        else link = &(*link)->next;
    for (Event **link = &events; *link;)
        if ((*link)->device == device) destroy_event(link);
        else link = &(*link)->next;
}

void reset_clock(void) {
    host_time = undrained = 0;
    forget_costs();
    for (Stream *stream = streams; stream; stream = stream->next) stream->time = 0;
    for (Event *event = events; event; event = event->next) event->mark.time = 0;
    for (int i = 0; i < MAX_DEVICES; i++) {
        null_streams[i].time = 0;
        for (int engine = 0; engine < ENGINES; engine++) devices[i].engine_free[engine] = 0;
    }
}

double latest_time(void) {
    double time = host_time;
    for (int i = 0; i < MAX_DEVICES; i++)
        for (int engine = 0; engine < ENGINES; engine++) time = fmax(time, devices[i].engine_free[engine]);
    return time;
}

Stream *stand_in_stream(Stream *handle) {
    if (!handle) {
        counters.null_stream_uses++;
        Stream *stream = &null_streams[current->ordinal];
        stream->device = current;
        stream->role = ROLE_NULL_STREAM;
        return stream;
    }
    Stream *stream = streams;
    while (stream && stream != handle) stream = stream->next;
    if (stream && stream->device == current) return stream;
    stand_in_violation(INVALID_HANDLE, "%p is not a stream of the current context", (void *)handle);
    return NULL;
}

static Event **link_to(const Event *event) {
    Event **link = &events;
    while (*link && *link != event) link = &(*link)->next;
    if (*link && event->device == current) return link;
    stand_in_violation(INVALID_HANDLE, "%p is not an event of the current context", (const void *)event);
    return NULL;
}

EXPORT int cuStreamCreate(Stream **handle, unsigned flags) {
    enum { NON_BLOCKING = 1 };
    ENTER(NEEDS_CONTEXT | ALLOCATES);
    if (flags != NON_BLOCKING) return stand_in_violation(INVALID_VALUE, "a blocking stream would wait for the null stream");
    Stream *stream = malloc(sizeof *stream);
    *stream = (Stream){.next = streams, .device = current, .role = ++streams_created};
    *handle = streams = stream;
    counters.streams++, current->objects++;
    return OK;
}

/* Streams run in a random order whatever their priority. */
EXPORT int cuStreamCreateWithPriority(Stream **handle, unsigned flags, int priority) {
    return (void)priority, cuStreamCreate(handle, flags);
}

EXPORT int cuStreamDestroy_v2(Stream *stream) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    if (!stream) return stand_in_violation(INVALID_HANDLE, "the null stream");
    if (!stand_in_stream(stream)) return INVALID_HANDLE;
    Stream **link = &streams;
    while (*link != stream) link = &(*link)->next;
    retire(link);
    return OK;
}

EXPORT int cuStreamSynchronize(Stream *handle) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    Stream *stream = stand_in_stream(handle);
    if (!stream) return INVALID_HANDLE;
    wait_on_host(stream);
    return current->faulted ? ILLEGAL_ADDRESS : OK;
}

EXPORT int cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    counters.device_syncs++;
    stand_in_synchronize_device();
    return OK;
}

EXPORT int cuStreamWaitEvent(Stream *handle, Event *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    Stream *stream = stand_in_stream(handle);
    if (!stream || !link_to(event)) return INVALID_HANDLE;
    if (flags) return stand_in_violation(INVALID_VALUE, "flags %u are not modelled", flags);
    if (dropped(stream->role, event->mark)) return OK;
    stream->time = fmax(stream->time, event->mark.time);
    append(stream, (Work){.after = event->mark});
    return OK;
}

EXPORT int cuEventCreate(Event **handle, unsigned flags) {
    enum { DISABLE_TIMING = 2 };
    ENTER(NEEDS_CONTEXT | ALLOCATES);
    Event *event = malloc(sizeof *event);
    *event = (Event){.next = events, .device = current, .timed = !(flags & DISABLE_TIMING)};
    *handle = events = event;
    counters.events++, current->objects++;
    return OK;
}

EXPORT int cuEventDestroy_v2(Event *event) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    Event **link = link_to(event);
    if (!link) return INVALID_HANDLE;
    destroy_event(link);
    return OK;
}

EXPORT int cuEventRecord(Event *event, Stream *handle) {
    ENTER(NEEDS_CONTEXT);
    Stream *stream = stand_in_stream(handle);
    if (!stream || !link_to(event)) return INVALID_HANDLE;
    event->mark = end_of(stream);
    event->mark.time = fmax(event->mark.time, host_time);
    event->refused = false;
    return OK;
}

EXPORT int cuEventSynchronize(Event *event) {
    ENTER(NEEDS_CONTEXT);
    if (!link_to(event)) return INVALID_HANDLE;
    if (!dropped(ROLE_HOST, event->mark)) reach(event->mark);
    return OK;
}

EXPORT int cuEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    ENTER(NEEDS_CONTEXT);
    const Event *both[] = {start, end};
    for (int i = 0; i < 2; i++) {
        if (!link_to(both[i])) return INVALID_HANDLE;
        if (!both[i]->timed || !both[i]->mark.stream) return stand_in_violation(INVALID_HANDLE, "an event has no time");
        if (both[i]->mark.stream->done < both[i]->mark.count) return NOT_READY;
    }
    *milliseconds = (float)(1e3 * (end->mark.time - start->mark.time));
    return OK;
}

EXPORT int cuEventQuery(Event *event) {
    ENTER(NEEDS_CONTEXT);
    if (!link_to(event)) return INVALID_HANDLE;
    if (!event->mark.stream || dropped(ROLE_HOST, event->mark)) return OK;
    /* Unfinished work is refused at least once, however short it is, so that one look never suffices. */
    bool first_look = !event->refused && event->mark.stream->done < event->mark.count && !settings.dry;
    if (first_look || host_time < event->mark.time) {
        event->refused = true;
        host_time = fmax(host_time, fmin(host_time + POLL_SECONDS, event->mark.time));
        return NOT_READY;
    }
    reach(event->mark);
    return OK;
}
