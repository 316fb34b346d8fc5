//! Lists the shapes worth trying, most promising first, and spends on them a small share of the
//! time that the product will take.

use smallvec::SmallVec;

use super::bounds::{for_each_grid, surface};
use super::cost::{MESSAGE, NEAR_TIE, PEER, Rates};
use super::division::Division;
use super::load::{Load, Overlaps};
use super::nest::{self, Choice};
use super::placement::Lineups;
use super::problem::{DIMS, Dim, K, M, N, Operand, Problem};
use super::strategy::{Forced, Nest, Shape, Strategy};
use super::{Plan, Planner, offload};
use crate::error::{Error, Result};

/// A product that is expected to take less than this many seconds is planned by formula, in one step.
const SMALL: f64 = 400e-6;
/// The share of a product's time that the search may take, and its limit in seconds.
const SEARCH_SHARE: f64 = 0.01;
pub(super) const SEARCH_LIMIT: f64 = 2.5e-3;
/// How many grids are tried, besides those that keep an operand still.
const GRIDS: usize = 8;

/// `limit` caps the seconds spent. With zero, only the first shape is tried.
pub(super) fn search(planner: &Planner, problem: &Problem, limit: f64) -> Result<Plan> {
    let lineups = Lineups::new(problem, planner.ranks);
    let rates = planner.rates(problem.kind);
    let mut still: SmallVec<[(f64, Shape); 3]> = SmallVec::new();
    let grids = match planner.recipe.map(|recipe| recipe.0) {
        Some(Forced::All(Strategy { shape, staged, nest })) => {
            let plan = Plan::new(planner, Division::new(problem, shape, &lineups), staged, nest);
            return planner.admit(plan);
        }
        Some(Forced::Grid(grid)) => {
            vec![(rates.brick(DIMS.map(|dim| (problem.sizes()[dim] / grid[dim]) as f64)), grid)]
        }
        None => {
            // C first: it wins ties, since a reduction costs an extra pass.
            still.extend(
                [Operand::C, Operand::A, Operand::B]
                    .into_iter()
                    .filter_map(|operand| stationary(problem, operand, &rates)),
            );
            still.sort_by(|a, b| a.0.total_cmp(&b.0));
            if let Some(&(_, shape)) =
                still.first().filter(|best| best.0 < SMALL || planner.ranks == 1 && planner.device.is_none())
            {
                let nest = Nest { blocks: [1; 3], outer: M, keep: [false; 3], depth: 1 };
                if let Ok(plan) =
                    planner.admit(Plan::new(planner, Division::new(problem, shape, &lineups), [false; 3], nest))
                {
                    return Ok(Plan { by_formula: true, ..plan });
                }
            }
            grids(problem, planner.ranks, &rates)
        }
    };

    let expected =
        grids.iter().map(|grid| grid.0).chain(still.iter().map(|shape| shape.0)).fold(f64::INFINITY, f64::min);
    // The search's own cost is modelled, not timed, because all ranks must stop at the same place.
    let allowance = (expected * SEARCH_SHARE).min(limit);
    let per_shape = 2e-6 + 0.2e-6 * planner.ranks.min(64) as f64 + 10e-9 * planner.ranks as f64;
    let overlaps = Overlaps::new(problem);
    let weigh = |shape: Shape| {
        let division = Division::new(problem, shape, &lineups);
        let load = Load::new(&division, &overlaps, &rates, planner.ranks);
        (rates.floor(&load), division, load)
    };
    let mut weighed: Vec<(f64, Division, Load)> = Vec::new();
    for shape in candidates(problem, &still, &grids) {
        if weighed.iter().all(|(_, division, _)| division.shape != shape) {
            weighed.push(weigh(shape));
        }
        if weighed.len() as f64 * per_shape > 0.7 * allowance {
            break;
        }
    }
    weighed.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut found: Vec<(Choice, Division, [bool; 3])> = Vec::new();
    let (mut fastest, mut least, mut spent) = (f64::INFINITY, usize::MAX, 0.0);
    // Uneven classes make uneven blocks, so the last resort under a tight budget is to cut evenly.
    let mut last_resort = Some(Shape { aligned: [false; 3], ..weighed[0].1.shape });
    let mut weighed = weighed.into_iter();
    while let Some((floor, division, load)) =
        weighed.next().or_else(|| last_resort.take().filter(|_| found.is_empty()).map(weigh))
    {
        if floor > fastest * NEAR_TIE || spent > 0.5 * allowance && !found.is_empty() {
            break;
        }
        let tally = nest::choose(planner, &division, &load);
        (least, spent) = (least.min(tally.least), spent + 80e-9 * tally.tried as f64);
        if let Some(choice) = tally.best {
            fastest = fastest.min(choice.seconds);
            found.push((choice, division, load.flows.map(|flow| flow.staged)));
        }
    }
    found.retain(|(choice, ..)| choice.seconds <= fastest * NEAR_TIE);
    // Of near-ties, take the fastest among those that move about the fewest bytes.
    let fewest = found.iter().map(|(choice, ..)| choice.words).fold(f64::INFINITY, f64::min);
    found.retain(|(choice, ..)| choice.words <= fewest * 1.04);
    match (found.into_iter().min_by(|a, b| a.0.seconds.total_cmp(&b.0.seconds)), planner.device) {
        (Some((choice, division, staged)), _) => Ok(Plan::new(planner, division, staged, choice.nest)),
        (None, Some(device)) if least == usize::MAX => {
            let needed = offload::device_bytes(problem.kind, problem.sizes().map(|size| size.min(nest::SMALLEST)));
            Err(Error::Device(format!(
                "the smallest tiles need {needed} bytes of GPU memory, but {device} are available"
            )))
        }
        (None, _) => Err(Error::Budget { needed: least, allowed: planner.budget }),
    }
}

