//! Sends probe rows to the partitions that were given up, unless the Bloom filter rules a match out.

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, UInt32Array};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::convert::select_rows;
use pagestore_rows::hash::{Hasher, assign_partitions, partition_of};
use pagestore_rows::memory::Ratio;
use pagestore_rows::row::{Bump, RowId};

use super::finder::Finder;
use super::matcher::SPILLED;
use super::residents::Residents;
use crate::build::{Bloom, NO_ROW};
use crate::scatter::Scatterer;

/// The Bloom filter is judged on so many rows. If nearly all pass, it rests for `BACKOFF` times as many.
const TRIAL_ROWS: usize = 16 << 10;
const BACKOFF: usize = 32;
const NEARLY_ALL: Ratio = Ratio::new(15, 16);

/// One worker's way to the spilled partitions.
pub(super) struct Diverter<'a> {
    hasher: Hasher,
    pub(super) scatterer: Scatterer<'a>,
    tested: usize,
    passed: usize,
    rows_to_rest: usize,
    hashes: Vec<u64>,
    staying: Selection,
    leaving: Selection,
    found: Vec<RowId>,
    destinations: Vec<u16>,
    scratch: Bump,
}

/// Some rows by their index, each with its hash.
#[derive(Default)]
struct Selection {
    rows: Vec<u32>,
    hashes: Vec<u64>,
}

impl<'a> Diverter<'a> {
    pub(super) fn new(hasher: Hasher, scatterer: Scatterer<'a>) -> Self {
        let (hashes, staying, leaving, found, destinations, scratch) = Default::default();
        let (tested, passed, rows_to_rest) = (0, 0, 0);
        Self { hasher, scatterer, tested, passed, rows_to_rest, hashes, staying, leaving, found, destinations, scratch }
    }

    /// Spills the rows of `fields` that may match in a spilled partition. Fills `firsts` with [`SPILLED`] for those, and
    /// for the others with what the `finder` finds for their `keys`.
    pub(super) fn divert(
        &mut self,
        residents: &Residents,
        finder: &mut Finder<'_>,
        (fields, keys, valid_keys): (&[ArrayRef], &[ArrayRef], Option<&NullBuffer>),
        firsts: &mut Vec<RowId>,
    ) -> Result<()> {
        let (is_kept, len) = (&residents.is_kept[..], keys[0].len());
        firsts.resize(len, NO_ROW);
        self.leaving.truncate(0);
        finder.keys.for_each_chunk(keys, len, |keys, start| {
            self.hasher.hash(keys, &mut self.hashes);
            let stays = |hash: u64| is_kept[partition_of(hash, is_kept.len())];
            let can_match = |row: u32| valid_keys.is_none_or(|valid| valid.is_valid(row as usize));
            self.leaving.add(start as u32, &self.hashes, |row, hash| !stays(hash) & can_match(row));
            self.staying.truncate(0);
            self.staying.add(0, &self.hashes, |_, hash| stays(hash));

            self.scratch.reset();
            self.found.clear();
            let staying = keys.select(&self.staying.rows, &self.scratch);
            finder.rows.find(residents.table(), staying, &self.staying.hashes, &mut self.found);
            self.staying.rows.iter().zip(&self.found).for_each(|(&row, &first)| firsts[start + row as usize] = first);
            Ok(())
        })?;
        self.sift_leaving(residents.bloom());
        self.leaving.rows.iter().for_each(|&row| firsts[row as usize] = SPILLED);
        if self.leaving.rows.is_empty() {
            return Ok(());
        }
        let leaving = UInt32Array::from(self.leaving.rows.clone());
        let select = || fields.iter().map(|array| select_rows(array, &leaving)).collect::<Result<Vec<_>>>();
        let taken = (leaving.len() < len).then(select).transpose()?;
        let destinations =
            assign_partitions(self.leaving.hashes.iter().copied(), is_kept.len(), &mut self.destinations);
        self.scatterer.write(
            taken.as_deref().unwrap_or(fields),
            |_| is_kept.len(),
            |rows, start, partitioner| partitioner.scatter(rows, &destinations[start..]),
        )
    }

    /// A row that the filter rules out has no match, and need not leave.
    fn sift_leaving(&mut self, bloom: Option<&Bloom>) {
        let Selection { rows, hashes } = &mut self.leaving;
        self.rows_to_rest = self.rows_to_rest.saturating_sub(rows.len());
        let Some(bloom) = bloom.filter(|_| self.rows_to_rest == 0) else { return };
        let passes: Vec<bool> = bloom.may_contain(hashes).collect();
        let mut count = 0;
        for (at, &passes) in passes.iter().enumerate() {
            (rows[count], hashes[count]) = (rows[at], hashes[at]);
            count += usize::from(passes);
        }
        self.leaving.truncate(count);
        self.tested += passes.len();
        self.passed += count;
        if self.tested >= TRIAL_ROWS {
            self.rows_to_rest = if self.passed > NEARLY_ALL.of(self.tested) { BACKOFF * TRIAL_ROWS } else { 0 };
            (self.tested, self.passed) = (0, 0);
        }
    }
}

impl Selection {
    /// Each row is written down, and the next overwrites it unless it `is_wanted`. That takes no branch.
    #[inline(always)]
    fn add(&mut self, first_row: u32, hashes: &[u64], is_wanted: impl Fn(u32, u64) -> bool) {
        let mut count = self.rows.len();
        self.rows.resize(count + hashes.len(), 0);
        self.hashes.resize(count + hashes.len(), 0);
        let (own_rows, own_hashes) = (&mut self.rows[..], &mut self.hashes[..]);
        for (row, &hash) in (first_row..).zip(hashes) {
            (own_rows[count], own_hashes[count]) = (row, hash);
            count += usize::from(is_wanted(row, hash));
        }
        self.truncate(count);
    }

    fn truncate(&mut self, len: usize) {
        self.rows.truncate(len);
        self.hashes.truncate(len);
    }
}
