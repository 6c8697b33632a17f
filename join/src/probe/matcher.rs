//! Finds the matches of a chunk of probe rows, and writes the pairs.

use pagestore_rows::hash::{Guess, HashIndex, Indexed, Lookups, partition_of};
use pagestore_rows::row::{Bump, Row, RowFinder, RowId, Rows};
use pagestore_rows::{Error, Result};
use pagestore_sort::RowSort;

use super::Output;
use crate::build::{Lookup, NO_ROW, Region, Table};
use crate::kind::Unpaired;
use crate::plan::{Plan, Staged};
use crate::side::{Side, Sides};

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
        Self { plan, active: Lookups::default(), batch: Pairs::default(), is_matched: Vec::new(), scratch: Bump::new() }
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
            Lookup::Sorted(firsts, build, probe) => self.find_by_merge(table, firsts, (build, probe), chunk.rows),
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
        let indexed = Regions { regions, rows: table.rows.finder() };
        let table_bytes = table.rows.len() * (table.rows.layout().row_bytes() + HashIndex::BYTES_PER_KEY);
        // Most rows are settled by the first entry whose tag matches. The others get a full lookup.
        self.active.run(indexed, table_bytes, rows, hashes);
        for &probe in &self.active.doubtful {
            let hash = hashes[probe as usize];
            let key = rows.get(probe as usize).key();
            let Region { index, first_id } = indexed.region_of(hash);
            let id = index.find(hash, |id| indexed.row(first_id + id).key() == key);
            self.active.found.extend(id.ok().map(|id| (probe, first_id + id)));
        }
    }

    /// The same where both sides are sorted. `firsts` has the first row of each of the table's keys, in order.
    fn find_by_merge(&mut self, table: &Table<'_>, firsts: &[RowId], sorts: (&RowSort, &RowSort), rows: Rows<'_>) {
        self.active.found.clear();
        let Some(first_row) = rows.iter().next() else { return };
        let (build, probe) = sorts;
        let compare = |id: RowId, row| build.compare(table.rows.finder().get(id), probe, row);
        // Search for where the chunk begins, and from there step through both.
        let mut at = firsts.partition_point(|&id| compare(id, first_row).is_lt());
        for (index, row) in rows.iter().enumerate() {
            at += firsts[at..].iter().take_while(|&&id| compare(id, row).is_lt()).count();
            if let Some(&id) = firsts.get(at).filter(|&&id| compare(id, row).is_eq()) {
                self.active.found.push((index as u32, id));
            }
        }
    }

    /// For a join that only asks whether a row has a match. A chain is walked at most once.
    fn note_existence(&mut self, table: &Table<'_>, build_side: Side) {
        self.active.found.iter().for_each(|&(probe, _)| self.is_matched[probe as usize] = true);
        if self.plan.unpaired[build_side] != Unpaired::None {
            // Whoever marks the first row of a chain marks the rest.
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
        // `found` has each probe row with the row that its chain has reached. One round takes one step on every chain.
        while !self.active.found.is_empty() {
            let mut stepped = 0;
            let mut continuing = 0;
            while stepped < self.active.found.len() {
                // Move as many pairs into the batch as it has room for.
                let found = &mut self.active.found[..];
                let steps = stepped..found.len().min(stepped + batch_rows - self.batch.probes.len());
                self.batch.probes.extend(found[steps.clone()].iter().map(|&(probe, _)| probe));
                self.batch.builds.extend(found[steps.clone()].iter().map(|&(_, id)| id));
                stepped = steps.end;
                // Put their successors at the front of `found`. One that ends its chain is overwritten by the next.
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
            if !self.plan.join.kind.has_pairs() && self.plan.unpaired[build_side] == Unpaired::None {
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
        // Copy the pairs' rows side by side, so that columns can be taken from them.
        let gather = |batch: &Pairs, in_order: Option<_>| {
            let probes = in_order.unwrap_or_else(|| chunk.rows.select(&batch.probes, scratch));
            (Sides::with(build_side, table.rows.gather(&batch.builds, scratch), probes), in_order.and(chunk.staged))
        };
        let (mut rows, mut staged) = gather(batch, in_order);
        // Equal keys are only candidates if there is a filter.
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
        // Note the matches of each side whose rows may come out by themselves.
        if plan.unpaired[build_side.other()] != Unpaired::None {
            batch.probes.iter().for_each(|&probe| self.is_matched[probe as usize] = true);
        }
        if plan.unpaired[build_side] != Unpaired::None {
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
    fn prefetch_bin(self, hash: u64) {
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
