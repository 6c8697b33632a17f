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
mod literal;
mod marks;
mod meaning;
mod passage;
mod rewrite;
mod separator;
mod survey;
mod table;

pub(super) use columns::{Form, JsonCells};
pub(super) use file::{TextFile, TextRequest};
pub(super) use meaning::Meaning;
pub(super) use table::TextTable;

use crate::problem::Unforeseen;

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
