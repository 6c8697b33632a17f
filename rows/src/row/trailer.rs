//! The end of a row page, which says where its heaps were.
//!
//! ```text
//! row page                                       heap pages
//! +------+------+------+-- --+---------+         +--------------------+
//! | row  | row  | row  | ... | trailer |    +--> | string string string ... |
//! +--|---+--|---+--|---+-- --+---------+    |    +--------------------+
//!    +------+------|------------------------+    +--------------------+
//!                  +---------------------------> | string ...           |
//!                                                +--------------------+
//! ```
//!
//! A row page and its heaps make a *block*, the least that can be pinned.
//!
//! 1. All long strings of one row are in one heap, and the rows of one heap are neighbours.
//! 2. Those rows' pointers or offsets are relative to the heap's `base`, even after the heap has moved.
//! 3. A heap is one page, unless it belongs to a single row that needs more.

use bytemuck::{Pod, Zeroable};
use pagestore::{Memory, PAGE_SIZE};

use super::Layout;

pub(crate) const MAX_HEAP_PAGES: usize = 7;

pub(crate) const BLOCK_BYTES: usize = (1 + MAX_HEAP_PAGES) * PAGE_SIZE;

pub(crate) const ROW_AREA_BYTES: usize = PAGE_SIZE - size_of::<Trailer>();

pub(crate) fn rows_per_page(layout: &Layout) -> usize {
    ROW_AREA_BYTES / layout.row_bytes()
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Heap {
    /// What the rows hold for the heap's first byte: where it was when they were last swizzled, or an offset.
    pub(crate) base: u64,
    /// Where the heap is, while rows that hold only offsets are pinned.
    pub(crate) address: u64,
    pub(crate) first_row: u32,
    pub(crate) pages: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Trailer {
    pub(crate) heaps: [Heap; MAX_HEAP_PAGES],
    pub(crate) heap_count: u32,
    /// Not zero if the last heap is also the first heap of the next row page.
    pub(crate) shares_last_heap: u32,
    pub(crate) rows: u32,
    /// With `row_strings`, all that it takes to find the pointers without the layout.
    pub(crate) row_words: u16,
    pub(crate) row_strings: u16,
}

static_assertions::assert_eq_size!(Heap, [u8; 24]);
static_assertions::assert_eq_size!(Trailer, [u8; 184]);

impl Trailer {
    pub(crate) fn of(page: &Memory) -> Self {
        page.read(ROW_AREA_BYTES)
    }

    pub(crate) fn store(self, page: &mut Memory) {
        page.write(ROW_AREA_BYTES, self);
    }

    pub(crate) fn heaps(&self) -> &[Heap] {
        &self.heaps[..self.heap_count as usize]
    }

    pub(crate) fn heap_pages(&self) -> usize {
        self.heaps().iter().map(|heap| heap.pages as usize).sum()
    }

    pub(crate) fn add_heap(&mut self, base: u64, first_row: usize, pages: usize) {
        self.heaps[self.heap_count as usize] =
            Heap { base, address: 0, first_row: first_row as u32, pages: pages as u32 };
        self.heap_count += 1;
    }

    /// The rows whose strings are in the heap at `index`.
    pub(crate) fn rows_of(&self, index: usize) -> std::ops::Range<usize> {
        let end = self.heaps().get(index + 1).map_or(self.rows as usize, |next| next.first_row as usize);
        self.heaps[index].first_row as usize..end
    }
}
