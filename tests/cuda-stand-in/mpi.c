/* A layer to preload over a real MPI, which makes it a GPU-aware one for the CUDA stand-in. See docs/stand-in.md.
 *
 * Only MPI_Isend and MPI_Irecv take device addresses; any other call faults on one. One thread at a time may call it. */
#include "stand_in.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { AWARE, MPICH_STYLE, SILENT, PLAIN, KINDS } Kind;

static Kind kind(void) {
    static const char *const names[KINDS] = {"aware", "mpich", "silent", "plain"};
    const char *name = getenv("MPI_STAND_IN");
    for (Kind kind = 0; kind < KINDS; kind++)
        if (!name || !strcmp(name, names[kind])) return kind;
    fprintf(stderr, "MPI stand-in: MPI_STAND_IN is '%s', and not aware, mpich, silent or plain\n", name);
    abort();
}

EXPORT int MPIX_Query_cuda_support(void) { return kind() == AWARE; }

EXPORT int MPIX_GPU_query_support(int gpu_type, int *is_supported) {
    enum { CUDA = 0 };
    *is_supported = gpu_type == CUDA && kind() <= MPICH_STYLE;
    return MPI_SUCCESS;
}

/* An open request on memory that CUDA knows. `slot` is where the present call has it, if anywhere. */
typedef struct Transfer {
    struct Transfer *next;
    MPI_Request request;
    const MPI_Request *slot;
    Loan *loan;
} Transfer;

static Transfer *transfers;

static Loan *lend(const char *caller, void **buffer, int count, MPI_Datatype type, bool receives) {
    MPI_Aint lowest, extent;
    PMPI_Type_get_extent(type, &lowest, &extent);
    return stand_in_lend(caller, buffer, (size_t)count * (size_t)extent, receives, kind() != PLAIN);
}

static int remember(Loan *loan, const MPI_Request *request, int status) {
    if (!loan) return status;
    if (status != MPI_SUCCESS) return stand_in_advance_loan("a refused transfer", loan, true), status;
    Transfer *transfer = malloc(sizeof *transfer);
    *transfer = (Transfer){.next = transfers, .request = *request, .loan = loan};
    transfers = transfer;
    return status;
}

EXPORT int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    void *bytes = (void *)buffer;
    Loan *loan = lend(__func__, &bytes, count, type, false);
    /* Sends that end at once may all get the same handle, but a synchronous one has its own. */
    return remember(loan, request, (loan ? PMPI_Issend : PMPI_Isend)(bytes, count, type, to, tag, comm, request));
}

EXPORT int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    Loan *loan = lend(__func__, &buffer, count, type, true);
    return remember(loan, request, PMPI_Irecv(buffer, count, type, from, tag, comm, request));
}

static void find_slots(int count, const MPI_Request *requests) {
    for (Transfer *transfer = transfers; transfer; transfer = transfer->next) {
        transfer->slot = NULL;
        for (int i = 0; i < count; i++)
            if (requests[i] == transfer->request) transfer->slot = &requests[i];
    }
}

static int advance(const char *caller, int status) {
    for (Transfer **link = &transfers, *transfer; (transfer = *link);) {
        bool has_ended = transfer->slot && *transfer->slot == MPI_REQUEST_NULL;
        stand_in_advance_loan(caller, transfer->loan, has_ended);
        if (has_ended) *link = transfer->next, free(transfer);
        else link = &transfer->next;
    }
    return status;
}

#define COMPLETES(name, count, parameters, ...)                                                                        \
    EXPORT int MPI_##name parameters {                                                                                 \
        find_slots(count, requests);                                                                                   \
        return advance(__func__, PMPI_##name(__VA_ARGS__));                                                            \
    }

COMPLETES(Wait, 1, (MPI_Request *requests, MPI_Status *status), requests, status)
COMPLETES(Test, 1, (MPI_Request *requests, int *flag, MPI_Status *status), requests, flag, status)
COMPLETES(Waitall, n, (int n, MPI_Request requests[], MPI_Status statuses[]), n, requests, statuses)
COMPLETES(Waitsome, n, (int n, MPI_Request requests[], int *ended, int which[], MPI_Status statuses[]), n, requests, ended,
          which, statuses)
COMPLETES(Testsome, n, (int n, MPI_Request requests[], int *ended, int which[], MPI_Status statuses[]), n, requests, ended,
          which, statuses)
