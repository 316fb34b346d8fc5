/* Device, pinned and registered memory, and copies between them.
 *
 * A device address points into a mapping without access rights, so the host faults on it; the bytes lie elsewhere.
 * New memory is all ones, which is NaN in every element type. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HOST = 1, DEVICE = 2 };

/* CUDA promises this alignment and no more. */
enum { ALIGNMENT = 256 };

static Block *blocks;

static char *map(size_t size, int rights) {
    char *start = mmap(NULL, size + 2 * ALIGNMENT, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) stand_in_violation(0, "the host cannot map %zu bytes", size), abort();
    start += ALIGNMENT;
    if (rights != PROT_NONE && !settings.dry) memset(start, 0xff, size);
    return start;
}

static void unmap(char *start, size_t size) { munmap(start - ALIGNMENT, size + 2 * ALIGNMENT); }

Block *overlapping(const void *address, size_t size) {
    const char *start = address;
    Block *block = blocks;
    while (block && !(start < block->start + block->size && block->start < start + size)) block = block->next;
    return block;
}

static void account(const Block *block, int sign) {
    double *bytes[] = {&counters.device_bytes, &counters.pinned_bytes, &counters.registered_bytes};
    *bytes[block->kind] += sign * (double)block->size;
    block->device->objects += sign;
    if (block->kind == DEVICE_MEMORY) block->device->used += (size_t)sign * block->size;
    if (counters.device_bytes > counters.peak_device_bytes) counters.peak_device_bytes = counters.device_bytes;
    if (counters.pinned_bytes > counters.peak_pinned_bytes) counters.peak_pinned_bytes = counters.pinned_bytes;
}

static char *add_block(MemoryKind kind, char *start, char *data, size_t size) {
    Block *block = malloc(sizeof *block);
    *block = (Block){.next = blocks, .kind = kind, .device = current, .start = start, .data = data, .size = size};
    account(blocks = block, 1);
    return start;
}

static int remove_block(MemoryKind kind, void *start) {
    Block **link = &blocks;
    while (*link && ((*link)->start != start || (*link)->kind != kind)) link = &(*link)->next;
    Block *block = *link;
    if (!block)
        return stand_in_violation(kind == REGISTERED_MEMORY ? NOT_REGISTERED : INVALID_VALUE,
                                  "%p is not live memory of this kind (given back twice?)", start);
    if (block->pending) return stand_in_violation(INVALID_VALUE, "queued work or MPI still uses %p", start);
    counters.device_syncs++;
    account(block, -1);
    if (kind != REGISTERED_MEMORY) unmap(block->data, block->size);
    if (kind == DEVICE_MEMORY) unmap(block->start, block->size);
    *link = block->next;
    free(block);
    return OK;
}

void destroy_memory(const Device *device) {
    for (Block *block = blocks, *next; block; block = next) {
        next = block->next;
        if (block->device == device) remove_block(block->kind, block->start);
    }
}

static size_t free_bytes(void) {
    size_t taken = current->used + current->kept;
    return settings.memory > taken ? (size_t)settings.memory - taken : 0;
}

EXPORT int cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER(NEEDS_CONTEXT);
    *available = settings.reported_free ? (size_t)settings.reported_free : free_bytes();
    *total = settings.reported_free > settings.memory ? (size_t)settings.reported_free : (size_t)settings.memory;
    return OK;
}

EXPORT int cuMemAlloc_v2(char **start, size_t size) {
    ENTER(NEEDS_CONTEXT | ALLOCATES);
    if (!size) return stand_in_violation(INVALID_VALUE, "0 bytes");
    if (size > free_bytes()) return OUT_OF_MEMORY;
    *start = add_block(DEVICE_MEMORY, map(size, PROT_NONE), map(size, PROT_READ | PROT_WRITE), size);
    return OK;
}

EXPORT int cuMemFree_v2(void *start) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    current->kept += (size_t)settings.kept;
    return remove_block(DEVICE_MEMORY, start);
}

