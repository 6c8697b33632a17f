//! Sorts Arrow batches within a memory budget, on all cores.
//!
//! ```
//! use pagestore_rows::arrow::array::record_batch;
//! use pagestore_rows::{Batches, BufferManager};
//! use pagestore_sort::{Sort, SortKey};
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//!
//! let pages = BufferManager::builder().memory(64 << 20).build()?;
//! let fruit = record_batch!(("name", Utf8, ["fig", "yam", "nut"]), ("price", Int32, [3, 9, 5]))?;
//!
//! let sorted = Sort::by([SortKey::descending("price")]).select(["name"]).run(&pages, Batches::from_batch(fruit))?;
//! assert_eq!(sorted.concat()?, record_batch!(("name", Utf8, ["yam", "nut", "fig"]))?);
//! # Ok::<(), pagestore_rows::Error>(())
//! ```
//!
//! A row's way through the crate: `distribute` scatters it into a bucket for its range of keys, which
//! `splitters` chose from a sample. `piece` sorts each bucket in the cache, by `radix` passes over
//! the `digits` of the keys. A bucket that is too large becomes several runs for `merge`.

mod deliver;
mod digits;
mod distribute;
mod job;
mod kernels;
mod merge;
mod merge_path;
mod normalized;
mod piece;
mod plan;
mod radix;
mod row_sort;
mod sort;
mod splitters;
mod top;
mod word_code;

pub use sort::{Sort, SortKey, SortStrategy};

/// What the pagestore crates share among themselves. **Unstable**: it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::normalized::NormalizedKey;
    pub use crate::row_sort::RowSort;
    pub use crate::sort::without_merge_path;
}
