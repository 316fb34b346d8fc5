//! Reads what `COGEMM_RECORD` wrote. `docs/diagnostics.md` has the format.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use clap::ValueEnum;
use cogemm::{Cyclic, Grid, Layout, Op};

use crate::case::TrialCase;
use crate::output::bytes;
use crate::routine::{self, MATRICES, RoutineName};
use crate::{CommandFault, product};

const MAGIC: &str = "cogemm-record";
const WALL: &str = "wall";
const MAX_FILE: u64 = 1 << 30;
const MAX_LINE: u64 = 4 << 20;

/// Equal calls.
pub struct RecordedCall {
    pub case: TrialCase,
    pub ranks: usize,
    pub calls: u64,
    /// Where the first is.
    pub line: usize,
}

#[derive(Default)]
pub struct Recording {
    /// In the order of their first call.
    pub entries: Vec<RecordedCall>,
    /// The number of a last line that was cut off, and is left out.
    pub cut_off: Option<usize>,
    /// How long the recorded runs took, if each of them says so.
    pub wall_seconds: Option<f64>,
}

/// What lies under one header. Recordings may be joined with `cat`.
#[derive(Default)]
struct RecordedRun {
    has_calls: bool,
    /// Of the process that ran longest.
    wall_seconds: Option<f64>,
}

impl RecordedRun {
    /// Its time and that of the `earlier` runs, if both are known.
    fn after(&self, earlier: Option<f64>) -> Option<f64> {
        if self.has_calls { Some(earlier? + self.wall_seconds?) } else { earlier }
    }
}

pub fn read(path: &Path) -> Result<Recording, CommandFault> {
    let open = || File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
    let outcome = match open() {
        Ok((len, _)) if len > MAX_FILE => Err(too_large()),
        Ok((_, file)) => parse(BufReader::new(file)),
        Err(error) => Err(error.into()),
    };
    outcome.map_err(|fault| format!("{}: {fault}", path.display()).into())
}

fn too_large() -> CommandFault {
    format!("it is above the limit of {}; replay its first lines (head -n)", bytes(MAX_FILE as f64)).into()
}

fn parse(mut input: impl BufRead) -> Result<Recording, CommandFault> {
    let (mut recording, mut known) = (Recording::default(), HashMap::<String, usize>::new());
    let (mut buffer, mut total) = (Vec::new(), 0);
    let (mut run, mut earlier) = (None::<RecordedRun>, Some(0.0));
    for number in 1.. {
        buffer.clear();
        let len = input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut buffer)? as u64;
        total += len;
        match len {
            0 => break,
            _ if total > MAX_FILE => return Err(too_large()),
            _ if len > MAX_LINE => {
                return Err(format!("line {number}: it is above the limit of {}", bytes(MAX_LINE as f64)).into());
            }
            _ => {}
        }
        let text = String::from_utf8_lossy(&buffer);
        let line =
            text.split('#').next().unwrap_or_default().trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if line.is_empty() {
            continue;
        }
        let Some(present) = run.as_mut().filter(|_| !line.starts_with(MAGIC)) else {
            header(line, &buffer).map_err(|why| format!("line {number}: {why}"))?;
            earlier = run.replace(RecordedRun::default()).map_or(earlier, |run| run.after(earlier));
            continue;
        };
        let outcome = if let Some(&index) = known.get(line) {
            recording.entries[index].calls += 1;
            present.has_calls = true;
            Ok(())
        } else if let Some(rest) = line.strip_prefix(WALL) {
            wall(rest).map(|seconds| present.wall_seconds = Some(seconds.max(present.wall_seconds.unwrap_or(0.0))))
        } else {
            call(line).map(|(case, ranks)| {
                known.insert(line.into(), recording.entries.len());
                recording.entries.push(RecordedCall { case, ranks, calls: 1, line: number });
                present.has_calls = true;
            })
        };
        match outcome {
            Err(_) if !buffer.ends_with(b"\n") && is_unfinished(line) => recording.cut_off = Some(number),
            outcome => outcome.map_err(|why| format!("line {number}: {why}"))?,
        }
    }
    let run = run.ok_or("it is empty; make a recording with COGEMM_RECORD=FILE")?;
    Ok(Recording { wall_seconds: run.after(earlier).filter(|&seconds| seconds > 0.0), ..recording })
}

