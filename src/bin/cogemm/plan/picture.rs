//! A plan as a picture: the volume cut into bricks, who sends how much to whom, and how that compares.

use super::{MAX_STEPS, Survey};
use crate::output::{bytes, count};
use crate::product;

const WIDTH: f64 = 980.0;
const HEIGHT: f64 = 470.0;
/// The side of the square that each of the three panels has, and where their tops are.
const PANEL: f64 = 270.0;
const TOP: f64 = 125.0;
/// More ranks than this are shown in groups, and more parts than this get no line each.
const MOST_CELLS: usize = 64;
const INK: &str = "#1f2933";
const FAINT: &str = "#66727f";
const BLUE: &str = "#2b6cb0";

type Point = [f64; 2];

#[derive(Default)]
struct Canvas(Vec<String>);

impl Canvas {
    /// `text` has no markup characters: it is made of numbers and the command's own words.
    fn text(&mut self, [x, y]: Point, anchor: &str, size: u32, color: &str, text: &str) {
        self.0.push(format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" font-size="{size}" fill="{color}">{text}</text>"#
        ));
    }

    fn heading(&mut self, x: f64, title: &str, detail: &str) {
        self.text([x, TOP - 34.0], "start", 15, INK, title);
        self.text([x, TOP - 16.0], "start", 12, FAINT, detail);
    }

    fn rect(&mut self, [x, y]: Point, [width, height]: Point, fill: &str) {
        self.0.push(format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#));
    }

    fn shape(&mut self, corners: &[Point], fill: &str, stroke: &str) {
        let points: Vec<String> = corners.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
        let points = points.join(" ");
        self.0.push(format!(r#"<polygon points="{points}" fill="{fill}" stroke="{stroke}" stroke-width="0.8"/>"#));
    }
}

/// An SVG document.
pub(super) fn draw(survey: &Survey) -> String {
    let (plan, mut canvas) = (&survey.plan, Canvas::default());
    canvas.rect([0.0, 0.0], [WIDTH, HEIGHT], "#ffffff");
    let title = format!("{} on {}", product::title(plan.problem()), count(plan.ranks(), "rank"));
    canvas.text([30.0, 34.0], "start", 19, INK, &title);
    canvas.text([30.0, 54.0], "start", 12, FAINT, &format!("layout: {}", product::describe(survey.spreads)));
    volume(&mut canvas, survey, 30.0);
    traffic(&mut canvas, survey, 385.0);
    comparison(&mut canvas, survey, 710.0);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{HEIGHT}\" \
         viewBox=\"0 0 {WIDTH} {HEIGHT}\" font-family=\"Helvetica, Arial, sans-serif\">\n\
         <title>{title}</title>\n{}\n</svg>\n",
        canvas.0.join("\n")
    )
}

/// The m × n × k volume from the front, above and the right. Its three faces are the three matrices.
fn volume(canvas: &mut Canvas, survey: &Survey, left: f64) {
    let (sizes, grid, brick) = (survey.plan.problem().sizes(), survey.plan.grid(), survey.plan.brick());
    let [pm, pn, pk] = grid;
    canvas.heading(left, "The split", &format!("{pm} x {pn} x {pk} bricks, one for each rank"));
    // Lengths follow the square roots of the sizes, so that a thin shape still has faces to see.
    let roots = sizes.map(|size| (size as f64).sqrt());
    let [height, width, depth] = roots.map(|root| (root / roots.into_iter().fold(0.0, f64::max)).max(0.2));
    let depth = depth * 0.5;
    let scale = (PANEL - 10.0) / (height.max(width) + depth);
    let at = |[m, n, k]: [f64; 3]| {
        [left + 22.0 + (n * width + k * depth) * scale, TOP + (m * height + (1.0 - k) * depth) * scale]
    };
    // Each face: its matrix, its two axes, the corner that it starts from, and its colours.
    let faces = [
        ("C", [0, 1], [0.0; 3], "#dbe9f8", BLUE),
        ("B", [1, 2], [0.0; 3], "#dff2e3", "#2f855a"),
        ("A", [0, 2], [0.0, 1.0, 0.0], "#fdebd3", "#c05621"),
    ];
    for (name, [first, second], origin, pale, strong) in faces {
        let point = |u: f64, v: f64| {
            let mut place = origin;
            (place[first], place[second]) = (u, v);
            at(place)
        };
        let patch = |[u0, u1]: Point, [v0, v1]: Point| [point(u0, v0), point(u1, v0), point(u1, v1), point(u0, v1)];
        canvas.shape(&patch([0.0, 1.0], [0.0, 1.0]), pale, strong);
        // The brick at the near top corner shows all three of its faces.
        let corner = |dim: usize| if dim == 1 { [1.0 - 1.0 / pn as f64, 1.0] } else { [0.0, 1.0 / grid[dim] as f64] };
        let cuts = |dim: usize| {
            let parts = grid[dim].min(MOST_CELLS);
            (1..parts).map(move |cut| cut as f64 / parts as f64)
        };
        cuts(first).for_each(|u| canvas.shape(&[point(u, 0.0), point(u, 1.0)], "none", strong));
        cuts(second).for_each(|v| canvas.shape(&[point(0.0, v), point(1.0, v)], "none", strong));
        if grid != [1; 3] {
            canvas.shape(&patch(corner(first), corner(second)), strong, "#ffffff");
        }
        let [x, y] = point(if name == "B" { 0.35 } else { 0.65 }, if name == "C" { 0.35 } else { 0.65 });
        canvas.rect([x - 9.0, y - 9.0], [18.0, 18.0], "#ffffff");
        canvas.text([x, y + 5.0], "middle", 15, strong, name);
    }
    for (name, place, [dx, dy]) in [
        ("m", [0.5, 0.0, 0.0], [-13.0, 4.0]),
        ("n", [1.0, 0.5, 0.0], [0.0, 17.0]),
        ("k", [1.0, 1.0, 0.5], [11.0, 13.0]),
    ] {
        let [x, y] = at(place);
        canvas.text([x + dx, y + dy], "middle", 14, INK, name);
    }
    let [m, n, k] = brick;
    canvas.text(
        [left, TOP + PANEL + 34.0],
        "start",
        12,
        FAINT,
        &format!("A rank multiplies a brick of {m} x {n} x {k}"),
    );
    canvas.text([left, TOP + PANEL + 50.0], "start", 12, FAINT, "and needs only its three faces (dark).");
}

/// A heat map of bytes by sender and receiver. Of many ranks, one in each group is asked whom it sends to.
fn traffic(canvas: &mut Canvas, survey: &Survey, left: f64) {
    let ranks = survey.plan.ranks();
    let affordable = MOST_CELLS.min(MAX_STEPS / survey.plan.steps().max(1));
    if affordable == 0 {
        return canvas.heading(left, "The traffic", "not counted: there are too many steps");
    }
    let group = ranks.div_ceil(affordable);
    let cells = ranks.div_ceil(group);
    let rows: Vec<Vec<u64>> = (0..cells)
        .map(|row| {
            let mut sent = vec![0; cells];
            survey.plan.census(row * group).sent_to.iter().for_each(|(peer, bytes)| sent[peer / group] += bytes);
            sent
        })
        .collect();
    let detail = if group == 1 {
        "bytes from each rank to each rank".into()
    } else {
        format!("from one rank in {group} to each group of {group}")
    };
    canvas.heading(left, "The traffic", &detail);
    let most = rows.iter().flatten().copied().max().unwrap_or(0);
    let shade = |share: f64| {
        let [red, green, blue] =
            [(205.0, 18.0), (224.0, 62.0), (245.0, 120.0)].map(|(from, to)| (from + (to - from) * share) as u8);
        format!("#{red:02x}{green:02x}{blue:02x}")
    };
    canvas.rect([left, TOP], [PANEL, PANEL], "#f4f6f8");
    let side = PANEL / cells as f64;
    for (row, sent) in rows.iter().enumerate() {
        for (col, &bytes) in sent.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
            canvas.rect(
                [left + col as f64 * side, TOP + row as f64 * side],
                [side * 0.94; 2],
                &shade(bytes as f64 / most as f64),
            );
        }
    }
    let (last, bottom) = ((ranks - 1).to_string(), TOP + PANEL);
    canvas.text([left - 5.0, TOP + 10.0], "end", 11, FAINT, "0");
    canvas.text([left - 5.0, TOP + PANEL / 2.0], "end", 12, INK, "from");
    canvas.text([left - 5.0, bottom], "end", 11, FAINT, &last);
    canvas.text([left, bottom + 15.0], "start", 11, FAINT, "0");
    canvas.text([left + PANEL / 2.0, bottom + 15.0], "middle", 12, INK, "to");
    canvas.text([left + PANEL, bottom + 15.0], "end", 11, FAINT, &last);
    (0..10).for_each(|step| {
        canvas.rect([left + 14.0 * f64::from(step), bottom + 32.0], [14.0, 10.0], &shade(f64::from(step) / 9.0))
    });
    canvas.text([left + 148.0, bottom + 41.0], "start", 12, FAINT, &format!("up to {}", bytes(most as f64)));
}

fn comparison(canvas: &mut Canvas, survey: &Survey, left: f64) {
    canvas.heading(left, "The cost", "most bytes that a rank receives");
    let costs = survey.comparison();
    let most = costs.iter().map(|(_, cost)| cost.received).fold(1.0, f64::max);
    for (index, ((name, cost), color)) in costs.iter().zip([BLUE, "#9aa5b1", "#cbd2d9"]).enumerate() {
        let (y, longest) = (TOP + 14.0 + 70.0 * index as f64, WIDTH - 30.0 - left);
        canvas.text([left, y], "start", 13, INK, name);
        canvas.text([left + longest, y], "end", 13, INK, &bytes(cost.received));
        canvas.rect([left, y + 8.0], [(longest * cost.received / most).max(1.0), 26.0], color);
    }
    canvas.text([left, TOP + PANEL + 34.0], "start", 12, FAINT, "Counted, not measured. SUMMA and the");
    canvas.text([left, TOP + PANEL + 50.0], "start", 12, FAINT, "bound start from their best layouts.");
}
