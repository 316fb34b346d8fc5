#!/bin/bash
# The build for an Open MPI 5 that lies outside the system's folders, as on a cluster.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
unset LD_LIBRARY_PATH

# The system's Open MPI 4 has the same soname, so without a run path it would be loaded instead.
promise "the command and the libraries keep the wrapper's run path"
for file in "$BUILD"/bin/cogemm "$BUILD"/lib/libcogemm.so; do
    succeeds ldd "$file"
    prints "libmpi\\.so.* => ${MPICC%/bin/*}/lib/"
done

promise 'the command runs on Open MPI 5, and checks a product'
launch 2 "$BUILD/bin/cogemm" doctor >output || true
prints 'running Open MPI v5'
prints '2 ranks on 1 node'
succeeds launch 3 "$BUILD/bin/cogemm" bench -m 200 -n 150 -k 100 --no-scalapack

promise 'cogemm run gives the products of an ordinary program to cogemm'
read -r -a scalapack <<<"$SCALAPACK_LIBS"
succeeds "$MPICC" "$root"/capi/tests/dropin/{named,support}.c -DROUTINE=pdgemm_ -o program "${scalapack[@]}"
succeeds launch 2 COGEMM_LOG=1 "$BUILD/bin/cogemm" run ./program
prints "$logged_product"
