"""in_step.py PROTOTYPES: the header, the Rust code, the export lists, the Fortran module and the guide agree.

PROTOTYPES is what `gfortran -fc-prototypes` prints for the module. Types are compared as they are passed: all
pointers are alike, and so are all 64-bit integers.
"""

import re
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[3]
Signatures = dict[str, list[str]]

# Exported for libcogemm's own companions, and for Fortran programs that do without the module.
UNDECLARED = re.compile(r"cogemm_internal_\w+|cogemm_p.(geadd|tran.?|gemr2d)(_ilp64)?|\w+_")
# Macros define these in Rust and declare them in C; the C tests call them through the header.
PREFIXED = re.compile(r"cogemm_p[sdcz]\w+")
STRUCTS = {f"C{name.title()}": f"cogemm_{name}" for name in ("matrix", "axis", "array", "stats")}
ALIKE = STRUCTS | {
    **dict.fromkeys(("int64_t", "long", "size_t", "i64", "usize"), "64 bits"),
    **dict.fromkeys(("c_char", "signed char"), "char"),
    **{"c_int": "int", "f32": "float", "f64": "double", "": "void", "CHandle": "pointer"},
    **dict.fromkeys(("cogemm_element", "ElementFunction"), "pointer"),
}


def read(pattern: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(ROOT.glob(pattern)))


def passed_as(words: str) -> str:
    name = words.replace("const ", "").strip()
    return "pointer" if "*" in name else ALIKE.get(name, name)


def c_item(declaration: str) -> tuple[str, str]:
    """The name and type of a parameter or field."""
    match = re.fullmatch(r"\s*(.*?)(\w+)(\[\d+\])?\s*", declaration, re.S)
    assert match, declaration
    return match[2], passed_as(match[1]) + (match[3] or "")


def c_functions(source: str) -> Signatures:
    found = re.findall(r"(?:^|(?<=;))([\w *]+?)\b(cogemm_\w+) ?\(([^)]*)\);", source, re.M)
    return {
        name: [passed_as(result), *(c_item(item)[1] for item in items.split(",") if item not in ("", "void"))]
        for result, name, items in found
    }


def c_structs(source: str) -> dict[str, list[tuple[str, str]]]:
    found = re.findall(r"struct (cogemm_\w+) \{(.*?)\}", source, re.S)
    return {name: [c_item(field) for field in body.split(";")[:-1]] for name, body in found}


def rust_items(items: str) -> list[tuple[str, str]]:
    return [(name, passed_as(kind)) for name, kind in re.findall(r"(\w+): ([^,]+)", items)]


def expanded(source: str) -> str:
    """C source with its macros expanded, and without comments or included files."""
    own = re.sub(r"(?m)^#(include|if|ifn?def|else|error|endif)\b.*", "", source)
    return subprocess.run(["cc", "-E", "-P", "-"], input=own, capture_output=True, text=True, check=True).stdout


HEADER = expanded(read("capi/include/cogemm.h"))
RUST = read("capi/src/api/*.rs")
FORTRAN = re.sub(r"\(\*(\w+)\)\(\)", r"*\1", Path(sys.argv[1]).read_text(encoding="utf-8"))
DECLARED = c_functions(HEADER)


