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
//! has its own part of all three arrays, and is built by one worker within its cache.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::internal::{
    Bucket, HashIndex, Hasher, Layout, PinnedRows, RowDirectory, RowId, RowList, Rows, atomics, specialized,
};
use pagestore_rows::pagestore::Span;
use pagestore_rows::{BufferManager, Driver, Result};
use pagestore_sort::internal::RowSort;

/// Ends a chain.
pub(crate) const NO_ROW: RowId = RowId::MAX;

/// Row ids have 31 bits.
const MOST_IDS: usize = 1 << 31;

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
    marks: &'a [AtomicU64],
}

pub(crate) enum Lookup<'a> {
    Hashed(Vec<Region<'a>>),
    /// The first row of each key, in the order of the build side's sort; and the probe side's sort.
    Sorted(&'a [RowId], &'a RowSort, &'a RowSort),
}

/// One partition's index, whose ids count from `first_id`.
pub(crate) struct Region<'a> {
    pub(crate) index: HashIndex<&'a [Bucket]>,
    pub(crate) first_id: RowId,
}

/// The arrays of a table, not yet filled.
struct Arrays<'a> {
    rows: RowDirectory<'a>,
    marks: &'a [AtomicU64],
    buckets: &'a mut [Bucket],
    next: &'a mut [RowId],
}

/// What a table over `lists` takes beside their pages, or `None` if it would have too many rows.
pub(crate) fn index_bytes<'a>(lists: impl Iterator<Item = &'a RowList>) -> Option<usize> {
    let count = |list: &RowList| {
        (HashIndex::buckets_for(list.len()), list.row_page_count() * RowDirectory::ids_per_page(list.layout()))
    };
    let (buckets, ids) = lists.map(count).fold((0, 0), |total, (buckets, ids)| (total.0 + buckets, total.1 + ids));
    (ids < MOST_IDS).then(|| span_bytes(buckets, ids))
}

fn span_bytes(buckets: usize, ids: usize) -> usize {
    mark_bytes(ids) + buckets * size_of::<Bucket>() + ids * size_of::<RowId>()
}

fn mark_bytes(ids: usize) -> usize {
    ids.div_ceil(8).next_multiple_of(64)
}

