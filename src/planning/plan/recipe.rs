//! A plan's choices as text.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::division::{MAX_DEPTH, MAX_TAPER, Nest, Shape};
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::MAX_RANKS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strategy {
    pub shape: Shape,
    /// The size of each operand's relay groups.
    pub relays: PerOperand<usize>,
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
    Grid(PerDim<usize>),
    All(Strategy),
}

const AXES: [char; 3] = ['m', 'n', 'k'];
const OPERANDS: [char; 3] = ['A', 'B', 'C'];
/// The last four may be left out.
const FIELDS: [&str; 12] =
    ["grid", "order", "aligned", "place", "blocks", "outer", "keep", "depth", "taper", "team", "within", "relays"];
const MAX_BLOCKS: usize = 1 << 20;

impl Recipe {
    /// The parts of m, n and k.
    pub fn grid(&self) -> [usize; 3] {
        match self.0 {
            Forced::Grid(grid) => grid.0,
            Forced::All(strategy) => strategy.shape.grid.0,
        }
    }

    pub(super) fn shape(&self) -> Option<Shape> {
        if let Forced::All(strategy) = self.0 { Some(strategy.shape) } else { None }
    }
}

impl Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = |[a, b, c]: [usize; 3]| format!("{a}x{b}x{c}");
        let Forced::All(Strategy { shape, relays, nest }) = self.0 else {
            return write!(f, "grid={}", triple(self.grid()));
        };
        let set = |flags: [bool; 3], names: [char; 3]| {
            if flags == [false; 3] { "-".into() } else { (0..3).filter(|&i| flags[i]).map(|i| names[i]).collect() }
        };
        let values: [Option<String>; FIELDS.len()] = [
            Some(triple(shape.grid.0)),
            Some(shape.order.0.map(Operand::name).concat()),
            Some(set(shape.aligned.0, AXES)),
            Some(shape.nesting.map(|dim| PerDim(AXES)[dim]).iter().collect()),
            Some(triple(nest.blocks.0)),
            Some(PerDim(AXES)[nest.outer].into()),
            Some(set(nest.keep.0, OPERANDS)),
            Some(nest.depth.to_string()),
            (nest.taper.0 != [0; 3]).then(|| triple(nest.taper.0)),
            (shape.team > 1).then(|| shape.team.to_string()),
            (shape.team > 1).then(|| triple(shape.inner.0)),
            (relays.0 != [1; 3]).then(|| triple(relays.0)),
        ];
        let words: Vec<String> =
            FIELDS.iter().zip(values).filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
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

fn three_numbers(value: &str, allowed: impl Fn(&usize) -> bool) -> Option<PerDim<usize>> {
    let numbers: Option<Vec<usize>> =
        value.split(['x', 'X', '×']).map(|number| number.parse().ok().filter(&allowed)).collect();
    numbers?.try_into().ok().map(PerDim)
}

fn triple(name: &str, value: &str) -> Result<PerDim<usize>, String> {
    three_numbers(value, |&number| number > 0)
        .ok_or_else(|| format!("{name} must be three positive numbers, as in 2x1x4"))
}

fn cosma_grid(steps: &[&str]) -> Result<PerDim<usize>, String> {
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
    Ok(PerDim(grid))
}

fn fields(words: &[&str]) -> Result<Forced, String> {
    let (mut values, mut staged) = ([None; FIELDS.len()], None);
    for word in words {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let slot = match FIELDS.iter().position(|field| field.eq_ignore_ascii_case(name)) {
            Some(field) => &mut values[field],
            None if name.eq_ignore_ascii_case("staged") => &mut staged,
            None => return Err(format!("{name:?} is not one of {}", FIELDS.join(", "))),
        };
        if slot.replace(value).is_some() {
            return Err(format!("{name} is given twice"));
        }
    }
    let value = |name: &str| {
        FIELDS
            .iter()
            .position(|&field| field == name)
            .map_or(staged, |field| values[field])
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
    let order =
        <[usize; 3]>::try_from(letters("order", &OPERANDS)?).ok().map(|order| PerDim(order.map(|i| Operand::ALL[i])));
    let order = order
        .filter(|order| Dim::ALL.iter().all(|&dim| order[dim].across() != dim))
        .ok_or("order needs A or C, then B or C, then A or B")?;
    let nesting = <[usize; 3]>::try_from(letters("place", &AXES)?).ok().map(|dims| dims.map(|i| Dim::ALL[i]));
    let nesting = nesting
        .filter(|dims| Dim::ALL.iter().all(|dim| dims.contains(dim)))
        .ok_or("place needs each of m, n and k once")?;
    let number = |name: &str, most: usize| {
        value(name)?.parse().ok().filter(|number| (1..=most).contains(number)).ok_or(format!("{name} is 1 to {most}"))
    };
    let (team, inner) = match value("team").or(value("within")) {
        Ok(_) => (number("team", MAX_RANKS)?, triple("within", value("within")?)?),
        Err(_) => (1, PerDim::ONES),
    };
    if inner.product() > team || Dim::ALL.iter().any(|&dim| !grid[dim].is_multiple_of(inner[dim])) {
        return Err("within must divide the grid, and have no more ranks than the team".into());
    }
    let shape = Shape { grid, team, inner, order, aligned: PerDim(set("aligned", &AXES)?), nesting };
    let [outer] = letters("outer", &AXES[..2])?[..] else { return Err("outer is m or n".into()) };
    let (depth, blocks) = (number("depth", MAX_DEPTH)?, triple("blocks", value("blocks")?)?);
    if blocks.0.iter().any(|&blocks| blocks > MAX_BLOCKS) {
        return Err(format!("an axis has at most {MAX_BLOCKS} blocks"));
    }
    let taper = three_numbers(value("taper").unwrap_or("0x0x0"), |&times| times <= MAX_TAPER)
        .ok_or(format!("taper must be three numbers from 0 to {MAX_TAPER}, as in 0x1x2"))?;
    let nest = Nest { blocks, taper, outer: Dim::ALL[outer], keep: PerOperand(set("keep", &OPERANDS[..2])?), depth };
    let sizes = value("relays").ok().map(|text| triple("relays", text).map(|sizes| PerOperand(sizes.0))).transpose()?;
    let mut relays = sizes.unwrap_or(PerOperand([1; 3]));
    if staged.is_some() {
        // Recipes of versions 1 and 2 list the relayed operands. Without sizes, all ranks that share a tile are one group.
        let staged = PerOperand(set("staged", &OPERANDS)?);
        relays = PerOperand::new(|x| if staged[x] { sizes.map_or(grid[x.across()], |sizes| sizes[x]) } else { 1 });
    }
    Ok(Forced::All(Strategy { shape, relays, nest }))
}
