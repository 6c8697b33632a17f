//! A hash table of groups: dense rows in the order of their arrival, and an index to them.
//!
//! Both are allocated whole, so a table never asks for memory while it fills. The index uses only as
//! much of its span as the groups so far need, which keeps a few groups in the first-level cache.

use pagestore_rows::cpu::specialized;
use pagestore_rows::hash::{Bin, Guess, HashIndex, Hasher, Indexed, LOOKUPS_AT_ONCE, Lookups};
use pagestore_rows::pagestore::Span;
use pagestore_rows::row::{Row, Rows};
use pagestore_rows::store::RowBuffer;
use pagestore_rows::{BufferManager, Result};

use crate::functions::Pair;
use crate::memory::CHUNK_IN_TABLE;
use crate::plan::Plan;

const MIN_INDEXED: usize = 4096;

pub(crate) struct Table<'a> {
    plan: &'a Plan,
    groups: RowBuffer,
    max_groups: usize,
    bins: Span,
    /// The index has room for so many groups at present.
    indexed: usize,
    hasher: Hasher,
    hashes: Vec<u64>,
    group_of_row: Vec<u32>,
    lookups: Lookups,
}

impl<'a> Table<'a> {
    pub(crate) fn new(pages: &BufferManager, plan: &'a Plan, bytes: usize) -> Result<Self> {
        Self::with_room_for_strings(pages, plan, bytes, 0)
    }

    /// A table of `bytes`, and `string_bytes` more that need no index.
    pub(crate) fn with_room_for_strings(
        pages: &BufferManager,
        plan: &'a Plan,
        bytes: usize,
        string_bytes: usize,
    ) -> Result<Self> {
        let max_groups = (bytes / Self::bytes_per_group(plan)).clamp(1, 1 << 30);
        let groups = RowBuffer::new(pages, &plan.layout, max_groups * plan.layout.row_bytes() + string_bytes)?;
        let bins = pages.span(HashIndex::bytes_for(max_groups))?;
        Ok(Self {
            plan,
            groups,
            max_groups,
            bins,
            indexed: 0,
            hasher: plan.hasher,
            hashes: Vec::new(),
            group_of_row: Vec::new(),
            lookups: Lookups::default(),
        })
    }

    /// Whether so many new groups of so many bytes in all would fit.
    pub(crate) fn fits(&self, groups: usize, bytes: usize) -> bool {
        self.groups.len() + groups <= self.max_groups && bytes <= self.room()
    }

    /// Whether so many rows of so many bytes are too many to take at once.
    pub(crate) fn is_small_for(&self, rows: usize, bytes: usize) -> bool {
        rows > CHUNK_IN_TABLE.of(self.max_groups) || bytes > CHUNK_IN_TABLE.of(self.capacity())
    }

    /// What a group takes, apart from its long strings.
    pub(crate) fn bytes_per_group(plan: &Plan) -> usize {
        plan.layout.row_bytes() + HashIndex::BYTES_PER_KEY
    }

    /// The size of table whose rows and strings can take `bytes`.
    pub(crate) fn size_to_hold(plan: &Plan, bytes: usize) -> usize {
        bytes.div_ceil(plan.layout.row_bytes()) * Self::bytes_per_group(plan)
    }

