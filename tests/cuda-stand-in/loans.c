/* Memory that MPI is sending or receiving. MPI knows nothing of streams, so no queued work may write what it sends, or
 * use what it receives, from the start of a transfer until MPI has reported its end. */
#include "stand_in.h"

#include <stdlib.h>

struct Loan {
    Loan *next;
    Region bytes;
    bool receives;
};

static Loan *loans;

static bool clashes(const Work *work, const void *with) {
    const Loan *loan = with;
    int written = work->call.type ? 2 : 0;
    for (int i = 0; i < 3; i++)
        if ((loan->receives || i == written) && stand_in_overlap(&work->regions[i], &loan->bytes)) return true;
    return false;
}

void check_against_loans(const Work *work) {
    for (const Loan *loan = loans; loan; loan = loan->next)
        if (clashes(work, loan))
            stand_in_violation(0, "it uses bytes that MPI is still %s", loan->receives ? "receiving" : "sending");
}

static void check_context(const Block *block) {
    if (block->kind == DEVICE_MEMORY && (current != block->device || !current->id))
        stand_in_violation(0, "MPI has a device address, but its context is not current");
}

Loan *stand_in_lend(const char *caller, void **address, size_t size, bool receives, bool takes_device_memory) {
    __attribute__((cleanup(stand_in_leave))) const int entry = stand_in_enter(caller, GIVES_BACK);
    Block *block = size ? overlapping(*address, 1) : NULL;
    bool on_device = block && block->kind == DEVICE_MEMORY;
    *(on_device ? &counters.mpi_device_pointers : &counters.mpi_host_pointers) += 1;
    if (!block) return NULL;
    if (on_device && !takes_device_memory) return stand_in_violation(0, "a plain MPI was given a device address"), NULL;
    check_context(block);
    Loan loan = {.next = loans, .receives = receives};
    if (stand_in_region(&loan.bytes, on_device, *address, size, size, 1)) return NULL;
    if (any_queued_work(clashes, &loan)) stand_in_violation(0, "queued work still uses these bytes");
    block->pending++;
    *address = loan.bytes.data;
    loans = malloc(sizeof loan);
    *loans = loan;
    return loans;
}

void stand_in_advance_loan(const char *caller, Loan *loan, bool has_ended) {
    __attribute__((cleanup(stand_in_leave))) const int entry = stand_in_enter(caller, GIVES_BACK);
    check_context(loan->bytes.block);
    if (!has_ended) return;
    Loan **link = &loans;
    while (*link != loan) link = &(*link)->next;
    *link = loan->next;
    loan->bytes.block->pending--;
    free(loan);
}
