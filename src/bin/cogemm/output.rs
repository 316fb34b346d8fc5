//! How figures, tables, errors and progress are shown.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use cogemm::Rates;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::{CommandFault, team};

/// Prints a result. A reader that has left, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<(), CommandFault> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the result: {error}").into()),
        _ => Ok(()),
    }
}

/// Reports an error from the first rank. Another rank speaks only if the ranks have not `agreed` on the error,
/// and the launcher has not ended the job meanwhile, as it does when the first rank fails too.
pub fn complain(fault: &CommandFault, agreed: bool) {
    let rank = team::launched_rank();
    if rank > 0 {
        // Leaving at once would end the job, perhaps before the first has spoken.
        std::thread::sleep(Duration::from_millis(if agreed { 300 } else { 2000 }));
    }
    if rank == 0 || !agreed {
        let place = if rank == 0 { String::new() } else { format!("on rank {rank}: ") };
        let _ = std::io::stderr().write_all(format!("cogemm: error: {place}{fault}\n").as_bytes());
    }
}

/// A bar on standard error. It is drawn only by the rank that `leads`, and only on a terminal.
pub fn progress(leads: bool, steps: usize) -> ProgressBar {
    let bar = if leads { ProgressBar::new(steps as u64) } else { ProgressBar::hidden() };
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left");
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

pub fn bytes(count: f64) -> String {
    match (count.max(1.0).log2() / 10.0).min(5.0) as usize {
        0 => format!("{count:.0} B"),
        power => format!("{:.1} {}iB", count / 1024f64.powi(power as i32), ["K", "M", "G", "T", "P"][power - 1]),
    }
}

pub fn seconds(time: f64) -> String {
    match time {
        ..1e-3 => format!("{:.1} us", time * 1e6),
        ..1.0 => format!("{:.2} ms", time * 1e3),
        _ => format!("{time:.2} s"),
    }
}

/// `1 rank`, `2 ranks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// One JSON object with the fields of all `objects`, in their order.
pub fn join<const N: usize>(objects: [Value; N]) -> Value {
    objects.into_iter().filter_map(|mut object| object.as_object_mut().map(std::mem::take)).flatten().collect()
}

/// Lines up rows of cells: the first column to the left, the others to the right.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell = |(column, cell): (usize, &String)| match (column, widths[column]) {
            (0, width) => format!("{cell:<width$}"),
            (_, width) => format!("   {cell:>width$}"),
        };
        row.iter().enumerate().map(cell).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A row of a [`table`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// The table of rates, to stand after a topic of 11 columns.
pub fn rates_text(rates: &Rates) -> String {
    rates.to_string().replace('\n', "\n           ")
}

pub fn rates_json(rates: &Rates) -> Value {
    let entry = |rate: cogemm::Rate| {
        (rate.name.to_owned(), json!({ "value": rate.value, "unit": rate.unit, "source": rate.source.to_string() }))
    };
    Value::Object(rates.list().into_iter().map(entry).collect())
}