/// The operand to sort an axis by when nothing else decides. Sorting scrambles the other operand, so the
/// larger face keeps its order if it has one owner along the axis. Otherwise it is the operand with
/// more owners, or else the one whose pieces then land as whole columns.
fn natural_order(problem: &Problem, dim: Dim, brick: [f64; 3]) -> Operand {
    let [first, second] = Operand::having(dim);
    let merit = |operand: Operand, other: Operand| {
        let classes = problem.axis(operand, dim).classes();
        (classes == 1 && brick[other.across()] > brick[operand.across()], classes, problem.side(operand, dim))
    };
    if merit(second, first) > merit(first, second) { second } else { first }
}

/// The shape that leaves an operand where it is, with a closed-form estimate of its time.
fn stationary(problem: &Problem, operand: Operand, rates: &Rates) -> Option<(f64, Shape)> {
    if !problem.layouts[operand].is_plain_grid() {
        return None;
    }
    let (across, [rows, cols]) = (operand.across(), problem.dims(operand));
    let mut shape = Shape { grid: [1; 3], order: [operand; 3], aligned: [true; 3], nesting: [rows, cols, across] };
    let mut extent = problem.sizes().map(|size| size as f64);
    for dim in [rows, cols] {
        let axis = problem.axis(operand, dim);
        (shape.grid[dim], extent[dim]) = (axis.classes(), axis.longest_class() as f64);
    }
    shape.order[across] = natural_order(problem, across, extent);
    let mut seconds = rates.brick(extent);
    for (shared, spread) in [(rows, cols), (cols, rows)] {
        let other = Operand::lacking(spread);
        let (along, over) = (problem.axis(other, shared), problem.axis(other, across));
        let face = extent[shared] * extent[across];
        let owned = along.longest_class() as f64 * over.longest_class() as f64;
        // If both operands deal the shared axis to the same side of the grid, owners keep their own part.
        let in_line = along == problem.axis(operand, shared)
            && (along.classes() == 1 || problem.side(other, shared) == problem.side(operand, shared));
        let local = if in_line { owned } else { 0.0 };
        let served = owned * shape.grid[spread] as f64 - local;
        let words = (face - local).max(served);
        let messages = if words > 0.0 {
            (over.classes() * if in_line { 1 } else { along.classes() }).max(shape.grid[spread])
        } else {
            0
        };
        seconds += words * (rates.wire + rates.copy) + messages as f64 * MESSAGE;
    }
    Some((seconds, shape))
}

