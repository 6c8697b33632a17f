//! From rows to groups. A [`grouper`] adds rows to a [`table`] for as long as that pays, and sends the rest to an
//! [`overflow`].
//!
//! Each worker runs one to [`collect`] the input, which it takes as [`columns`] where it can, and then one for each
//! [`partition`] that it finishes.

mod collect;
mod columns;
mod dense;
mod grouper;
mod overflow;
mod partition;
mod select;
mod table;

pub(crate) use collect::{Collected, Collector};
pub(crate) use overflow::Partition;
pub(crate) use partition::PartitionGrouper;
