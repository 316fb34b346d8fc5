//! The recording that `cogemm replay` reads: one line for each product. `docs/diagnostics.md` has the format.

use num_complex::Complex64;

use super::journal::Format;
use crate::call::Call;
use crate::dims::Operand;
use crate::layout::{Cyclic, Grid, Layout};

pub(super) static FORMAT: Format = Format {
    setting: "COGEMM_RECORD",
    header: "cogemm-record 1\n",
    magic: "cogemm-record ",
    trailer: String::new,
    limit: 1000 << 20,
};

/// `op` comes last because no part of it is a valid field, so a line that is cut off never reads as whole.
pub(super) fn line(call: &Call, ranks: usize) -> String {
    let ([m, n, k], [a, b, c]) = (call.sizes(), call.views.0.map(|view| layout(&view.layout)));
    let ([op_a, op_b], kind) = (Operand::INPUTS.map(|x| call.views[x].op.letter()), call.kind);
    let [alpha, beta] = [call.alpha, call.beta].map(|factor| match factor {
        Complex64::ZERO => "0",
        Complex64::ONE => "1",
        _ => "other",
    });
    format!(
        "gemm type={kind} m={m} n={n} k={k} alpha={alpha} beta={beta} ranks={ranks} a={a} b={b} c={c} op={op_a}{op_b}\n"
    )
}

fn list(numbers: impl Iterator<Item = usize>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// The places of a table, row after row.
fn places([rows, cols]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
    (0..rows).flat_map(move |row| (0..cols).map(move |col| [row, col]))
}

fn layout(layout: &Layout) -> String {
    let Some((rows, cols, grid)) = layout.as_cyclic() else {
        let [rows, cols] = layout.axes.each_ref().map(|axis| list((0..=axis.classes()).map(|c| axis.class_start(c))));
        let cells = places(layout.axes.each_ref().map(|axis| axis.classes()));
        return format!("blocks/{rows}/{cols}/{}", list(cells.map(|cell| layout.supplier(cell, 0))));
    };
    let axis = |Cyclic { first, block, source, .. }| match source {
        Some(source) => format!("{first},{block},{source}"),
        None => format!("{first},{block},all"),
    };
    let [height, width] = grid.shape;
    let order = match grid {
        _ if *grid == Grid::new(height, width) => "R".into(),
        _ if *grid == Grid::column_major(height, width) => "C".into(),
        _ => list(places(grid.shape).map(|place| grid.rank(place))),
    };
    format!("cyclic/{height}x{width}/{order}/{}/{}", axis(rows), axis(cols))
}
