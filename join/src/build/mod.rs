//! The build side: its partitions, the filter over its keys, and the table over the partitions that stay in memory.

mod bloom;
mod scatter;
mod table;

pub(crate) use bloom::{Bloom, BloomMemory};
pub(crate) use scatter::{BuildSink, Built};
pub(crate) use table::{Lookup, NO_ROW, Region, Table, TableMemory, index_bytes};
