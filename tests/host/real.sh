#!/bin/bash
# real.sh NAME LIBRARY: the threads of a real BLAS, which cogemm must call NAME.
# shellcheck source=tests/host/common.bash
. "$(dirname "$0")/common.bash"
name=$1 library=$2

promise "$name is held to one thread"
guest LD_PRELOAD="$library" OMP_NUM_THREADS=2 COGEMM_THREADS=1
prints "kernel $name"
prints 'exact; 0 workers on 0 CPUs, 0 other threads'

promise "$name does the work on its own threads if it has enough"
guest LD_PRELOAD="$library" OMP_NUM_THREADS=2
prints "kernel $name .* on 2 thread"
prints 'exact; 0 workers'

promise "workers stand in for the threads that $name lacks"
guest LD_PRELOAD="$library" OMP_NUM_THREADS=1 COGEMM_THREADS=2
prints 'exact; 2 workers on .* 0 other threads'

promise "$name gets the rank's CPUs when OpenMP binds threads"
guest LD_PRELOAD="$library" OMP_NUM_THREADS=2 OMP_PROC_BIND=true OMP_PLACES=threads
prints "exact; (2 workers on $cpus CPUs|0 workers on 0 CPUs, [1-9] other threads)"

promise "$name is found when it was opened with RTLD_LOCAL"
succeeds launch 1 "$host/guest" 400 local="$library"
prints "kernel $name"

promise "little address space neither ends nor hangs $name"
cramped 2 LD_PRELOAD="$library" OMP_NUM_THREADS=2