EXPORT int cuMemHostAlloc(char **start, size_t size, unsigned flags) {
    enum { WRITE_COMBINED = 4 };
    ENTER(NEEDS_CONTEXT | ALLOCATES);
    if (!size) return stand_in_violation(INVALID_VALUE, "0 bytes");
    if (flags & WRITE_COMBINED) return stand_in_violation(INVALID_VALUE, "CPUs read write-combined memory very slowly");
    char *data = map(size, PROT_READ | PROT_WRITE);
    *start = add_block(PINNED_MEMORY, data, data, size);
    blocks->stages = !flags;
    return OK;
}

EXPORT int cuMemFreeHost(void *start) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    return remove_block(PINNED_MEMORY, start);
}

EXPORT int cuMemHostRegister_v2(char *start, size_t size, unsigned flags) {
    (void)flags;
    ENTER(NEEDS_CONTEXT | ALLOCATES);
    if (overlapping(start, size)) return ALREADY_REGISTERED;
    add_block(REGISTERED_MEMORY, start, start, size);
    return OK;
}

EXPORT int cuMemHostUnregister(void *start) {
    ENTER(NEEDS_CONTEXT | GIVES_BACK);
    return remove_block(REGISTERED_MEMORY, start);
}

EXPORT int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const void *address) {
    enum { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, RANGE_START = 11, RANGE_SIZE = 12 };
    ENTER(NEEDS_INIT);
    const Block *block = overlapping(address, 1);
    for (unsigned i = 0; i < count; i++) switch (attributes[i]) {
        case MEMORY_TYPE: *(unsigned *)values[i] = !block ? 0 : block->kind == DEVICE_MEMORY ? DEVICE : HOST; break;
        case DEVICE_ORDINAL: *(int *)values[i] = block ? block->device->ordinal : -2; break;
        case RANGE_START: *(char **)values[i] = block ? block->start : NULL; break;
        case RANGE_SIZE: *(size_t *)values[i] = block ? block->size : 0; break;
        default: return stand_in_violation(INVALID_VALUE, "attribute %d is not modelled", attributes[i]);
        }
    return OK;
}

int stand_in_region(Region *out, bool on_device, const void *address, size_t pitch, size_t width, size_t height) {
    const char *start = address;
    size_t span = width && height ? (height - 1) * pitch + width : 0;
    Block *block = overlapping(start, span ? span : 1);
    if (on_device != (block && block->kind == DEVICE_MEMORY))
        return stand_in_violation(INVALID_VALUE, "%p is not %s memory", address, on_device ? "device" : "host");
    if (block && (start < block->start || start + span > block->start + block->size))
        return stand_in_violation(INVALID_VALUE, "%zu bytes at %p leave the %zu bytes at %p", span, address, block->size,
                                  (void *)block->start);
    if (on_device && block->device != current)
        return stand_in_violation(INVALID_VALUE, "%p is on device %d, but device %d is current", address,
                                  block->device->ordinal, current->ordinal);
    *out = (Region){block, block ? block->data + (start - block->start) : (char *)start, pitch, width, height};
    return OK;
}

bool stand_in_is_pinned(const void *address) {
    const Block *block = overlapping(address, 1);
    return block && block->kind == PINNED_MEMORY;
}

/* Exact, since the columns of two blocks of one matrix interleave. */
bool stand_in_overlap(const Region *a, const Region *b) {
    if (a->block != b->block || !a->width || !a->height || !b->width || !b->height) return false;
    for (size_t j = 0; j < a->height; j++) {
        ptrdiff_t start = a->data + j * a->pitch - b->data, past = start - (ptrdiff_t)b->width;
        /* The first column of b that ends after this one starts. */
        size_t column = past < 0 ? 0 : b->pitch ? (size_t)past / b->pitch + 1 : b->height;
        if (column >= b->height) break;
        if ((ptrdiff_t)(column * b->pitch) < start + (ptrdiff_t)a->width) return true;
    }
    return false;
}

/* Counts the bytes of a host region that go up or down. The stand-in cannot see the host fill or empty a staging
 * buffer, so it charges that time when an upload is issued, and when the host learns that a download is done. */
