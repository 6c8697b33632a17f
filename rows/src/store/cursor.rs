//! Reading a list at the reader's own pace.

use super::{BLOCK_BYTES, PinnedRows, RowList};
use crate::Result;
use crate::row::Rows;

/// Reads a [`RowList`] from front to back, and frees its pages as it goes. It pins up to two blocks, and reads ahead.
///
/// Unlike [`RowList::drain`], it lets one worker step through several lists together, as a merge does.
///
/// ```
/// use pagestore_rows::arrow::array::record_batch;
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
/// use pagestore_rows::convert::Stage;
/// use pagestore_rows::row::Layout;
/// use pagestore_rows::store::{RowAppender, RowCursor, RowList};
///
/// let pages = pagestore_rows::BufferManager::builder().memory(1 << 20).build()?;
/// let batch = record_batch!(("n", Int32, [1, 2, 3]))?;
/// let layout = Layout::new(batch.schema().fields().to_vec(), 0)?;
/// let mut appender = RowAppender::new(RowList::new(&pages, &layout));
/// Stage::new(&layout).for_each_chunk(batch.columns(), 3, |rows, _| appender.append(rows))?;
///
/// let (mut cursor, mut total) = (RowCursor::new(appender.take()), 0);
/// while let Some(rows) = cursor.peek()? {
///     total += rows.get(0).value::<i32>(layout.columns()[0].offset);
///     cursor.advance(1);
/// }
/// assert_eq!(total, 6);
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
pub struct RowCursor {
    unread: RowList,
    pinned: Option<PinnedRows>,
    /// The place of the next row among those that are pinned.
    page: usize,
    row: usize,
    has_failed: bool,
}

impl RowCursor {
    /// Starts before the first row of `list`.
    pub fn new(list: RowList) -> Self {
        Self { unread: list, pinned: None, page: 0, row: 0, has_failed: false }
    }

    /// One or more of the next rows, or `None` at the end. They stay next until the cursor [advances](Self::advance).
    ///
    /// # Errors
    /// If a page cannot be pinned. Every later call then fails too, so that a part cannot pass for the whole.
    pub fn peek(&mut self) -> Result<Option<Rows<'_>>> {
        if self.has_failed {
            return Err(crate::Error::Invalid("the cursor lost rows in an earlier failure".into()));
        }
        if self.pinned.is_none() && !self.unread.is_empty() {
            let block = self.unread.read_ahead().and_then(|()| self.unread.pin_front(BLOCK_BYTES));
            self.pinned = Some(block.inspect_err(|_| self.has_failed = true)?);
        }
        Ok(self.rest_of_page())
    }

    /// Passes `count` of the rows that [`peek`](Self::peek) gave.
    ///
    /// # Panics
    /// If it gave fewer.
    pub fn advance(&mut self, count: usize) {
        let left = self.rest_of_page().map_or(0, Rows::len);
        assert!(count <= left, "a cursor advances only over rows that it has shown");
        self.row += count;
        if count > 0 && count == left {
            (self.page, self.row) = (self.page + 1, 0);
            if self.pinned.take_if(|pinned| pinned.pages().len() == self.page).is_some() {
                self.page = 0;
            }
        }
    }

    fn rest_of_page(&self) -> Option<Rows<'_>> {
        let rows = self.pinned.as_ref()?.page(self.page);
        Some(rows.slice(self.row..rows.len()))
    }
}
