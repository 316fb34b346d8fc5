#!/bin/bash
# ScaLAPACK's own testers, with the drop-ins preloaded. They exit with 0 whatever happens, so their
# output decides, and the loader's record shows whose routines they called.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
testers=$("$root/scripts/find-scalapack" testers)
cp "$testers"/{LU,INV,SEP}.dat "$testers"/PBLAS/P?BLAS3TST.dat .

# run TESTER ROUTINE...: each ROUTINE must come from a drop-in.
run() {
    rm -f bindings.*
    succeeds launch 4 LD_PRELOAD="$BUILD/lib/libcogemm_pxgemm.so:$BUILD/lib/libcogemm_redist.so" \
        LD_DEBUG=bindings LD_DEBUG_OUTPUT=bindings "$testers/$1"
    prints '[Ee]nd of [Tt]ests|END OF TESTS'
    never_prints 'ERROR|FAILED *$'
    for routine in "${@:2}"; do
        grep -qE "to [^ ]*libcogemm_(pxgemm|redist).* symbol .$routine'" bindings.* || fail "$routine was not ours"
    done
}

for type in s d c z; do
    promise "${type}pb3tst passes, with its error exits"
    run "PBLAS/${type}pb3tst" "p${type}gemm_" "p${type}geadd_"
    prints 'Error-exit tests completed'
    prints "P${type^}GEMM +16 +16 +0 +0"
    prints "P${type^}GEADD +16 +16 +0 +0"
done

for tester in xdlu xdinv; do
    promise "$tester passes, which makes one array A, B and C"
    run "$tester" pdgemm_
    prints ' [1-9][0-9]+ tests completed and passed'
    prints ' 0 tests completed and failed'
done

promise 'xdsep passes, whose eigensolvers copy between grids'
run xdsep pdgemm_ pdgemr2d_
prints ' [1-9][0-9]+ tests completed and passed'
prints ' 0 tests completed and failed'
