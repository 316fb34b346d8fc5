#!/bin/bash
# The build for MPICH works, and each build names a program of the other MPI family.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
mpich=$BUILD/mpich
under_mpich() { MPIEXEC=${MPICH_MPICC/mpicc/mpiexec} launch "$@"; }

promise 'the build for MPICH links to MPICH alone'
succeeds ldd "$mpich/lib/libcogemm_pxgemm.so" "$mpich/bin/cogemm"
prints libmpich
never_prints 'libmpi\.so'

promise 'under MPICH, two ranks agree with ScaLAPACK'
succeeds under_mpich 2 "$mpich/tests/dropin/compare" 1 400
succeeds under_mpich 2 COGEMM_LOG=1 "$mpich/tests/dropin/pdgemm"
prints '1 x 2 ranks: 0 wrong entries'
prints "$logged_product"
succeeds under_mpich 2 "$mpich/bin/cogemm" bench -m 200 -n 150 -k 100

promise 'under MPICH, the state ends as it should'
for scenario in finalize_may_come_first_twice_and_before_a_product mpi_finalize_ends_what_is_left \
    a_reused_handle_finds_no_stale_state; do
    succeeds under_mpich 2 "$mpich/tests/dropin/lifetime" "$scenario"
done

# If the main build is for MPICH too, there is no other family to try.
[[ $(ldd "$BUILD/lib/libcogemm.so") != *libmpich* ]] || exit 0

promise 'the build for Open MPI names a program that uses MPICH'
read -r -a scalapack < <(MPICC=$MPICH_MPICC "$root/scripts/find-scalapack" libs)
succeeds "${MPICH_MPICC/mpicc/mpif90}" "$root/examples/pdgemm.f90" -o program "${scalapack[@]}"
refuses under_mpich 2 LD_PRELOAD="$BUILD/lib/libcogemm_pxgemm.so" ./program
prints 'built for Open MPI, but the program uses MPICH'

promise "so it does when its own MPI would hide the program's"
refuses under_mpich 2 LD_PRELOAD="$BUILD/lib/libcogemm.so:$BUILD/lib/libcogemm_pxgemm.so" ./program
prints 'loading: .*built for Open MPI, but the program uses MPICH'

promise 'the build for MPICH names a program that uses Open MPI'
read -r -a scalapack <<<"$SCALAPACK_LIBS"
succeeds "${MPIFC:-mpif90}" "$root/examples/pdgemm.f90" -o program "${scalapack[@]}"
refuses launch 2 LD_PRELOAD="$mpich/lib/libcogemm_pxgemm.so" ./program
prints 'built for MPICH, but the program uses Open MPI'
