//! Pinned rows of the build side, indexed by their keys.
//!
//! ```text
//!  index of partition 0 | 1 | ...        next                         marks
//! +---------------------+---+-----+     +---+---+---+---+-- --+      +---------------+
//! | first row of a key  |   |     | --> | the key's next row  |      | a bit per row |
//! +---------------------+---+-----+     +---+---+---+---+-- --+      +---------------+
//! ```
//!
//! An index holds each key once, so a hot key makes a long chain and no long probe. Each partition
//! has its own part of all three arrays, and is built by one worker within its cache. Where the keys are integers in a
//! short range, one plain array takes the place of all the indexes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::cpu::{atomic_halves, atomics};
use pagestore_rows::hash::{Bin, HashIndex, Hasher};
use pagestore_rows::pagestore::Span;
use pagestore_rows::row::{Layout, RowDirectory, RowId, Rows};
use pagestore_rows::store::{PinnedRows, RowList};
use pagestore_rows::{BufferManager, Driver, Offsets, Result};
use pagestore_sort::RowSort;

use super::region::Chains;
use super::{Marked, SharedColumns};
use crate::memory::{INDEX_SLACK, MAX_NEW_INDEX_SLACK, new_index_bytes};

/// Ends a chain.
pub(crate) const NO_ROW: RowId = RowId::MAX;

/// Row ids have 31 bits.
const MAX_IDS: usize = 1 << 31;

/// Indexing fewer rows is quicker than starting a thread.
const ROWS_PER_WORKER: usize = 4096;

/// The memory of a table, which can be reused for the next.
#[derive(Default)]
pub(crate) struct TableMemory {
    partitions: Vec<PinnedRows>,
    span: Option<Span>,
}

pub(crate) struct Table<'a> {
    pub(crate) rows: RowDirectory<'a>,
    pub(crate) lookup: Lookup<'a>,
    /// For each row, the next with the same key. `None` if all keys are unique.
    pub(crate) next: Option<&'a [RowId]>,
    pub(crate) columns: Option<SharedColumns>,
    marks: &'a [AtomicU64],
}

/// How a table is to be indexed.
#[derive(Clone, Copy)]
pub(crate) enum Index {
    Hashed(Hasher),
    Dense(Offsets),
}

pub(crate) enum Lookup<'a> {
    Hashed(Vec<Region<'a>>),
    /// For each place, one more than the id of its first row.
    Dense(Offsets, &'a [u32]),
    /// The first row of each key, in the order of the build side's sort; and the probe side's sort.
    Sorted(&'a [RowId], &'a RowSort, &'a RowSort),
}

/// One partition's index, whose ids count from `first_id`.
pub(crate) struct Region<'a> {
    pub(crate) index: HashIndex<&'a [Bin]>,
    pub(crate) first_id: RowId,
}

/// The arrays of a table, not yet filled.
struct Arrays<'a> {
    rows: RowDirectory<'a>,
    marks: &'a [AtomicU64],
    bins: &'a mut [Bin],
    next: &'a mut [RowId],
}

/// What a table over `lists` takes beside their pages, or `None` if it would have too many rows.
pub(crate) fn index_bytes<'a>(lists: impl Iterator<Item = &'a RowList>) -> Option<usize> {
    let count = |list: &RowList| {
        (HashIndex::bins_for(list.len()), list.row_page_count() * RowDirectory::ids_per_page(list.layout()))
    };
    let (bins, ids) = lists.map(count).fold((0, 0), |total, (bins, ids)| (total.0 + bins, total.1 + ids));
    (ids < MAX_IDS).then(|| span_bytes(bins, ids))
}

/// How much more a dense index over `lists` takes than a hashed one.
pub(crate) fn dense_bytes(lists: &[RowList], offsets: Offsets) -> usize {
    dense_bins(offsets).saturating_sub(lists.iter().map(|list| HashIndex::bins_for(list.len())).sum())
        * size_of::<Bin>()
}

/// NULL has a place too, and so have all values outside the range together.
fn dense_bins(offsets: Offsets) -> usize {
    ((offsets.count() as usize + 2) * size_of::<RowId>()).div_ceil(size_of::<Bin>())
}

