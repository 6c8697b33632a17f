//! The one kernel that puts rows on pages, for all operators.
//!
//! Each partition has an open row page and an open heap page, both pinned. A page that is full is
//! unpinned and may spill, so appending never reads anything back.
//!
//! 1. A cursor's ranges are the unwritten parts of its partition's open pages, or empty.
//! 2. If a row page and a heap page are both open, that heap is the last in the row page's trailer.
//! 3. A step that can fail comes before any step that changes a partition.
//! 4. While a cursor points into a page, the page's bytes are not borrowed, which would void its pointers.
//! 5. All lists belong to one manager, so all hold pointers or all hold offsets.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use pagestore::{PAGE_SIZE, PinnedPage, Swizzling};

use super::RowList;
use super::selector::{Reporter, VictimSelector};
use super::stock::Stock;
use crate::Result;
use crate::cpu::{prefetch, specialized};
use crate::hash::{Hasher, MAX_PARTITIONS, assign_partitions};
use crate::row::{Layout, MAX_HEAP_PAGES, Row, Rows, Trailer, claim_offsets, copy_long, copy_row, rows_per_page};

/// One worker's ends of several [`RowList`]s.
///
/// It pins an open page of rows, and one of strings, for each. A full page is unpinned and may spill, so appending
/// never reads anything back.
pub struct Partitioner {
    layout: Arc<Layout>,
    /// Apart from the rest, so that the hot loop touches 32 bytes a partition.
    cursors: Vec<Cursor>,
    partitions: Vec<Partition>,
    stock: Stock,
    stores_offsets: bool,
    /// So many neighbours share the first one's open pages. It is a power of two.
    group: usize,
    reporter: Option<Reporter>,
    /// Scratch space for [`scatter_by_hash`](Self::scatter_by_hash).
    hashes: Vec<u64>,
    destinations: Vec<u16>,
}

// SAFETY: the cursors point only into pinned pages that the partitioner owns.
unsafe impl Send for Partitioner {}

#[derive(Clone, Copy)]
struct Cursor {
    row: *mut u64,
    rows_end: *mut u64,
    string: *mut u8,
    strings_end: *mut u8,
}

const CLOSED: Cursor =
    Cursor { row: ptr::null_mut(), rows_end: ptr::null_mut(), string: ptr::null_mut(), strings_end: ptr::null_mut() };

struct Partition {
    list: RowList,
    row_page: Option<PinnedPage>,
    heap_page: Option<PinnedPage>,
    /// The address of the open row page.
    rows_start: usize,
    /// What rows hold for the first byte of the open heap.
    heap_base: u64,
    /// What rows hold for a byte of the open heap, less its address. Zero for pointers.
    heap_bias: u64,
    trailer: Trailer,
}

impl Partitioner {
    /// Appends to `lists`.
    ///
    /// # Panics
    /// If there is none, or if their layouts or managers differ.
    pub fn new(lists: Vec<RowList>) -> Self {
        let (layout, pages) = (lists[0].layout.clone(), lists[0].pages.clone());
        assert!(lists.iter().all(|list| Arc::ptr_eq(&list.layout, &layout)), "the lists have different layouts");
        assert!(lists.iter().all(|list| list.pages.is_same_as(&pages)), "the lists belong to different managers");
        Self {
            layout,
            cursors: vec![CLOSED; lists.len()],
            stock: Stock::new(lists.len()),
            partitions: lists.into_iter().map(Partition::new).collect(),
            stores_offsets: pages.swizzling() == Swizzling::Offsets,
            group: 1,
            reporter: None,
            hashes: Vec::new(),
            destinations: Vec::new(),
        }
    }

    /// Lets `selector` choose the partitions to give up.
    pub(super) fn reporting_to(self, selector: Option<&Arc<VictimSelector>>) -> Self {
        Self { reporter: selector.map(Reporter::new), ..self }
    }

    /// Lets each `group` of neighbours share the list of the first.
    pub(super) fn grouping(self, group: usize) -> Self {
        Self { group, stock: Stock::new(self.fan_out().div_ceil(group)), ..self }
    }

    /// The partition that gets the rows for `destination`. It is another only in a partitioner
    /// [within fewer pages](super::Partitions::partitioner_within).
    pub fn partition_for(&self, destination: usize) -> usize {
        destination & !(self.group - 1)
    }

