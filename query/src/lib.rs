//! What the `pagestore` and `pagestore-sql` commands must do alike. **Unstable**: it may change in any release.
#![allow(missing_docs)]

mod budget;
mod file_args;
mod report;
mod scanner;
mod signals;
pub mod syntax;

pub use budget::{budget_or_default, s3_url};
pub use file_args::{ColumnTypes, READERS_OUTSIDE_BUDGET, Reading, Writing, location, location_of, typed};
pub use report::{is_closed_pipe, stats_json};
pub use signals::remove_on_signal;
