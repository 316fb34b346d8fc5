//! The recording that `cogemm replay` reads: one line for each call. `docs/diagnostics.md` has the format.

use std::time::Duration;

use num_complex::Complex64;

use super::journal::Format;
use super::shape::{CallShape, choices};
use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::layout::{Cyclic, Grid, Layout};
use crate::data::routine::Routine;

pub(super) static FORMAT: Format = Format {
    setting: "COGEMM_RECORD",
    header: "cogemm-record 3\n",
    magic: "cogemm-record ",
    trailer: String::new,
    limit: 1000 << 20,
};

/// The letters come last because no part of them is valid, so a line that is cut off never reads as whole.
pub(super) fn line(call: &Call, ranks: usize) -> String {
    let (shape, routine, [a, b, _]) = (CallShape::of(call), call.routine, call.views.0);
    let mut fields = vec![format!("{} type={}", shape.name(), call.kind)];
    fields.extend(shape.sizes().iter().map(|(name, size)| format!("{name}={size}")));
    let factors = &[("alpha", call.alpha), ("beta", call.beta)][..shape.factors()];
    fields.extend(factors.iter().map(|(name, factor)| match *factor {
        Complex64::ZERO => format!("{name}=0"),
        Complex64::ONE => format!("{name}=1"),
        _ => format!("{name}=other"),
    }));
    fields.push(format!("ranks={ranks}"));
    // A rank without elements cannot tell whether A and B are one matrix.
    let twice = routine == Routine::Gemm && !a.arrays.is_empty() && a.is_same_matrix(b);
    let operands = routine.inputs().iter().chain([&Operand::C]).map(|&x| match x {
        Operand::B if twice => "b=a".into(),
        // An input in another storage order than the output's may be transposed where the routine has no letter for it.
        _ if call.views[x].op.transposes() && x as usize >= shape.ops().len() => {
            format!("{}={}", routine.argument(x), layout(&call.views[x].layout.transposed()))
        }
        _ => format!("{}={}", routine.argument(x), layout(&call.views[x].layout)),
    });
    let first = fields.len();
    fields.extend(operands);
    fields[first..].sort();
    fields.extend(choices(routine).map(|(name, letter)| format!("{name}={letter}")));
    fields.extend(Some(shape.ops()).filter(|ops| !ops.is_empty()).map(|ops| format!("op={ops}")));
    fields.join(" ") + "\n"
}

/// How long a process has run. The unit comes last, for the same reason.
pub(super) fn wall_line(age: Duration) -> String {
    format!("wall {}.{:03} s\n", age.as_secs(), age.subsec_millis())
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
