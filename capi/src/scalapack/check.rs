//! PBLAS's argument checks, with its codes. They are local, so one rank can fail alone.
//!
//! A bad scalar at position p has the code −p, and a bad descriptor entry e has −(100p + e), with
//! e counted as in an 11-entry descriptor. Of several faults, the earliest argument is reported.

use std::ffi::c_char;
use std::fmt;

use cogemm::{Kind, Op};

use super::blacs::Member;
use super::descriptor::{REPLICATED, Window};

const ENTRIES: [&str; 11] = ["DTYPE", "CTXT", "M", "N", "IMB", "INB", "MB", "NB", "RSRC", "CSRC", "LLD"];

/// What an argument should have been.
#[derive(Clone, Copy, Debug)]
enum Rule {
    Trans,
    AtLeast(i32),
    AtMost(i32),
    DescriptorType,
    LiveGrid,
    SameGrid,
    Source { processes: i32 },
}

/// An illegal argument.
#[derive(Clone, Copy, Debug)]
pub struct Illegal {
    /// 100 times the position, plus the descriptor's entry.
    key: i32,
    value: i32,
    rule: Rule,
}

impl Illegal {
    /// The descriptor at `position` names no grid that this rank is in.
    pub fn dead_grid(position: i32, handle: i32) -> Self {
        Self { key: 100 * position + 2, value: handle, rule: Rule::LiveGrid }
    }

    pub fn code(&self) -> i32 {
        if self.key % 100 == 0 { -self.key / 100 } else { -self.key }
    }

    /// A sentence about the fault. `arguments` holds the routine's argument names, spaced.
    #[cold]
    pub fn describe(&self, arguments: &str) -> String {
        let name = arguments.split(' ').nth(self.key as usize / 100 - 1).unwrap_or_default();
        let (value, rule) = (self.value, self.rule);
        match (self.key % 100, rule) {
            (_, Rule::Trans) => format!("{name} is {:?}, but {rule}", value as u8 as char),
            (0, _) => format!("{name} is {value}, but {rule}"),
            (entry, _) => format!("{} of {name} is {value}, but {rule}", ENTRIES[entry as usize - 1]),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Trans => write!(f, "must be N, T or C"),
            Self::AtLeast(least) => write!(f, "must be at least {least}"),
            Self::AtMost(most) if most < 1 => write!(f, "the submatrix is larger than the matrix"),
            Self::AtMost(most) => write!(f, "the submatrix fits only if it is at most {most}"),
            Self::DescriptorType => write!(f, "must be 1 or 2"),
            Self::LiveGrid => write!(f, "this rank is in no such grid, and only members may call"),
            Self::SameGrid => write!(f, "all descriptors must name one grid"),
            Self::Source { processes } => write!(f, "must lie between -1 and {}", processes - 1),
        }
    }
}

/// Collects the faults of one call, and keeps the one that PBLAS would report.
pub struct Checker<'a> {
    member: &'a Member,
    first: Option<Illegal>,
}

impl<'a> Checker<'a> {
    #[inline]
    pub fn new(member: &'a Member) -> Self {
        Self { member, first: None }
    }

    #[inline]
    pub fn finish(self) -> Result<(), Illegal> {
        self.first.map_or(Ok(()), Err)
    }

    #[inline]
    fn demand(&mut self, holds: bool, key: i32, value: i32, rule: Rule) -> bool {
        if !holds {
            self.note(Illegal { key, value, rule });
        }
        holds
    }

    #[inline]
    fn at_least(&mut self, key: i32, value: i32, least: i32) -> bool {
        self.demand(value >= least, key, value, Rule::AtLeast(least))
    }

    #[cold]
    fn note(&mut self, fault: Illegal) {
        if self.first.is_none_or(|first| fault.key < first.key) {
            self.first = Some(fault);
        }
    }

    /// The operation that a TRANS argument names. Only its first letter counts.
    #[inline]
    pub fn op(&mut self, position: i32, letter: c_char, kind: Kind) -> Op {
        let letter = letter.to_ne_bytes()[0];
        match letter.to_ascii_uppercase() {
            b'N' => Op::Plain,
            b'C' if matches!(kind, Kind::C32 | Kind::C64) => Op::ConjTranspose,
            other => {
                self.demand(matches!(other, b'T' | b'C'), 100 * position, letter.into(), Rule::Trans);
                Op::Transpose
            }
        }
    }

    #[inline]
    pub fn dimension(&mut self, position: i32, value: i32) {
        self.at_least(100 * position, value, 0);
    }

    /// Checks the descriptor at `position`, and the two offsets that stand before it.
    #[inline]
    pub fn window(&mut self, position: i32, window: &Window) {
        let (descriptor, entry) = (&window.descriptor, 100 * position);
        let offset_key = |which: usize| 100 * (position - 2 + which as i32);
        for which in 0..2 {
            self.at_least(offset_key(which), window.start[which], 1);
        }
        let (dtype, handle) = (descriptor.dtype, descriptor.handle);
        if !self.demand(matches!(dtype, 1 | 2), entry + 1, dtype, Rule::DescriptorType)
            || !self.demand(handle == self.member.handle, entry + 2, handle, Rule::SameGrid)
        {
            return;
        }

        let (mut sized, mut dealt) = (true, true);
        for (which, axis) in descriptor.axes.iter().enumerate() {
            let (entry, processes) = (entry + which as i32, self.member.shape[which]);
            let on_grid = (REPLICATED..processes).contains(&axis.source);
            sized &= self.at_least(entry + 3, axis.len, (!window.is_empty()).into());
            dealt &= self.at_least(entry + 5, axis.first_block, 1)
                & self.at_least(entry + 7, axis.block, 1)
                & self.demand(on_grid, entry + 9, axis.source, Rule::Source { processes });
        }
        self.at_least(entry + 11, descriptor.lld, 1);
        if window.is_empty() || !sized {
            return;
        }

        for (which, axis) in descriptor.axes.iter().enumerate() {
            let (start, most) = (window.start[which], (axis.len - window.size[which].max(1)) + 1);
            let fits = start <= most || window.size[which] < 0;
            self.demand(fits, offset_key(which), start, Rule::AtMost(most));
        }
        let Member { shape, place, .. } = *self.member;
        let local = |which: usize| descriptor.axes[which].local_len(place[which], shape[which]);
        // A rank with rows but no columns stores nothing, and may pass any positive stride.
        if dealt && descriptor.lld < local(0) && local(1) > 0 {
            self.at_least(entry + 11, descriptor.lld, local(0));
        }
    }
}
