//! Finds the matches of a chunk of probe rows, and writes the pairs.

use pagestore_rows::internal::{Bump, Guess, HashIndex, Indexed, Lookups, Row, RowFinder, RowId, Rows, partition_of};
use pagestore_rows::{Error, Result};

use crate::Side;
use crate::kind::Singles;
use crate::output::Output;
use crate::plan::Plan;
use crate::projection::Staged;
use crate::side::Sides;
use crate::table::{Lookup, NO_ROW, Region, Table};

/// Probe rows by their index in the chunk, each with a row of the table.
#[derive(Default)]
struct Pairs {
    probes: Vec<u32>,
    builds: Vec<RowId>,
}

/// Some probe rows, with the hashes of their keys.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) hashes: &'a [u64],
    pub(crate) staged: Option<Staged<'a>>,
}

pub(crate) struct Matcher<'a> {
    plan: &'a Plan,
    /// The rows that chains have reached.
    active: Lookups,
    batch: Pairs,
    is_matched: Vec<bool>,
    scratch: Bump,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        let (active, batch, is_matched, scratch) = Default::default();
        Self { plan, active, batch, is_matched, scratch }
    }

    /// Writes the chunk's pairs and marks the table's rows. Returns which probe rows have matched.
    pub(crate) fn probe(
        &mut self,
        table: &Table<'_>,
        build_side: Side,
        chunk: Chunk<'_>,
        output: &mut Output<'_, '_>,
    ) -> Result<&[bool]> {
        match &table.lookup {
            Lookup::Hashed(regions) => self.find_by_hash(table, regions, chunk),
            Lookup::Sorted(firsts, build, probe) => {
                self.active.found.clear();
                let compare = |id: RowId, row| build.compare(table.rows.finder().get(id), probe, row);
                let mut at = chunk
                    .rows
                    .iter()
                    .next()
                    .map_or(0, |first| firsts.partition_point(|&id| compare(id, first).is_lt()));
                for (index, row) in chunk.rows.iter().enumerate() {
                    at += firsts[at..].iter().take_while(|&&id| compare(id, row).is_lt()).count();
                    if let Some(&id) = firsts.get(at).filter(|&&id| compare(id, row).is_eq()) {
                        self.active.found.push((index as u32, id));
                    }
                }
            }
        }
        self.is_matched.clear();
        self.is_matched.resize(chunk.rows.len(), false);
        if self.plan.join.kind.has_pairs() || self.plan.filter.is_some() {
            self.follow_chains(table, build_side, chunk, output)?;
        } else {
            self.note_existence(table, build_side);
        }
        Ok(&self.is_matched)
    }

    /// Finds the first row of each probe row's key, if there is one.
    fn find_by_hash(&mut self, table: &Table<'_>, regions: &[Region<'_>], Chunk { rows, hashes, .. }: Chunk<'_>) {
        let (indexed, layout) = (Regions { regions, rows: table.rows.finder() }, table.rows.layout());
        let table_bytes = table.rows.len() * (layout.row_bytes() + HashIndex::BYTES_PER_KEY);
        self.active.run(indexed, table_bytes, rows, hashes);
        for &probe in &self.active.doubtful {
            let (hash, key) = (hashes[probe as usize], rows.get(probe as usize).key(layout.key_words()));
            let Region { index, first_id } = indexed.region_of(hash);
            let id = index.find(hash, |id| indexed.row(first_id + id).key(layout.key_words()) == key);
            self.active.found.extend(id.ok().map(|id| (probe, first_id + id)));
        }
    }

    /// For a join that only asks whether a row has a match. A chain is walked at most once.
    fn note_existence(&mut self, table: &Table<'_>, build_side: Side) {
        self.active.found.iter().for_each(|&(probe, _)| self.is_matched[probe as usize] = true);
        if self.plan.singles[build_side] != Singles::None {
            for &(_, first) in self.active.found.iter().filter(|&&(_, first)| table.mark(first)) {
                let after = |&id: &RowId| table.next.map(|next| next[id as usize]).filter(|&id| id != NO_ROW);
                std::iter::successors(after(&first), after).for_each(|id| _ = table.mark(id));
            }
        }
    }

    /// Steps all chains together, so that their loads overlap, and writes a batch whenever one is full.
    fn follow_chains(
        &mut self,
        table: &Table<'_>,
        build_side: Side,
        chunk: Chunk<'_>,
        output: &mut Output<'_, '_>,
    ) -> Result<()> {
        let batch_rows = table.rows.layout().batch_rows().min(chunk.rows.layout().batch_rows());
        self.batch.truncate(0);
        if table.next.is_none() && self.active.found.len() == chunk.rows.len() && chunk.rows.len() <= batch_rows {
            // Every probe row has one match, so in their own order they need no copy.
            self.batch.probes.extend(0..chunk.rows.len() as u32);
            self.batch.builds.resize(chunk.rows.len(), 0);
            self.active.found.iter().for_each(|&(probe, id)| self.batch.builds[probe as usize] = id);
            return self.write_batch(table, build_side, chunk, Some(chunk.rows), output);
        }
        while !self.active.found.is_empty() {
            // The chains' next rows take the place of those that go into the batch.
            let (mut stepped, mut continuing) = (0, 0);
            while stepped < self.active.found.len() {
                let found = &mut self.active.found[..];
                let steps = stepped..found.len().min(stepped + batch_rows - self.batch.probes.len());
                self.batch.probes.extend(found[steps.clone()].iter().map(|&(probe, _)| probe));
                self.batch.builds.extend(found[steps.clone()].iter().map(|&(_, id)| id));
                stepped = steps.end;
                if let Some(next) = table.next {
                    for at in steps {
                        found[continuing] = (found[at].0, next[found[at].1 as usize]);
                        continuing += usize::from(found[continuing].1 != NO_ROW);
                    }
                }
                if self.batch.probes.len() == batch_rows {
                    self.write_batch(table, build_side, chunk, None, output)?;
                }
            }
            self.active.found.truncate(continuing);
            if !self.plan.join.kind.has_pairs() && self.plan.singles[build_side] == Singles::None {
                // One match decides such a row.
                self.active.found.retain(|&(probe, _)| !self.is_matched[probe as usize]);
            }
        }
        self.write_batch(table, build_side, chunk, None, output)
    }

    /// `in_order` are the batch's probe rows, if they are the chunk as it is.
    fn write_batch(
        &mut self,
        table: &Table<'_>,
        build_side: Side,
        chunk: Chunk<'_>,
        in_order: Option<Rows<'_>>,
        output: &mut Output<'_, '_>,
    ) -> Result<()> {
        let Self { plan, batch, scratch, .. } = self;
        scratch.reset();
        let gather = |batch: &Pairs, in_order: Option<_>| {
            let probes = in_order.unwrap_or_else(|| chunk.rows.select(&batch.probes, scratch));
            (Sides::with(build_side, table.rows.gather(&batch.builds, scratch), probes), in_order.and(chunk.staged))
        };
        let (mut rows, mut staged) = gather(batch, in_order);
        if let Some((columns, predicate)) = &plan.filter {
            let mut passes = Vec::with_capacity(batch.probes.len());
            columns.for_each_pair_batch(rows, staged, |candidates| {
                let verdicts = predicate(&candidates)?;
                if verdicts.len() != candidates.num_rows() {
                    return Err(Error::Invalid("a join's filter must give one value for each pair".into()));
                }
                passes.extend(verdicts.iter().map(|verdict| verdict == Some(true)));
                Ok(())
            })?;
            batch.retain(&passes);
            (rows, staged) = gather(batch, None);
        }
        if plan.singles[build_side.other()] != Singles::None {
            batch.probes.iter().for_each(|&probe| self.is_matched[probe as usize] = true);
        }
        if plan.singles[build_side] != Singles::None {
            batch.builds.iter().for_each(|&id| _ = table.mark(id));
        }
        batch.truncate(0);
        if plan.join.kind.has_pairs() { output.pairs(rows, staged) } else { Ok(()) }
    }
}

