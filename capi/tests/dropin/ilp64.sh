#!/bin/bash
# The drop-ins for 64-bit integers against MKL's ILP64 ScaLAPACK. `make test-ilp64` runs this.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
programs=$BUILD/tests/ilp64

for ranks in 1 2 4 6; do
    promise "results and error codes are MKL's on $ranks ranks"
    succeeds launch "$ranks" "$programs/compare" "$ranks" 1000
    prints '^[1-9][0-9]+ calls on rank 0 agree'
done

promise 'small calls can be handed back to MKL'
succeeds launch 2 COGEMM_SCALAPACK_BELOW=12 "$programs/compare" 9 400

promise 'a preloaded drop-in takes over'
succeeds launch 2 COGEMM_LOG=1 LD_PRELOAD="$BUILD/lib/libcogemm_pblas_ilp64.so" "$programs/misuse" none
prints "$logged_product"

promise 'a drop-in for 32-bit integers says that it is the wrong one'
refuses launch 2 LD_PRELOAD="$BUILD/lib/libcogemm_pblas.so" "$programs/misuse" none
prints 'PDGEMM: .* has 64-bit integers, but this routine takes 32-bit ones.* with _ilp64'
