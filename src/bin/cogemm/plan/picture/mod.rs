//! A plan as a picture: who multiplies what, who sends how much to whom, and how that compares.

mod canvas;
mod traffic;
mod volume;

use canvas::{Canvas, FAINT, INK};
use cogemm::{Op, Plan};

use super::{Survey, compare, time};
use crate::output::{bytes, count};
use crate::product::Spread;

const WIDTH: f64 = 1020.0;
const HEIGHT: f64 = 525.0;
/// The side of the square that each of the three panels has, where their tops are, and where their notes begin.
const PANEL: f64 = 270.0;
const TOP: f64 = 145.0;
const NOTES: f64 = TOP + PANEL + 40.0;
/// More ranks than this are shown in groups, and more parts than this get no line each.
const MOST_CELLS: usize = 64;
const BLUE: &str = "#2b6cb0";

/// An SVG document.
pub(super) fn draw(survey: &Survey) -> String {
    let (plan, mut canvas) = (&survey.plan, Canvas::default());
    let title = title(plan);
    canvas.text([30.0, 34.0], "start", 19, INK, &title);
    let link = match (plan.nodes(), survey.knows_network) {
        (1, _) => String::new(),
        (_, true) => format!(" Each node's link carries {}.", time::link(plan.network_rate())),
        (_, false) => format!(" Each node's link is guessed to carry {}.", time::link(plan.network_rate())),
    };
    let predicted = format!("Predicted time: {}.{link}", time::verdict(&survey.time));
    canvas.note([30.0, 56.0], &[&layouts(survey.spreads), &predicted]);
    volume::draw(&mut canvas, plan, 30.0);
    traffic::draw(&mut canvas, survey, 395.0);
    comparison(&mut canvas, survey, 730.0);
    canvas.document([WIDTH, HEIGHT], &title)
}

/// Whether there are several nodes, and they are not simply the ranks.
fn has_nodes(plan: &Plan) -> bool {
    (2..plan.ranks()).contains(&plan.nodes())
}

fn heading(canvas: &mut Canvas, left: f64, title: &str, detail: &str) {
    canvas.text([left, TOP - 34.0], "start", 15, INK, title);
    canvas.text([left, TOP - 16.0], "start", 12, FAINT, detail);
}

fn title(plan: &Plan) -> String {
    let (problem, [m, n, k]) = (plan.problem(), plan.problem().sizes());
    let [a, b] = problem.ops().map(|op| {
        if op == Op::Plain {
            ""
        } else if op == Op::Transpose {
            "ᵀ"
        } else {
            "ᴴ"
        }
    });
    let nodes = if plan.ranks() == 1 { String::new() } else { format!(" in {}", count(plan.nodes(), "node")) };
    format!("C = A{a} B{b} in {}, m = {m}, n = {n}, k = {k}, on {}{nodes}", problem.kind(), count(plan.ranks(), "rank"))
}

fn layouts(spreads: [Spread; 3]) -> String {
    let [a, b, c] = spreads.map(|spread| match spread {
        Spread::Native => "in the layout that cogemm chooses".into(),
        Spread::Cyclic { block: Some((height, width)), grid: Some((rows, cols)) } => {
            format!("block-cyclic, {height} x {width} on {rows} x {cols} ranks")
        }
        Spread::Cyclic { .. } => "block-cyclic".into(),
        Spread::Rows => "in bands of rows".into(),
        Spread::Columns => "in bands of columns".into(),
        Spread::Single => "on rank 0".into(),
        Spread::Replicated => "whole on every rank".to_owned(),
    });
    if a == b && b == c { format!("A, B and C are each {a}.") } else { format!("A is {a}. B is {b}. C is {c}.") }
}

fn comparison(canvas: &mut Canvas, survey: &Survey, left: f64) {
    let ([ours, summa, bound], plan) = (survey.comparison().map(|(_, cost)| cost.received), &survey.plan);
    heading(canvas, left, "How much that is", "bytes that the busiest rank receives");
    let (rival, least) = (("ScaLAPACK's method", summa, "#9aa5b1"), ("least possible", bound, "#cbd2d9"));
    bars(canvas, [left, TOP + 12.0], &[("this plan", ours, BLUE), rival, least]);
    if has_nodes(plan) {
        canvas.note([left, TOP + 172.0], &["bytes that enter the busiest node"]);
        let least = (least.0, compare::node_bound(plan), least.2);
        bars(canvas, [left, TOP + 200.0], &[("this plan", survey.node_bytes[0] as f64, BLUE), least]);
    }
    canvas.note([left, NOTES], &["Counted, not measured. The grey bars are", "for the layouts that suit them best."]);
}

/// Bars on one scale, each with its name, its bytes and its colour.
fn bars(canvas: &mut Canvas, [left, top]: [f64; 2], bars: &[(&str, f64, &str)]) {
    let (most, longest) = (bars.iter().map(|bar| bar.1).fold(1.0, f64::max), WIDTH - 30.0 - left);
    for (index, &(name, size, color)) in bars.iter().enumerate() {
        let y = top + 46.0 * index as f64;
        canvas.text([left, y], "start", 13, INK, name);
        canvas.text([left + longest, y], "end", 13, INK, &bytes(size));
        canvas.rect([left, y + 6.0], [(longest * size / most).max(1.0), 18.0], color);
    }
}
