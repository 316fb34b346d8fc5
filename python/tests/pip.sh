#!/bin/bash
# The package as pip's users get it. Both builds share one folder of cargo's, so that the crates are compiled once.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/../../capi/tests/dropin/common.bash"
CARGO_TARGET_DIR=$(cd "$root" && realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR

mkdir source
(cd "$root" && git ls-files -z | xargs -0 cp -p --parents --target-directory "$scratch/source")
git -C source init -q
git -C source add .
git -C source -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test
from_docs python.md first >first.py

# installs FOLDER REQUIREMENT
installs() {
    succeeds "${PYTHON:?}" -m venv "$1"
    succeeds env -C source "$scratch/$1/bin/pip" install "$2"
    succeeds launch 2 "$1/bin/python" -m mpi4py first.py
    succeeds "$1/bin/pip" show --files cogemm
    for line in "Version: ${VERSION:?}" LICENSE-MIT LICENSE-APACHE py.typed _native.pyi _native.abi3.so; do prints "$line"; done
    never_prints 'libmpi|tests/'
}

promise 'pip install . gives a package that multiplies'
installs from-folder .

promise 'so does a git URL'
installs from-git "git+file://$scratch/source"
