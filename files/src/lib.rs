//! Files as sources and sinks that read and write on all cores and keep to the budget.
//!
//! ```
//! use pagestore_files::{Input, Output};
//! use pagestore_rows::arrow::array::record_batch;
//! use pagestore_rows::{Batches, BufferManager, Driver};
//! use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
//!
//! let pages = BufferManager::builder().memory(64 << 20).build()?;
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("cities.parquet");
//!
//! let cities = record_batch!(("name", Utf8, ["Oslo", "Lima"]), ("altitude", Int32, [23, 161]))?;
//! let batches = Batches::from_batch(cities);
//! Output::file(&path).open(&pages, batches.schema())?.write(&Driver::default(), batches)?;
//!
//! let names = Input::file(&path).open()?.select(["name"])?.read(&pages)?;
//! assert_eq!(names.concat()?, record_batch!(("name", Utf8, ["Oslo", "Lima"]))?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "commands")]
mod commands;
mod format;
mod labels;
mod read;
mod type_names;
mod write;

pub use format::{Compression, Format};
pub use read::{DateOrder, DecimalMark, Input, Location, OpenInput, TextOptions, Unforeseen};
pub use write::{OpenOutput, Output};

/// What the pagestore crates share among themselves. **Unstable**: it may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "commands")]
    pub use crate::commands::{budget_or_default, is_closed_pipe, s3_url, stats_json};
    pub use crate::labels::HIDDEN;
    pub use crate::read::{JobInput, Purpose, files_under};
    pub use crate::type_names::{named_type, type_name};
    pub use crate::write::Target;
}
