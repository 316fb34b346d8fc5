//! A heat map of bytes by sender and receiver. Of many ranks, one in each group is asked whom it sends to.

use cogemm::Plan;

use super::canvas::{Canvas, FAINT, INK};
use super::{MOST_CELLS, NOTES, PANEL, TOP, heading};
use crate::output::bytes;
use crate::plan::{Survey, walks};

const TITLE: &str = "Who sends to whom";

/// The two ways that bytes take: the name, and the colours for few bytes and for most.
const WAYS: [(&str, [[f64; 3]; 2]); 2] = [
    ("within a node", [[205.0, 224.0, 245.0], [18.0, 62.0, 120.0]]),
    ("between nodes", [[250.0, 210.0, 215.0], [160.0, 20.0, 50.0]]),
];

fn shade(way: usize, share: f64) -> String {
    let [from, to] = WAYS[way].1;
    let [red, green, blue] = [0, 1, 2].map(|part| (from[part] + (to[part] - from[part]) * share) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The fewest ranks in a group, from `least` on, such that a group is whole nodes or a node is whole groups.
fn group_size(plan: &Plan, least: usize) -> usize {
    let node = (0..plan.ranks()).take_while(|&rank| plan.node_of(rank) == Some(0)).count();
    if plan.nodes() == 1 {
        return least;
    }
    (least..=node).find(|&size| node.is_multiple_of(size)).unwrap_or(least.next_multiple_of(node))
}

pub fn draw(canvas: &mut Canvas, survey: &Survey, left: f64) {
    let (plan, ranks) = (&survey.plan, survey.plan.ranks());
    let affordable = MOST_CELLS.min(walks(plan, &survey.time));
    if affordable == 0 {
        return heading(canvas, left, TITLE, "not counted: there are too many messages");
    }
    let group = group_size(plan, ranks.div_ceil(affordable));
    let cells = ranks.div_ceil(group);
    let row = |sender: usize| {
        let mut sent = vec![[0; 2]; cells];
        for (peer, bytes) in plan.census(sender).sent_to {
            sent[peer / group][usize::from(plan.node_of(peer) != plan.node_of(sender))] += bytes;
        }
        sent
    };
    let rows: Vec<Vec<[u64; 2]>> = (0..ranks).step_by(group).map(row).collect();
    let detail = if group == 1 {
        "bytes from each rank to each rank".into()
    } else {
        format!("bytes from one rank in {group} to each group of {group}")
    };
    heading(canvas, left, TITLE, &detail);
    let most = [0, 1].map(|way| rows.iter().flatten().map(|sent| sent[way]).max().unwrap_or(0));
    canvas.rect([left, TOP], [PANEL, PANEL], "#f4f6f8");
    let side = PANEL / cells as f64;
    for (row, sent) in rows.iter().enumerate() {
        for (col, sent) in sent.iter().enumerate().filter(|(_, sent)| **sent != [0; 2]) {
            // A group of several nodes may get bytes both ways. The larger count is shown.
            let way = usize::from(sent[1] > sent[0]);
            let color = shade(way, sent[way] as f64 / most[way] as f64);
            canvas.rect([left + col as f64 * side, TOP + row as f64 * side], [side * 0.94; 2], &color);
        }
    }
    let (last, bottom) = ((ranks - 1).to_string(), TOP + PANEL);
    canvas.text([left - 5.0, TOP + 10.0], "end", 11, FAINT, "0");
    canvas.text([left - 5.0, TOP + PANEL / 2.0], "end", 12, INK, "from rank");
    canvas.text([left - 5.0, bottom], "end", 11, FAINT, &last);
    canvas.text([left, bottom + 15.0], "start", 11, FAINT, "0");
    canvas.text([left + PANEL / 2.0, bottom + 15.0], "middle", 12, INK, "to rank");
    canvas.text([left + PANEL, bottom + 15.0], "end", 11, FAINT, &last);
    for (line, way) in (0..2).filter(|&way| most[way] > 0).enumerate() {
        let y = NOTES + 16.0 * line as f64;
        for step in (0..8).map(f64::from) {
            canvas.rect([left + 9.0 * step, y - 9.0], [9.0, 10.0], &shade(way, step / 7.0));
        }
        canvas.note([left + 80.0, y], &[&format!("{}, up to {}", WAYS[way].0, bytes(most[way] as f64))]);
    }
}
