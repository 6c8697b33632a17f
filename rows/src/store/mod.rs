//! Rows that are kept: on pages that may spill, or in a span that can be changed.
//!
//! ```text
//!                 scatter               finish             pin_front
//! staged Rows ------------> Partitioner ------> RowList <------------> PinnedRows ----> Rows
//!                                              (may spill)  append_pinned
//! ```
//!
//! | to | use | which pins |
//! |---|---|---|
//! | fill one list | [`RowAppender`] | [`Partitioner::pinned_bytes`] of one partition |
//! | fill many, on one worker | [`Partitioner`] | [`Partitioner::pinned_bytes`] |
//! | fill many, on all workers | [`Partitions`], or [`PartitionSink`] for a whole stream | the same for each worker |
//! | read a list once, in order | [`RowList::drain`], or [`RowCursor`] beside other lists | two [blocks](BLOCK_BYTES) |
//! | reach any row of a list | [`RowList::pin`], and a [`RowDirectory`](crate::row::RowDirectory) | [`RowList::bytes`] |
//! | change rows in place | [`RowBuffer`] | its capacity |

mod appender;
mod buffer;
mod cursor;
mod list;
mod partitioner;
mod partitions;
mod pinned;
mod read_ahead;
mod selector;
mod sink;
mod stock;

pub use appender::RowAppender;
pub use buffer::{Cells, RowBuffer};
pub use cursor::RowCursor;
pub use list::RowList;
pub use partitioner::Partitioner;
pub use partitions::Partitions;
pub use pinned::PinnedRows;
pub use read_ahead::ReadAhead;
pub use selector::keep_what_fits;
pub use sink::PartitionSink;

/// A *block* is a page of rows with the pages of their strings, which is the least that can be pinned. This is the
/// size of the largest, unless one row's strings are longer than a page.
pub const BLOCK_BYTES: usize = crate::row::BLOCK_BYTES;
