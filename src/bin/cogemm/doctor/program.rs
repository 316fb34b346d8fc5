//! Whether a program can take the drop-in: its MPI, and where its `p?gemm` and its BLAS come from.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Findings;
use crate::Fault;
use crate::elf::{self, BLAS, COGEMM, Elf, FAMILIES, MPI};
use crate::team::FAMILY;

const RELINK: &str = "link it with the flags of `pkg-config --libs cogemm-pxgemm` before ScaLAPACK's";

/// Returns the shared BLAS that the program would use.
pub fn examine(program: &Path, findings: &mut Findings) -> Result<Option<PathBuf>, Fault> {
    let path = elf::which(program).or(program.is_file().then(|| Path::new(".").join(program)));
    let path = path.ok_or_else(|| format!("there is no program {}", program.display()))?;
    findings.fact("program", path.display().to_string());
    let program = match Elf::read(&path) {
        Ok(program) => program,
        Err(fault) if fault.is::<std::io::Error>() => {
            return Err(format!("cannot read {}: {fault}", path.display()).into());
        }
        Err(_) => {
            findings
                .problem("the program is not an ELF executable", "if it is a script, give the binary that it starts");
            return Ok(None);
        }
    };
    let libraries = if program.is_static { Vec::new() } else { libraries(&path, findings)? };
    check_mpi(&program, &libraries, findings);
    check_gemm(&program, &libraries, findings);
    let blas = [&program].into_iter().chain(&libraries).find(|file| file.defined.contains(BLAS));
    let blas = blas.map(|file| file.path.canonicalize().unwrap_or(file.path.clone()));
    findings.fact("its BLAS", blas.as_ref().map_or("none found".into(), |path| path.display().to_string()));
    Ok(blas.filter(|_| !program.defined.contains(BLAS)))
}

/// The libraries that the loader would load, in the order in which it searches them for a symbol.
fn libraries(program: &Path, findings: &mut Findings) -> Result<Vec<Elf>, Fault> {
    let listing = Command::new("ldd").arg("--").arg(program).env("LC_ALL", "C").stdin(Stdio::null()).output();
    let listing = listing.map_err(|error| format!("cannot run ldd to list the program's libraries: {error}"))?;
    let mut libraries = Vec::new();
    for line in String::from_utf8_lossy(&listing.stdout).lines().map(str::trim) {
        let (name, place) = line.split_once(" => ").unwrap_or((line, line));
        match place.rsplit_once(" (0x") {
            Some((path, _)) if path.contains('/') => libraries.extend(Elf::read(path.as_ref())),
            _ if place == "not found" => findings.problem(
                format!("the program needs {name}, which is not found"),
                "load its module, or add its folder to LD_LIBRARY_PATH",
            ),
            _ => {}
        }
    }
    Ok(libraries)
}

fn family(file: &Elf) -> Option<&'static str> {
    FAMILIES.iter().find(|(marker, _)| file.defined.contains(marker)).map(|family| family.1)
}

fn check_mpi(program: &Elf, libraries: &[Elf], findings: &mut Findings) {
    let all: Vec<&Elf> = [program].into_iter().chain(libraries).filter(|file| file.defined.contains(MPI)).collect();
    let describe = |file: &Elf| format!("{} ({})", family(file).unwrap_or("an unknown MPI"), file.path.display());
    let Some(&first) = all.first() else { return findings.fact("its MPI", "none found") };
    findings.fact("its MPI", describe(first));
    if let Some(second) = all.iter().find(|other| family(other).is_some() && family(other) != family(first)) {
        findings.problem(
            format!("the program loads two MPI libraries: {} and {}", describe(first), describe(second)),
            "build it, ScaLAPACK and cogemm with one mpicc",
        );
    } else if family(first).is_some() && family(first) != FAMILY {
        findings.problem(
            format!("the program uses {}, but cogemm was built for {}", describe(first), FAMILY.unwrap_or("no MPI")),
            "rebuild cogemm with the program's MPI: make MPICC=/path/to/its/mpicc",
        );
    }
}

fn check_gemm(program: &Elf, libraries: &[Elf], findings: &mut Findings) {
    let is_ours = |file: &Elf| {
        file.defined.contains(COGEMM)
            || file.bound_late.contains(COGEMM)
            || file.path.to_string_lossy().contains("libcogemm_pxgemm")
    };
    let providers: Vec<&Elf> = [program].into_iter().chain(libraries).filter(|file| file.defines_gemm()).collect();
    if providers.first().is_some_and(|first| is_ours(first)) {
        return findings.fact("p?gemm", format!("is cogemm's already ({})", providers[0].path.display()));
    }
    if let Some(why) = program.why_preloading_fails() {
        return findings.problem(format!("p?gemm cannot be taken over by preloading: the program {why}"), RELINK);
    }
    let Some(first) = providers.first() else {
        return findings.problem(
            "no p?gemm is found in the program or its libraries",
            format!(
                "if it loads ScaLAPACK later, as Python does, try `cogemm run --summary`; if ScaLAPACK is linked \
                 into it and stripped, {RELINK}"
            ),
        );
    };
    let source = first.path.display();
    if ["ilp64", "scalapack64"].iter().any(|word| source.to_string().contains(word)) {
        return findings.problem(
            format!("{source} has 64-bit integers, and the drop-in has 32-bit ones"),
            "link the program with the LP64 ScaLAPACK",
        );
    }
    if providers.iter().any(|file| is_ours(file)) {
        findings.problem(format!("the drop-in is linked, but {source} comes first and hides it"), RELINK);
    }
    let callers = match (
        program.calls_gemm() || libraries.iter().any(|file| file.calls_gemm() && !file.defines_gemm()),
        first.calls_gemm(),
    ) {
        (true, true) => "the program's calls and ScaLAPACK's own",
        (true, false) => "the program's calls; those within that library are bound to its own p?gemm",
        (false, true) => "ScaLAPACK's own calls; the program makes none",
        (false, false) => {
            return findings.problem(
                format!("only {source} could call p?gemm, and it is bound to its own"),
                "use a ScaLAPACK that was linked without -Bsymbolic, or a static one",
            );
        }
    };
    findings.fact("p?gemm", format!("comes from {source}; `cogemm run` takes over {callers}"));
}