/// The best few grids by a formula that knows nothing of the layouts, and the grid that the layouts themselves suggest.
fn grids(problem: &Problem, ranks: usize, rates: &Rates) -> Vec<(f64, [usize; 3])> {
    let sizes = problem.sizes();
    let score = |grid: [usize; 3], brick: [f64; 3]| {
        rates.brick(brick) + surface(brick) * rates.wire + grid.iter().sum::<usize>() as f64 * PEER
    };
    let mut best: Vec<(f64, [usize; 3])> = Vec::with_capacity(GRIDS + 2);
    for_each_grid(sizes, ranks, |grid, brick| {
        let seconds = score(grid, brick);
        if (best.len() < GRIDS || seconds < best[GRIDS - 1].0) && best.iter().all(|entry| entry.1 != grid) {
            best.insert(best.partition_point(|entry| entry.0 <= seconds), (seconds, grid));
            best.truncate(GRIDS);
        }
    });
    let classes = |operand: Operand, dim: Dim| problem.axis(operand, dim).classes();
    let (pm, pn) = (classes(Operand::A, M), classes(Operand::B, N));
    let native = [pm, pn, classes(Operand::A, K) / pn];
    if !problem.layouts[Operand::C].is_plain_grid()
        && (1..=ranks).contains(&native.iter().fold(1, |used, &parts| parts.saturating_mul(used)))
    {
        best.insert(0, (score(native, DIMS.map(|dim| sizes[dim].div_ceil(native[dim]) as f64)), native));
    }
    best
}

/// Every grid gets its likeliest variant before any gets its second.
fn candidates<'a>(
    problem: &'a Problem,
    still: &'a [(f64, Shape)],
    grids: &'a [(f64, [usize; 3])],
) -> impl Iterator<Item = Shape> + 'a {
    let sizes = problem.sizes();
    let swapped = |dim: Dim, operand: Operand| Operand::having(dim)[usize::from(Operand::having(dim)[0] == operand)];
    let variant = move |grid: [usize; 3], variant: usize| {
        // The anchor's two axes follow its owners and choose their ranks first. The largest face goes first.
        let mut anchors = Operand::ALL;
        anchors.sort_by_key(|operand| (sizes[operand.across()] / grid[operand.across()], *operand != Operand::C));
        let (anchor, [even, flipped, other]) =
            (anchors[variant / 2 % 3], [variant % 2, variant / 6 % 2, variant / 12].map(|bit| bit == 1));
        let (across, [first, second]) = (anchor.across(), problem.dims(anchor));
        let mut order = [anchor; 3];
        order[across] = natural_order(problem, across, DIMS.map(|dim| sizes[dim] as f64 / grid[dim] as f64));
        if other {
            order[across] = swapped(across, order[across]);
        }
        let aligned = DIMS.map(|dim| {
            let axis = problem.axis(order[dim], dim);
            let (classes, parts) = (axis.classes(), grid[dim]);
            // Cuts at class boundaries are free if the classes are even, and hopeless if they are far from it.
            let excess = axis.longest_class() as f64 * classes as f64 / axis.len().max(1) as f64;
            let tolerated = if parts == 1 {
                2.0
            } else if even {
                1.002
            } else {
                1.25
            };
            (classes % parts == 0 || parts % classes == 0) && excess < tolerated
        });
        let flipped = flipped && grid[first] > 1 && grid[second] > 1;
        Shape { grid, order, aligned, nesting: if flipped { [second, first, across] } else { [first, second, across] } }
    };
    let reordered = move |&(_, mut shape): &(f64, Shape)| {
        let dim = shape.nesting[2];
        shape.order[dim] = swapped(dim, shape.order[dim]);
        shape
    };
    let round = move |number: usize| grids.iter().map(move |&(_, grid)| variant(grid, number));
    let (best, rest) = still.split_at(still.len().min(1));
    let shapes = |list: &'a [(f64, Shape)]| list.iter().map(|entry| entry.1);
    shapes(best)
        .chain(round(0).take(GRIDS / 2))
        .chain(shapes(rest))
        .chain(round(1).take(GRIDS / 2))
        .chain(still.iter().map(reordered))
        .chain((0..24).flat_map(round))
}
