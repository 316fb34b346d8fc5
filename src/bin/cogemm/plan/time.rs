//! The predicted time, and what limits it.

use cogemm::Prediction;
use serde_json::{Value, json};

use crate::output::seconds;

/// The parts of the time, longest first: their names in JSON and in words, and their seconds.
fn parts(time: &Prediction) -> [(&'static str, &'static str, f64); 4] {
    let [arithmetic, copying] = match time.gpu_link_seconds > 0.0 {
        true => ["the card's arithmetic", "copying on the host"],
        false => ["arithmetic", "copying within a node"],
    };
    let mut parts = [
        ("arithmetic", arithmetic, time.arithmetic_seconds),
        ("copying", copying, time.copying_seconds),
        ("gpu_link", "the card's link", time.gpu_link_seconds),
        ("network", "the network", time.network_seconds),
    ];
    parts.sort_by(|a, b| b.2.total_cmp(&a.2));
    parts
}

/// `about 2.10 s, limited by the network`.
pub fn verdict(time: &Prediction) -> String {
    format!("about {}, limited by {}", seconds(time.seconds), parts(time)[0].1)
}

/// The verdict, and the parts that it rests on.
pub fn text(time: &Prediction) -> String {
    let [(.., longest), rest @ ..] = parts(time);
    let rest = rest.iter().filter(|part| part.2 > 0.0).map(|part| format!("; {} takes {}", part.1, seconds(part.2)));
    format!("{} ({}){}", verdict(time), seconds(longest), rest.collect::<String>())
}

/// What the `busiest` node moves, and what has been assumed about nodes and links.
pub fn network(busiest: String, [ranks, nodes]: [usize; 2], rate: f64, is_given: bool) -> String {
    if nodes == 1 {
        return "not used: there is one node".into();
    }
    let guess = if is_given { "" } else { ", which is a guess; give --network" };
    let mut lines = vec![busiest, format!("each node's link carries {}{guess}", link(rate))];
    if nodes == ranks {
        lines.push("each rank counts as a node; give --ranks-per-node if they share nodes".into());
    }
    lines.join("\n           ")
}

/// `200 Gbit/s`, from bytes per second.
pub fn link(rate: f64) -> String {
    let bits = 8.0 * rate;
    let power = (bits.log10() / 3.0).clamp(1.0, 4.0) as usize;
    format!("{} {}bit/s", (bits / 1e3f64.powi(power as i32) * 100.0).round() / 100.0, ["k", "M", "G", "T"][power - 1])
}

pub fn json(time: &Prediction) -> Value {
    json!({
        "predicted_seconds": time.seconds,
        "limited_by": parts(time)[0].0,
        "arithmetic_seconds": time.arithmetic_seconds,
        "copying_seconds": time.copying_seconds,
        "gpu_link_seconds": time.gpu_link_seconds,
        "network_seconds": time.network_seconds,
    })
}