class InStep(unittest.TestCase):
    maxDiff = None

    def test_the_header_declares_exactly_what_is_exported(self) -> None:
        exported = re.sub("#.*", "", read("capi/exports/cogemm*.txt")).split()
        self.assertEqual(set(DECLARED), {name for name in exported if not UNDECLARED.fullmatch(name)})

    def test_rust_functions_have_the_headers_signatures(self) -> None:
        found = re.findall(r'extern "C" fn (cogemm_\w+)\(([^)]*)\)(?: -> ([^{]+))? \{', read("capi/src/**/*.rs"))
        rust = {name: [passed_as(result), *(kind for _, kind in rust_items(items))] for name, items, result in found}
        wanted = {name: kinds for name, kinds in DECLARED.items() if not PREFIXED.fullmatch(name)}
        self.assertEqual({name: rust.get(name) for name in wanted}, wanted)

    def test_rust_structs_have_the_headers_fields(self) -> None:
        found = re.findall(r"#\[repr\(C\)\]\s*(?:pub )?struct (\w+) \{(.*?)\}", RUST, re.S)
        rust = {STRUCTS[name]: rust_items(body) for name, body in found if name in STRUCTS}
        words = re.search(r"size_of::<CMatrix>\(\) == (\d+) \* size_of::<i64>", RUST)
        assert words
        self.assertEqual(rust | {"cogemm_matrix": [("opaque", f"64 bits[{words[1]}]")]}, c_structs(HEADER))

    def test_fortran_binds_every_function_and_struct_as_the_header_has_it(self) -> None:
        bound = {name: kinds for name, kinds in c_functions(FORTRAN).items() if not UNDECLARED.fullmatch(name)}
        # Fortran calls the prefixed routines as it calls ScaLAPACK's; only p?gemm has an interface.
        # The next three have versions for Fortran, whose lists of arrays have no type.
        unbound = re.compile(r"cogemm_(context_create|gather|scatter|view_arrays_checked)|cogemm_p[sdcz](?!gemm$)\w+")
        self.assertEqual(bound, {name: kinds for name, kinds in DECLARED.items() if not unbound.fullmatch(name)})
        self.assertEqual(c_structs(FORTRAN), c_structs(HEADER))

    def test_every_function_with_an_element_type_has_a_form_for_each_type(self) -> None:
        typed = set(re.findall(r"cogemm_\w+(?=\()", expanded(read("capi/include/cogemm_typed.h"))))
        untyped = re.findall(r"cogemm_(\w+)\([^)]*(?:int type|void \*data, int64_t ld)\b", HEADER)
        self.assertIn("trsm", untyped)
        wanted = {
            f"cogemm_{letter}{name.replace('he', 'sy', 1) if letter in 'sd' and name.startswith('he') else name}"
            for name in (name.replace("arrays_checked", "arrays") for name in untyped)
            for letter in "sdcz"
        }
        self.assertEqual(wanted - typed, set())

    def test_the_cpp_header_has_every_operation(self) -> None:
        operations = set(re.findall(r"(cogemm_\w+)\(cogemm_context \*context, int type", HEADER))
        self.assertIn("cogemm_trsm", operations)
        self.assertEqual(operations - set(re.findall(r"\w+", read("capi/include/cogemm.hpp"))), set())

    def test_constants_are_equal_in_all_three_languages(self) -> None:
        header, fortran = (
            dict(re.findall(r"(COGEMM_\w+) = (-?\d+)", text)) for text in (HEADER, read("fortran/cogemm.F90"))
        )
        self.assertEqual(fortran, header)
        codes = re.findall(r"Error::(\w+).* => (\d+),", RUST)
        self.assertEqual(len(codes), sum(name.startswith("COGEMM_ERROR") for name in header) - 1)
        for variant, code in codes:
            name = re.sub(r"(?<=.)([A-Z])", r"_\1", variant.removesuffix("Failed")).upper()
            self.assertEqual(header[f"COGEMM_ERROR_{name}"], code, variant)

    def test_the_fortran_reference_has_every_public_name_with_its_arguments(self) -> None:
        source, page = read("fortran/cogemm*"), read("docs/fortran.md")
        public = re.findall(r"cogemm_\w+", " ".join(re.findall(r"public :: (.*)", source)))
        self.assertEqual([name for name in public if not re.search(rf"`{name}\b", page)], [])
        subroutines = re.findall(r"subroutine (cogemm_\w+\(.*), stat\)", source)
        self.assertTrue(subroutines)
        self.assertEqual([call for call in subroutines if f"`{call})`" not in re.sub(r"[\[\]]", "", page)], [])

    def test_the_guides_code_is_taken_from_examples_that_are_run(self) -> None:
        examples = read("examples/*.c") + read("examples/*.cpp") + read("examples/*.f90")
        blocks = re.findall(r"```(?:c|cpp|fortran)\n(.*?)```", read("docs/c-and-fortran.md") + read("docs/cpp.md"), re.S)
        self.assertTrue(blocks)
        for block in blocks:
            self.assertTrue(any(textwrap.indent(block, " " * depth) in examples for depth in (0, 2, 4)), block)


unittest.main(argv=sys.argv[:1])
