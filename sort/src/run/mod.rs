//! Sorting within the cache, which makes a *run*: rows in order.

mod kernels;
mod piece;
mod radix;

pub(crate) use kernels::Kernels;
pub(crate) use piece::Sorter;