    /// The most bytes that a partitioner with so many partitions pins.
    pub fn pinned_bytes(layout: &Layout, partitions: usize) -> usize {
        (partitions + 1) * Self::bytes_per_partition(layout) + Stock::spare_pages(partitions) * PAGE_SIZE
    }

    /// The most partitions that fit in `bytes`, but at least two and at most [`MAX_PARTITIONS`].
    pub fn max_partitions(layout: &Layout, bytes: usize) -> usize {
        let most = (bytes / Self::bytes_per_partition(layout)).min(MAX_PARTITIONS);
        (2..=most).rfind(|&partitions| Self::pinned_bytes(layout, partitions) <= bytes).unwrap_or(2)
    }

    fn bytes_per_partition(layout: &Layout) -> usize {
        if layout.strings() == 0 { PAGE_SIZE } else { 2 * PAGE_SIZE }
    }

    /// How many partitions there are.
    pub fn fan_out(&self) -> usize {
        self.partitions.len()
    }

    /// The rows on a partition's full pages.
    pub fn full_pages(&self, partition: usize) -> &RowList {
        &self.partitions[partition].list
    }

    /// Appends all `rows` to the first partition.
    pub(super) fn append(&mut self, rows: Rows<'_>) -> Result<()> {
        self.append_to(0, rows)
    }

    /// Appends each row to the partition that `destinations` gives for it.
    ///
    /// # Errors
    /// If no page can be had. Some of the rows have then been appended.
    ///
    /// # Panics
    /// If the rows have another layout, or if one has no destination below the fan-out.
    pub fn scatter(&mut self, rows: Rows<'_>, destinations: &[u16]) -> Result<()> {
        let destinations = &destinations[..rows.len()];
        match destinations {
            [first, .., last] if first == last && destinations.iter().all(|other| other == first) => {
                self.append_to(self.partition_for(usize::from(*first)), rows)?;
            }
            _ => {
                let mask = !(self.group - 1);
                self.scatter_with(rows, move |index| usize::from(destinations[index]) & mask)?;
            }
        }
        match &mut self.reporter {
            Some(reporter) => reporter.note(rows, self.partitions.iter_mut().map(|partition| &mut partition.list)),
            None => Ok(()),
        }
    }

    /// Appends each row to the partition that the hash of its key belongs to. It fails as
    /// [`scatter`](Self::scatter) does.
    pub fn scatter_by_hash(&mut self, rows: Rows<'_>, hasher: Hasher) -> Result<()> {
        let mut destinations = std::mem::take(&mut self.destinations);
        hasher.hash(rows, &mut self.hashes);
        assign_partitions(self.hashes.iter().copied(), self.fan_out(), &mut destinations);
        self.scatter(rows, &destinations)?;
        self.destinations = destinations;
        Ok(())
    }

    /// Takes the rows of one partition, which starts again empty.
    pub fn take(&mut self, partition: usize) -> RowList {
        let (open, cursor) = (&mut self.partitions[partition], &mut self.cursors[partition]);
        open.close_heap_page(cursor);
        open.close_row_page(cursor);
        open.list.take()
    }

    /// The rows of each partition.
    pub fn finish(mut self) -> Vec<RowList> {
        (0..self.fan_out()).map(|partition| self.take(partition)).collect()
    }

    /// Rows without long strings are copied a page at a time.
    fn append_to(&mut self, partition: usize, rows: Rows<'_>) -> Result<()> {
        if rows.heap_bytes() > 0 {
            return self.scatter_with(rows, |_| partition);
        }
        rows.expect_layout(&self.layout);
        let (cursor, mut words) = (&mut self.cursors[partition], rows.words());
        while !words.is_empty() {
            if cursor.row == cursor.rows_end {
                self.partitions[partition].make_room(&mut self.stock, cursor, 0)?;
            }
            let count = words.len().min((cursor.rows_end.addr() - cursor.row.addr()) / size_of::<u64>());
            // SAFETY: the cursor has room for so many words, which are whole rows, on a page that nothing else refers to.
            unsafe { ptr::copy_nonoverlapping(words.as_ptr(), cursor.row, count) };
            (cursor.row, words) = (cursor.row.wrapping_add(count), &words[count..]);
        }
        Ok(())
    }

