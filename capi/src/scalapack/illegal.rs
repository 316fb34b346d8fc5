//! Illegal arguments: ScaLAPACK's codes for them, and our sentences about them.
//!
//! A bad scalar at position p has the code −p, and a bad entry e of a descriptor has −(100p + e).
//! Of several faults, the one with the smallest key, 100p + e, is reported.

use std::fmt;

use super::routine::ScalapackRoutine;

/// The entries of a descriptor as PBLAS numbers them, even in one that has only nine.
pub const ELEVEN: &[&str] = &["DTYPE", "CTXT", "M", "N", "IMB", "INB", "MB", "NB", "RSRC", "CSRC", "LLD"];

/// What an argument should have been.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// One of these letters.
    Letters(&'static str),
    AtLeast(i64),
    Between(i64, i64),
    /// The submatrix fits in the matrix only up to this value.
    Fits(i64),
    /// LWORK must be this, or ask for it.
    Workspace(i64),
    LiveGrid,
    SameGrid,
    /// A rule that needs no number, in words.
    Other(&'static str),
}

/// An illegal argument.
#[derive(Clone, Copy, Debug)]
pub struct Illegal {
    pub key: i64,
    pub value: i64,
    pub rule: Rule,
}

/// The code that ScaLAPACK reports for a key.
pub fn code(key: i64) -> i64 {
    if key % 100 == 0 { -key / 100 } else { -key }
}

impl Illegal {
    /// The descriptor at `position` names no grid that this rank is in.
    pub fn dead_grid(position: i64, handle: i64) -> Self {
        Self { key: 100 * position + 2, value: handle, rule: Rule::LiveGrid }
    }

    /// A sentence about the fault. `entries` names a descriptor's entries as the key counts them.
    #[cold]
    pub fn describe(&self, routine: &ScalapackRoutine, entries: &[&str]) -> String {
        let (name, value, rule) = (routine.parameter(self.key / 100), self.value, self.rule);
        match (self.key % 100, rule) {
            (_, Rule::Letters(_)) => format!("{name} is {:?}, but {rule}", value as u8 as char),
            (_, Rule::Workspace(_)) => format!("LWORK is {value}, but {rule}"),
            (0, _) => format!("{name} is {value}, but {rule}"),
            (entry, _) => format!("{} of {name} is {value}, but {rule}", entries[entry as usize - 1]),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Letters(letters) => {
                let (others, last) = letters.split_at(letters.len() - 1);
                let others: Vec<String> = others.chars().map(String::from).collect();
                write!(f, "must be {} or {last}", others.join(", "))
            }
            Self::AtLeast(least) => write!(f, "must be at least {least}"),
            Self::Between(least, most) => write!(f, "must lie between {least} and {most}"),
            Self::Fits(most) if most < 1 => write!(f, "the submatrix is larger than the matrix"),
            Self::Fits(most) => write!(f, "the submatrix fits only if it is at most {most}"),
            Self::Workspace(least) => write!(f, "must be at least {least}, or -1 to ask"),
            Self::LiveGrid => write!(f, "this rank is in no such grid, and only members may call"),
            Self::SameGrid => write!(f, "all descriptors must name one grid"),
            Self::Other(words) => f.write_str(words),
        }
    }
}

/// Keeps, of the faults that it is shown, the one with the smallest key.
#[derive(Default)]
pub struct Faults {
    pub first: Option<Illegal>,
}

impl Faults {
    /// Notes a fault unless the rule `holds`, and returns `holds`.
    #[inline]
    pub fn demand(&mut self, holds: bool, key: i64, value: i64, rule: Rule) -> bool {
        if !holds {
            self.note(Illegal { key, value, rule });
        }
        holds
    }

    #[inline]
    pub fn at_least(&mut self, key: i64, value: i64, least: i64) -> bool {
        self.demand(value >= least, key, value, Rule::AtLeast(least))
    }

    #[inline]
    pub fn between(&mut self, key: i64, value: i64, least: i64, most: i64) -> bool {
        self.demand((least..=most).contains(&value), key, value, Rule::Between(least, most))
    }

    /// Demands that the letter at `position` is one of `letters`.
    #[inline]
    pub fn one_of(&mut self, position: i64, letter: u8, letters: &'static str) -> bool {
        self.demand(letters.bytes().any(|legal| legal == letter), 100 * position, letter.into(), Rule::Letters(letters))
    }

    #[cold]
    fn note(&mut self, fault: Illegal) {
        if self.first.is_none_or(|first| fault.key < first.key) {
            self.first = Some(fault);
        }
    }
}
