//! One call, put as ScaLAPACK takes it.

use std::ffi::{CString, c_int, c_void};

use cogemm::{Complex64, Cyclic, Form, Grid, Layout, Matrix, Op, Scalar};

use super::Scalapack;
use crate::case::TrialCase;
use crate::routine::MATRICES;
use crate::routine::RoutineName::*;
use crate::team::CommHandle;

/// Enough for the 19 arguments of `p?gemm` and the lengths of its two words.
const MOST_ARGUMENTS: usize = 21;
/// A Fortran routine takes pointers, and then the length of each word. The caller removes them from the stack, so
/// one that takes fewer ignores the rest.
type P = *const c_void;
type RivalEntry = unsafe extern "C" fn(P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P);

/// Stands in where no layout of a call tells what block the program had.
const USUAL_BLOCK: usize = 64;

enum Argument {
    Letter(u8),
    Int(c_int),
    Descriptor([c_int; 11]),
    Factor(usize),
    Matrix(usize),
    /// `SCALE` or `INFO`. A failure shows in the result.
    Output,
}

/// A block-cyclic matrix.
#[derive(Clone, Copy)]
struct CyclicMatrix<'a> {
    layout: &'a Layout,
    axes: [Cyclic; 2],
    grid: &'a Grid,
}

impl CyclicMatrix<'_> {
    /// Whether a descriptor of nine entries can describe it from its first element.
    fn is_plain(&self) -> bool {
        self.axes.iter().all(|axis| axis.first == axis.block && axis.source.is_some())
    }

    fn descriptor(&self, blacs: c_int, rank: usize, nine: bool) -> [c_int; 11] {
        let [rows, cols] = self.axes;
        let ld = self.layout.local_block(rank, 0).map_or(rows.len, |block| block.shape().0).max(1);
        let [m, n, imb, inb, mb, nb, ld] =
            [rows.len, cols.len, rows.first, cols.first, rows.block, cols.block, ld].map(|x| x as c_int);
        let [rsrc, csrc] = self.axes.map(|axis| axis.source.map_or(-1, |source| source as c_int));
        if nine {
            [1, blacs, m, n, mb, nb, rsrc, csrc, ld, 0, 0]
        } else {
            [2, blacs, m, n, imb, inb, mb, nb, rsrc, csrc, ld]
        }
    }

    fn fits_its_integers(&self) -> bool {
        let shapes = (0..self.layout.ranks()).filter_map(|rank| Some(self.layout.local_block(rank, 0)?.shape()));
        self.axes.iter().all(|axis| axis.len.max(axis.first).max(axis.block) <= c_int::MAX as usize)
            && shapes.map(|(rows, cols)| rows.saturating_mul(cols)).all(|len| len <= c_int::MAX as usize / 16 * 15)
    }
}

/// The matrices that the routine takes.
///
/// A layout forgets the block of an axis that one process has whole. Only `p?gemm` does not care, so for the others
/// such an axis gets the block of one that is dealt out, as far as that leaves the distribution as it is.
fn deal(case: &TrialCase) -> Result<Vec<CyclicMatrix<'_>>, &'static str> {
    let dealt = |x: usize| {
        let layout = &case.layouts[x];
        layout.as_cyclic().map(|(rows, cols, grid)| CyclicMatrix { layout, axes: [rows, cols], grid })
    };
    let all: Option<Vec<CyclicMatrix>> = case.routine.matrices().map(dealt).collect();
    let mut all = all.ok_or("it takes only block-cyclic layouts")?;
    if case.routine != Gemm {
        let split = all.iter().flat_map(|matrix| matrix.axes).find(|axis| axis.first < axis.len).map(|axis| axis.block);
        let is_bound = |matrix: &CyclicMatrix, side: usize| <[usize; 2]>::from(matrix.grid.shape())[side] > 1;
        let bound = all.iter().flat_map(|it| [0, 1].map(|side| is_bound(it, side).then_some(it.axes[side].len)));
        let block = split.unwrap_or(bound.flatten().fold(USUAL_BLOCK, usize::max));
        for matrix in &mut all {
            for side in 0..2 {
                let (bound, axis) = (is_bound(matrix, side), &mut matrix.axes[side]);
                if axis.first >= axis.len && (!bound || axis.len <= block) {
                    (axis.first, axis.block) = (block, block);
                }
            }
        }
    }
    match all.iter().all(CyclicMatrix::fits_its_integers) {
        true => Ok(all),
        false => Err("a size or a local array is too large for its 32-bit integers"),
    }
}

/// The routine's name without its first two letters, unless ScaLAPACK has none that takes these matrices.
fn choose(case: &TrialCase, matrices: &[CyclicMatrix]) -> Result<String, &'static str> {
    let (routine, first, last) = (case.routine, matrices[0], matrices[matrices.len() - 1]);
    let plain = matrices.iter().all(CyclicMatrix::is_plain);
    let blocks = |matrix: &CyclicMatrix| matrix.axes.map(|axis| (axis.block, axis.source));
    let alike = blocks(&first) == blocks(&last) && first.axes[0].block == first.axes[1].block;
    match routine {
        Redistribute if plain && case.ops[0] == Op::Plain && first.layout != last.layout => Ok("gemr2d".into()),
        Redistribute if first.grid != last.grid => {
            Err("between grids it is given only whole blocks, which are neither transposed nor replicated")
        }
        _ if matrices.iter().any(|matrix| matrix.grid != first.grid) => {
            Err("it needs the matrices on one process grid")
        }
        _ if routine.is_lapack() && !(plain && alike) => {
            Err("it needs square blocks, the first one whole, which are dealt alike and not replicated")
        }
        Syr2k | Her2k if case.ops[0].transposes() != case.ops[1].transposes() => Err("it takes one op for a and b"),
        Add | Redistribute => Ok("geadd".into()),
        _ if case.kind.is_complex() => Ok(routine.to_string()),
        _ => Ok(routine.to_string().replace("he", "sy")),
    }
}

