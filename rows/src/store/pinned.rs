//! Rows in memory, with pointers that can be followed.
#![allow(unsafe_code)]

use std::sync::Arc;

use pagestore::internal::{count_swizzled, free_together, patch};
use pagestore::{Memory, PAGE_SIZE, PageList, PinnedPage, Span};

use super::RowList;
use crate::Result;
use crate::row::{Layout, Rows, Trailer, swizzle};

/// Pinned blocks. Dropping them frees their pages.
pub struct PinnedRows {
    layout: Arc<Layout>,
    largest_block: usize,
    row_pages: Vec<(PinnedPage, usize)>,
    heaps: Vec<PinnedHeap>,
    len: usize,
    bytes: usize,
}

enum PinnedHeap {
    Page(PinnedPage),
    /// A row's strings that are longer than a page, put together from the pages that store them.
    Joined {
        span: Span,
        stored: PageList,
    },
}

impl PinnedRows {
    pub(super) fn from_front(list: &mut RowList, bytes: usize) -> Result<Self> {
        let (layout, largest_block) = (list.layout.clone(), list.largest_block);
        let mut pinned = Self { layout, largest_block, row_pages: Vec::new(), heaps: Vec::new(), len: 0, bytes: 0 };
        let (mut shares_heap, mut swizzled) = (false, 0);
        while let Some(mut page) = list.row_pages.pop_front()? {
            // Pin the page's heaps. The first is pinned already if the page before ends in it.
            let trailer = Trailer::of(&page);
            for heap in &trailer.heaps()[usize::from(shares_heap)..] {
                pinned.heaps.push(PinnedHeap::from_front(list, heap.pages as usize)?);
                pinned.bytes += heap.pages as usize * PAGE_SIZE;
            }
            // Move its pointers to where those heaps are now.
            let heaps = &pinned.heaps[pinned.heaps.len() - trailer.heaps().len()..];
            swizzled += swizzle(patch(&mut page), heaps.iter().map(PinnedHeap::address));
            shares_heap = trailer.shares_last_heap != 0;
            pinned.row_pages.push((page, trailer.rows as usize));
            pinned.len += trailer.rows as usize;
            pinned.bytes += PAGE_SIZE;
            if pinned.bytes >= bytes {
                break;
            }
        }
        if shares_heap && let Some(heap) = pinned.heaps.last() {
            // With a copy for the rows that stay behind, each side owns all that it points to.
            let mut copy = list.pages.allocate_unzeroed()?;
            copy.copy_from_slice(heap.memory());
            list.heap_pages.push_front(copy);
        }
        count_swizzled(&list.pages, swizzled);
        list.len -= pinned.len;
        Ok(pinned)
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How much of the budget they pin.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The addresses of each heap.
    pub fn heaps(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.heaps.iter().map(|heap| heap.address() as usize..heap.address() as usize + heap.memory().len())
    }

    /// The rows of each page.
    pub fn pages(&self) -> impl ExactSizeIterator<Item = Rows<'_>> + DoubleEndedIterator + Clone {
        (0..self.row_pages.len()).map(|index| self.page(index))
    }

    pub(super) fn page(&self, index: usize) -> Rows<'_> {
        let (page, rows) = &self.row_pages[index];
        // SAFETY: a partitioner wrote these rows, and they are swizzled to heaps that `self` pins.
        unsafe { Rows::new(&self.layout, &page.as_slice()[..rows * self.layout.words()]) }
    }
}

impl Drop for PinnedRows {
    fn drop(&mut self) {
        let heap_pages = self.heaps.drain(..).filter_map(|heap| match heap {
            PinnedHeap::Page(page) => Some(page),
            PinnedHeap::Joined { .. } => None,
        });
        free_together(self.row_pages.drain(..).map(|(page, _)| page).chain(heap_pages).collect());
    }
}

impl RowList {
    /// Unpins `rows` and moves their pages to the back.
    ///
    /// # Panics
    /// If they have another layout or manager.
    pub fn append_pinned(&mut self, mut rows: PinnedRows) {
        assert!(Arc::ptr_eq(&self.layout, &rows.layout), "the rows have another layout");
        let (mut row_pages, heaps) = (std::mem::take(&mut rows.row_pages), std::mem::take(&mut rows.heaps));
        if let Some((last, _)) = row_pages.last_mut()
            && Trailer::of(last).shares_last_heap != 0
        {
            Trailer { shares_last_heap: 0, ..Trailer::of(last) }.store(last);
        }
        row_pages.into_iter().for_each(|(page, _)| self.row_pages.push(page));
        for heap in heaps {
            match heap {
                PinnedHeap::Page(page) => self.heap_pages.push(page),
                PinnedHeap::Joined { stored, .. } => self.heap_pages.append(stored),
            }
        }
        self.len += rows.len;
        self.largest_block = self.largest_block.max(rows.largest_block);
    }
}

impl PinnedHeap {
    fn from_front(list: &mut RowList, pages: usize) -> Result<Self> {
        if pages == 1 {
            return Ok(Self::Page(list.heap_pages.pop_front()?.expect("a list holds every heap that its rows name")));
        }
        let mut span = list.pages.span(pages * PAGE_SIZE)?;
        let stored = list.heap_pages.split_front(pages);
        for (index, part) in span.chunks_exact_mut(PAGE_SIZE).enumerate() {
            part.copy_from_slice(&stored.pin(index)?);
        }
        Ok(Self::Joined { span, stored })
    }

    fn address(&self) -> u64 {
        self.memory().as_ptr().expose_provenance() as u64
    }

    fn memory(&self) -> &Memory {
        match self {
            Self::Page(page) => page,
            Self::Joined { span, .. } => span,
        }
    }
}
