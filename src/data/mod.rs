//! Plain values, and the arithmetic on them that needs no other rank.

pub(crate) mod call;
pub(crate) mod dims;
pub(crate) mod error;
pub(crate) mod index;
pub(crate) mod layout;
pub(crate) mod nodes;
pub(crate) mod pack;
pub(crate) mod routine;
pub(crate) mod scalar;
pub(crate) mod stored;
pub(crate) mod traps;
#[cfg(feature = "cuda")]
mod uncached;
pub(crate) mod view;
