//! The C API for operands in device memory.