    pub(crate) fn groups(&self) -> Rows<'_> {
        self.groups.rows()
    }

    /// The bytes that rows and strings can take in all.
    pub(crate) fn capacity(&self) -> usize {
        self.groups.capacity()
    }

    fn room(&self) -> usize {
        self.groups.room()
    }

    /// Forgets all groups. From now on it hashes by `hasher`, and expects about so many groups.
    pub(crate) fn reset(&mut self, hasher: Hasher, expected_groups: usize) {
        self.hasher = hasher;
        self.groups.clear();
        self.reindex(expected_groups);
    }

    /// Takes over all groups of a smaller table. They keep their numbers.
    pub(crate) fn adopt(&mut self, smaller: &Table<'_>, expected_groups: usize) {
        self.hasher = smaller.hasher;
        smaller.groups().iter().for_each(|group| self.groups.push(group));
        self.reindex(expected_groups.max(self.groups.len()));
    }

    /// Adds each row to its group. The caller has checked that all rows would fit.
    pub(crate) fn absorb(&mut self, rows: Rows<'_>) {
        if self.groups.len() + rows.len() > self.indexed {
            self.reindex(2 * (self.groups.len() + rows.len()));
        }
        self.group_of_row.clear();
        rows.chunks(LOOKUPS_AT_ONCE).for_each(|rows| self.absorb_few(rows));
    }

    fn absorb_few(&mut self, rows: Rows<'_>) {
        self.hasher.hash(rows, &mut self.hashes);
        let bytes = self.capacity() - self.room() + self.indexed * HashIndex::BYTES_PER_KEY;
        let Self { groups, hashes, group_of_row, lookups, .. } = self;
        let bins = &mut self.bins.as_mut_slice()[..HashIndex::bins_for(self.indexed)];
        lookups.run(Groups { index: HashIndex::new(&*bins, self.indexed), rows: groups.rows() }, bytes, rows, hashes);

        // What is left are mostly new groups, but one row may be the first of a group for the next.
        let Lookups { found: pairs, doubtful } = lookups;
        let hashes = &hashes[..];
        let mut index = HashIndex::new(bins, self.indexed);
        let absorbed = group_of_row.len();
        group_of_row.resize(absorbed + rows.len(), 0);
        let group_of_row = &mut group_of_row[absorbed..];
        specialized(
            rows.layout().key_words(),
            #[inline(always)]
            |key_words| {
                // Copies stay in registers, where what the closure borrows would be loaded again after each store.
                let (rows, hashes) = (rows, hashes);
                for &number in &*doubtful {
                    let row = rows.get(number as usize);
                    let known = groups.rows();
                    match index.find(
                        hashes[number as usize],
                        #[inline(always)]
                        |group| known.get(group as usize).key_of(key_words) == row.key_of(key_words),
                    ) {
                        Ok(group) => pairs.push((number, group)),
                        Err(vacancy) => {
                            group_of_row[number as usize] = known.len() as u32;
                            index.insert(vacancy, known.len() as u32);
                            groups.push(row);
                        }
                    }
                }
            },
        );
        pairs.iter().for_each(|&(row, group)| group_of_row[row as usize] = group);
        combine(self.plan, groups, rows, pairs);
    }

    /// The number of the group of each row that was last absorbed.
    pub(crate) fn group_of_row(&self) -> &[u32] {
        &self.group_of_row
    }

    /// Adds rows of states to groups that are known. The caller has checked that their strings would fit.
    pub(crate) fn combine(&mut self, states: Rows<'_>, pairs: &[Pair]) {
        combine(self.plan, &mut self.groups, states, pairs);
    }

    #[cold]
    fn reindex(&mut self, groups: usize) {
        self.indexed = groups.max(MIN_INDEXED).min(self.max_groups);
        let bins = &mut self.bins.as_mut_slice::<Bin>()[..HashIndex::bins_for(self.indexed)];
        bins.fill([0; 8]);
        let mut index = HashIndex::new(bins, self.indexed);
        let mut group = 0;
        for rows in self.groups.rows().chunks(1024) {
            self.hasher.hash(rows, &mut self.hashes);
            self.hashes.iter().for_each(|&hash| index.prefetch(hash));
            for &hash in &self.hashes {
                if let Err(vacancy) = index.find(hash, |_| false) {
                    index.insert(vacancy, group);
                }
                group += 1;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Groups<'a> {
    index: HashIndex<&'a [Bin]>,
    rows: Rows<'a>,
}

impl<'a> Indexed<'a> for Groups<'a> {
    #[inline(always)]
    fn prefetch_bin(self, hash: u64) {
        self.index.prefetch(hash);
    }

    /// A key that is absent must be inserted, which takes a full lookup.
    #[inline(always)]
    fn guess(self, hash: u64) -> Guess {
        Guess { is_in_doubt: true, ..self.index.guess(hash) }
    }

    #[inline(always)]
    fn prefetch_row(self, group: u32) {
        self.rows.prefetch(group as usize);
    }

    #[inline(always)]
    fn row(self, group: u32) -> Row<'a> {
        self.rows.get(group as usize)
    }
}

fn combine(plan: &Plan, groups: &mut RowBuffer, sources: Rows<'_>, pairs: &[Pair]) {
    let first_source = sources.layout().columns().len() - plan.states.len();
    for (number, state) in plan.states.iter().enumerate() {
        state.combine(groups, plan.keys.len() + number, (sources, first_source + number), pairs);
    }
}
