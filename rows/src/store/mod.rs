//! Rows that are kept: on pages that may spill, or in a span that can be changed.
//!
//! ```text
//!                 scatter               finish             pin_front
//! staged Rows ------------> Partitioner ------> RowList <------------> PinnedRows ----> Rows
//!                                              (may spill)  append_pinned
//! ```

mod appender;
mod buffer;
mod list;
mod partitioner;
mod partitions;
mod pinned;
mod read_ahead;
mod referee;
mod swizzle;
mod trailer;

pub use appender::RowAppender;
pub use buffer::RowBuffer;
pub use list::RowList;
pub use partitioner::Partitioner;
pub use partitions::Partitions;
pub use pinned::PinnedRows;
pub use read_ahead::ReadAhead;
pub use referee::keep_what_fits;
pub(crate) use swizzle::{OFFSET_TAG, resolve};
pub use trailer::BLOCK_BYTES;
pub(crate) use trailer::{ROW_AREA_BYTES, rows_per_page};
