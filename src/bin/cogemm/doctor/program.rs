//! Whether a program can take the drop-ins: its MPI, and where its products and its BLAS come from.

use std::path::{Path, PathBuf};

use super::files::{Files, Listing};
use super::python::{self, Python};
use super::routines::{self, RoutineGroup, Takeover};
use super::{DoctorArgs, Findings};
use crate::CommandFault;
use crate::drop_in::{DropIn, IntegerModel};
use crate::elf::{self, BLAS, Elf, ElfKind, FAMILIES, MPI};
use crate::team::FAMILY;

/// Returns the shared BLAS that the program would use.
pub fn examine(program: &Path, args: &DoctorArgs, findings: &mut Findings) -> Result<Option<PathBuf>, CommandFault> {
    let path = elf::which(program).or(program.is_file().then(|| Path::new(".").join(program)));
    let path = path.ok_or_else(|| format!("there is no program {}", program.display()))?;
    findings.fact("program", path.display().to_string());
    let Some(files) = open(&path, args.script.as_deref(), findings)? else { return Ok(None) };
    check_mpi(&files, findings);
    let groups = routines::judge(&files, args.lib_dir.as_deref());
    check_obstacles(&files, &groups, findings);
    check_linked_drop_ins(&files, findings);
    check_use(&files, &groups, args, findings);
    findings.routines = groups;

    let blas =
        files.all.iter().find(|file| file.exported.contains(BLAS) || files.is_own(file) && file.defined.contains(BLAS));
    let real = blas.map(|file| file.path.canonicalize().unwrap_or(file.path.clone()));
    findings.fact("its BLAS", real.as_ref().map_or("none found".into(), |path| path.display().to_string()));
    Ok(real.filter(|_| blas.is_some_and(|file| !files.is_own(file))))
}

/// `None` if there is nothing to examine, which is then a problem in `findings`.
fn open(path: &Path, script: Option<&Path>, findings: &mut Findings) -> Result<Option<Files>, CommandFault> {
    let python = match (python::is_interpreter(path), script) {
        (true, Some(script)) => Some(Python::new(path, script)),
        (true, None) => return Err("name the script or the module too: cogemm doctor python3 script.py".into()),
        (false, Some(script)) => {
            return Err(format!("{} is not Python, so leave out {}", path.display(), script.display()).into());
        }
        (false, None) => Python::of_script(path),
    };
    if let Some(python) = python {
        let files = python.files(findings)?;
        if files.is_none() {
            findings.problem(
                "no module that the program imports uses MPI, ScaLAPACK or cogemm",
                "check that this is the job's Python; if it loads a library with ctypes, examine that library",
            );
        }
        return Ok(files);
    }
    match Elf::read(path) {
        Ok(program) => {
            let listing = Listing::of(&program)?;
            Ok(Some(Files::new(vec![program], &[&listing], findings)))
        }
        Err(fault) if fault.is::<std::io::Error>() => Err(format!("cannot read {}: {fault}", path.display()).into()),
        Err(_) => {
            findings.problem(
                "the program is not an ELF executable of 64 bits, nor a Python script",
                "if it is another script, give the binary that it starts",
            );
            Ok(None)
        }
    }
}

fn family(file: &Elf) -> Option<&'static str> {
    FAMILIES.iter().find(|(marker, _)| file.defined.contains(*marker)).map(|family| family.1)
}

