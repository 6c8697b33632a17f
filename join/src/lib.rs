//! Joins two streams of Arrow batches within a memory budget, on all cores, whatever their keys.
//!
//! ```
//! use pagestore_join::{Join, JoinKey, JoinKind};
//! use pagestore_rows::arrow::array::record_batch;
//! use pagestore_rows::{Batches, BufferManager};
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//!
//! let pages = BufferManager::builder().memory(64 << 20).build()?;
//! let orders = record_batch!(("customer", Int32, [7, 8]), ("item", Utf8, ["fig", "yam"]))?;
//! let customers = record_batch!(("id", Int64, [7]))?;
//! let [orders, customers] = [orders, customers].map(Batches::from_batch);
//!
//! let join = Join::on([JoinKey::new("customer", "id")]).kind(JoinKind::Anti).select(["item"]);
//! let without_customer = join.run(&pages, orders, customers)?;
//! assert_eq!(without_customer.concat()?, record_batch!(("item", Utf8, ["yam"]))?);
//! # Ok::<(), pagestore_rows::Error>(())
//! ```
//!
//! `build` scatters one side into partitions, and indexes those that fit. `probe` looks the other side's rows up in
//! that table, or sends them to the disk if their partition is there. `spill` then joins those partitions pair by pair.

mod build;
mod context;
#[doc(hidden)]
pub mod internal;
mod job;
mod join;
mod kind;
mod memory;
mod plan;
mod probe;
mod scatter;
mod side;
mod spill;

pub use join::{Join, JoinKey, JoinStrategy};
pub use kind::JoinKind;
pub use side::Side;