#[derive(Clone, Copy)]
struct Regions<'a> {
    regions: &'a [Region<'a>],
    rows: RowFinder<'a>,
}

impl<'a> Regions<'a> {
    #[inline(always)]
    fn region_of(self, hash: u64) -> &'a Region<'a> {
        &self.regions[partition_of(hash, self.regions.len())]
    }
}

impl<'a> Indexed<'a> for Regions<'a> {
    #[inline(always)]
    fn prefetch_bucket(self, hash: u64) {
        self.region_of(hash).index.prefetch(hash);
    }

    #[inline(always)]
    fn guess(self, hash: u64) -> Guess {
        let Region { index, first_id } = self.region_of(hash);
        let guess = index.guess(hash);
        Guess { id: first_id + guess.id, ..guess }
    }

    #[inline(always)]
    fn prefetch_row(self, id: RowId) {
        self.rows.prefetch(id);
    }

    #[inline(always)]
    fn row(self, id: RowId) -> Row<'a> {
        self.rows.get(id)
    }
}

impl Pairs {
    fn truncate(&mut self, len: usize) {
        self.probes.truncate(len);
        self.builds.truncate(len);
    }

    fn retain(&mut self, is_kept: &[bool]) {
        for side in [&mut self.probes, &mut self.builds] {
            let mut is_kept = is_kept.iter();
            side.retain(|_| is_kept.next() == Some(&true));
        }
    }
}