fn wall(text: &str) -> Result<f64, CommandFault> {
    let seconds = text.strip_suffix('s').and_then(|number| number.trim().parse().ok());
    let seconds = seconds.filter(|seconds| (0.0..f64::INFINITY).contains(seconds));
    seconds.ok_or_else(|| {
        format!("a wall time is written as in \"{WALL} 12.5 s\", not as {}", excerpt(text.trim())).into()
    })
}

/// Whether a line stops before the end of its first word, or of its letters or unit, which come last.
fn is_unfinished(line: &str) -> bool {
    if WALL.starts_with(line) || line.starts_with(WALL) {
        return !line.ends_with('s');
    }
    let Some((name, fields)) = line.split_once(char::is_whitespace) else {
        return RoutineName::value_variants().iter().any(|routine| routine.to_string().starts_with(line));
    };
    let len = |argument: &str| {
        let mut values = fields.split_whitespace().filter_map(|field| field.strip_prefix(argument)?.strip_prefix('='));
        values.next().map_or(0, str::len)
    };
    RoutineName::named(name)
        .is_some_and(|routine| routine.arguments().iter().any(|name| len(name) < routine.letters(name)))
}

fn header(line: &str, raw: &[u8]) -> Result<(), String> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [MAGIC, "1" | "2" | "3"] => Ok(()),
        _ if line.contains('\r') => Err("its lines end in CR alone; save it with LF or CRLF".into()),
        [MAGIC, version] => {
            Err(format!("the format is version {}, but this cogemm reads versions 1 to 3", excerpt(version)))
        }
        _ if raw.starts_with(&[0xff, 0xfe]) || raw.starts_with(&[0xfe, 0xff]) => {
            Err("it is UTF-16; save it as UTF-8".into())
        }
        _ => Err(format!(
            "a recording begins with \"{MAGIC} 3\", not {}; make one with COGEMM_RECORD=FILE",
            excerpt(line)
        )),
    }
}

/// Text for an error message: short, and safe to print.
fn excerpt(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

fn call(line: &str) -> Result<(TrialCase, usize), CommandFault> {
    let (mut words, mut values) = (line.split_whitespace(), HashMap::new());
    let name = words.next().unwrap_or_default();
    let routine = RoutineName::named(name).ok_or_else(|| {
        let names: Vec<String> = RoutineName::value_variants().iter().map(RoutineName::to_string).collect();
        format!("a call begins with one of {}, not {}", names.join(", "), excerpt(name))
    })?;
    let names = [&["type", "ranks"], routine.arguments()].concat();
    for word in words {
        let (name, value) = word
            .split_once('=')
            .filter(|(name, _)| names.contains(name))
            .ok_or_else(|| format!("{} is not NAME=VALUE with one of the names {}", excerpt(word), names.join(", ")))?;
        if values.insert(name, value).is_some() {
            return Err(format!("{name} is given twice").into());
        }
    }
    let fields = Fields { routine, values };
    let sizes = [fields.or(0, "m", number)?, fields.or(0, "n", number)?, fields.or(0, "k", number)?];
    let (ranks, default) =
        (fields.get("ranks", product::positive)?, TrialCase::new(routine, fields.get("type", product::kind)?));
    let case = TrialCase {
        side: fields.or(default.side, "side", routine::side)?,
        uplo: fields.or(default.uplo, "uplo", routine::uplo)?,
        diag: fields.or(default.diag, "diag", routine::diag)?,
        form: fields.or(default.form, "form", routine::form)?,
        ops: fields.or(default.ops, "op", |text| ops(text, routine.letters("op")))?,
        alpha: fields.or(default.alpha, "alpha", factor)?,
        beta: fields.or(default.beta, "beta", factor)?,
        twice: routine == RoutineName::Gemm && fields.values.get("b") == Some(&"a"),
        ..default
    };
    let twice = case.twice;
    let case = case.lay_out(sizes, |x, shape| {
        Ok(fields.get(MATRICES[if twice && x == 1 { 0 } else { x }], |text| match layout(text, shape) {
            Ok(layout) if layout.ranks() > ranks => {
                Err(format!("it needs {} ranks, but ranks is {ranks}", layout.ranks()))
            }
            layout => layout.map_err(|fault| fault.to_string()),
        })?)
    })?;
    match [0, 1].map(|x| case.layouts[x].shape()) {
        [a, b] if twice && a != b => {
            Err(format!("b is a, but must be {} x {}, not {} x {}", b.0, b.1, a.0, a.1).into())
        }
        _ => Ok((case, ranks)),
    }
}

struct Fields<'a> {
    routine: RoutineName,
    values: HashMap<&'a str, &'a str>,
}