void stand_in_cross_link(Work *work, const Region *host, bool up) {
    double bytes = (double)host->width * (double)host->height;
    *(up ? &counters.uploaded : &counters.downloaded) += bytes;
    if (host->block && host->block->stages) counters.staged += bytes;
    *(up ? &host_time : &work->draining) += staging_seconds(host);
}

static void run_copy(const Work *work) {
    const Region *to = &work->regions[0], *from = &work->regions[1];
    for (size_t j = 0; j < to->height; j++) memcpy(to->data + j * to->pitch, from->data + j * from->pitch, to->width);
}

typedef struct {
    size_t x, y;
    int type;
    char *host, *device;
    void *array;
    size_t pitch;
} Side;

typedef struct {
    Side from, to;
    size_t width, height;
} Copy2D;

static int side_region(Region *out, const Side *side, const Copy2D *copy) {
    if (side->type != HOST && side->type != DEVICE) return stand_in_violation(INVALID_VALUE, "memory type %d", side->type);
    const char *start = (side->type == HOST ? side->host : side->device) + side->y * side->pitch + side->x;
    return stand_in_region(out, side->type == DEVICE, start, side->pitch, copy->width, copy->height);
}

static int enqueue_copy(const Copy2D *copy, Stream *handle) {
    Stream *stream = stand_in_stream(handle);
    Work work = {.run = run_copy};
    if (!stream) return INVALID_HANDLE;
    if (side_region(&work.regions[0], &copy->to, copy) || side_region(&work.regions[1], &copy->from, copy))
        return INVALID_VALUE;
    copy_was_queued = true;
    if (copy->from.type == copy->to.type) {
        if (stand_in_overlap(&work.regions[0], &work.regions[1]))
            return stand_in_violation(INVALID_VALUE, "source and destination overlap");
        counters.device_copied += (double)copy->width * (double)copy->height;
        stand_in_enqueue(stream, work, DEVICE_COPY_ENGINE);
        return OK;
    }
    bool up = copy->to.type == DEVICE;
    const Region *host = &work.regions[up];
    stand_in_cross_link(&work, host, up);
    stand_in_enqueue(stream, work, up ? UPLOAD_ENGINE : DOWNLOAD_ENGINE);
    if (!host->block) {
        *(settings.coherent ? &counters.coherent_copies : &counters.pageable_copies) += 1;
        if (!settings.coherent) wait_on_host(stream);
    }
    return OK;
}

EXPORT int cuMemcpy2DAsync_v2(const Copy2D *copy, Stream *stream) {
    ENTER(NEEDS_CONTEXT);
    const size_t pitches[] = {copy->from.pitch, copy->to.pitch};
    for (int i = 0; i < 2; i++)
        if (pitches[i] < copy->width || pitches[i] > settings.max_pitch)
            return stand_in_violation(INVALID_VALUE, "pitch %zu with width %zu", pitches[i], copy->width);
    if (copy->from.type == HOST && copy->to.type == HOST)
        return stand_in_violation(INVALID_VALUE, "copies within host memory are not modelled");
    /* Within a device, CUDA may refuse any pitch that cuMemAllocPitch did not give. */
    if (copy->from.type == DEVICE && copy->to.type == DEVICE && settings.strict_pitch) return INVALID_VALUE;
    return enqueue_copy(copy, stream);
}

EXPORT int cuMemcpyHtoDAsync_v2(char *to, char *from, size_t size, Stream *stream) {
    ENTER(NEEDS_CONTEXT);
    return enqueue_copy(&(Copy2D){{.type = HOST, .host = from}, {.type = DEVICE, .device = to}, size, 1}, stream);
}

EXPORT int cuMemcpyDtoHAsync_v2(char *to, char *from, size_t size, Stream *stream) {
    ENTER(NEEDS_CONTEXT);
    return enqueue_copy(&(Copy2D){{.type = DEVICE, .device = from}, {.type = HOST, .host = to}, size, 1}, stream);
}

EXPORT int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t size, Stream *stream) {
    ENTER(NEEDS_CONTEXT);
    return enqueue_copy(&(Copy2D){{.type = DEVICE, .device = from}, {.type = DEVICE, .device = to}, size, 1}, stream);
}
