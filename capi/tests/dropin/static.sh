#!/bin/bash
# cogemm beside a static ScaLAPACK, whose link flags are in SCALAPACK_LIBS.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
here=$root/capi/tests/dropin
read -r -a scalapack <<<"$SCALAPACK_LIBS"
export PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig
compile() { succeeds "${MPICC:-mpicc}" "$here/support.c" "$@" "${scalapack[@]}" -o program; }
is_served() {
    succeeds launch 2 COGEMM_LOG=1 "$1"
    prints "$logged_product"
}

promise 'the tree installs'
succeeds make -C "$root" install PREFIX="$scratch/prefix"

promise 'cogemm run and doctor say that preloading cannot reach it'
compile "$here/named.c" -DROUTINE=pdgemm_
# One rank, since on more MKL's own pdgemm crashes under Open MPI.
succeeds launch 1 COGEMM_LOG=1 prefix/bin/cogemm run ./program
prints 'the drop-in will not be used'
never_prints "$logged_product"
refuses prefix/bin/cogemm doctor ./program
prints 'the program has p.gemm linked into it'

promise 'a link that lacks a routine of BLACS is told which flag to add'
read -r -a flags < <(pkg-config --libs cogemm)
compile "$here/named.c" -DROUTINE=cogemm_pdgemm "${flags[@]}"
refuses launch 2 ./program
prints 'add -Wl,-u,blacs_get_'

while read -r package routine more; do
    read -r -a flags <<<"$more $(pkg-config --libs "$package")"
    promise "the flags of $package give $routine to cogemm"
    compile "$here/named.c" -DROUTINE="$routine" "${flags[@]}"
    is_served ./program

    promise "so they do with cogemm's static libraries"
    compile "$here/named.c" -DROUTINE="$routine" -Wl,-Bstatic "${flags[@]}" -Wl,-Bdynamic
    is_served ./program
    succeeds readelf -d program
    never_prints 'libcogemm|scalapack'
    { prefix/bin/cogemm doctor ./program || true; } >output
    prints "taken +already.* ${routine%_}|calls cogemm itself"
done <<'WAYS'
cogemm-pxgemm pdgemm_
cogemm-cosma cosma_pdgemm -Wl,-u,blacs_get_
cogemm cogemm_pdgemm -Wl,-u,blacs_get_
WAYS

promise 'the CMake targets need no flag'
mkdir project
cp "$here"/{named.c,support.c,support.h} project
cat >project/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.16)
project(example C)
find_package(cogemm REQUIRED)
foreach(way "pxgemm;pdgemm_" "pxgemm_static;pdgemm_" "cosma;cosma_pdgemm" "cogemm;cogemm_pdgemm")
  list(POP_FRONT way target routine)
  add_executable(with_${target} named.c support.c)
  target_compile_definitions(with_${target} PRIVATE ROUTINE=${routine})
  target_link_libraries(with_${target} cogemm::${target} ${SCALAPACK} MPI::MPI_C)
endforeach()
CMAKE
succeeds cmake -S project -B project/out -DCMAKE_PREFIX_PATH="$scratch/prefix" -DSCALAPACK="$SCALAPACK_LIBS"
succeeds env MAKEFLAGS= cmake --build project/out
for program in project/out/with_*; do is_served "$program"; done
