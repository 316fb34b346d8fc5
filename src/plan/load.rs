//! Estimates what a division asks of its busiest rank, from a sample of ranks, and picks the routes.

use std::cell::OnceCell;
use std::ops::Range;

use super::buffers::Cut;
use super::cost::{MESSAGE, PEER, Rates};
use super::division::Division;
use super::placement::Brick;
use super::problem::{DIMS, Dim, K, Operand, Problem};
use super::split::Split;

/// Bricks that are looked at. Smaller grids are looked at whole.
const SAMPLE: usize = 48;
/// Cells of one rank that are looked at.
const CELL_SAMPLE: usize = 8;
/// Beyond this many peers, MPI's state for each connection costs more than the model knows.
const MANY_PEERS: f64 = 200.0;
/// The panel width that routes are chosen for.
const NOMINAL_PANEL: f64 = 512.0;

pub(crate) struct Load {
    /// The largest part of each axis.
    pub extent: [f64; 3],
    pub flows: [Flow; 3],
    /// Elements of each operand in one pass, for the rank that receives most and the one that sends most.
    received: [f64; 3],
    sent: [f64; 3],
    pub peers: f64,
}

/// One pass over one operand, in elements: the most that any sampled rank has of each.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flow {
    pub dims: [Dim; 2],
    pub follows: bool,
    pub staged: bool,
    /// Of the brick's face, what its rank holds and what it does not.
    pub local: f64,
    pub remote: f64,
    /// What a rank exchanges, as an owner, with other ranks' bricks.
    pub served: f64,
    /// The ranks that share a face are also its owners, so a rank serves those that serve it.
    mutual: bool,
    /// The ranks that share a face.
    sharers: f64,
    /// For rows and columns: the classes that a part meets, and how many indices come before the class changes.
    classes: [f64; 2],
    grain: [f64; 2],
}

impl Flow {
    fn pieces(&self, tile: [f64; 2]) -> f64 {
        (0..2).map(|side| (tile[side] / self.grain[side]).clamp(1.0, self.classes[side])).product()
    }

    fn messages_for(&self, pieces: f64) -> f64 {
        if self.staged {
            pieces / self.sharers + self.sharers
        } else if self.remote + self.served > 0.0 {
            pieces
        } else {
            0.0
        }
    }

    /// Messages for one tile.
    pub fn messages(&self, cuts: &[Cut; 3]) -> f64 {
        self.messages_for(self.pieces(self.dims.map(|dim| cuts[dim].longest as f64)))
    }

    fn peers(&self) -> f64 {
        let one_way = self.messages_for(self.classes[0] * self.classes[1]).max(if self.served > 0.0 {
            self.sharers
        } else {
            0.0
        });
        if self.staged || self.mutual { one_way } else { 2.0 * one_way }
    }
}

/// A class of each of two operands, and the number of indices that they have in common.
type Overlap = ([usize; 2], usize);

/// For each axis and each of its two operands: the size of every non-empty intersection of one of
/// that operand's classes with one of the other's, sorted. Made on demand.
pub(crate) struct Overlaps<'a> {
    problem: &'a Problem,
    lists: [[OnceCell<Vec<Overlap>>; 3]; 3],
}

impl<'a> Overlaps<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Overlaps { problem, lists: Default::default() }
    }

    fn list(&self, dim: Dim, order: Operand, other: Operand) -> &[Overlap] {
        self.lists[dim][order].get_or_init(|| {
            if let Some(mirror) = self.lists[dim][other].get() {
                let mut list: Vec<_> = mirror.iter().map(|&([a, b], size)| ([b, a], size)).collect();
                list.sort_unstable();
                return list;
            }
            let (mine, theirs) = (self.problem.axis(order, dim), self.problem.axis(other, dim));
            let (mut list, mut sizes, mut met) = (Vec::new(), vec![0; theirs.classes()], Vec::new());
            for class in 0..mine.classes() {
                mine.intersect(mine.class_start(class)..mine.class_start(class + 1), theirs, |their_class, span| {
                    if sizes[their_class] == 0 {
                        met.push(their_class);
                    }
                    sizes[their_class] += span.size();
                });
                met.sort_unstable();
                list.extend(
                    met.drain(..).map(|their_class| ([class, their_class], std::mem::take(&mut sizes[their_class]))),
                );
            }
            list
        })
    }
}

