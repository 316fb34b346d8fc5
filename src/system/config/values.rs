//! Reads the values of settings. Errors say what was given and what is allowed.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::data::error::{Error, Result};

/// Reads a size in bytes, such as `512M`, `1.5GiB` or `2 gb`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<usize> {
    size(text.trim()).map_err(|problem| Error::argument("size", problem))
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim_start().to_ascii_lowercase();
    let prefixed = |prefix: &&str| unit.strip_prefix(prefix).is_some_and(|rest| ["", "b", "i", "ib"].contains(&rest));
    let power = if ["b", "byte", "bytes"].contains(&&*unit) {
        Some(0)
    } else {
        ["k", "m", "g", "t"].iter().position(prefixed).map(|i| i + 1)
    };
    match (number.parse::<f64>(), power) {
        (Ok(_), _) if unit.is_empty() => Err(format!(
            "{text:?} has no unit; write {text}M for megabytes, {text}G for gigabytes or {text}B for bytes"
        )),
        (Ok(number), Some(power)) => Ok((number * 1024f64.powi(power as i32)).min(isize::MAX as f64) as usize),
        _ => Err(format!("{text:?} is not a size; give a number and a unit (B, K, M, G or T), such as 512M or 1.5GiB")),
    }
}

/// A fraction of some memory, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Share(u32);

impl Share {
    pub fn of(self, bytes: usize) -> usize {
        (bytes as u128 * u128::from(self.0) / 1_000_000) as usize
    }
}

pub(super) enum Limit {
    Bytes(usize),
    Share(Share),
}

/// A size, or a percentage.
pub(super) fn limit(text: &str) -> Result<Limit, String> {
    let Some(number) = text.strip_suffix('%') else {
        return size(text).map(Limit::Bytes).map_err(|problem| problem + "; a share such as 80% works too");
    };
    match number.trim_end().parse::<f64>() {
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok(Limit::Share(Share((percent * 1e4).round() as u32))),
        _ => Err(format!("{text:?} is not a share; give one above 0% and up to 100%, such as 80% or 12.5%")),
    }
}

/// Reads the rate of a link as bytes per second, from text such as `200Gbit`, `100 Gb/s` or `12.5GB`.
/// Prefixes are powers of 1000, as for networks; `GiB` and its like are powers of 1024.
pub fn parse_rate(text: &str) -> Result<u64> {
    rate(text.trim()).map_err(|problem| Error::argument("rate", problem))
}

pub(super) fn rate(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (unit, mut lower) = (unit.trim_start(), unit.trim_start().to_ascii_lowercase());
    ["/sec", "/s", "ps"]
        .iter()
        .find_map(|per| lower.strip_suffix(per).map(str::len))
        .inspect(|&len| lower.truncate(len));
    let power = lower.chars().next().and_then(|prefix| "kmgt".find(prefix)).map_or(0, |at| at + 1);
    let rest = &lower[power.min(1)..];
    let (base, rest) = rest.strip_prefix('i').map_or((1000f64, rest), |rest| (1024.0, rest));
    // A lone b tells bits from bytes only if the case of the other letters shows that case was meant.
    let ambiguous = || Err(format!("{text:?} may mean bits or bytes; write {number}Gbit or {number}GB, or the like"));
    let bytes = match rest {
        "bit" | "bits" => 0.125,
        "byte" | "bytes" => 1.0,
        "b" if unit[..lower.len()].ends_with('B') => 1.0,
        "b" if unit.starts_with(char::is_uppercase) || unit.ends_with("bps") => 0.125,
        "b" | "" if number.parse::<f64>().is_ok() => return ambiguous(),
        _ => f64::NAN,
    };
    match number.parse::<f64>().map(|number| number * bytes * base.powi(power as i32)) {
        Ok(rate) if (1e3..=1e15).contains(&rate) => Ok(rate as u64),
        Ok(rate) if !rate.is_nan() => Err(format!("{text:?} is not within 1kB to 1000TB a second")),
        _ => Err(format!("{text:?} is not a rate; give a number and a unit, such as 200Gbit or 12.5GB (a second)")),
    }
}

pub(super) fn choice<T: Copy>(text: &str, choices: &[(&str, T)], allowed: &str) -> Result<T, String> {
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
    found.map(|choice| choice.1).ok_or_else(|| format!("{text:?} is not allowed; use {allowed}"))
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    let words = [
        ("on", true),
        ("1", true),
        ("true", true),
        ("yes", true),
        ("off", false),
        ("0", false),
        ("false", false),
        ("no", false),
    ];
    choice(text, &words, "on or off, 1 or 0, true or false, yes or no")
}

pub(super) fn count(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number
        .ok_or_else(|| format!("{text:?} is not allowed; use a whole number from {} to {}", range.start(), range.end()))
}

/// A file's name. One that reads as a switch is taken for one, rather than making a file called `1`.
pub(super) fn path(text: &str) -> Result<Option<PathBuf>, String> {
    match switch(text) {
        Ok(true) => Err(format!("{text:?} is not a file name; give the path of the file to write")),
        Ok(false) => Ok(None),
        Err(_) => Ok(Some(text.into())),
    }
}
