/* lifetime SCENARIO: makes and ends the drop-in's state in an awkward order, and checks through
 * MPI's profiling interface and the allocator that all of it comes back. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

void cogemm_release(void), cogemm_finalize(void), cogemm_release_(void), cogemm_finalize_(void);
Gemm cogemm_pdgemm;

static int communicators, communicators_made;

static int made(int status, const MPI_Comm *comm)
{
    communicators += *comm != MPI_COMM_NULL;
    communicators_made += *comm != MPI_COMM_NULL;
    return status;
}

int MPI_Comm_dup(MPI_Comm old, MPI_Comm *new) { return made(PMPI_Comm_dup(old, new), new); }
int MPI_Comm_create(MPI_Comm old, MPI_Group group, MPI_Comm *new) { return made(PMPI_Comm_create(old, group, new), new); }
int MPI_Comm_split(MPI_Comm old, int colour, int key, MPI_Comm *new) { return made(PMPI_Comm_split(old, colour, key, new), new); }
int MPI_Comm_split_type(MPI_Comm old, int type, int key, MPI_Info info, MPI_Comm *new)
{
    return made(PMPI_Comm_split_type(old, type, key, info, new), new);
}
int MPI_Comm_free(MPI_Comm *comm)
{
    communicators--;
    return PMPI_Comm_free(comm);
}

static long heap_kib(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (long)((heap.uordblks + heap.hblkhd) >> 10);
}

static long resident_kib(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    DEMAND(file && fscanf(file, "%*d %ld", &pages) == 1, "cannot read /proc/self/statm");
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) >> 10);
}

static int world_grid(void) { return row_grid(0, world_ranks); }
static void product(int grid) { checked_product(pdgemm_, grid, 24); }

static void finalize_may_come_first_twice_and_before_a_product(void)
{
    cogemm_finalize();
    cogemm_release();
    start_mpi();
    cogemm_finalize();
    int grid = world_grid(), of_blacs = communicators;
    for (int round = 0; round < 3; round++) {
        product(grid);
        DEMAND(communicators > of_blacs, "the product made no communicator");
        round ? cogemm_finalize() : cogemm_finalize_();
        DEMAND(communicators == of_blacs, "finalize left %d communicators", communicators - of_blacs);
        cogemm_finalize();
        cogemm_release_();
    }
    product(grid);
    Cblacs_exit(0);
    DEMAND(communicators == 0, "blacs_exit left %d communicators", communicators);
}

static void mpi_finalize_ends_what_is_left(void)
{
    start_mpi();
    int grid = world_grid(), of_blacs = communicators;
    product(grid);
    MPI_Finalize();
    DEMAND(communicators == of_blacs, "MPI_Finalize left %d communicators", communicators - of_blacs);
    cogemm_release();
    cogemm_finalize();
}

static void the_libraries_share_one_state(void)
{
    start_mpi();
    int grid = world_grid(), n = 9, one = 1;
    checked_product(cogemm_pdgemm, grid, n);
    int before = communicators_made;
    product(grid);
    Square a = square(grid, n), b = square(grid, n);
    pdgemr2d_(&n, &n, a.data, &one, &one, a.desc, b.data, &one, &one, b.desc, &grid);
    DEMAND(communicators_made == before, "another library made a context of its own");
    MPI_Finalize();
}

/* Each rank is in two grids, which form a ring, so no order of ending them is everybody's own. */
static void overlapping_grids_end_in_any_order(void)
{
    start_mpi();
    for (int ending = 0; ending < 3; ending++) {
        int grids[world_ranks], before = communicators;
        for (int i = 0; i < world_ranks; i++)
            grids[i] = row_grid(i, 2);
        for (int i = world_ranks; i--;)
            product(grids[i]);
        if (ending == 0) {
            cogemm_finalize();
            for (int i = 0; i < world_ranks; i++)
                product(grids[i]);
        }
        if (ending == 2)
            break;
        Cblacs_gridexit(grids[world_rank]);
        Cblacs_gridexit(grids[(world_rank + world_ranks - 1) % world_ranks]);
        DEMAND(communicators == before, "%d communicators outlived their grids", communicators - before);
    }
    MPI_Finalize();
}

