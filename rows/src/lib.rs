//! Arrow data as rows on pagestore's pages, and the streams that connect operators.
//!
//! Operators take and return [`Batches`]. Nothing runs until the last stream of a chain is
//! iterated or drained into a [`Sink`]; a [`Driver`] then lends the threads.
//!
//! ```
//! use pagestore_rows::Batches;
//! use pagestore_rows::arrow::array::record_batch;
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//!
//! let batch = record_batch!(("city", Utf8, ["Oslo", "Lima"]))?;
//! let stream = Batches::from_batches(batch.schema(), [batch.clone(), batch]);
//! let mut rows = 0;
//! for batch in stream {
//!     rows += batch?.num_rows();
//! }
//! assert_eq!(rows, 4);
//! # Ok::<(), pagestore_rows::Error>(())
//! ```

// Offsets are told from pointers by their highest bit, which Android's allocator sets.
#[cfg(target_os = "android")]
compile_error!("pagestore-rows needs addresses without tags");

mod allowance;
mod collection;
mod convert;
mod cpu;
mod directory;
mod error;
mod flow;
mod hash;
mod index;
mod layout;
mod lookups;
mod names;
mod printable;
mod store;
mod text;
mod unordered;
pub mod victim;
mod view;

pub use arrow;
pub use collection::{Appender, Collection};
pub use error::{Error, Result};
pub use flow::{Batches, Discard, Driver, Outlet, Sink, Source, Turn, Writer};
pub use pagestore::{self, BufferManager};

/// What the pagestore crates share among themselves. **Unstable**: it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::allowance::{Allowance, FINISHING_PERCENT};
    pub use crate::convert::{
        Categories, Stage, StandIn, any_field, batch_of, canonical_floats, children, dictionary_of, for_each_cut,
        has_categories, has_floats, is_leaf, map_children, map_fields, map_leaves, substring, value_type,
    };
    pub use crate::cpu::{atomics, prefetch_far, specialized, vectorized};
    pub use crate::directory::{RowDirectory, RowFinder, RowId};
    pub use crate::flow::{map_in_pieces, relay};
    pub use crate::hash::{Hasher, assign_partitions, partition_of};
    pub use crate::index::{Bucket, Guess, HashIndex};
    pub use crate::layout::{Column, Kind, Layout};
    pub use crate::lookups::{Indexed, LOOKUPS_AT_ONCE, Lookups};
    pub use crate::names::{find_column, find_columns, nearest_names};
    pub use crate::printable::printable;
    pub use crate::store::{
        BLOCK_BYTES, Partitioner, Partitions, PinnedRows, ReadAhead, RowAppender, RowBuffer, RowList, keep_what_fits,
    };
    pub use crate::text::Text;
    pub use crate::unordered::{UNORDERED, expect_order};
    pub use crate::view::{Key, Row, Rows};
    pub use bumpalo::Bump;
}
