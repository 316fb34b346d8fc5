"""Spack's recipe. docs/install.md says how to use it."""

import os

from spack.package import EnvironmentModifications, depends_on, license, requires, variant, version, working_dir
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Cogemm(MakefilePackage):
    """Distributed dense matrix multiplication over MPI, on CPUs and NVIDIA GPUs, with drop-ins for ScaLAPACK."""

    # The archive of `make dist`. It holds this file, which therefore cannot hold its checksum.
    url = f"file://{os.getcwd()}/cogemm-0.2.0.tar.gz"
    manual_download = True

    license("MIT OR Apache-2.0")

    version("0.2.0")

    variant("fortran", default=True, description="Build the Fortran module")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("rust@1.88:", type="build")
    # The bindings to MPI are generated with libclang.
    depends_on("llvm+clang", type="build")
    depends_on("binutils+ld", type="build")
    depends_on("mpi")

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.set("LIBCLANG_PATH", self.spec["llvm"].prefix.lib)

    @property
    def build_targets(self) -> "list[str]":
        mpi = self.spec["mpi"]
        fortran = f"MPIFC={mpi.mpifc}" if self.spec.satisfies("+fortran") else "FORTRAN=no"
        return [f"PREFIX={self.prefix}", f"MPICC={mpi.mpicc}", fortran, "INSTALL_PACKAGES=no"]

    @property
    def install_targets(self) -> "list[str]":
        return ["install", *self.build_targets]

    def check(self) -> None:
        """`make test` needs a second MPI and ScaLAPACK's testers, so this checks one product."""
        # `make` cannot be imported: the package gmake puts it into this module when the build starts.
        with working_dir(self.stage.source_path):
            make("demo", "DEMO_SIZE=300", *self.build_targets)  # noqa: F821