static void a_reused_handle_finds_no_stale_state(void)
{
    start_mpi();
    for (int round = 0; round < 4 * world_ranks; round++) {
        int grid;
        if (round % 2) {
            Cblacs_get(-1, 0, &grid);
            Cblacs_gridinit(&grid, "C", world_ranks, 1);
        } else {
            grid = row_grid(round / 2, 1 + round / 2 % world_ranks);
        }
        product(grid);
        if (grid >= 0)
            Cblacs_gridexit(grid);
    }
    MPI_Finalize();
}

static void release_is_local(void)
{
    start_mpi();
    int grid = world_grid();
    for (int round = 0; round < 2 * world_ranks; round++) {
        checked_product(pdgemm_, grid, round % 2 ? 500 : 24);
        if (world_rank == round / 2)
            cogemm_release();
    }
    MPI_Finalize();
}

/* Returns how much memory a product left with the library, beyond what the BLAS and MPI keep. */
static long warm_up(int grid, int n)
{
    /* A fixed threshold makes malloc give this program's own matrices back. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    checked_product(pdgemm_, grid, n);
    cogemm_finalize();
    long before = resident_kib();
    checked_product(pdgemm_, grid, n);
    return resident_kib() - before;
}

static void release_gives_memory_back_to_the_system(void)
{
    start_mpi();
    long held = warm_up(world_grid(), 1500), before = resident_kib();
    DEMAND(held > 1024, "the product kept only %ld KiB, which shows nothing", held);
    cogemm_release();
    long returned = before - resident_kib();
    DEMAND(returned > held - 512, "release returned %ld of %ld KiB", returned, held);
    MPI_Finalize();
}

static void idle_grids_do_not_each_keep_a_pool(void)
{
    start_mpi();
    long held = warm_up(world_grid(), 1500), before = resident_kib();
    DEMAND(held > 4096, "the product kept only %ld KiB, which shows nothing", held);
    for (int i = 0; i < 3; i++)
        checked_product(pdgemm_, world_grid(), 1500);
    long grown = resident_kib() - before;
    DEMAND(grown < held, "three more grids took %ld KiB, and one takes %ld", grown, held);
    MPI_Finalize();
}

static void a_small_call_on_another_grid_takes_no_pool_away(void)
{
    start_mpi();
    long held = warm_up(world_grid(), 1500), before = resident_kib();
    checked_product(pdgemm_, world_grid(), 100);
    DEMAND(before - resident_kib() < held / 2, "%ld of %ld KiB went", before - resident_kib(), held);
    MPI_Finalize();
}

static void ten_thousand_grids_leak_nothing(void)
{
    long heap = 0, resident = 0;
    start_mpi();
    for (int cycle = -200; cycle < 10000; cycle++) {
        if (cycle == 0)
            heap = heap_kib(), resident = resident_kib();
        int grid = world_grid();
        product(grid);
        Cblacs_gridexit(grid);
    }
    DEMAND(communicators == 0, "%d communicators leaked", communicators);
    /* The smallest block that malloc makes would add 312 KiB. */
    DEMAND(heap_kib() - heap < 200, "the heap grew by %ld KiB", heap_kib() - heap);
    DEMAND(resident_kib() - resident < 4096, "resident memory grew by %ld KiB", resident_kib() - resident);
    MPI_Finalize();
}

static void no_product_is_made(void)
{
    start_mpi();
    MPI_Finalize();
}

#define SCENARIO(name) {#name, name}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(finalize_may_come_first_twice_and_before_a_product),
        SCENARIO(mpi_finalize_ends_what_is_left),
        SCENARIO(the_libraries_share_one_state),
        SCENARIO(overlapping_grids_end_in_any_order),
        SCENARIO(a_reused_handle_finds_no_stale_state),
        SCENARIO(release_is_local),
        SCENARIO(release_gives_memory_back_to_the_system),
        SCENARIO(idle_grids_do_not_each_keep_a_pool),
        SCENARIO(a_small_call_on_another_grid_takes_no_pool_away),
        SCENARIO(ten_thousand_grids_leak_nothing),
        SCENARIO(no_product_is_made),
    };
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (!strcmp(argv[1], scenarios[i].name)) {
            scenarios[i].run();
            return 0;
        }
    give_up(__FILE__, __LINE__, "no such scenario");
}
