//! The C API that `cogemm.h` declares.
