#!/bin/bash
# The drop-ins against ScaLAPACK's own routines, and on faulty calls.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"

for ranks in 1 2 3 4 6 7; do
    promise "results and error codes are ScaLAPACK's on $ranks ranks"
    succeeds launch "$ranks" "$programs/compare" "$ranks" $((ranks > 2 ? 400 : 2000))
    prints '^[1-9][0-9]+ calls on rank 0 agree'
done

promise 'a small budget changes no result'
succeeds launch 4 COGEMM_MAX_MEMORY=256K "$programs/compare" 8 400

flush=LD_PRELOAD=$programs/flush.so
promise 'flush-to-zero changes no result'
succeeds launch 2 "$flush" "$programs/compare" 10 1000

seed=0
while read -r -a words; do
    promise "residuals and flags are as good as ScaLAPACK's on ${words[0]} ranks ${words[*]:1}"
    succeeds launch "${words[@]}" "$programs/compare" $((seed += 1)) 200 accuracy
    prints '^[1-9][0-9]+ calls on rank 0 agree'
done <<RUNS
1 COGEMM_KERNEL=builtin COGEMM_THREADS=2
2 $flush
4 COGEMM_MAX_MEMORY=128K
4 $flush COGEMM_KERNEL=builtin
RUNS

promise 'calls that are handed back to ScaLAPACK arrive whole'
succeeds launch 2 COGEMM_SCALAPACK_BELOW=12 COGEMM_SUMMARY=1 "$programs/compare" 9 400
prints 'of p.potrf went to ScaLAPACK'

promise 'what ScaLAPACK accepts is accepted'
succeeds launch 2 "$programs/accepted"
prints 'PDPOTRF: CTXT of DESCA is -1, .*INFO = -602'
prints 'On entry to PDPOTRF parameter number +602'

promise 'a drop-in for 64-bit integers says that it is the wrong one'
refuses launch 2 LD_PRELOAD="$BUILD/lib/libcogemm_pblas_ilp64.so" "$programs/pdgemm"
prints 'PDGEMM: .* has 32-bit integers, but this routine takes 64-bit ones.* without _ilp64'

promise 'a Fortran program that is linked with the drop-in gets its product from cogemm'
succeeds launch 4 COGEMM_LOG=1 "$programs/pdgemm"
prints ': 0 wrong entries'
prints "$logged_product"

promise 'a product below the threshold goes to ScaLAPACK, and one at the threshold does not'
succeeds launch 2 COGEMM_LOG=1 COGEMM_SCALAPACK_BELOW=201 "$programs/pdgemm"
never_prints "$logged_product"
succeeds launch 2 COGEMM_LOG=1 COGEMM_SCALAPACK_BELOW=200 "$programs/pdgemm"
prints "$logged_product"

promise 'ranks with different thresholds do not hang'
# shellcheck disable=SC2016 # The rank's own shell expands these.
succeeds launch 2 sh -c 'COGEMM_SCALAPACK_BELOW=$((${OMPI_COMM_WORLD_RANK:-$PMI_RANK} * 500)) exec "$0"' "$programs/pdgemm"

promise 'a bad setting ends the job with one message'
refuses launch 3 COGEMM_MAX_MEMORY=100 "$programs/pdgemm"
[ "$(grep -c COGEMM_MAX_MEMORY output)" = 1 ] || fail 'not exactly one message'

promise 'the checking option finds a rank for which the call looks empty'
refuses launch 2 COGEMM_CHECK_ARGUMENTS=1 "$programs/misuse" empty-on-one-rank
prints 'PDGEMM: .*rank'

while read -r fault message; do
    promise "the fault $fault ends the job and is named"
    refuses launch 2 "$programs/misuse" "$fault"
    prints "$message"
done <<'FAULTS'
before-init PDGEMM: called before MPI_Init
after-finalize PDGEMM: called after MPI_Finalize
dead-grid CTXT of DESCA is 0, .*code -1002
short-lld LLD of DESCA is 3, but must be at least 8 .code -1011
wide-descriptor seems to pass 64-bit integers, but its ScaLAPACK has 32-bit ones
null-alpha ALPHA is a null pointer
null-array PDGEMM: .*null
copy-half-a-grid DESCB names a 1 x 2 grid on 1 ranks
copy-other-blocks the ranks that hold A disagree
copy-too-much PDGEMR2D: IA is 1, but the submatrix is larger than the matrix
FAULTS
