//! The build side: its partitions, the filters over its keys, and the table over the partitions that stay in memory.

mod bloom;
mod columns;
mod marked;
mod region;
mod sieve;
mod sink;
mod table;

pub(crate) use bloom::Bloom;
pub(crate) use columns::SharedColumns;
pub(crate) use marked::Marked;
pub(crate) use sieve::add_sieves;
pub(crate) use sink::{BuildPhase, Built};
pub(crate) use table::{Index, Lookup, NO_ROW, Region, Table, TableMemory, dense_bytes, index_bytes};
