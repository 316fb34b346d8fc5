//! What tells apart the routines that share one body, in the C API and in ScaLAPACK's.

/// Whether the triangle that is not stored mirrors the other, or its conjugate.
#[derive(Clone, Copy)]
pub enum Mirror {
    Symmetric,
    Hermitian,
}

/// What a triangular matrix does to the other one.
#[derive(Clone, Copy)]
pub enum TriangularAction {
    Multiply,
    Solve,
}
