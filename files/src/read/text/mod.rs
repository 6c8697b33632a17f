//! CSV, TSV and JSON Lines input.
//!
//! Opening a file finds its table ([`sniff`]) and surveys how its first rows spell their values ([`survey`]), which
//! gives each column a [`meaning`]. Reading cuts the text into [`chunks`], a chunk into [`cells`], and turns cells
//! into [`columns`]. A value that contradicts the survey is an error, never a guess.

mod cells;
mod chunks;
mod columns;
mod csv;
mod file;
mod json;
mod marks;
mod meaning;
mod options;
mod passage;
mod sniff;
mod survey;
mod table;
mod values;

pub(super) use columns::Form;
use file::TextFile;
pub(super) use file::TextRequest;
pub(super) use meaning::Meaning;
pub use options::{DateOrder, DecimalMark, TextOptions};
pub(super) use table::TextTable;

/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

/// The source of an error that need not come up if the types are found from all rows, by
/// [`Input::scan`](crate::Input::scan).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unforeseen(pub(super) String);
