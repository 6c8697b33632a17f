//! A spilled partition of one side, with the same partition of the other.

use pagestore_rows::Result;
use pagestore_rows::store::RowList;

use crate::build::Marked;
use crate::side::{Side, Sides};

pub(crate) struct Pair {
    pub(crate) rows: Sides<RowList>,
    /// For each side, how many rows at its front have matched already. Only one side has any.
    pub(crate) matched: Sides<usize>,
}

impl Pair {
    pub(crate) fn new(build_side: Side, build: Marked, probe: RowList) -> Self {
        Self { rows: Sides::with(build_side, build.rows, probe), matched: Sides::with(build_side, build.matched, 0) }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.0.iter().map(RowList::len).sum()
    }

    /// The side that must be indexed, because only a table has marks.
    pub(crate) fn marked_side(&self) -> Option<Side> {
        Side::BOTH.into_iter().find(|&side| self.matched[side] > 0)
    }

    /// Starts to read up to so many `bytes`, and returns how many there are in all.
    pub(crate) fn prefetch(&mut self, bytes: usize) -> Result<usize> {
        // If one side is empty, the other may not have to be read at all.
        let bytes_each = if self.rows.0.iter().any(RowList::is_empty) { 0 } else { bytes / self.rows.0.len() };
        self.rows.0.iter_mut().map(|list| list.prefetch(bytes_each).map(|()| list.bytes())).sum()
    }
}
