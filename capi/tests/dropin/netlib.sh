#!/bin/bash
# ScaLAPACK's own testers, with the drop-ins preloaded. They exit with 0 whatever happens, so their
# output decides, and the loader's record shows whose routines they called. Each runs with gradual underflow, and
# again under flush-to-zero.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
testers=$("$root/scripts/find-scalapack" testers)
cp "$testers"/{LU,INV,SEP}.dat "$testers"/PBLAS/P?BLAS3TST.dat .

# run TESTER ROUTINE...: each ROUTINE must come from a drop-in.
run() {
    rm -f bindings.*
    succeeds launch 4 LD_PRELOAD="$(printf %s: "$BUILD"/lib/libcogemm_{pblas,cholesky,redist}.so)$flush" \
        LD_DEBUG=bindings LD_DEBUG_OUTPUT=bindings "$testers/$1"
    prints '[Ee]nd of [Tt]ests|END OF TESTS'
    never_prints 'ERROR|FAILED *$'
    for routine in "${@:2}"; do
        grep -qE "to [^ ]*libcogemm_(pblas|cholesky|redist).* symbol .$routine'" bindings.* || fail "$routine was not ours"
    done
}

for flush in '' "$programs/flush.so"; do
    for type in s d c z; do
        promise "${type}pb3tst passes, with its error exits${flush:+, under flush-to-zero}"
        routines=("p$type"{gemm,geadd,symm,syrk,syr2k,trmm,trsm})
        [[ $type = [sd] ]] || routines+=("p$type"{hemm,herk,her2k})
        run "PBLAS/${type}pb3tst" "${routines[@]/%/_}"
        prints 'Error-exit tests completed'
        for routine in "${routines[@]}"; do
            prints "${routine^^} +16 +[1-9][0-9]* +0 "
        done
    done

    while read -r -a words; do
        promise "${words[0]} passes with our ${words[*]:1}${flush:+, under flush-to-zero}"
        run "${words[@]}"
        prints ' [1-9][0-9]+ tests completed and passed'
        prints ' 0 tests completed and failed'
    done <<'TESTERS'
xdlu pdgemm_ pdtrsm_
xzlu pzgemm_ pztrsm_
xdinv pdgemm_ pdpotrf_ pdpotri_ pdtrtri_
xcinv pcgemm_ pcpotrf_ pcpotri_ pctrtri_
xdsep pdgemm_ pdgemr2d_
xdgsep pdpotrf_ pdsyngst_ pdtrsm_
TESTERS
done
