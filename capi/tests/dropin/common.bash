# Sourced by the suites here, which `make test` runs with BUILD and SCALAPACK_LIBS set.
# A suite works in a temporary folder, and stops at its first failure with that command's output.
set -eu -o pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../.." && pwd)
export root programs=${BUILD:?}/tests/dropin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset "${!COGEMM_@}"
# A spinning rank would starve its peer on a machine that has other work.
export OMPI_MCA_mpi_yield_when_idle=1

launch() { "$root/scripts/launch" "$@"; }

fail() {
    [ ! -e "$scratch/output" ] || tail -n 40 "$scratch/output" >&2
    echo "FAIL $promise: $*" >&2
    exit 1
}

# promise TEXT: names what the next commands test.
promise() {
    promise=$1
    echo "test: $promise"
}

succeeds() { "$@" >"$scratch/output" 2>&1 || fail "status $? from $*"; }

# The command must give up by itself: a hang or a crash does not count.
refuses() {
    local status=0
    "$@" >"$scratch/output" 2>&1 || status=$?
    case $status in 0 | 124 | 134 | 137 | 139) fail "status $status from $*" ;; esac
    never_prints 'Segmentation fault|panicked'
}

prints() { grep -qE -- "$1" "$scratch/output" || fail "the output lacks /$1/"; }
never_prints() { ! grep -qE -- "$1" "$scratch/output" || fail "the output has /$1/"; }

# With COGEMM_LOG=1, the line that shows that cogemm made a product.
export logged_product='^cogemm.*kernel'

# from_docs PAGE NAME: prints the code block that follows <!-- test: NAME --> in docs/PAGE.
from_docs() {
    awk -v mark="<!-- test: $2 -->" '
        $0 == mark { found = 1; next }
        found && /^```/ { if (inside) exit; inside = 1; next }
        inside { print; lines++ }
        END { exit !lines }' "$root/docs/$1"
}
