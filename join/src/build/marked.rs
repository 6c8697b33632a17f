//! Build rows that leave a table before the probe side has ended. Their order keeps their marks: the matched are first.

use pagestore_rows::Result;
use pagestore_rows::row::{Bump, Rows};
use pagestore_rows::store::{PinnedRows, RowAppender, RowList};

pub(crate) struct Marked {
    pub(crate) rows: RowList,
    /// So many rows at the front have matched.
    pub(crate) matched: usize,
}

impl Marked {
    /// Unpins `pinned` into the empty list `rows`. `is_marked` takes the number of a page, and that of a row on it.
    pub(super) fn new(mut rows: RowList, pinned: PinnedRows, is_marked: impl Fn(usize, usize) -> bool) -> Result<Self> {
        let rows_with = |page: usize, rows: Rows<'_>, mark: bool| -> Vec<u32> {
            (0..rows.len() as u32).filter(|&row| is_marked(page, row as usize) == mark).collect()
        };
        let matched = pinned.pages().enumerate().map(|(page, rows)| rows_with(page, rows, true).len()).sum();
        if matched == 0 || matched == pinned.len() {
            rows.append_pinned(pinned);
            return Ok(Self { rows, matched });
        }
        let (mut appender, mut scratch) = (RowAppender::new(rows.sibling()), Bump::new());
        for mark in [true, false] {
            for (page, rows) in pinned.pages().enumerate() {
                scratch.reset();
                appender.append(rows.select(&rows_with(page, rows, mark), &scratch))?;
            }
            // The matched rows end with a page, so that `append` can part them from the others.
            rows.append(appender.take());
        }
        Ok(Self { rows, matched })
    }

    /// Takes over the rows of `other`.
    pub(crate) fn append(&mut self, mut other: Self) -> Result<()> {
        let mut front = self.rows.sibling();
        while front.len() < other.matched {
            other.rows.read_ahead()?;
            front.append_pinned(other.rows.pin_front(1)?);
        }
        front.append(self.rows.take());
        front.append(other.rows);
        *self = Self { rows: front, matched: self.matched + other.matched };
        Ok(())
    }
}
