//! What COSMA's C entry points forward to.
