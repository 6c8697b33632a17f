//! CSV, TSV and JSON input.
//!
//! Opening a file finds its [`separator`] and its [`header`], and surveys how its first rows spell their values
//! ([`survey`]), which gives each column a [`meaning`]. Reading cuts the text into [`chunks`], a chunk into [`cells`],
//! and turns cells into [`columns`]. A value that contradicts the survey is an error, never a guess.

mod cells;
mod chunks;
mod columns;
mod csv;
mod ending;
mod file;
mod header;
mod json;
mod lines;
mod marks;
mod meaning;
mod options;
mod passage;
mod rewrite;
mod separator;
mod survey;
mod table;
mod values;

pub(super) use columns::{Form, JsonCells};
pub(super) use file::{TextFile, TextRequest};
pub(crate) use header::could_be_data;
pub(super) use meaning::Meaning;
pub use options::{DateOrder, DecimalMark, TextOptions};
pub(super) use table::TextTable;
pub(super) use values::is_like_a_value;

/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

/// The source of an error that need not come up if the types are found from all rows, by
/// [`Input::scan`](crate::Input::scan).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unforeseen(pub(super) String);
