# For rattler-build. It builds the archive of `make dist`, so it fetches no crate. `make conda` runs both.
context:
  version: "0.2.0"
  number: 0

package:
  name: cogemm
  version: ${{ version }}

source:
  path: ${{ env.get("ARCHIVE", default="../../build/cogemm-" ~ version ~ ".tar.gz") }}

build:
  number: ${{ number }}
  string: mpi_${{ mpi }}_h${{ hash }}_${{ number }}
  skip: not linux
  script:
    file: build.sh
    env:
      CARGO_FLAGS: ${{ env.get("CARGO_FLAGS", default="") }}

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ compiler("rust") }}
    - ${{ stdlib("c") }}
    - clang
    - libclang
    - make
  host:
    - ${{ mpi }}
  run:
    - ${{ mpi }}
  run_exports:
    - cogemm >=${{ version }} mpi_${{ mpi }}_*

tests:
  - package_contents:
      bin: [cogemm]
      include: [cogemm.h, cogemm.mod]
      lib: [cogemm, cogemm_pxgemm, cogemm_cosma]
  - script:
      env:
        OMPI_ALLOW_RUN_AS_ROOT: "1"
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
        PRTE_MCA_rmaps_default_mapping_policy: ":oversubscribe"
      content:
        - timeout 300 mpiexec -n 2 cogemm bench -m 200 -n 150 -k 100 --no-scalapack
        - cogemm run -- grep -q "$PREFIX/lib/libcogemm_pxgemm" /proc/self/maps

about:
  summary: Distributed dense matrix multiplication over MPI, on CPUs and NVIDIA GPUs
  license: MIT OR Apache-2.0
  license_file: [LICENSE-MIT, LICENSE-APACHE]
