//! Reads the values of settings. Errors say what was given and what is allowed.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::error::{Error, Result};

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
