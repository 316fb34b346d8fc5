#!/bin/bash
# crate.sh CARGO_FLAGS...: the crate as cargo users get it, built with these flags.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
CARGO_TARGET_DIR=$(cd "$root" && realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
cargo=$root/scripts/cargo-mpi

promise 'cargo package makes a crate that builds'
# Cargo's own verification would compile every dependency once more.
succeeds "$cargo" package --package cogemm-kernels --package cogemm --locked --allow-dirty --no-verify --target-dir "$scratch"
mkdir crate
tar -xzf package/cogemm-[0-9]*.crate -C crate --strip-components=1
# The kernels are in no registry, so this tree's stand in for them.
succeeds "$cargo" build --manifest-path "$scratch/crate/Cargo.toml" \
    --config "patch.crates-io.cogemm-kernels.path='$root/kernels'" "$@"

promise 'cargo install --git gives a command that checks a product, with and without mpirun'
mkdir clone
cp -r "$root"/{Cargo.toml,Cargo.lock,README.md,LICENSE-*,src,capi,kernels,python} clone
for folder in tests benches examples docs; do [ ! -d "$root/$folder" ] || cp -r "$root/$folder" clone; done
git -C clone init -q
git -C clone add .
git -C clone -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test
succeeds "$cargo" install --git "file://$scratch/clone" --locked --root "$scratch/prefix" "$@"
succeeds prefix/bin/cogemm bench -m 200 -n 150 -k 100
succeeds launch 2 prefix/bin/cogemm bench -m 200 -n 150 -k 100
