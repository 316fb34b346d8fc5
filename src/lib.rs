//! Distributed dense matrix multiplication.
