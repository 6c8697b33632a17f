//! Rows on pages that may be spilled.

use std::sync::Arc;

use pagestore::internal::unswizzle_with;
use pagestore::{BufferManager, PAGE_SIZE, PageList, Swizzling};

use super::PinnedRows;
use crate::Result;
use crate::memory::{LIST_READ_AHEAD, MAX_LIST_READ_AHEAD};
use crate::row::{BLOCK_BYTES, Layout, Rows, unswizzle};
use crate::victim::PartitionSummary;

/// Rows in order, none of them pinned. Only their number and size are known without reading them.
pub struct RowList {
    pub(super) pages: BufferManager,
    pub(super) layout: Arc<Layout>,
    pub(super) row_pages: PageList,
    /// In the order in which the row pages use them.
    pub(super) heap_pages: PageList,
    pub(super) len: usize,
    pub(super) largest_block: usize,
}

impl RowList {
    /// An empty list that will be needed before all lists made so far.
    pub fn new(pages: &BufferManager, layout: &Arc<Layout>) -> Self {
        Self::on(pages, layout, pages.list())
    }

    pub(crate) fn on(pages: &BufferManager, layout: &Arc<Layout>, mut row_pages: PageList) -> Self {
        match pages.swizzling() {
            Swizzling::Eager if layout.strings() > 0 => unswizzle_with(&mut row_pages, unswizzle),
            Swizzling::Offsets => layout.expect_offsets(),
            _ => {}
        }
        let (pages, layout) = (pages.clone(), layout.clone());
        Self { pages, layout, heap_pages: row_pages.sibling(), row_pages, len: 0, largest_block: PAGE_SIZE }
    }

    /// An empty list that will be needed at the same time as this one.
    pub fn sibling(&self) -> Self {
        Self::on(&self.pages, &self.layout, self.row_pages.sibling())
    }

    /// Takes the rows out and leaves the list empty.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, self.sibling())
    }

    /// Counts what is pinned from it and appended to it from now on against the grant of `pages`.
    ///
    /// # Panics
    /// If `pages` is another manager.
    pub fn hand_over(&mut self, pages: &BufferManager) {
        self.row_pages.hand_over(pages);
        self.heap_pages.hand_over(pages);
        self.pages = pages.clone();
    }

    /// Lets its pages be evicted before those of all other lists.
    pub fn give_up(&mut self) {
        self.row_pages.give_up();
        self.heap_pages.give_up();
    }

    /// Whether it has been given up.
    pub fn is_given_up(&self) -> bool {
        self.row_pages.is_given_up()
    }

    /// The layout of the rows.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many pages hold rows, as opposed to strings.
    pub fn row_page_count(&self) -> usize {
        self.row_pages.len()
    }

    /// The size of all its pages.
    pub fn bytes(&self) -> usize {
        (self.row_pages.len() + self.heap_pages.len()) * PAGE_SIZE
    }

    /// The size of its pages that are not in memory.
    pub fn spilled_bytes(&self) -> usize {
        (self.row_pages.spilled_len() + self.heap_pages.spilled_len()) * PAGE_SIZE
    }

    pub(crate) fn summary(&self, index: usize) -> PartitionSummary {
        PartitionSummary { index, rows: self.len, bytes: self.bytes(), spilled_bytes: self.spilled_bytes() }
    }

    /// The most bytes that pinning one more row page can take.
    pub fn largest_block(&self) -> usize {
        self.largest_block
    }

    /// Moves the rows of `other` to the back, without reading either list.
    ///
    /// # Panics
    /// If `other` has another layout or manager.
    pub fn append(&mut self, other: RowList) {
        assert!(Arc::ptr_eq(&self.layout, &other.layout), "the lists have different layouts");
        self.row_pages.append(other.row_pages);
        self.heap_pages.append(other.heap_pages);
        self.len += other.len;
        self.largest_block = self.largest_block.max(other.largest_block);
    }

    /// Makes one list of each `group` of neighbours among `lists`. It panics as [`append`](Self::append) does.
    pub fn unite(lists: Vec<RowList>, group: usize) -> Vec<RowList> {
        let mut united: Vec<RowList> = Vec::new();
        for (at, list) in lists.into_iter().enumerate() {
            match united.last_mut() {
                Some(first) if at % group > 0 => first.append(list),
                _ => united.push(list),
            }
        }
        united
    }

    /// Starts to read about the first `bytes` back.
    pub fn prefetch(&mut self, bytes: usize) -> Result<()> {
        let total = self.bytes().max(1);
        for list in [&mut self.row_pages, &mut self.heap_pages] {
            list.prefetch((list.len() as u128 * bytes.min(total) as u128).div_ceil(total as u128) as usize)?;
        }
        Ok(())
    }

    /// Prefetches as much as suits a reader that takes one block after the other.
    pub fn read_ahead(&mut self) -> Result<()> {
        self.prefetch(LIST_READ_AHEAD.of(self.pages.budget()).min(MAX_LIST_READ_AHEAD))
    }

    /// Takes blocks from the front and pins them: at least one, and until they fill `bytes`.
    ///
    /// # Errors
    /// If a page cannot be pinned. The list may then have lost its rows.
    pub fn pin_front(&mut self, bytes: usize) -> Result<PinnedRows> {
        self.prefetch(bytes)?;
        PinnedRows::from_front(self, bytes).inspect_err(|_| drop(self.take()))
    }

    /// Pins all the rows.
    pub fn pin(mut self) -> Result<PinnedRows> {
        self.pin_front(usize::MAX)
    }

    /// Pins one block after the other, and reads ahead of them. Workers can [share](crate::Driver::share) those.
    pub fn into_blocks(mut self) -> impl Iterator<Item = Result<PinnedRows>> + Send {
        std::iter::from_fn(move || (!self.is_empty()).then(|| self.read_ahead().and_then(|()| self.pin_front(1))))
    }

    /// Calls `each` with the rows of every page in turn, and frees the pages as it goes.
    ///
    /// It pins up to two blocks at a time, and reads ahead of them.
    pub fn drain(mut self, mut each: impl FnMut(Rows<'_>) -> Result<()>) -> Result<()> {
        while !self.is_empty() {
            self.read_ahead()?;
            self.pin_front(BLOCK_BYTES)?.pages().try_for_each(&mut each)?;
        }
        Ok(())
    }
}
