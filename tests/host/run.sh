#!/bin/bash
# cogemm as a guest: in an OpenMP host, beside each kind of BLAS, among threads and forks, and with little memory.
# shellcheck source=tests/host/common.bash
. "$(dirname "$0")/common.bash"
openblas=libopenblas.so.0

promise "workers get all the rank's CPUs, though OpenMP has bound the caller to one"
for kernel in builtin blas; do
    guest OMP_PROC_BIND=true OMP_PLACES=threads COGEMM_KERNEL=$kernel
    prints "exact; $cpus workers on $cpus CPUs"
done

promise 'ranks that share their CPUs divide them'
succeeds launch 2 "$host/guest" 100
prints "on $((cpus / 2)) thread"

promise "the BLAS's own variable counts first, and that of another BLAS last"
guest LD_PRELOAD=$openblas OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=2
prints 'OpenBLAS .* on 1 thread'
guest MKL_NUM_THREADS=1
prints 'faer.* on 1 thread'
guest LD_PRELOAD=$openblas MKL_NUM_THREADS=1 OMP_NUM_THREADS=2
prints 'OpenBLAS .* on 2 thread'
prints 'exact; 0 workers'

promise "Slurm's list gives this node's ranks, among which the CPUs are divided"
for node_and_threads in "1 1" "2 $cpus"; do
    read -r node threads <<<"$node_and_threads"
    succeeds launch 1 env -u OMPI_COMM_WORLD_LOCAL_SIZE -u MPI_LOCALNRANKS \
        SLURM_STEP_TASKS_PER_NODE='4096(x2),1' SLURM_NODEID="$node" "$host/guest" 100
    prints "on $threads thread"
done

promise "a BLAS that was opened with RTLD_LOCAL is found, and is held to fewer threads than the host's"
succeeds launch 1 OMP_NUM_THREADS=2 COGEMM_THREADS=1 "$host/guest" 400 local=$openblas
prints 'kernel OpenBLAS'

promise "OpenBLAS's count is not raised: workers make up for it"
guest LD_PRELOAD=$openblas OPENBLAS_NUM_THREADS=1 COGEMM_THREADS=3
prints 'exact; 3 workers on .* 0 other threads'

while read -r blas host_threads threads expected; do
    promise "$blas with $host_threads threads, asked for $threads, runs $expected"
    guest LD_PRELOAD="$host/$blas.so" BACKEND="$host/OPENMP_OPENBLAS.so" OMP_NUM_THREADS="$host_threads" \
        COGEMM_THREADS="$threads"
    prints "$expected"
    never_prints latched
done <<'CASES'
OPENMP_OPENBLAS 4 2 2 wide, from one thread
OPENMP_OPENBLAS 2 3 1 wide, from several threads
AOCL 4 2 2 wide, from one thread
AOCL 2 3 1 wide, from several threads
LOCKED_OPENBLAS 2 2 1 wide, from several threads
UNLOCKED_OPENBLAS 2 2 built-in
FLEXIBLAS 4 2 2 wide, from one thread
CASES
promise 'FlexiBLAS goes by its own name'
prints 'kernel FlexiBLAS'

promise 'OpenBLAS gets no more callers than it was built for, from one context or from several'
guest LD_PRELOAD="$host/SMALL_OPENBLAS.so" COGEMM_THREADS=8
prints '1 wide, from several threads'
succeeds env LD_PRELOAD="$host/SMALL_OPENBLAS.so" COGEMM_THREADS=1 "$BUILD/bin/cogemm" bench -m 64 --ranks 6 \
    --plan 2x3x1 --no-scalapack
prints '1 wide, from several threads'

if grep -qw avx2 /proc/cpuinfo; then
    promise 'an OpenBLAS with narrower vectors than the processor has is used only if it is asked for'
    guest LD_PRELOAD=$openblas OPENBLAS_CORETYPE=Sandybridge
    prints 'kernel built-in'
    guest LD_PRELOAD=$openblas OPENBLAS_CORETYPE=Sandybridge COGEMM_KERNEL=blas
    prints 'kernel OpenBLAS'
fi

promise 'all grids share one pool of workers, which release and finalize end'
succeeds launch 1 COGEMM_LOG=0 COGEMM_KERNEL=builtin COGEMM_THREADS=4 "$host/pool" grids

for kernel in builtin blas; do
    on_workers=(COGEMM_LOG=0 "COGEMM_KERNEL=$kernel" OPENBLAS_NUM_THREADS=1 COGEMM_THREADS=4)
    promise "workers run the $kernel kernel in the caller's floating-point mode"
    succeeds launch 1 "${on_workers[@]}" "$host/pool" modes

    promise "a child of fork computes with the $kernel kernel after its parent's workers have"
    succeeds launch 1 "${on_workers[@]}" "$host/fork"
    prints 'children ended with 0'

    promise "a thread with a stack of 128 KiB can call every routine on the $kernel kernel"
    succeeds launch 2 COGEMM_LOG=0 COGEMM_KERNEL=$kernel COGEMM_THREADS=1 "$host/stack" 128
    succeeds launch 1 COGEMM_LOG=0 COGEMM_KERNEL=$kernel COGEMM_THREADS=2 "$host/stack" 128
done

promise "the library does not make the host's stacks executable"
succeeds readelf -lW "$BUILD/lib/libcogemm.so"
prints 'GNU_STACK.* RW '

promise 'a child of fork finds no lock held by a thread that it lacks'
succeeds launch 1 COGEMM_LOG=0 COGEMM_KERNEL=builtin COGEMM_THREADS=2 "$host/fork" busy
prints 'children ended with 0'

promise 'a child of fork is told that it cannot reach other ranks, and its parent goes on'
succeeds launch 2 COGEMM_LOG=0 COGEMM_THREADS=1 "$host/fork"
prints 'child of fork, which cannot reach the other 1 rank'
prints 'children ended with 1'

promise 'small calls work without memory in which to store their steps'
succeeds launch 1 COGEMM_LOG=0 "$host/scripts"

promise 'every kind of call works with little address space'
for order_and_room in '1500 170' '700 16'; do
    # shellcheck disable=SC2086 # These are separate arguments.
    succeeds launch 2 COGEMM_LOG=0 OPENBLAS_NUM_THREADS=1 "$host/cramped" $order_and_room
done

promise 'threads may release while others multiply'
LAUNCH_SECONDS=60 succeeds launch 2 COGEMM_LOG=0 COGEMM_THREADS=1 "$host/release"

for kernel in builtin blas; do
    promise "little address space on one rank neither ends nor hangs the $kernel kernel"
    cramped 2 OMP_NUM_THREADS=1 COGEMM_THREADS=2 COGEMM_KERNEL=$kernel LD_PRELOAD=$openblas
done
