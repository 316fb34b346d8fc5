"""Loads the recipe and runs its methods, with a stand-in for the part of Spack that it uses.

The stand-in offers only names that `spack.package` exports in Spack's package API 2.0. As in Spack, `make` is not
among them, and appears in the recipe's module just before a build.
"""

import contextlib
import importlib.util
import sys
import unittest
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

RECIPE = Path(__file__).parent / "spack_repo/cogemm/packages/cogemm/package.py"
DIRECTIVES = ("depends_on", "license", "requires", "variant", "version")


def load() -> ModuleType:
    """The recipe's module, as it is before a build."""
    offered: dict[str, dict[str, Any]] = {
        "spack.package": {name: MagicMock() for name in DIRECTIVES}
        | {"EnvironmentModifications": object, "working_dir": contextlib.nullcontext},
        "spack_repo.builtin.build_systems.makefile": {"MakefilePackage": SimpleNamespace},
    }
    for name, contents in offered.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(contents)
    spec = importlib.util.spec_from_file_location("recipe", RECIPE)
    assert spec and spec.loader
    recipe = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(recipe)
    return recipe


class Recipe(unittest.TestCase):
    def test_it_loads_without_make_and_checks_a_product_with_it(self) -> None:
        recipe, make, spec = load(), MagicMock(), MagicMock()
        vars(recipe)["make"] = make
        spec["mpi"].configure_mock(mpicc="/mpi/mpicc", mpifc="/mpi/mpif90")
        recipe.Cogemm(spec=spec, prefix="/prefix", stage=MagicMock()).check()
        variables = ("PREFIX=/prefix", "MPICC=/mpi/mpicc", "MPIFC=/mpi/mpif90", "INSTALL_PACKAGES=no")
        make.assert_called_once_with("demo", "DEMO_SIZE=300", *variables)


sys.dont_write_bytecode = True
unittest.main()