/// One side of one operand, against the split of its axis.
struct Side<'a> {
    split: &'a Split,
    /// `None` if the side has one class, or follows the split.
    overlaps: Option<&'a [Overlap]>,
    classes: usize,
}

impl Side<'_> {
    /// About how many of the positions in `part` belong to `class`.
    fn share(&self, part: &Range<usize>, class: usize) -> f64 {
        let order = &self.split.order;
        let within = |own: usize| {
            part.end.min(order.class_start(own + 1)).saturating_sub(part.start.max(order.class_start(own))) as f64
        };
        match self.overlaps {
            _ if self.classes == 1 || part.is_empty() => part.len() as f64,
            None => within(class),
            Some(list) => {
                let owns = order.class_at(part.start)..order.class_at(part.end - 1) + 1;
                let stride = owns.len().div_ceil(CELL_SAMPLE) | 1;
                let common = |own: usize| {
                    list.binary_search_by_key(&[own, class], |entry| entry.0).map_or(0, |at| list[at].1) as f64
                };
                let sum: f64 =
                    owns.step_by(stride).map(|own| common(own) * within(own) / order.class_len(own) as f64).sum();
                (sum * stride as f64).min(part.len() as f64)
            }
        }
    }

    /// About how many classes a part meets.
    fn met(&self) -> f64 {
        let (own, parts) = (self.split.order.classes() as f64, self.split.parts as f64);
        let straddled = if self.split.aligned && (own % parts == 0.0 || parts % own == 0.0) { 0.0 } else { 1.0 };
        let met = match self.overlaps {
            None => (own / parts).ceil() + straddled,
            Some(list) => list.len() as f64 / own * ((own / parts).ceil() + straddled),
        };
        met.clamp(1.0, self.classes as f64)
    }
}

/// One rank and one operand, in elements.
#[derive(Clone, Copy, Default)]
struct Holding {
    face: f64,
    local: f64,
    owned: f64,
}

impl Holding {
    /// What the rank exchanges for its brick, and as an owner.
    fn exchanged(&self, sharers: f64, copies: f64, staged: bool) -> (f64, f64) {
        if staged {
            (self.face, self.face * (sharers - 1.0) / sharers + self.owned * copies)
        } else {
            (self.face - self.local, (self.owned * sharers * copies - self.local).max(0.0))
        }
    }
}