impl Fields<'_> {
    fn get<T>(&self, name: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        let value = self.values.get(name).ok_or_else(|| format!("{name} is missing"))?;
        read(value).map_err(|why| format!("{name} is {}: {why}", excerpt(value)))
    }

    /// The same, or `default` if the routine takes no such argument.
    fn or<T>(&self, default: T, name: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        if self.routine.takes(name) { self.get(name, read) } else { Ok(default) }
    }
}

fn ops(text: &str, letters: usize) -> Result<[Op; 2], String> {
    let ops = product::ops(text).ok().filter(|_| text.len() == letters);
    ops.ok_or_else(|| format!("give {} of the letters N, T and C", if letters == 1 { "one" } else { "two" }))
}

fn number(text: &str) -> Result<usize, String> {
    text.parse().map_err(|_| format!("{} is not a whole number", excerpt(text)))
}

fn numbers(text: &str) -> Result<Vec<usize>, String> {
    text.split(',').map(number).collect()
}

/// Only 0 and 1 change what a call does. Any other factor is replayed as -1.
fn factor(text: &str) -> Result<i8, String> {
    match text.parse::<f64>() {
        Ok(0.0) => Ok(0),
        Ok(1.0) => Ok(1),
        Err(_) if text != "other" => Err("give 0, 1 or other".into()),
        _ => Ok(-1),
    }
}

