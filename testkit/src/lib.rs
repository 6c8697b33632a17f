//! What the operators' tests share: seeded tables, plain values for oracles, and budgets.
//!
//! Nothing here uses the row layout, hashes or key encoding that it helps to test.

mod budgets;
#[cfg(feature = "s3")]
pub mod s3;
mod sifted;
mod tables;
mod values;

pub use budgets::{Setting, assert_idle, minimum_budget};
pub use sifted::sifted_stream;
pub use tables::{all_types, even_stream, random_array, random_table, stream, table};
pub use values::{Row, Value, rows_of, sorted};
