//! What a program holds: a context, which checks each call and owns every resource, and matrices.

pub(crate) mod context;
pub(crate) mod matrix;