    #[inline(always)]
    fn scatter_with(&mut self, rows: Rows<'_>, destination: impl Fn(usize) -> usize) -> Result<()> {
        rows.expect_layout(&self.layout);
        let (words, has_heap) = (rows.layout().words(), rows.heap_bytes() > 0);
        if has_heap && self.stores_offsets {
            return self
                .scatter_with_strings(rows, destination, words, |partitions, index| partitions[index].heap_bias);
        }
        specialized(
            words,
            #[inline(always)]
            move |words| {
                if has_heap {
                    self.scatter_with_strings(rows, destination, words, |_, _| 0)
                } else {
                    self.scatter_plain(rows, destination, words)
                }
            },
        )
    }

    #[inline(always)]
    fn scatter_plain(&mut self, rows: Rows<'_>, destination: impl Fn(usize) -> usize, words: usize) -> Result<()> {
        let (cursors, partitions) = (&mut self.cursors[..], &mut self.partitions[..]);
        for (index, row) in rows.iter().enumerate() {
            let cursor = &mut cursors[destination(index)];
            if cursor.row == cursor.rows_end {
                partitions[destination(index)].make_room(&mut self.stock, cursor, 0)?;
            }
            // SAFETY: the cursor has room for a row, on a page that nothing else refers to.
            unsafe { cursor.push_row(row, words) };
        }
        Ok(())
    }

    #[inline(always)]
    fn scatter_with_strings(
        &mut self,
        rows: Rows<'_>,
        destination: impl Fn(usize) -> usize,
        words: usize,
        heap_bias: impl Fn(&[Partition], usize) -> u64,
    ) -> Result<()> {
        let (cursors, partitions) = (&mut self.cursors[..], &mut self.partitions[..]);
        for (index, row) in rows.iter().enumerate() {
            let cursor = &mut cursors[destination(index)];
            let heap_bytes: usize = row.strings().iter().map(|string| string.heap_len()).sum();
            if cursor.row == cursor.rows_end || heap_bytes > cursor.strings_end.addr() - cursor.string.addr() {
                if heap_bytes > PAGE_SIZE {
                    partitions[destination(index)].push_long_row(&mut self.stock, cursor, row, heap_bytes)?;
                    continue;
                }
                partitions[destination(index)].make_room(&mut self.stock, cursor, heap_bytes)?;
            }
            let bias = heap_bias(partitions, destination(index));
            // SAFETY: the cursor has room for the row and its long strings, on pages that nothing else refers to.
            unsafe {
                let copy = cursor.push_row(row, words);
                for (number, string) in row.strings().iter().enumerate().filter(|(_, string)| string.heap_len() > 0) {
                    copy_long(string, cursor.string);
                    copy.add(2 * number + 1).write(bias.wrapping_add(cursor.string.expose_provenance() as u64));
                    cursor.string = cursor.string.add(string.len());
                }
            }
            prefetch(cursor.string.wrapping_add(64));
            prefetch(cursor.string.wrapping_add(128));
        }
        Ok(())
    }
}

impl Cursor {
    /// Returns where the row went.
    ///
    /// # Safety
    /// The cursor has room for a row, and `row` has `words` words.
    #[inline(always)]
    unsafe fn push_row(&mut self, row: Row<'_>, words: usize) -> *mut u64 {
        let to = self.row;
        // SAFETY: as the caller promises.
        unsafe { copy_row(row.words().as_ptr(), to, words) };
        self.row = to.wrapping_add(words);
        // The hardware cannot follow hundreds of streams, so each asks for its next lines itself.
        for line in 0..words.div_ceil(8).min(4) {
            prefetch(self.row.wrapping_add(8 * line + 8));
        }
        to
    }
}

impl Partition {
    fn new(list: RowList) -> Self {
        let trailer = Trailer::default();
        Self { list, row_page: None, heap_page: None, rows_start: 0, heap_base: 0, heap_bias: 0, trailer }
    }

    /// Makes room for one row, and for `heap_bytes` of up to a page.
    #[cold]
    fn make_room(&mut self, stock: &mut Stock, cursor: &mut Cursor, heap_bytes: usize) -> Result<()> {
        let needs_heap = heap_bytes > cursor.strings_end.addr() - cursor.string.addr();
        let heap_page = needs_heap.then(|| stock.take(&self.list.pages)).transpose()?;
        self.make_room_for_row(stock, cursor, needs_heap)?;
        if let Some(mut page) = heap_page {
            let bytes = page.as_mut_ptr_range();
            (cursor.string, cursor.strings_end) = (bytes.start, bytes.end);
            let address = bytes.start.expose_provenance() as u64;
            self.heap_base = self.offsets_for(PAGE_SIZE).unwrap_or(address);
            self.heap_bias = self.heap_base.wrapping_sub(address);
            self.trailer.add_heap(self.heap_base, self.open_rows(cursor), 1);
            self.heap_page = Some(page);
        }
        Ok(())
    }