fn span_bytes(bins: usize, ids: usize) -> usize {
    mark_bytes(ids) + bins * size_of::<Bin>() + ids * size_of::<RowId>()
}

fn mark_bytes(ids: usize) -> usize {
    ids.div_ceil(8).next_multiple_of(64)
}

fn marks_in(span: &Option<Span>) -> &[u64] {
    span.as_ref().map_or(&[], |span| span.as_slice())
}

fn is_set(marks: &[u64], id: usize) -> bool {
    marks[id / 64] >> (id % 64) & 1 == 1
}

impl TableMemory {
    /// Indexes `partitions` on up to so many workers. A dense index needs memory that has not been used before.
    pub(crate) fn index<'a>(
        &'a mut self,
        (pages, driver, workers): (&BufferManager, &Driver, usize),
        layout: &'a Layout,
        partitions: Vec<PinnedRows>,
        index: Index,
    ) -> Result<Table<'a>> {
        let bin_counts: Vec<_> = partitions.iter().map(|rows| HashIndex::bins_for(rows.len())).collect();
        let id_counts: Vec<_> =
            partitions.iter().map(|rows| rows.pages().len() * RowDirectory::ids_per_page(layout)).collect();
        let all_bins = if let Index::Dense(offsets) = index { dense_bins(offsets) } else { bin_counts.iter().sum() };
        let Arrays { rows, marks, mut bins, next } = self.arrays(pages, layout, partitions, all_bins)?;

        // Cut the arrays into one part for each partition, so that workers need no lock.
        let (mut chains, mut first_id, mut other_next) = (Vec::new(), 0, &mut *next);
        for ids in id_counts {
            let next = other_next.split_off_mut(..ids).expect("sized for all partitions");
            chains.push(Chains { ids: first_id..first_id + ids as RowId, next, are_used: false });
            first_id += ids as RowId;
        }
        let workers = 0..workers.min(rows.len() / ROWS_PER_WORKER + 1);
        let lookup = match index {
            Index::Dense(offsets) => {
                let firsts = atomic_halves(bins.as_flattened_mut());
                driver.share(workers, chains.iter_mut(), |_, chains| chains.index_by_offset(&rows, firsts, offsets))?;
                Lookup::Dense(offsets, bins.as_flattened())
            }
            Index::Hashed(hasher) => {
                let own = |count| bins.split_off_mut(..count).expect("sized for all partitions");
                let mut parts: Vec<_> = bin_counts.into_iter().map(own).collect();
                driver.share(workers, chains.iter_mut().zip(&mut parts), |_, (chains, bins)| {
                    chains.index_by_hash(&rows, bins, hasher);
                    Ok(())
                })?;
                let region = |(bins, Chains { ids, .. }): (&'a mut [Bin], &Chains<'_>)| Region {
                    index: HashIndex::new(&*bins, ids.len()),
                    first_id: ids.start,
                };
                Lookup::Hashed(parts.into_iter().zip(&chains).map(region).collect())
            }
        };
        // Only a table with duplicates touches the memory for chains.
        let has_chains = chains.iter().any(|chains| chains.are_used);
        chains.iter_mut().filter(|chains| has_chains && !chains.are_used).for_each(|chains| chains.next.fill(NO_ROW));
        Ok(Table { rows, lookup, next: has_chains.then_some(next), columns: None, marks })
    }

    /// Indexes a block that is sorted by `build`, for rows that are sorted by `probe`.
    pub(crate) fn sorted<'a>(
        &'a mut self,
        pages: &BufferManager,
        layout: &'a Layout,
        block: PinnedRows,
        (build, probe): (&'a RowSort, &'a RowSort),
    ) -> Result<Table<'a>> {
        let bins = HashIndex::bins_for(block.len());
        let Arrays { rows, marks, bins, next } = self.arrays(pages, layout, vec![block], bins)?;
        // The memory of the bins lists the first row of each key. Equal keys are neighbours, so each links to the next.
        let firsts = bins.as_flattened_mut();
        let mut keys = 0;
        let mut previous = None;
        for (id, row) in rows.all_pages().flat_map(|(first, page)| (first..).zip(page.iter())) {
            next[id as usize] = NO_ROW;
            match previous {
                Some(previous) if rows.finder().get(previous).key() == row.key() => next[previous as usize] = id,
                _ => {
                    firsts[keys] = id;
                    keys += 1;
                }
            }
            previous = Some(id);
        }
        Ok(Table {
            rows,
            lookup: Lookup::Sorted(&firsts[..keys], build, probe),
            next: Some(next),
            columns: None,
            marks,
        })
    }

    /// Calls `each` with the last table's rows and a way to ask whether one is marked. Then frees them.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(Rows<'_>, &dyn Fn(usize) -> bool) -> Result<()>) -> Result<()> {
        self.pages_with_marks().try_for_each(|(_, rows, is_marked)| each(rows, &is_marked))?;
        self.partitions.clear();
        Ok(())
    }

    /// The last table's pages, each with the number of its partition and a way to ask whether a row is marked.
    pub(crate) fn pages_with_marks(
        &self,
    ) -> impl Iterator<Item = (usize, Rows<'_>, impl Fn(usize) -> bool + Send)> + Send {
        let marks = marks_in(&self.span);
        let pages = self.partitions.iter().enumerate().flat_map(|(at, rows)| rows.pages().map(move |rows| (at, rows)));
        pages.enumerate().map(move |(page, (partition, rows))| {
            let first_id = page * RowDirectory::ids_per_page(rows.layout());
            (partition, rows, move |row: usize| is_set(marks, first_id + row))
        })
    }

    /// Unpins each of the last table's partitions that has a list among `homes` into that. The others are freed.
    pub(crate) fn put_back<'a>(self, homes: impl Iterator<Item = Option<&'a mut Marked>>) -> Result<()> {
        let (marks, mut first_page) = (marks_in(&self.span), 0);
        for (pinned, home) in self.partitions.into_iter().zip(homes) {
            let page_count = pinned.pages().len();
            if let Some(home) = home.filter(|_| page_count > 0) {
                let ids_per_page = RowDirectory::ids_per_page(home.rows.layout());
                let is_marked = |page, row| is_set(marks, (first_page + page) * ids_per_page + row);
                *home = Marked::new(home.rows.take(), pinned, is_marked)?;
            }
            first_page += page_count;
        }
        Ok(())
    }

    fn arrays<'a>(
        &'a mut self,
        pages: &BufferManager,
        layout: &'a Layout,
        partitions: Vec<PinnedRows>,
        bins: usize,
    ) -> Result<Arrays<'a>> {
        self.partitions = partitions;
        let rows = RowDirectory::new(layout, self.partitions.iter().flat_map(PinnedRows::pages));
        let ids = rows.id_limit() as usize;
        let bytes = span_bytes(bins, ids);
        // A span that is much too large would hold what this table's rows were promised.
        let suitable = bytes..bytes + INDEX_SLACK.of(bytes) + MAX_NEW_INDEX_SLACK;
        let span = match self.span.take().filter(|span| suitable.contains(&span.len())) {
            Some(span) => span,
            None => pages.span(new_index_bytes(bytes))?,
        };
        let (marks, rest) = self.span.insert(span).split_at_mut(mark_bytes(ids));
        let (bins, next) = rest.split_at_mut(bins * size_of::<Bin>());
        marks.fill(0);
        let next = &mut bytemuck::cast_slice_mut(next)[..ids];
        Ok(Arrays { rows, marks: atomics(bytemuck::cast_slice_mut(marks)), bins: bytemuck::cast_slice_mut(bins), next })
    }
}

impl Table<'_> {
    /// Marks the first `count` rows on the pages with these `ids`.
    pub(crate) fn mark_first(&self, ids: Range<RowId>, count: usize) {
        let ids = self.rows.pages(ids).flat_map(|(first, rows)| first..first + rows.len() as RowId);
        ids.take(count).for_each(|id| _ = self.mark(id));
    }

    /// Notes that a row has matched, and returns whether that is news.
    #[inline]
    pub(crate) fn mark(&self, id: RowId) -> bool {
        let word = &self.marks[id as usize / 64];
        let bit = 1 << (id % 64);
        // Reading first keeps the line of a hot key shared among the cores.
        word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0
    }
}
