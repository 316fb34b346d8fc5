#!/bin/bash
# The kernels on processors that this machine is not, in an emulator: Haswell has no AVX-512, and Nehalem has no AVX
# or FMA. The kernels take other paths there, and round differently.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
export LAUNCH_SECONDS=900

for processor in Haswell Nehalem; do
    emulated=(COGEMM_KERNEL=builtin qemu-x86_64 -cpu "$processor" "$programs/compare")
    promise "results are ScaLAPACK's on $processor"
    succeeds launch 1 "${emulated[@]}" 1 400
    promise "residuals and flags are as good as ScaLAPACK's on $processor"
    succeeds launch 1 "${emulated[@]}" 2 100 accuracy
done

promise 'one rank without FMA among four spoils no residual'
# shellcheck disable=SC2016 # The rank's own shell expands these.
succeeds launch 4 sh -c '[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" != 1 ] || set -- qemu-x86_64 -cpu Nehalem "$@"; exec "$@"' \
    sh "$programs/compare" 3 200 accuracy
prints '^[1-9][0-9]+ calls on rank 0 agree'
