/* The MPI calls of cogemm and the BLACS that communicate. The others, such as MPI_Pack, count as a rank's own work. */
#include <mpi.h>

#include "slow.h"

#define WRAP(blocks, name, parameters, arguments) \
    int MPI_##name parameters {                   \
        slow_enter_mpi(blocks);                   \
        const int code = PMPI_##name arguments;   \
        slow_leave_mpi();                         \
        return code;                              \
    }
#define BLOCKING(...) WRAP(true, __VA_ARGS__)
#define IMMEDIATE(...) WRAP(false, __VA_ARGS__)

#define ENVELOPE int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define MESSAGE data, count, type, peer, tag, comm

BLOCKING(Send, (const void *data, ENVELOPE), (MESSAGE))
BLOCKING(Rsend, (const void *data, ENVELOPE), (MESSAGE))
BLOCKING(Recv, (void *data, ENVELOPE, MPI_Status *status), (MESSAGE, status))
BLOCKING(Sendrecv,
         (const void *out, int out_count, MPI_Datatype out_type, int to, int out_tag, void *data, ENVELOPE,
          MPI_Status *status),
         (out, out_count, out_type, to, out_tag, MESSAGE, status))
IMMEDIATE(Isend, (const void *data, ENVELOPE, MPI_Request *request), (MESSAGE, request))
IMMEDIATE(Issend, (const void *data, ENVELOPE, MPI_Request *request), (MESSAGE, request))
IMMEDIATE(Irecv, (void *data, ENVELOPE, MPI_Request *request), (MESSAGE, request))

BLOCKING(Wait, (MPI_Request *request, MPI_Status *status), (request, status))
BLOCKING(Waitall, (int count, MPI_Request *requests, MPI_Status *statuses), (count, requests, statuses))
BLOCKING(Waitsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
         (count, requests, done, indices, statuses))
IMMEDIATE(Testall, (int count, MPI_Request *requests, int *done, MPI_Status *statuses),
          (count, requests, done, statuses))
IMMEDIATE(Testsome, (int count, MPI_Request *requests, int *done, int *indices, MPI_Status *statuses),
          (count, requests, done, indices, statuses))
IMMEDIATE(Request_get_status, (MPI_Request request, int *done, MPI_Status *status), (request, done, status))

BLOCKING(Barrier, (MPI_Comm comm), (comm))
BLOCKING(Bcast, (void *data, int count, MPI_Datatype type, int root, MPI_Comm comm), (data, count, type, root, comm))
BLOCKING(Reduce, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm),
         (out, in, count, type, op, root, comm))
BLOCKING(Allreduce, (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
         (out, in, count, type, op, comm))
BLOCKING(Allgather,
         (const void *out, int out_count, MPI_Datatype out_type, void *in, int count, MPI_Datatype type, MPI_Comm comm),
         (out, out_count, out_type, in, count, type, comm))

BLOCKING(Comm_dup, (MPI_Comm comm, MPI_Comm *made), (comm, made))
BLOCKING(Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm *made), (comm, group, made))
BLOCKING(Comm_split, (MPI_Comm comm, int colour, int key, MPI_Comm *made), (comm, colour, key, made))
BLOCKING(Comm_split_type, (MPI_Comm comm, int kind, int key, MPI_Info info, MPI_Comm *made),
         (comm, kind, key, info, made))
BLOCKING(Comm_free, (MPI_Comm *comm), (comm))