fn check_mpi(files: &Files, findings: &mut Findings) {
    let all: Vec<&Elf> = files.all.iter().filter(|file| file.defined.contains(MPI)).collect();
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

fn relink(drop_in: DropIn, width: IntegerModel) -> String {
    format!("link it with the flags of `pkg-config --libs cogemm-{}` before ScaLAPACK's", drop_in.full_name(width))
}

/// Products that stay where they are make a problem. Other routines are only listed.
fn check_obstacles(files: &Files, groups: &[RoutineGroup], findings: &mut Findings) {
    for (drop_in, name) in [(DropIn::Pxgemm, "p?gemm"), (DropIn::Cosma, "COSMA")] {
        for group in groups.iter().filter(|group| group.has(drop_in)) {
            let why = match &group.verdict {
                Takeover::LinkedInto(file) if *file == files.all[0].path => {
                    format!("the program has {name} linked into it")
                }
                Takeover::LinkedInto(file) => format!("{} has {name} linked into it", file.display()),
                Takeover::Privileged => "the program is set-user-ID or set-group-ID".into(),
                Takeover::Missing(why) => {
                    findings.problem(why, "build it with make, or give its folder with --lib-dir");
                    continue;
                }
                _ => continue,
            };
            let cure = match drop_in {
                DropIn::Cosma => "link it with `pkg-config --libs cogemm-cosma` in place of COSMA; or, for CP2K, set \
                                  TYPE_OF_MATRIX_MULTIPLICATION SCALAPACK in &GLOBAL / &FM"
                    .into(),
                _ => relink(drop_in, files.width()),
            };
            findings.problem(format!("{name} cannot be taken over by preloading: {why}"), cure);
        }
    }
}

/// A drop-in that is linked must come first, and have the integers of the ScaLAPACK.
fn check_linked_drop_ins(files: &Files, findings: &mut Findings) {
    let width = files.width();
    for library in files.all[files.own..].iter().filter(|file| file.is_ours()) {
        let routines = || library.exported.iter().filter_map(|routine| Some((routine, DropIn::of(routine)?)));
        let Some(drop_in) = routines().map(|routine| routine.1).max() else { continue };
        let name = library.file_name();
        if let Some(first) =
            routines().find_map(|(routine, _)| files.source(routine).filter(|first| !first.forwards(routine)))
        {
            let problem = format!("{name} is linked, but {} comes first and hides it", first.path.display());
            findings.problem(problem, relink(drop_in, width));
        }
        let ours = IntegerModel::of_library(&name);
        if let Some(scalapack) = files.scalapacks().next().filter(|_| ours != width) {
            let (theirs, ours) = (width.bits(), ours.bits());
            let problem = format!("{} has {theirs}-bit integers, and {name} {ours}-bit ones", scalapack.path.display());
            findings.problem(problem, relink(drop_in, width));
        }
    }
}

/// Says how `p?gemm` reaches cogemm, and makes it a problem if nothing does.
fn check_use(files: &Files, groups: &[RoutineGroup], args: &DoctorArgs, findings: &mut Findings) {
    let is_drop_in = |file: &Elf| file.defined.iter().any(|routine| routine != elf::COGEMM && file.forwards(routine));
    let direct = files.callers().find(|file| file.uses_cogemm() && !is_drop_in(file));
    if let Some(file) = direct {
        findings.fact("direct", format!("{} calls cogemm itself, which needs no drop-in", file.path.display()));
    }
    let source = files.all.iter().find_map(|file| {
        let gemm = file.defines(DropIn::Pxgemm)?;
        (file.exported.contains(gemm) || files.is_own(file)).then_some((file, gemm))
    });
    let is_used = direct.is_some() || groups.iter().any(|group| group.verdict != Takeover::Unknown);
    let Some((source, gemm)) = source else {
        if !is_used {
            let (problem, relink) =
                ("no p?gemm is found in the program or its libraries", relink(DropIn::Pxgemm, IntegerModel::Lp64));
            let cure = format!("if ScaLAPACK is linked into it and stripped, {relink}");
            match files.all[0].kind {
                ElfKind::StaticProgram => findings.problem(format!("{problem}, and it is linked statically"), cure),
                _ => findings.problem(problem, format!("if it loads a library later, examine that one; {cure}")),
            }
        }
        return;
    };
    let path = source.path.display();
    if source.forwards(gemm) {
        return findings.fact("p?gemm", format!("is cogemm's already ({path})"));
    }
    let gemms: Vec<&Takeover> =
        groups.iter().filter(|group| group.has(DropIn::Pxgemm)).map(|group| &group.verdict).collect();
    let is_preloaded = gemms.iter().any(|verdict| matches!(verdict, Takeover::Preloaded(_)));
    let is_privileged = files.all[0].is_privileged && files.all[0].kind == ElfKind::Program;
    let calls_itself = source.bound_late.iter().any(|routine| DropIn::of(routine) == Some(DropIn::Pxgemm));
    let callers = match (is_preloaded, calls_itself) {
        (true, true) => "the program's calls and ScaLAPACK's own",
        (true, false) => "the program's calls; those within that library are bound to its own p?gemm",
        // `check_obstacles` has said why the program's calls are not taken.
        (false, _) if !gemms.is_empty() => return,
        (false, true) if is_privileged => {
            let problem = "p?gemm cannot be taken over by preloading: the program is set-user-ID or set-group-ID";
            return findings.problem(problem, relink(DropIn::Pxgemm, files.width()));
        }
        (false, true) => match DropIn::Pxgemm.find(files.width(), args.lib_dir.as_deref()) {
            Ok(_) => "ScaLAPACK's own calls; the program makes none",
            Err(_) if direct.is_some() => return,
            Err(why) => return findings.problem(why, "build it with make, or give its folder with --lib-dir"),
        },
        (false, false) if is_used => return,
        (false, false) => {
            return findings.problem(
                format!("only {path} could call p?gemm, and it is bound to its own"),
                "use a ScaLAPACK that was linked without -Bsymbolic, or a static one",
            );
        }
    };
    let command = routines::command(DropIn::Pxgemm, files, files.width());
    findings.fact("p?gemm", format!("comes from {path}; {command} takes over {callers}"));
}
