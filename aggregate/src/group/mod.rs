//! From rows to groups. A [`grouper`] combines rows in a [`table`] for as long as that pays, and scatters the rest.
//!
//! Each worker runs one to [`collect`] the input, and then one for each [`partition`] that it takes.

mod collect;
mod dictionary;
mod grouper;
mod partition;
mod table;

pub(crate) use collect::Collector;
pub(crate) use partition::PartitionGrouper;
