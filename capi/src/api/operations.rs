//! Products and their workspace.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use cogemm::{Error, MatMut, MatRef, Problem, Result, Scalar};
use num_complex::{Complex32, Complex64};

use super::args::{self, with_type};
use super::collective::{agree, collective, refuse_type};
use super::context::{HeldContext, with_context};
use super::handles::CHandle;
use super::status::status_of;
use super::view::CMatrix;

/// What decides a product's plan, apart from its type.
struct GemmArguments {
    trans: [c_char; 2],
    a: CMatrix,
    b: CMatrix,
    c: CMatrix,
}

impl GemmArguments {
    fn problem(&self, context: &HeldContext, element_type: c_int) -> Result<Problem> {
        let a = (&self.a.operand(context, "a")?.layout()?, args::op("transa", self.trans[0])?);
        let b = (&self.b.operand(context, "b")?.layout()?, args::op("transb", self.trans[1])?);
        Problem::new(args::kind(element_type)?, a, b, &self.c.operand(context, "c")?.layout()?)
    }

    /// # Safety
    /// The three matrices describe this rank's memory truly for `'v`.
    unsafe fn views<'v, T: Scalar>(
        &self,
        context: &HeldContext,
        alpha: T,
    ) -> Result<(MatRef<'v, T>, MatRef<'v, T>, MatMut<'v, T>)> {
        let (op_a, op_b) = (args::op("transa", self.trans[0])?, args::op("transb", self.trans[1])?);
        let read = alpha != T::default();
        // SAFETY: the caller's promise.
        let (a, b, c) = unsafe {
            (
                self.a.operand(context, "a")?.input(context, op_a, read)?,
                self.b.operand(context, "b")?.input(context, op_b, read)?,
                self.c.operand(context, "c")?.output(context)?,
            )
        };
        Problem::new(T::KIND, (a.layout(), op_a), (b.layout(), op_b), c.layout())?;
        Ok((a, b, c))
    }

    /// # Safety
    /// The arguments keep the header's contract for `cogemm_gemm_with_workspace`.
    unsafe fn run<T: Scalar>(
        &self,
        context: &mut HeldContext,
        [alpha, beta]: [*const T; 2],
        lent: Option<(*mut c_void, usize)>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let decode = |context: &HeldContext| unsafe {
            let (alpha, beta) = (args::read("alpha", alpha)?, args::read("beta", beta)?);
            let workspace = lent.map(|(start, bytes)| workspace(start, bytes)).transpose()?;
            Ok((alpha, beta, self.views(context, alpha)?, workspace))
        };
        let (alpha, beta, (a, b, c), workspace) = agree(context, [&self.a, &self.b, &self.c], decode)?;
        match workspace {
            Some(workspace) => context.gemm_with_workspace(alpha, a, b, beta, c, workspace),
            None => context.gemm(alpha, a, b, beta, c),
        }
    }
}

/// # Safety
/// `start` is null, or `bytes` from it are writable and otherwise unused for `'w`.
unsafe fn workspace<'w>(start: *mut c_void, bytes: usize) -> Result<&'w mut [MaybeUninit<u8>]> {
    if bytes == 0 {
        return Ok(&mut []);
    }
    if isize::try_from(bytes).is_err() {
        return Err(Error::argument("bytes", format!("{bytes} cannot fit in memory")));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(args::pointer("workspace", start)?.as_ptr().cast(), bytes) })
}

/// # Safety
/// As for [`GemmArguments::run`].
unsafe fn gemm<T: Scalar>(
    routine: &str,
    context: CHandle,
    product: GemmArguments,
    alpha: *const T,
    beta: *const T,
) -> c_int {
    // SAFETY: the caller's promise.
    collective(routine, context, |context| unsafe { product.run(context, [alpha, beta], None) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_sgemm(
    context: CHandle,
    transa: c_char,
    transb: c_char,
    alpha: f32,
    a: CMatrix,
    b: CMatrix,
    beta: f32,
    c: CMatrix,
) -> c_int {
    let trans = [transa, transb];
    // SAFETY: the header's contract.
    unsafe { gemm("cogemm_sgemm", context, GemmArguments { trans, a, b, c }, &alpha, &beta) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_dgemm(
    context: CHandle,
    transa: c_char,
    transb: c_char,
    alpha: f64,
    a: CMatrix,
    b: CMatrix,
    beta: f64,
    c: CMatrix,
) -> c_int {
    let trans = [transa, transb];
    // SAFETY: the header's contract.
    unsafe { gemm("cogemm_dgemm", context, GemmArguments { trans, a, b, c }, &alpha, &beta) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_cgemm(
    context: CHandle,
    transa: c_char,
    transb: c_char,
    alpha: *const Complex32,
    a: CMatrix,
    b: CMatrix,
    beta: *const Complex32,
    c: CMatrix,
) -> c_int {
    let trans = [transa, transb];
    // SAFETY: the header's contract.
    unsafe { gemm("cogemm_cgemm", context, GemmArguments { trans, a, b, c }, alpha, beta) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_zgemm(
    context: CHandle,
    transa: c_char,
    transb: c_char,
    alpha: *const Complex64,
    a: CMatrix,
    b: CMatrix,
    beta: *const Complex64,
    c: CMatrix,
) -> c_int {
    let trans = [transa, transb];
    // SAFETY: the header's contract.
    unsafe { gemm("cogemm_zgemm", context, GemmArguments { trans, a, b, c }, alpha, beta) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_gemm_with_workspace(
    context: CHandle,
    element_type: c_int,
    transa: c_char,
    transb: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
    beta: *const c_void,
    c: CMatrix,
    workspace: *mut c_void,
    bytes: usize,
) -> c_int {
    let trans = [transa, transb];
    let (product, lent) = (GemmArguments { trans, a, b, c }, Some((workspace, bytes)));
    collective("cogemm_gemm_with_workspace", context, |context| {
        with_type!(element_type, T => {
            // SAFETY: the header's contract.
            unsafe { product.run::<T>(context, [alpha.cast(), beta.cast()], lent) }
        }, refuse_type(context, element_type))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_workspace_bytes(
    context: CHandle,
    element_type: c_int,
    transa: c_char,
    transb: c_char,
    a: CMatrix,
    b: CMatrix,
    c: CMatrix,
    bytes: *mut usize,
) -> c_int {
    let trans = [transa, transb];
    status_of("cogemm_workspace_bytes", || {
        let product = GemmArguments { trans, a, b, c };
        let needed =
            with_context(context, |context| context.workspace_bytes(&product.problem(context, element_type)?))?;
        // SAFETY: `bytes` is null or writable.
        unsafe { args::write("bytes", bytes, needed) }
    })
}
