# Sourced by the suites here. They start from an environment that says nothing about threads.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "${BASH_SOURCE[0]}")/../../capi/tests/dropin/common.bash"
unset "${!OMP_@}" OPENBLAS_NUM_THREADS MKL_NUM_THREADS BLIS_NUM_THREADS
export COGEMM_LOG=1 COGEMM_DEVICE=cpu OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
export host=$BUILD/tests/host
# An OpenBLAS that is older than the processor may choose narrower vectors, and would then be passed over.
if grep -qw avx512vl /proc/cpuinfo; then
    export OPENBLAS_CORETYPE=SkylakeX
fi
cpus=$(nproc)
if ((cpus < 2)); then
    echo "skipped: the tests of threads need two CPUs" >&2
    exit
fi

# guest NAME=VALUE...: one product on one rank.
guest() { succeeds launch 1 "$@" "$host/guest" 400; }

# cramped RANKS NAME=VALUE...: with any room, the product is exact or all ranks refuse it. With 24 MiB it is exact.
cramped() {
    for room in 'room=1 early' room=24 room=100; do
        # shellcheck disable=SC2086 # These are separate arguments.
        LAUNCH_SECONDS=60 succeeds launch "$@" "$host/guest" 400 $room
        case $room in
        *early) prints '^refused: .* rank [0-9] could not allocate' ;;
        *) prints '^exact' ;;
        esac
    done
}