    fn offsets_for(&self, heap_bytes: usize) -> Option<u64> {
        (self.list.pages.swizzling() == Swizzling::Offsets).then(|| claim_offsets(heap_bytes))
    }

    /// Appends a row whose strings need a heap of several pages. Its pointers are stored as offsets.
    #[cold]
    fn push_long_row(&mut self, stock: &mut Stock, cursor: &mut Cursor, row: Row<'_>, heap_bytes: usize) -> Result<()> {
        let (mut heap, mut words) = (self.list.heap_pages.sibling(), row.words().to_vec());
        let (mut page, mut written) = (stock.take(&self.list.pages)?, 0);
        let base = self.offsets_for(heap_bytes).unwrap_or(0);
        for (number, string) in row.strings().iter().enumerate().filter(|(_, string)| string.heap_len() > 0) {
            words[2 * number + 1] = base + written as u64;
            let mut rest = string.bytes();
            while !rest.is_empty() {
                let part;
                (part, rest) = rest.split_at(rest.len().min(PAGE_SIZE - written % PAGE_SIZE));
                page.write_slice(written % PAGE_SIZE, part);
                written += part.len();
                if written % PAGE_SIZE == 0 && written < heap_bytes {
                    heap.push(std::mem::replace(&mut page, stock.take(&self.list.pages)?));
                }
            }
        }
        heap.push(page);
        self.make_room_for_row(stock, cursor, true)?;
        self.trailer.add_heap(base, self.open_rows(cursor), heap.len());
        self.list.heap_pages.append(heap);
        // SAFETY: the cursor has room for a row, on a page that nothing else refers to.
        unsafe { copy_row(words.as_ptr(), cursor.row, words.len()) };
        cursor.row = cursor.row.wrapping_add(words.len());
        Ok(())
    }

    /// Makes room for one row. If that row `starts_heap`, the open heap is closed and the trailer has room too.
    fn make_room_for_row(&mut self, stock: &mut Stock, cursor: &mut Cursor, starts_heap: bool) -> Result<()> {
        let is_full = cursor.row == cursor.rows_end || starts_heap && self.trailer.heap_pages() >= MAX_HEAP_PAGES;
        let row_page = is_full.then(|| stock.take(&self.list.pages)).transpose()?;
        if starts_heap {
            self.close_heap_page(cursor);
        }
        if let Some(mut page) = row_page {
            self.close_row_page(cursor);
            let layout = &self.list.layout;
            let words = page.as_mut_slice::<u64>()[..rows_per_page(layout) * layout.words()].as_mut_ptr_range();
            (cursor.row, cursor.rows_end) = (words.start, words.end);
            self.rows_start = words.start.addr();
            self.row_page = Some(page);
            // The open heap goes on under the new row page.
            if self.heap_page.is_some() {
                self.trailer.add_heap(self.heap_base, 0, 1);
            }
        }
        Ok(())
    }

    fn open_rows(&self, cursor: &Cursor) -> usize {
        if self.row_page.is_some() { (cursor.row.addr() - self.rows_start) / self.list.layout.row_bytes() } else { 0 }
    }

    fn close_heap_page(&mut self, cursor: &mut Cursor) {
        (cursor.string, cursor.strings_end) = (CLOSED.string, CLOSED.strings_end);
        if let Some(page) = self.heap_page.take() {
            self.list.heap_pages.push(page);
        }
    }

    fn close_row_page(&mut self, cursor: &mut Cursor) {
        let rows = self.open_rows(cursor);
        (cursor.row, cursor.rows_end) = (CLOSED.row, CLOSED.rows_end);
        if let Some(mut page) = self.row_page.take() {
            let trailer = std::mem::take(&mut self.trailer);
            let (row_words, row_strings) = (self.list.layout.words() as u16, self.list.layout.strings() as u16);
            let shares_last_heap = self.heap_page.is_some().into();
            Trailer { rows: rows as u32, row_words, row_strings, shares_last_heap, ..trailer }.store(&mut page);
            self.list.row_pages.push(page);
            self.list.len += rows;
            self.list.largest_block = self.list.largest_block.max((1 + trailer.heap_pages()) * PAGE_SIZE);
        }
    }
}
