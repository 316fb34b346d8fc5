#!/bin/bash
# Calls that go back to ScaLAPACK keep the drop-ins' promises.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"

promise 'a call that is handed back may have overlapping operands'
succeeds launch 2 COGEMM_SCALAPACK_BELOW=41 COGEMM_SUMMARY=1 "$programs/handed_back"
for routine in gemm symm syrk syr2k trmm trsm sygst; do
    prints "of pd$routine went to ScaLAPACK"
done
