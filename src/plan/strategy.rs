//! The choices that make up a plan, and their text form.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::problem::{DIMS, Dim, K, M, N, Operand, Problem};
use crate::error::{Error, Result};
use crate::layout::MAX_RANKS;

/// How the volume is cut into bricks, and how ranks are dealt to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    pub grid: [usize; 3],
    /// The operand whose owners sort each axis.
    pub order: [Operand; 3],
    /// Whether each axis is cut at the boundaries between those owners, rather than evenly.
    pub aligned: [bool; 3],
    /// The order in which the axes choose their ranks.
    pub nesting: [Dim; 3],
}

impl Shape {
    /// The operand whose cells are exactly the bricks' faces, if any.
    pub fn stationary(&self, problem: &Problem) -> Option<Operand> {
        let operand = Operand::lacking(self.nesting[2]);
        let follows = |dim: Dim| {
            self.order[dim] == operand && self.aligned[dim] && self.grid[dim] == problem.axis(operand, dim).classes()
        };
        let layout = &problem.layouts[operand];
        (self.grid[operand.across()] == 1 && layout.is_plain_grid() && problem.dims(operand).into_iter().all(follows))
            .then_some(operand)
    }
}

/// How a brick is walked: `outer`, then the other of m and n, then k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    pub blocks: [usize; 3],
    pub outer: Dim,
    /// Whether tiles of A and B are kept until their last use, rather than fetched for each. C's entry is unused.
    pub keep: [bool; 3],
    /// How many steps transfers run ahead of the multiplication.
    pub depth: usize,
}

pub(crate) const MAX_DEPTH: usize = 3;

impl Nest {
    pub fn inner(&self) -> Dim {
        M + N - self.outer
    }

    pub fn steps(&self) -> usize {
        self.blocks.iter().fold(1, |steps, &blocks| steps.saturating_mul(blocks))
    }

    /// How often each tile of an operand moves.
    pub fn passes(&self, operand: Operand) -> usize {
        if operand == Operand::C || self.keep[operand] { 1 } else { self.blocks[operand.across()] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strategy {
    pub shape: Shape,
    /// Whether each operand is relayed by the ranks that share a face, rather than sent directly.
    pub staged: [bool; 3],
    pub nest: Nest,
}

/// A plan to use in place of the planner's choice. It is made by parsing one of:
///
/// - the text of [`Plan::recipe`](super::Plan::recipe), which fixes everything;
/// - a grid alone, `grid=2x2x4` or `2x2x4`: the parts of m, n and k;
/// - a COSMA strategy such as `sm2,pn2,pk2`, whose parallel steps give the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recipe(pub(crate) Forced);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Forced {
    Grid([usize; 3]),
    All(Strategy),
}

const AXES: [char; 3] = ['m', 'n', 'k'];
const OPERANDS: [char; 3] = ['A', 'B', 'C'];
const FIELDS: [&str; 9] = ["grid", "order", "aligned", "place", "staged", "blocks", "outer", "keep", "depth"];
const MAX_BLOCKS: usize = 1 << 20;

impl Recipe {
    /// The parts of m, n and k.
    pub fn grid(&self) -> [usize; 3] {
        match self.0 {
            Forced::Grid(grid) => grid,
            Forced::All(strategy) => strategy.shape.grid,
        }
    }
}

impl Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = |[a, b, c]: [usize; 3]| format!("{a}x{b}x{c}");
        let Forced::All(Strategy { shape, staged, nest }) = self.0 else {
            return write!(f, "grid={}", triple(self.grid()));
        };
        let set = |flags: [bool; 3], names: [char; 3]| {
            if flags == [false; 3] { "-".into() } else { (0..3).filter(|&i| flags[i]).map(|i| names[i]).collect() }
        };
        let values: [String; 9] = [
            triple(shape.grid),
            shape.order.map(Operand::name).concat(),
            set(shape.aligned, AXES),
            shape.nesting.map(|dim| AXES[dim]).iter().collect(),
            set(staged, OPERANDS),
            triple(nest.blocks),
            AXES[nest.outer].into(),
            set(nest.keep, OPERANDS),
            nest.depth.to_string(),
        ];
        let words: Vec<String> = FIELDS.iter().zip(values).map(|(name, value)| format!("{name}={value}")).collect();
        f.write_str(&words.join(","))
    }
}

impl FromStr for Recipe {
    type Err = Error;

