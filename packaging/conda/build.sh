#!/bin/bash
set -eu
export LIBCLANG_PATH=$BUILD_PREFIX/lib
export BINDGEN_EXTRA_CLANG_ARGS=--sysroot=$CONDA_BUILD_SYSROOT
# conda's compilers set BUILD to the machine's triple, and its Rust names a target, which moves cargo's output.
unset CARGO_BUILD_TARGET
make install BUILD=build PREFIX="$PREFIX" MPICC="$PREFIX/bin/mpicc" INSTALL_PACKAGES=no CARGO_FLAGS="--frozen $CARGO_FLAGS"
