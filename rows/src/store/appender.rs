//! Appending to one list.

use super::{Partitioner, RowList};
use crate::Result;
use crate::row::Rows;

/// One worker's end of a [`RowList`]. It pins what a [`Partitioner`] with one partition does.
pub struct RowAppender(Partitioner);

impl RowAppender {
    /// Appends to `list`.
    pub fn new(list: RowList) -> Self {
        Self(Partitioner::new(vec![list]))
    }

    /// Copies `rows` to the end.
    pub fn append(&mut self, rows: Rows<'_>) -> Result<()> {
        self.0.append(rows)
    }

    /// The rows on the pages that are full.
    pub fn full_pages(&self) -> &RowList {
        self.0.full_pages(0)
    }

    /// Takes all rows, and starts again empty.
    pub fn take(&mut self) -> RowList {
        self.0.take(0)
    }
}