    fn from_str(text: &str) -> Result<Recipe> {
        let words: Vec<&str> =
            text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).collect();
        let forced = match words[..] {
            [] => Err("it is empty".into()),
            [word] if word.starts_with(|c: char| c.is_ascii_digit()) => triple("grid", word).map(Forced::Grid),
            _ if text.contains('=') => fields(&words),
            _ => cosma_grid(&words).map(Forced::Grid),
        };
        let recipe = forced.map(Recipe).and_then(|recipe| {
            match recipe.grid().iter().try_fold(1usize, |ranks, &parts| ranks.checked_mul(parts)) {
                Some(1..=MAX_RANKS) => Ok(recipe),
                _ => Err("the grid has more ranks than MPI allows".into()),
            }
        });
        recipe.map_err(|why| {
            Error::argument(
                "plan",
                format!(
                    "cannot read {text:?}: {why}; give a printed plan, a grid such as 2x2x4, or steps such as pm2,pk2"
                ),
            )
        })
    }
}

fn triple(name: &str, value: &str) -> Result<[usize; 3], String> {
    let numbers: Option<Vec<usize>> =
        value.split(['x', 'X', '×']).map(|number| number.parse().ok().filter(|&n| n > 0)).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| format!("{name} must be three positive numbers, as in 2x1x4"))
}

fn cosma_grid(steps: &[&str]) -> Result<[usize; 3], String> {
    let mut grid = [1usize; 3];
    for step in steps {
        let mut letters = step.chars().map(|c| c.to_ascii_lowercase());
        let (kind, dim) =
            (letters.next(), letters.next().and_then(|letter| AXES.iter().position(|&axis| axis == letter)));
        match (kind, dim, step.get(2..).and_then(|divisor| divisor.parse::<usize>().ok())) {
            (Some('p'), Some(dim), Some(divisor @ 1..)) => grid[dim] = grid[dim].saturating_mul(divisor),
            // Sequential steps only save memory, which the budget decides here.
            (Some('s'), Some(_), Some(1..)) => {}
            _ => return Err(format!("{step:?} is not p or s, then m, n or k, then a divisor")),
        }
    }
    Ok(grid)
}

fn fields(words: &[&str]) -> Result<Forced, String> {
    let mut values = [None; FIELDS.len()];
    for word in words {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let field = FIELDS
            .iter()
            .position(|field| field.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("{name:?} is not one of {}", FIELDS.join(", ")))?;
        if values[field].replace(value).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    let value = |name: &str| {
        FIELDS
            .iter()
            .position(|&field| field == name)
            .and_then(|field| values[field])
            .ok_or_else(|| format!("{name} is missing"))
    };
    let letters = |name: &str, names: &[char]| -> Result<Vec<usize>, String> {
        let index = |letter: char| names.iter().position(|name| name.eq_ignore_ascii_case(&letter));
        let indices: Option<Vec<usize>> = value(name)?.chars().filter(|&letter| letter != '-').map(index).collect();
        indices.ok_or_else(|| format!("{name} takes the letters {}", names.iter().collect::<String>()))
    };
    let set = |name: &str, names: &[char]| letters(name, names).map(|listed| [0, 1, 2].map(|i| listed.contains(&i)));
    let grid = triple("grid", value("grid")?)?;
    if words.len() == 1 {
        return Ok(Forced::Grid(grid));
    }
    let order = <[usize; 3]>::try_from(letters("order", &OPERANDS)?).ok().map(|order| order.map(|i| Operand::ALL[i]));
    let order = order
        .filter(|order| DIMS.iter().all(|&dim| order[dim].across() != dim))
        .ok_or("order needs A or C, then B or C, then A or B")?;
    let nesting =
        <[Dim; 3]>::try_from(letters("place", &AXES)?).ok().filter(|dims| DIMS.iter().all(|dim| dims.contains(dim)));
    let shape = Shape {
        grid,
        order,
        aligned: set("aligned", &AXES)?,
        nesting: nesting.ok_or("place needs each of m, n and k once")?,
    };
    let [outer] = letters("outer", &AXES[..K])?[..] else { return Err("outer is m or n".into()) };
    let depth = value("depth")?
        .parse()
        .ok()
        .filter(|depth| (1..=MAX_DEPTH).contains(depth))
        .ok_or(format!("depth is 1 to {MAX_DEPTH}"))?;
    let blocks = triple("blocks", value("blocks")?)?;
    if blocks.iter().any(|&blocks| blocks > MAX_BLOCKS) {
        return Err(format!("an axis has at most {MAX_BLOCKS} blocks"));
    }
    let nest = Nest { blocks, outer, keep: set("keep", &OPERANDS[..2])?, depth };
    Ok(Forced::All(Strategy { shape, staged: set("staged", &OPERANDS)?, nest }))
}