impl TableMemory {
    /// Indexes `partitions` by hashing, on up to so many workers.
    pub(crate) fn hashed<'a>(
        &'a mut self,
        (pages, driver, workers): (&BufferManager, &Driver, usize),
        layout: &'a Layout,
        partitions: Vec<PinnedRows>,
        hasher: Hasher,
    ) -> Result<Table<'a>> {
        let sizes: Vec<_> = partitions
            .iter()
            .map(|rows| (rows.len(), rows.pages().len() * RowDirectory::ids_per_page(layout)))
            .collect();
        let Arrays { rows, marks, buckets, next } = self.arrays(pages, layout, partitions)?;

        let (mut parts, mut first_id) = (Vec::new(), 0);
        let (mut other_buckets, mut other_next) = (buckets, &mut *next);
        for (len, ids) in sizes {
            let buckets = other_buckets.split_off_mut(..HashIndex::buckets_for(len)).expect("sized for all partitions");
            let next = other_next.split_off_mut(..ids).expect("sized for all partitions");
            parts.push(RegionBuilder { ids: first_id..first_id + ids as RowId, buckets, next, has_chains: false });
            first_id += ids as RowId;
        }
        let crew = || (0..workers.min(rows.len() / 4096 + 1)).map(|_| Vec::new());
        driver.share(crew(), parts.iter_mut(), |hashes, part| {
            part.index(&rows, hasher, hashes);
            Ok(())
        })?;
        // Only a table with duplicates touches the memory for chains.
        let has_chains = parts.iter().any(|part| part.has_chains);
        parts.iter_mut().filter(|part| has_chains && !part.has_chains).for_each(|part| part.next.fill(NO_ROW));

        let region = |part: RegionBuilder<'a, '_>| Region {
            index: HashIndex::new(&*part.buckets, part.ids.len()),
            first_id: part.ids.start,
        };
        let lookup = Lookup::Hashed(parts.into_iter().map(region).collect());
        Ok(Table { rows, lookup, next: has_chains.then_some(next), marks })
    }

    /// Indexes a block that is sorted by `build`, for rows that are sorted by `probe`.
    pub(crate) fn sorted<'a>(
        &'a mut self,
        pages: &BufferManager,
        layout: &'a Layout,
        block: PinnedRows,
        (build, probe): (&'a RowSort, &'a RowSort),
    ) -> Result<Table<'a>> {
        let Arrays { rows, marks, buckets, next } = self.arrays(pages, layout, vec![block])?;
        let (firsts, mut keys, mut last) = (buckets.as_flattened_mut(), 0, None);
        for (id, row) in rows.all_pages().flat_map(|(first, page)| (first..).zip(page.iter())) {
            next[id as usize] = NO_ROW;
            match last
                .replace(id)
                .filter(|&last| rows.finder().get(last).key(layout.key_words()) == row.key(layout.key_words()))
            {
                Some(last) => next[last as usize] = id,
                None => (firsts[keys], keys) = (id, keys + 1),
            }
        }
        Ok(Table { rows, lookup: Lookup::Sorted(&firsts[..keys], build, probe), next: Some(next), marks })
    }

    /// Calls `each` with the last table's rows and a way to ask whether one is marked. Then frees them.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(Rows<'_>, &dyn Fn(usize) -> bool) -> Result<()>) -> Result<()> {
        self.pages_with_marks().try_for_each(|(rows, is_marked)| each(rows, &is_marked))?;
        self.partitions.clear();
        Ok(())
    }

    /// The last table's rows, and a way to ask whether one is marked.
    pub(crate) fn pages_with_marks(&self) -> impl Iterator<Item = (Rows<'_>, impl Fn(usize) -> bool + Send)> + Send {
        let marks: &[u64] = self.span.as_ref().map_or(&[], |span| span.as_slice());
        self.partitions.iter().flat_map(PinnedRows::pages).enumerate().map(move |(page, rows)| {
            let first_id = page * RowDirectory::ids_per_page(rows.layout());
            (rows, move |row: usize| marks[(first_id + row) / 64] >> ((first_id + row) % 64) & 1 == 1)
        })
    }

    fn arrays<'a>(
        &'a mut self,
        pages: &BufferManager,
        layout: &'a Layout,
        partitions: Vec<PinnedRows>,
    ) -> Result<Arrays<'a>> {
        self.partitions = partitions;
        let rows = RowDirectory::new(layout, self.partitions.iter().flat_map(PinnedRows::pages));
        let (buckets, ids) =
            (self.partitions.iter().map(|rows| HashIndex::buckets_for(rows.len())).sum(), rows.id_limit() as usize);
        let bytes = span_bytes(buckets, ids);
        // A span that is much too large would hold what this table's rows were promised.
        let span = match self.span.take().filter(|span| (bytes..bytes + bytes / 4 + (64 << 10)).contains(&span.len())) {
            Some(span) => span,
            None => pages.span(bytes + bytes.min(1 << 20) / 16)?,
        };
        let (marks, rest) = self.span.insert(span).split_at_mut(mark_bytes(ids));
        let (buckets, next) = rest.split_at_mut(buckets * size_of::<Bucket>());
        marks.fill(0);
        let next = &mut bytemuck::cast_slice_mut(next)[..ids];
        Ok(Arrays {
            rows,
            marks: atomics(bytemuck::cast_slice_mut(marks)),
            buckets: bytemuck::cast_slice_mut(buckets),
            next,
        })
    }
}

/// One partition's share of the arrays.
struct RegionBuilder<'a, 'next> {
    ids: Range<RowId>,
    buckets: &'a mut [Bucket],
    next: &'next mut [RowId],
    has_chains: bool,
}

impl RegionBuilder<'_, '_> {
    fn index(&mut self, directory: &RowDirectory<'_>, hasher: Hasher, hashes: &mut Vec<u64>) {
        const AHEAD: usize = 32;
        self.buckets.fill([0; 8]);
        let (base, mut index) = (self.ids.start, HashIndex::new(&mut *self.buckets, self.ids.len()));
        for (first_id, rows) in directory.pages(self.ids.clone()) {
            hasher.hash(rows, hashes);
            specialized(
                directory.layout().key_words(),
                #[inline(always)]
                |key_words| {
                    let (finder, rows) = (directory.finder(), rows);
                    for (number, (row, &hash)) in rows.iter().zip(&*hashes).enumerate() {
                        index.prefetch(hashes[(number + AHEAD).min(hashes.len() - 1)]);
                        let id = first_id - base + number as RowId;
                        match index.find(
                            hash,
                            #[inline(always)]
                            |other| finder.get(base + other).key(key_words) == row.key(key_words),
                        ) {
                            Err(vacancy) => index.insert(vacancy, id),
                            Ok(first) => {
                                if !std::mem::replace(&mut self.has_chains, true) {
                                    self.next.fill(NO_ROW);
                                }
                                self.next[id as usize] = std::mem::replace(&mut self.next[first as usize], base + id);
                            }
                        }
                    }
                },
            );
        }
    }
}

impl Table<'_> {
    /// Notes that a row has matched, and returns whether that is news.
    #[inline]
    pub(crate) fn mark(&self, id: RowId) -> bool {
        let (word, bit) = (&self.marks[id as usize / 64], 1 << (id % 64));
        // Reading first keeps the line of a hot key shared among the cores.
        word.load(Relaxed) & bit == 0 && word.fetch_or(bit, Relaxed) & bit == 0
    }
}