impl Load {
    pub fn new(division: &Division, overlaps: &Overlaps, rates: &Rates, ranks: usize) -> Load {
        let (problem, grid) = (division.problem, division.shape.grid);
        let extent = DIMS.map(|dim| division.splits[dim].longest_part as f64);
        let sample = sample(division, ranks);
        let (mut received, mut sent) = (vec![[0.0; 3]; sample.len()], vec![[0.0; 3]; sample.len()]);
        let flows = Operand::ALL.map(|operand| {
            let (layout, fit) = (&problem.layouts[operand], &division.fits[operand]);
            let sides = [0, 1].map(|side| {
                let (dim, foreign) = (fit.dims[side], !fit.single[side] && !fit.follows[side]);
                let overlaps = foreign.then(|| overlaps.list(dim, division.shape.order[dim], operand));
                Side { split: &division.splits[dim], overlaps, classes: layout.axes[side].classes() }
            });
            let holdings: Vec<Holding> = (sample.iter())
                .map(|(rank, parts)| {
                    let (cells, parts) = (layout.cells(*rank), fit.dims.map(|dim| &parts[dim]));
                    let stride = cells.len().div_ceil(CELL_SAMPLE) | 1;
                    let sum = |size: &dyn Fn(usize, usize) -> f64| {
                        cells.iter().step_by(stride).map(|cell| size(0, cell[0]) * size(1, cell[1])).sum::<f64>()
                            * stride as f64
                    };
                    let face = parts[0].len() as f64 * parts[1].len() as f64;
                    let local = sum(&|side, class| sides[side].share(parts[side], class)).min(face);
                    Holding { face, local, owned: sum(&|side, class| layout.axes[side].class_len(class) as f64) }
                })
                .collect();
            let sharers = grid[operand.across()] as f64;
            // Each copy of C gets every term, but readers share the copies of A and B.
            let copies = if operand == Operand::C { 1.0 } else { 1.0 / layout.replicas() as f64 };
            let exchanged = |holding: &Holding, staged: bool| {
                if fit.travels { holding.exchanged(sharers, copies, staged) } else { (0.0, 0.0) }
            };
            let mutual = 2.0 * sharers * holdings.iter().map(|holding| holding.local).sum::<f64>()
                > holdings.iter().map(|holding| holding.face).sum();
            let route = |staged: bool| {
                let most = |size: &dyn Fn(&Holding) -> f64| holdings.iter().map(size).fold(0.0, f64::max);
                let flow = Flow {
                    dims: fit.dims,
                    follows: fit.follows == [true; 2],
                    staged,
                    local: if staged { 0.0 } else { most(&|holding| holding.local) },
                    remote: most(&|holding| exchanged(holding, staged).0),
                    served: most(&|holding| exchanged(holding, staged).1),
                    mutual,
                    sharers,
                    classes: [0, 1].map(|side| sides[side].met()),
                    grain: [0, 1].map(|side| match &layout.axes[side] {
                        axis if fit.follows[side] => (axis.len() / axis.classes()).max(1) as f64,
                        axis => axis.grain().max(1) as f64,
                    }),
                };
                let tile = fit.dims.map(|dim| if dim == K { extent[K].min(NOMINAL_PANEL) } else { extent[dim] });
                let tiles = if operand == Operand::C { 1.0 } else { (extent[K] / NOMINAL_PANEL).ceil() };
                let messages = tiles * flow.messages_for(flow.pieces(tile));
                let relayed = if staged { flow.remote / sharers * (rates.wire + rates.copy) } else { 0.0 };
                (flow.remote.max(flow.served) * rates.wire + relayed + messages * MESSAGE + flow.peers() * PEER, flow)
            };
            let (seconds, direct) = route(false);
            // A relay adds a hop, so it has to win clearly: in time, in bytes or in peers.
            let wins = |(time, staged): &(f64, Flow)| {
                let lighter = staged.remote.max(staged.served) < 0.9 * direct.remote.max(direct.served);
                *time < seconds * if lighter { 1.0 } else { 0.85 }
                    || direct.peers() > MANY_PEERS.max(1.5 * staged.peers())
            };
            let flow = (fit.travels && sharers > 2.0 && copies == 1.0)
                .then(|| route(true))
                .filter(wins)
                .map_or(direct, |staged| staged.1);
            for (i, holding) in holdings.iter().enumerate() {
                let (brick, owner) = exchanged(holding, flow.staged);
                (received[i][operand], sent[i][operand]) =
                    if operand == Operand::C { (owner, brick * layout.replicas() as f64) } else { (brick, owner) };
            }
            flow
        });
        let busiest = |all: Vec<[f64; 3]>| {
            all.into_iter().max_by(|a, b| a.iter().sum::<f64>().total_cmp(&b.iter().sum())).unwrap_or_default()
        };
        Load {
            extent,
            flows,
            received: busiest(received),
            sent: busiest(sent),
            peers: flows.iter().map(Flow::peers).sum(),
        }
    }

    /// The elements that the busiest rank sends or receives, whichever is more.
    pub fn words(&self, passes: [f64; 3]) -> f64 {
        let total = |words: &[f64; 3]| words[0] * passes[0] + words[1] * passes[1] + words[2] * passes[2];
        total(&self.received).max(total(&self.sent))
    }
}

/// Ranks with their parts: bricks spread over the grid, and the owners of each matrix's first cells, which are the largest.
fn sample(division: &Division, ranks: usize) -> Vec<(usize, [Range<usize>; 3])> {
    let grid = division.shape.grid;
    let used: usize = grid.iter().product();
    let parts = |brick: Brick| DIMS.map(|dim| division.splits[dim].part(brick[dim]));
    // A large prime stride does not fall into step with any side of the grid.
    let places = (0..used.min(SAMPLE)).map(|i| if used <= SAMPLE { i } else { i * 1_000_003 % used });
    let bricks = places.map(|place| [place % grid[0], place / grid[0] % grid[1], place / grid[0] / grid[1]]);
    let mut sample: Vec<_> = bricks.map(|brick| (division.placement.rank(brick), parts(brick))).collect();
    for layout in division.problem.layouts.iter().filter(|_| used < ranks || used > SAMPLE) {
        let rank = layout.supplier([0, 0], 0);
        if sample.iter().all(|entry| entry.0 != rank) {
            sample.push((rank, division.placement.brick(rank).map_or([0..0, 0..0, 0..0], parts)));
        }
    }
    sample
}
