//! Numbers for rows that lie on many pages, so that an index or a sort entry needs only 32 bits.
//!
//! ```text
//! RowId:  | which run of rows | which row in it |
//! ```
#![allow(unsafe_code)]

use std::ops::Range;

use bumpalo::Bump;

use super::{Layout, Row, Rows, copy_row, rows_per_page};
use crate::cpu::specialized;

/// A row in a [`RowDirectory`].
pub type RowId = u32;

/// How many rows ahead a gather prefetches.
const AHEAD: usize = 32;

/// Finds rows by their [`RowId`]. Ids rise in the order of the rows, with gaps.
pub struct RowDirectory<'a> {
    layout: &'a Layout,
    runs: Vec<Run>,
    row_bits: u32,
    len: usize,
}

/// The address of some rows, with their number in the bits above it. A large directory is read at
/// random, so it must be small itself.
#[derive(Clone, Copy)]
struct Run(u64);

const ADDRESS_BITS: u32 = 50;

impl Run {
    fn of(rows: Rows<'_>) -> Self {
        let address = rows.address(0).expose_provenance() as u64;
        assert!(address >> ADDRESS_BITS == 0 && rows.len() >> (64 - ADDRESS_BITS) == 0);
        Self(address | (rows.len() as u64) << ADDRESS_BITS)
    }

    #[inline(always)]
    fn start(self) -> *const u64 {
        std::ptr::with_exposed_provenance((self.0 & ((1 << ADDRESS_BITS) - 1)) as usize)
    }

    #[inline(always)]
    fn len(self) -> usize {
        (self.0 >> ADDRESS_BITS) as usize
    }
}

impl<'a> RowDirectory<'a> {
    /// Numbers the rows of `runs`.
    ///
    /// # Panics
    /// If they have another layout, or if their ids do not fit 31 bits.
    pub fn new(layout: &'a Layout, runs: impl IntoIterator<Item = Rows<'a>>) -> Self {
        let per_page = Self::ids_per_page(layout);
        let pages = runs.into_iter().inspect(|rows| rows.expect_layout(layout)).flat_map(|rows| rows.chunks(per_page));
        let runs: Vec<_> = pages.map(Run::of).collect();
        assert!(runs.len() * per_page <= 1 << 31);
        Self { layout, len: runs.iter().map(|run| run.len()).sum(), runs, row_bits: per_page.ilog2() }
    }

    /// How many ids each page of rows takes up.
    pub fn ids_per_page(layout: &Layout) -> usize {
        rows_per_page(layout).next_power_of_two()
    }

    /// The layout of the rows.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All ids are below this.
    pub fn id_limit(&self) -> RowId {
        (self.runs.len() << self.row_bits) as RowId
    }

    /// The rows page by page, each page with the id of its first row.
    pub fn all_pages(&self) -> impl Iterator<Item = (RowId, Rows<'_>)> {
        self.pages(0..self.id_limit())
    }

    /// Those of the pages that start within `ids`.
    pub fn pages(&self, ids: Range<RowId>) -> impl Iterator<Item = (RowId, Rows<'_>)> {
        let run_at = |id: RowId| id.div_ceil(1 << self.row_bits);
        (run_at(ids.start)..run_at(ids.end))
            .map(|run| (run << self.row_bits, self.finder().rows_of(self.runs[run as usize])))
    }

    /// The way to single rows.
    #[inline(always)]
    pub fn finder(&self) -> RowFinder<'_> {
        // SAFETY: there is no row.
        let no_rows = unsafe { Rows::new(self.layout, &[]) };
        RowFinder { no_rows, runs: &self.runs, row_bits: self.row_bits }
    }

    /// Copies the rows called `ids` next to each other. Their strings stay where they are.
    pub fn gather<'b>(&'b self, ids: &[RowId], scratch: &'b Bump) -> Rows<'b> {
        let finder = self.finder();
        copy_rows(
            self.layout,
            ids.len(),
            scratch,
            #[inline(always)]
            move |index: usize| {
                if let Some(&later) = ids.get(index + AHEAD) {
                    finder.prefetch(later);
                }
                finder.get(ids[index])
            },
        )
    }
}

/// A [`RowDirectory`] in a form that a loop can keep in registers.
#[derive(Clone, Copy)]
pub struct RowFinder<'a> {
    no_rows: Rows<'a>,
    runs: &'a [Run],
    row_bits: u32,
}

impl<'a> RowFinder<'a> {
    /// The row called `id`.
    #[inline(always)]
    pub fn get(self, id: RowId) -> Row<'a> {
        let (run, index) = self.split(id);
        self.rows_of(self.runs[run]).get(index)
    }

    /// Starts to load the row called `id`, if there is one.
    #[inline(always)]
    pub fn prefetch(self, id: RowId) {
        let (run, index) = self.split(id);
        if let Some(&run) = self.runs.get(run) {
            self.rows_of(run).prefetch(index);
        }
    }

    #[inline(always)]
    fn rows_of(self, run: Run) -> Rows<'a> {
        // SAFETY: the run was made from rows of this layout, which the directory borrows.
        unsafe { self.no_rows.elsewhere(run.start(), run.len()) }
    }

    #[inline(always)]
    fn split(self, id: RowId) -> (usize, usize) {
        ((id >> self.row_bits) as usize, (id & ((1 << self.row_bits) - 1)) as usize)
    }
}

impl<'a> Rows<'a> {
    /// Copies the rows at `indexes` next to each other. Their strings stay where they are.
    pub fn select(self, indexes: &[u32], scratch: &'a Bump) -> Rows<'a> {
        copy_rows(
            self.layout(),
            indexes.len(),
            scratch,
            #[inline(always)]
            move |index| self.get(indexes[index] as usize),
        )
    }
}

/// `row` gives rows of `layout`.
#[inline(always)]
fn copy_rows<'a>(layout: &'a Layout, len: usize, scratch: &'a Bump, row: impl Fn(usize) -> Row<'a> + Copy) -> Rows<'a> {
    let room = std::alloc::Layout::array::<u64>(len * layout.words()).expect("a batch fits in memory");
    let to = scratch.alloc_layout(room).as_ptr().cast::<u64>();
    specialized(
        layout.words(),
        #[inline(always)]
        move |words| {
            for index in 0..len {
                // SAFETY: the source is a whole row, and `to` has room for `len` rows.
                unsafe { copy_row(row(index).words().as_ptr(), to.add(index * words), words) };
            }
        },
    );
    // An offset means nothing away from its page.
    for index in (0..len).take_while(|_| layout.may_hold_offsets()) {
        for (number, string) in row(index).strings().iter().enumerate().filter(|(_, string)| string.heap_len() > 0) {
            // SAFETY: this is the pointer of the string's copy.
            unsafe {
                to.add(index * layout.words() + 2 * number + 1).write(string.address().expose_provenance() as u64)
            };
        }
    }
    // SAFETY: every word has been filled from rows that are borrowed for `'a`.
    unsafe { Rows::with_len(layout, to, len) }
}
