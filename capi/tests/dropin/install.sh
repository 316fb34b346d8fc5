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

promise 'building needs no launcher, and set-up names the packages that it may not install'
succeeds env INSTALL_PACKAGES=no MPIEXEC=absent "$root/scripts/setup" build
refuses env INSTALL_PACKAGES=no MPICC=mpicc MPIEXEC=absent "$root/scripts/setup" launch
prints 'apt-get install openmpi-bin$'

promise "the run path is read from the flags of Open MPI's, MPICH's and Intel's wrappers"
cat >tools/wrapper <<'SH'
#!/bin/sh
echo 'cc -L/no -Wl,-rpath -Wl,/a -Wl,-rpath-link,/no -Xlinker -rpath -Xlinker "/b c" -Wl,-O2,-rpath=/d -lmpi'
SH
chmod +x tools/wrapper
succeeds env MPICC="$scratch/tools/wrapper" "$root/scripts/run-path" -Wl,-rpath,/e
prints '^/a:/b c:/d:/e$'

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
succeeds ls "$PREFIX"/include/cogemm.{h,hpp,mod} "$PREFIX"/include/cogemm.[fF]90

listed() { sed 's/#.*//' "$@" | tr -s ' \n' '\n' | sed '/^$/d' | LC_ALL=C sort; }
defined() { nm --defined-only --extern-only --format=posix "$@" | awk 'NF > 2 { print $1 }' | LC_ALL=C sort; }
drop_ins=("$BUILD"/lib/libcogemm_*.so)
drop_ins=("${drop_ins[@]##*/libcogemm_}")
drop_ins=("${drop_ins[@]%.so}")
for name in cogemm "${drop_ins[@]}"; do
    library=libcogemm_$name
    library=${library%_cogemm}
    name=${name%_ilp64}
    promise "$library has a soname, and exports exactly its list, shared and static"
    succeeds readelf -d "$PREFIX/lib/$library.so"
    prints "soname: .$library\\.so\\.0"
    never_prints 'NEEDED.*(scalapack|blas|gfortran|cuda)'
    succeeds diff <(listed "$root/capi/exports/$name"*.txt) <(defined -D "$PREFIX/lib/$library.so")
    succeeds diff <(listed "$root/capi/exports/$name"*.txt) <(defined "$PREFIX/lib/$library.a")
done

promise 'libcogemm overrides nothing, and loads without ScaLAPACK'
! defined -D "$PREFIX/lib/libcogemm.so" | grep -v '^cogemm_' || fail 'a name lacks the prefix'
succeeds python3 -c "import ctypes; ctypes.CDLL('$PREFIX/lib/libcogemm.so').cogemm_finalize()"

promise 'the installed command checks a product'
succeeds launch 2 "$PREFIX/bin/cogemm" bench -m 200 -n 150 -k 100

promise 'the recipes for conda and Spack name the version that they build'
version=$(pkg-config --modversion cogemm)
succeeds grep -F "version: \"$version\"" "$root/packaging/conda/recipe.yaml"
succeeds grep -rF --include=package.py "version(\"$version\")" "$root/packaging/spack"

cp "$root/examples/pdgemm.f90" .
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

promise 'each drop-in has flags that keep it under --as-needed'
for name in "${drop_ins[@]}"; do
    read -r -a flags < <(pkg-config --cflags --libs "cogemm-$name")
    succeeds tools/mpicc -Wl,--as-needed uses_api.c -o program "${flags[@]}" "${scalapack[@]}"
    succeeds readelf -d program
    # No ScaLAPACK calls COSMA's names, so a program that needs them names them.
    [ "$name" = cosma ] || prints "libcogemm_$name\\.so"
done

promise 'the CMake package serves C and Fortran, shared and static, and as COSMA, from a tree that has moved'
mv "$PREFIX" moved
mkdir project
cp uses_api.* pdgemm.f90 "$here"/{solve.c,named.c,support.c,support.h} project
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
  foreach(name ${DROP_INS})
    get_target_property(file cogemm::${name}${kind} IMPORTED_LOCATION)
    file(SIZE "${file}" size)
  endforeach()
endforeach()

# The rest asks for COSMA as CP2K's build does.
find_package(cosma QUIET)
if(cosma_DIR MATCHES cogemm)
  message(FATAL_ERROR "cogemm stood in for COSMA unasked")
endif()
set(cosma_DIR "${AS_COSMA}" CACHE PATH "" FORCE)
find_package(cosma 2.7 REQUIRED)
get_target_property(headers cosma::cosma INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(libraries cosma::cosma INTERFACE_LINK_LIBRARIES)
add_executable(for_cosma named.c support.c)
target_compile_definitions(for_cosma PRIVATE ROUTINE=cosma_pdgemm)
target_include_directories(for_cosma PRIVATE ${headers})
target_link_libraries(for_cosma cosma::cosma_prefixed_pxgemm cosma::cosma_pxgemm_cpp ${libraries} ${SCALAPACK})
CMAKE
} >project/CMakeLists.txt
succeeds cmake -S project -B project/out -DCMAKE_PREFIX_PATH="$scratch/moved" -DSCALAPACK="$SCALAPACK_LIBS" \
    -DDROP_INS="$(IFS=';' && echo "${drop_ins[*]}")" -DAS_COSMA="$scratch/moved/lib/cmake/cogemm/as-cosma"
succeeds env MAKEFLAGS= cmake --build project/out --parallel 2
for program in from_c fortran fortran_static; do succeeds "project/out/$program"; done
for program in program solve solve_static for_cosma; do
    succeeds launch 2 COGEMM_LOG=1 "project/out/$program"
    prints "$logged_product"
done

promise 'the CMake package serves a project that has only C++'
mkdir cpp
cp "$root/examples/tall.cpp" cpp
from_docs cpp.md cmake >cpp/CMakeLists.txt
succeeds cmake -S cpp -B cpp/out -DCMAKE_PREFIX_PATH="$scratch/moved"
succeeds env MAKEFLAGS= cmake --build cpp/out
succeeds launch 2 cpp/out/tall