/// One call, ready to be made. Dropping it ends its grids.
pub struct Rival<'a> {
    library: &'a Scalapack,
    /// `None` on a rank that takes no part.
    entry: Option<RivalEntry>,
    arguments: Vec<Argument>,
    factors: [i8; 2],
    /// This rank's handle on each grid, or -1.
    grids: Vec<c_int>,
}

impl Scalapack {
    /// Collective: makes the BLACS grids for a call on `ranks` ranks.
    /// Fails on all ranks alike if ScaLAPACK cannot express the call.
    pub fn prepare(&self, case: &TrialCase, comm: CommHandle, [rank, ranks]: [usize; 2]) -> Result<Rival<'_>, String> {
        let (matrices, routine) = (deal(case)?, case.routine);
        let name = choose(case, &matrices)?;
        let symbol = CString::new(format!("p{}{name}_", case.kind.letter())).map_err(|error| error.to_string())?;
        // SAFETY: it is a Fortran routine.
        let entry: RivalEntry = unsafe { self.symbol(&symbol) }?;
        let (comm, between_grids, all) = (comm.ok_or("it needs MPI ranks")?, name == "gemr2d", Grid::new(1, ranks));
        let grids = if between_grids { &[matrices[0].grid, matrices[1].grid, &all][..] } else { &[matrices[0].grid] };
        let grids: Vec<c_int> = grids.iter().map(|grid| self.make_grid(comm, grid, [rank, ranks])).collect();

        let mut arguments = Vec::new();
        let (mut matrices, nine) = (matrices.iter().zip(grids.iter().cycle()), between_grids || routine.is_lapack());
        let names = if name == "geadd" { Add.arguments() } else { &routine.arguments()[usize::from(between_grids)..] };
        for &name in names {
            if let Some(x) = MATRICES.iter().position(|&matrix| matrix == name) {
                let descriptor = matrices.next().map(|(matrix, &blacs)| matrix.descriptor(blacs, rank, nine));
                let x = if case.twice && x == 1 { 0 } else { x };
                arguments.extend([Argument::Matrix(x), Argument::Int(1), Argument::Int(1)]);
                arguments.extend(descriptor.map(Argument::Descriptor));
            } else if name == "form" {
                arguments.push(Argument::Int(if case.form == Form::Inverse { 1 } else { 2 }));
            } else if let Some(letters) = case.letters(name) {
                arguments.extend(letters.bytes().take(if routine == Gemm { 2 } else { 1 }).map(Argument::Letter));
            } else {
                let factor = Argument::Factor(usize::from(name == "beta"));
                arguments.push(case.size(name).map_or(factor, |size| Argument::Int(size as c_int)));
            }
        }
        match routine {
            Potrf | Potri | Trtri => arguments.push(Argument::Output),
            Hegst => arguments.extend([Argument::Output, Argument::Output]),
            _ => arguments.extend(grids.get(2).copied().map(Argument::Int)),
        }
        let entry = grids.last().filter(|&&blacs| blacs >= 0).map(|_| entry);
        Ok(Rival { library: self, entry, arguments, factors: [case.alpha, case.beta], grids })
    }
}

impl Rival<'_> {
    /// Collective.
    ///
    /// # Safety
    /// The matrices have the type and layouts of the case that was prepared.
    pub unsafe fn run<T: Scalar>(&self, matrices: &mut [Matrix<T>; 3]) {
        let Some(entry) = self.entry else { return };
        // A rank without elements still passes addresses that may be read.
        let mut spare = [Complex64::ZERO; MOST_ARGUMENTS];
        let spare = spare.as_mut_ptr();
        let spare = |index: usize| spare.wrapping_add(index).cast::<c_void>().cast_const();
        let data = matrices
            .each_mut()
            .map(|x| (!x.local().is_empty()).then(|| x.local_mut().as_mut_ptr().cast_const().cast()));
        // A real factor of a complex routine is the first part of its complex value.
        let factors = self.factors.map(|factor| T::narrow(f64::from(factor).into()));
        let words: [P; MOST_ARGUMENTS] = std::array::from_fn(|index| match self.arguments.get(index) {
            Some(Argument::Letter(letter)) => std::ptr::from_ref(letter).cast(),
            Some(Argument::Int(number)) => std::ptr::from_ref(number).cast(),
            Some(Argument::Descriptor(entries)) => entries.as_ptr().cast(),
            Some(Argument::Factor(which)) => std::ptr::from_ref(&factors[*which]).cast(),
            Some(Argument::Matrix(x)) => data[*x].unwrap_or(spare(index)),
            Some(Argument::Output) => spare(index),
            None => std::ptr::without_provenance(1),
        });
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u] = words;
        // SAFETY: the caller's promise; the descriptors were made from those layouts.
        unsafe { entry(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u) }
    }
}

impl Drop for Rival<'_> {
    fn drop(&mut self) {
        for blacs in self.grids.iter().filter(|&&blacs| blacs >= 0) {
            // SAFETY: the grid is live, and this rank is in it.
            unsafe { (self.library.exit_grid)(blacs) }
        }
    }
}
