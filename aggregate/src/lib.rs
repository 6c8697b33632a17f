//! Groups Arrow batches and aggregates each group, within a memory budget, on all cores.
//!
//! ```
//! use pagestore_aggregate::{Aggregate, Function};
//! use pagestore_rows::arrow::array::{AsArray, record_batch};
//! use pagestore_rows::arrow::datatypes::Int64Type;
//! use pagestore_rows::{Batches, BufferManager};
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//!
//! let pages = BufferManager::builder().memory(64 << 20).build()?;
//! let sales = record_batch!(("shop", Utf8, ["north", "north"]), ("units", Int32, [3, 4]))?;
//! let input = Batches::from_batch(sales);
//!
//! let totals = Aggregate::by(["shop"]).compute([Function::sum("units").named("sold")]).run(&pages, input)?;
//! assert_eq!(totals.concat()?["sold"].as_primitive::<Int64Type>().value(0), 7);
//! # Ok::<(), pagestore_rows::Error>(())
//! ```
//!
//! `group` finds the group of each input row in a table, and `functions` update its states straight from the Arrow
//! arrays. Where a table does not pay, rows are scattered into partitions, which are then grouped one by one.
//! `distinct` reduces such functions to two plain groupings.

mod aggregate;
mod distinct;
mod functions;
mod group;
#[doc(hidden)]
pub mod internal;
mod job;
mod memory;
mod plan;

pub use aggregate::{Aggregate, AggregateStrategy, GroupKey};
pub use bytemuck;
pub use functions::{Accumulator, Function};
