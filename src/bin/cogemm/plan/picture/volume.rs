//! The m × n × k box from the front, above and the right. Its three faces are the three matrices.

use std::collections::{BTreeSet, HashMap};

use cogemm::Plan;

use super::canvas::{Canvas, INK, Point};
use super::{BLUE, MOST_CELLS, NOTES, PANEL, TOP, has_nodes, heading};

struct Face {
    matrix: &'static str,
    dims: [usize; 2],
    /// The corner that it starts from.
    origin: [f64; 3],
    /// For the whole, for what a node needs, and for what a rank needs.
    colors: [&'static str; 3],
}

const FACES: [Face; 3] = [
    Face { matrix: "C", dims: [0, 1], origin: [0.0; 3], colors: ["#e6f0fa", "#9cc0e8", BLUE] },
    Face { matrix: "B", dims: [1, 2], origin: [0.0; 3], colors: ["#e8f6eb", "#9bd3ab", "#2f855a"] },
    Face { matrix: "A", dims: [0, 2], origin: [0.0, 1.0, 0.0], colors: ["#fef2e2", "#f3bf8a", "#c05621"] },
];

/// The node of each brick. It is empty if nodes are not shown.
struct Homes(HashMap<[usize; 3], usize>);

impl Homes {
    fn new(plan: &Plan) -> Homes {
        let ranks = if has_nodes(plan) { plan.ranks() } else { 0 };
        Homes((0..ranks).filter_map(|rank| plan.brick_of(rank).zip(plan.node_of(rank))).collect())
    }

    /// The cuts of a dimension that divide no node's neighbouring bricks. Cut `i` lies before part `i`.
    fn borders(&self, dim: usize, parts: usize) -> Vec<usize> {
        let mut apart = vec![!self.0.is_empty(); parts];
        for (brick, node) in self.0.iter().filter(|(brick, _)| brick[dim] > 0) {
            let mut before = *brick;
            before[dim] -= 1;
            apart[brick[dim]] &= self.0.get(&before) != Some(node);
        }
        (1..parts).filter(|&cut| apart[cut]).collect()
    }

    /// The places on a face that the node of `brick` needs.
    fn needs(&self, brick: [usize; 3], dims: [usize; 2]) -> BTreeSet<[usize; 2]> {
        let home = self.0.get(&brick);
        self.0.iter().filter(|(_, node)| Some(*node) == home).map(|(brick, _)| dims.map(|dim| brick[dim])).collect()
    }
}

pub fn draw(canvas: &mut Canvas, plan: &Plan, left: f64) {
    let (grid @ [pm, pn, pk], homes) = (plan.grid(), Homes::new(plan));
    heading(
        canvas,
        left,
        "Who multiplies what",
        &format!("the m x n x k multiplications, in {pm} x {pn} x {pk} parts"),
    );
    // Lengths follow the square roots of the sizes, so that a thin shape still has faces to see.
    let roots = plan.problem().sizes().map(|size| (size as f64).sqrt());
    let [height, width, depth] = roots.map(|root| (root / roots.into_iter().fold(0.0, f64::max)).max(0.2));
    let depth = depth * 0.5;
    let scale = (PANEL - 10.0) / (height.max(width) + depth);
    let at = |[m, n, k]: [f64; 3]| {
        [left + 22.0 + (n * width + k * depth) * scale, TOP + (m * height + (1.0 - k) * depth) * scale]
    };
    // The brick at the near top corner shows all three of its faces.
    let corner = [0, pn - 1, 0];
    let borders = [0, 1, 2].map(|dim| Some(homes.borders(dim, grid[dim])).filter(|cuts| cuts.len() < MOST_CELLS));
    for Face { matrix, dims, origin, colors: [pale, medium, strong] } in FACES {
        let point = |[u, v]: Point| {
            let mut place = origin;
            (place[dims[0]], place[dims[1]]) = (u, v);
            at(place)
        };
        let patch = |[u0, u1]: Point, [v0, v1]: Point| [[u0, v0], [u1, v0], [u1, v1], [u0, v1]].map(point);
        let cell = |parts: [usize; 2]| {
            let span = |side: usize| [0, 1].map(|end| (parts[side] + end) as f64 / grid[dims[side]] as f64);
            patch(span(0), span(1))
        };
        let line = |side: usize, at: f64| [0.0, 1.0].map(|end| point(if side == 0 { [at, end] } else { [end, at] }));
        canvas.shape(&patch([0.0, 1.0], [0.0, 1.0]), pale, (strong, 0.8));
        homes.needs(corner, dims).into_iter().for_each(|parts| canvas.shape(&cell(parts), medium, ("none", 0.0)));
        if grid != [1; 3] {
            canvas.shape(&cell(dims.map(|dim| corner[dim])), strong, ("#ffffff", 0.8));
        }
        for (side, dim) in dims.into_iter().enumerate() {
            let parts = grid[dim].min(MOST_CELLS);
            let thin = if parts > 16 { 0.15 } else { 0.4 };
            (1..parts).for_each(|cut| canvas.shape(&line(side, cut as f64 / parts as f64), "none", (strong, thin)));
            for &cut in borders[dim].iter().flatten() {
                canvas.shape(&line(side, cut as f64 / grid[dim] as f64), "none", (INK, 1.6));
            }
        }
        let [x, y] = point([if matrix == "B" { 0.3 } else { 0.7 }, if matrix == "C" { 0.3 } else { 0.7 }]);
        canvas.rect([x - 9.0, y - 9.0], [18.0, 18.0], "#ffffff");
        canvas.text([x, y + 5.0], "middle", 15, strong, matrix);
    }
    for (name, place, [dx, dy]) in [
        ("m", [0.5, 0.0, 0.0], [-13.0, 4.0]),
        ("n", [1.0, 0.5, 0.0], [0.0, 17.0]),
        ("k", [1.0, 1.0, 0.5], [11.0, 13.0]),
    ] {
        let [x, y] = at(place);
        canvas.text([x + dx, y + dy], "middle", 14, INK, name);
    }
    let [m, n, k] = plan.brick();
    let size = format!("A rank takes one part, of {m} x {n} x {k}.");
    let lines = [
        (true, &*size),
        (grid != [1; 3], "Darkest: what one rank needs of A, B and C."),
        (has_nodes(plan), "Half dark: what all ranks of its node need."),
        (borders.iter().flatten().any(|cuts| !cuts.is_empty()), "Black lines run between nodes."),
    ];
    canvas.note([left, NOTES], &lines.iter().filter(|line| line.0).map(|line| line.1).collect::<Vec<_>>());
}
