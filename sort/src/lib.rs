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
//! A row's way through the crate: `scatter` puts it into a bucket for its range of keys. `run` sorts each bucket in
//! the cache, by radix passes over the digits of its `key`. A bucket that is too large becomes several runs for `merge`.
//! With a limit, `top` takes the place of `scatter`.
//!
//! For operators of your own, [`RowSort`] sorts rows that are on pages, and [`NormalizedKey`] compares them.

mod job;
mod key;
mod memory;
mod merge;
mod plan;
mod run;
mod scatter;
mod sort;
mod top;

pub use key::{NormalizedKey, SortKey};
pub use merge::RowSort;
pub use sort::{Sort, SortStrategy};

/// What the benchmarks use. **Unstable**: it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::sort::{Technique, without};
}
