#!/bin/bash
# Installs through a staging folder, as a packager does, and uses the result as the manual says.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"
export PREFIX=$scratch/prefix
export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig
here=$root/capi/tests/dropin
read -r -a scalapack <<<"$SCALAPACK_LIBS"

# The manual's commands name the plain wrappers and -lscalapack.
mkdir tools
# shellcheck disable=SC2016 # The wrapper expands these.
for pair in "mpicc ${MPICC:-mpicc}" "mpif90 ${MPIFC:-mpif90}"; do
    printf '#!/bin/bash\nexec %s "${@/#-lscalapack/%s}"\n' "$(command -v "${pair#* }")" "$SCALAPACK_LIBS" >"tools/${pair% *}"
done
# shellcheck disable=SC2016
printf '#!/bin/bash\nexec %q "$2" "${@:3}"\n' "$root/scripts/launch" >tools/mpirun
chmod +x tools/*
run_docs() {
    from_docs "$1" "$2" >commands || fail "docs/$1 has no block $2"
    succeeds env PATH="$scratch/tools:$PATH" MPIEXEC="$(command -v "${MPIEXEC:-mpiexec}")" bash -eu commands
}

promise 'set-up names the packages that it may not install'
refuses env INSTALL_PACKAGES=no MPICC=mpicc MPIEXEC=absent "$root/scripts/setup" build
prints 'apt-get install libopenmpi-dev openmpi-bin$'

promise 'make demo checks a product and prints its speed'
succeeds make -C "$root" demo DEMO_SIZE=300 DEMO_RANKS=3
prints 'GFLOP/s'

promise 'DESTDIR takes every file, and none names the staging folder or the checkout'
succeeds make -C "$root" install PREFIX="$PREFIX" DESTDIR="$scratch/stage"
[ ! -e "$PREFIX" ] || fail 'something was written outside DESTDIR'
mv "stage$PREFIX" "$PREFIX"
! grep -rF -e "$root" -e "$scratch/stage" "$PREFIX"/lib/{pkgconfig,cmake} "$PREFIX/include" || fail 'a path leaked'
succeeds readelf -d "$PREFIX"/lib/*.so "$PREFIX/bin/cogemm"
never_prints "$root"
[ -z "$(find -L "$PREFIX" -type l)" ] || fail 'a link dangles'
succeeds ls "$PREFIX"/include/cogemm.{h,mod} "$PREFIX"/include/cogemm.[fF]90

listed() { sed 's/#.*//' "$@" | tr -s ' \n' '\n' | sed '/^$/d' | LC_ALL=C sort; }
defined() { nm --defined-only --extern-only --format=posix "$@" | awk 'NF > 2 { print $1 }' | LC_ALL=C sort; }
for name in cogemm pxgemm redist cosma; do
    library=libcogemm_$name
    library=${library%_cogemm}
    promise "$library has a soname, and exports exactly its list, shared and static"
    succeeds readelf -d "$PREFIX/lib/$library.so"
    prints "soname: .$library\\.so\\.0"
    never_prints 'scalapack|blas|gfortran|cuda'
    succeeds diff <(listed "$root/capi/exports/$name"*.txt) <(defined -D "$PREFIX/lib/$library.so")
    succeeds diff <(listed "$root/capi/exports/$name"*.txt) <(defined "$PREFIX/lib/$library.a")
done

promise 'libcogemm overrides nothing, and loads without ScaLAPACK'
! defined -D "$PREFIX/lib/libcogemm.so" | grep -v '^cogemm_' || fail 'a name lacks the prefix'
succeeds python3 -c "import ctypes; ctypes.CDLL('$PREFIX/lib/libcogemm.so').cogemm_finalize()"

promise 'the installed command checks a product'
succeeds launch 2 "$PREFIX/bin/cogemm" bench -m 200 -n 150 -k 100

cp "$root/fortran/pdgemm.f90" .
for way in preload link static; do
    promise "the manual's way to $way the drop-in works"
    [ "$way" != preload ] || succeeds tools/mpif90 pdgemm.f90 -o program -lscalapack
    COGEMM_LOG=1 run_docs drop-in.md "$way"
    prints ': 0 wrong entries'
    prints "$logged_product"
done
succeeds readelf -d program
never_prints libcogemm

promise 'the summary names a drop-in that was linked after ScaLAPACK'
read -r -a flags < <(pkg-config --libs cogemm-pxgemm)
succeeds tools/mpif90 pdgemm.f90 -o program "${scalapack[@]}" "${flags[@]}"
succeeds launch 2 COGEMM_SUMMARY=1 ./program
prints 'never called.*before ScaLAPACK'

promise 'the flags keep the drop-in under --as-needed, which loses it without them'
succeeds tools/mpicc -Wl,--as-needed "$here"/{solve,support}.c -o program -L"$PREFIX/lib" -lcogemm_pxgemm "${scalapack[@]}"
succeeds readelf -d program
never_prints libcogemm
succeeds tools/mpicc -Wl,--as-needed "$here"/{solve,support}.c -o program "${flags[@]}" "${scalapack[@]}"
succeeds launch 2 COGEMM_LOG=1 ./program
prints "$logged_product"

cat >uses_api.c <<'C'
#include <cogemm.h>
int main(void) { cogemm_finalize(); return 0; }
C
printf 'use cogemm\ncall cogemm_finalize()\nend\n' >uses_api.f90
promise 'pkg-config serves C and Fortran'
run_docs install.md pkg-config
succeeds ./from_c
succeeds ./from_fortran

promise 'the CMake package serves C and Fortran, shared and static, from a tree that has moved'
mv "$PREFIX" moved
mkdir project
cp uses_api.* pdgemm.f90 "$here"/{solve.c,support.c,support.h} project
{
    from_docs install.md cmake
    cat <<'CMAKE'
add_link_options(LINKER:--as-needed)
find_package(cogemm REQUIRED)
foreach(kind "" _static)
  add_executable(fortran${kind} uses_api.f90)
  target_link_libraries(fortran${kind} cogemm::cogemm${kind})
  add_executable(solve${kind} solve.c support.c)
  target_link_libraries(solve${kind} ${SCALAPACK} cogemm::pxgemm${kind} cogemm::redist${kind} cogemm::cosma${kind})
endforeach()
CMAKE
} >project/CMakeLists.txt
succeeds cmake -S project -B project/out -DCMAKE_PREFIX_PATH="$scratch/moved" -DSCALAPACK="$SCALAPACK_LIBS"
succeeds env MAKEFLAGS= cmake --build project/out --parallel 2
for program in from_c fortran fortran_static; do succeeds "project/out/$program"; done
for program in program solve solve_static; do
    succeeds launch 2 COGEMM_LOG=1 "project/out/$program"
    prints "$logged_product"
done
