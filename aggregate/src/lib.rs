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
//! Every input row becomes a group of one: its key, and the states of its `functions`. From there on there is only one
//! operation, to combine rows with equal keys. `group` does that in a table for as long as it pays, and scatters the
//! rest into partitions, which it then groups one by one. `holistic` reduces `distinct` and `median` to several plain
//! groupings.

mod aggregate;
mod codes;
mod functions;
mod group;
mod holistic;
#[doc(hidden)]
pub mod internal;
mod job;
mod memory;
mod plan;

pub use aggregate::{Aggregate, AggregateStrategy, GroupKey};
pub use bytemuck;
pub use functions::{Accumulator, Function};