fn layout(text: &str, shape: (usize, usize)) -> Result<Layout, CommandFault> {
    let axis = |text: &str, len: usize| match text.split(',').collect::<Vec<_>>()[..] {
        [first, block, "all"] => Ok(Cyclic::new(len, number(block)?).first(number(first)?).replicated()),
        [first, block, source] => Ok(Cyclic::new(len, number(block)?).first(number(first)?).source(number(source)?)),
        _ => Err(format!("{} is not FIRST,BLOCK,SOURCE", excerpt(text))),
    };
    let layout = match text.split('/').collect::<Vec<_>>()[..] {
        ["cyclic", grid, order, rows, cols] => {
            let (height, width) = product::pair(grid).map_err(|why| format!("for the grid, {why}"))?;
            let grid = match order {
                "R" => Grid::new(height, width),
                "C" => Grid::column_major(height, width),
                ranks => Grid::with_ranks(height, width, &numbers(ranks)?)?,
            };
            Layout::cyclic(axis(rows, shape.0)?, axis(cols, shape.1)?, &grid)?
        }
        ["blocks", rows, cols, owners] => Layout::blocks(&numbers(rows)?, &numbers(cols)?, &numbers(owners)?)?,
        _ => return Err("a layout is cyclic/GRID/ORDER/ROWS/COLUMNS or blocks/CUTS/CUTS/OWNERS".into()),
    };
    match layout.shape() {
        (rows, cols) if (rows, cols) != shape => {
            Err(format!("its cuts end at {rows} x {cols}, but the matrix is {} x {}", shape.0, shape.1).into())
        }
        _ => Ok(layout),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = "gemm type=c32 m=12 n=10 k=11 alpha=other beta=0 ranks=4 a=cyclic/2x2/3,1,0,2/2,3,1/11,11,all \
                        b=blocks/0,4,11/0,10/3,0 c=cyclic/1x4/C/12,12,0/2,2,0 op=CN";

    const OTHERS: [&str; 4] = [
        "trsm type=c64 m=4 n=6 alpha=1 ranks=1 a=blocks/0,6/0,6/0 b=blocks/0,4/0,6/0 side=R uplo=U diag=N op=C",
        "hegst type=f32 n=6 ranks=1 a=blocks/0,6/0,6/0 b=blocks/0,6/0,6/0 form=2 uplo=L",
        "herk type=c32 n=6 k=4 alpha=1 beta=0 ranks=1 a=blocks/0,4/0,6/0 c=blocks/0,6/0,6/0 uplo=L op=C",
        "gemm type=f64 m=6 n=6 k=4 alpha=1 beta=0 ranks=1 a=cyclic/1x1/R/4,4,0/6,6,0 b=a c=blocks/0,6/0,6/0 op=TN",
    ];

    fn calls(text: &str) -> Result<(Vec<u64>, Option<usize>), String> {
        let recording = parse(text.as_bytes()).map_err(|fault| fault.to_string())?;
        Ok((recording.entries.iter().map(|entry| entry.calls).collect(), recording.cut_off))
    }

    #[test]
    fn line_endings_comments_and_joined_files_change_nothing() {
        let text = format!("\u{feff}cogemm-record 1\r\n\r\n# note\r\n {CALL} \r\ncogemm-record 1\n\n{CALL}");
        assert_eq!(calls(&text), Ok((vec![2], None)));
    }

    #[test]
    fn a_last_line_that_is_cut_anywhere_is_left_out() {
        for call in OTHERS.into_iter().chain([CALL]) {
            for cut in (1..call.len()).map(|len| &call[..len]) {
                assert_eq!(calls(&format!("cogemm-record 2\n{call}\n{cut}")), Ok((vec![1], Some(3))), "{cut}");
            }
        }
    }

    #[test]
    fn a_run_takes_as_long_as_its_longest_process_and_joined_runs_add_up() {
        let wall = |text: &str| parse(text.as_bytes()).map(|it| it.wall_seconds).map_err(|fault| fault.to_string());
        let run = format!("cogemm-record 3\n{CALL}\nwall 12.5 s\n{CALL}\nwall 2.000 s\n");
        assert_eq!(wall(&run), Ok(Some(12.5)));
        assert_eq!(wall(&format!("{run}cogemm-record 3\n{run}")), Ok(Some(25.0)));
        assert_eq!(wall(&format!("cogemm-record 2\n{CALL}\n{run}")), Ok(None));
        for cut in (1.."wall 12.5 s".len()).map(|len| &"wall 12.5 s"[..len]) {
            assert_eq!(wall(&format!("cogemm-record 3\n{CALL}\n{cut}")), Ok(None), "{cut}");
        }
        for bad in ["wall 12,5 s", "wall -1 s", "wall inf s", "wall 3 min"] {
            assert!(wall(&format!("{run}{bad}\n")).unwrap_err().starts_with("line 6: a wall time is"), "{bad}");
        }
    }

    #[test]
    fn a_bad_line_is_named_with_its_fault() {
        for (good, bad, words) in [
            ("m=12", "m=-1", "m is \"-1\""),
            ("m=12", "m=99999999999999999999", "not a whole number"),
            ("k=11", "k=12", "its cuts end at 11 x 10, but the matrix is 12 x 10"),
            ("ranks=4", "ranks=3", "it needs 4 ranks"),
            ("3,1,0,2", "3,1,1,2", "listed more than once"),
            ("2,2,0", "2,0,0", "block size is 0"),
            ("beta=0 ", "", "beta is missing"),
            ("beta=0", "n=1", "n is given twice"),
            ("op=CN", "op=CX", "two of the letters"),
        ] {
            let error = calls(&format!("cogemm-record 1\n\n{CALL}\n{}", CALL.replace(good, bad))).unwrap_err();
            assert!(error.starts_with("line 4: ") && error.contains(words), "{error}");
        }
        for (call, good, bad, words) in [
            (0, "trsm", "trsv", "a call begins with one of gemm, symm,"),
            (0, "side=R", "side=L", "its cuts end at 6 x 6, but the matrix is 4 x 4"),
            (0, "op=C", "op=CN", "one of the letters"),
            (0, "alpha", "beta", "\"beta=1\" is not NAME=VALUE"),
            (1, "uplo=L", "uplo=X", "give L for lower or U for upper"),
            (2, "op=C", "op=T", "herk takes N or C"),
            (3, "op=TN", "op=TT", "b is a, but must be 6 x 4, not 4 x 6"),
        ] {
            let error = calls(&format!("cogemm-record 2\n{}", OTHERS[call].replace(good, bad))).unwrap_err();
            assert!(error.starts_with("line 2: ") && error.contains(words), "{error}");
        }
        assert!(calls("cogemm-record 4\n").unwrap_err().contains("version \"4\""));
        assert!(calls(CALL).unwrap_err().starts_with("line 1: a recording begins with"));
    }

    #[test]
    fn an_endless_line_is_refused() {
        let error = parse(BufReader::new(b"cogemm-record 1\n".chain(std::io::repeat(b'7')))).err().unwrap();
        assert_eq!(error.to_string(), "line 2: it is above the limit of 4.0 MiB");
    }
}
