//! Sends probe rows to the partitions that were given up, unless the Bloom filter rules a match out.

use pagestore_rows::Result;
use pagestore_rows::hash::{assign_partitions, partition_of};
use pagestore_rows::memory::Ratio;
use pagestore_rows::row::{Bump, Rows};
use pagestore_rows::store::{Partitioner, Partitions};

use super::Chunk;
use crate::build::Bloom;

/// The Bloom filter is judged on so many rows. If nearly all pass, it rests for `BACKOFF` times as many.
const TRIAL_ROWS: usize = 16 << 10;
const BACKOFF: usize = 32;
const NEARLY_ALL: Ratio = Ratio::new(15, 16);

/// One worker's way to the spilled partitions.
pub(crate) struct Diverter<'a> {
    is_kept: Vec<bool>,
    partitions: &'a Partitions,
    partitioner: Partitioner,
    bloom: Option<Bloom<'a>>,
    tested: usize,
    passed: usize,
    rows_to_rest: usize,
    leaving: Vec<u32>,
    destinations: Vec<u16>,
}

impl<'a> Diverter<'a> {
    pub(crate) fn new(is_kept: Vec<bool>, bloom: Option<Bloom<'a>>, partitions: &'a Partitions) -> Self {
        Self {
            is_kept,
            partitions,
            partitioner: partitions.partitioner(),
            bloom,
            tested: 0,
            passed: 0,
            rows_to_rest: 0,
            leaving: Vec::new(),
            destinations: Vec::new(),
        }
    }

    /// Spills the rows that may match in a spilled partition, and lists the others in `staying`.
    pub(crate) fn divert(
        &mut self,
        chunk: Chunk<'_>,
        has_null_key: impl Fn(usize) -> bool,
        staying: &mut Vec<u32>,
        scratch: &Bump,
    ) -> Result<()> {
        let Chunk { rows, hashes, .. } = chunk;
        let fan_out = self.is_kept.len();
        let leaving = &mut self.leaving;
        [&mut *staying, leaving].into_iter().for_each(|list| list.resize(rows.len(), 0));
        // Each row is written to both lists, and only one of them grows. That takes no branch.
        let mut stay = 0;
        for (row, &hash) in hashes.iter().enumerate() {
            (staying[stay], leaving[row - stay]) = (row as u32, row as u32);
            stay += usize::from(self.is_kept[partition_of(hash, fan_out)] | has_null_key(row));
        }
        staying.truncate(stay);
        leaving.truncate(rows.len() - stay);

        // A row that the filter rules out stays too. The table has no match for it, which is the right answer.
        self.rows_to_rest = self.rows_to_rest.saturating_sub(leaving.len());
        if let Some(bloom) = self.bloom.filter(|_| self.rows_to_rest == 0) {
            self.tested += leaving.len();
            leaving.iter().for_each(|&row| bloom.prefetch(hashes[row as usize]));
            staying.extend(leaving.extract_if(.., |row| !bloom.may_contain(hashes[*row as usize])));
            self.passed += leaving.len();
            if self.tested >= TRIAL_ROWS {
                self.rows_to_rest = if self.passed > NEARLY_ALL.of(self.tested) { BACKOFF * TRIAL_ROWS } else { 0 };
                (self.tested, self.passed) = (0, 0);
            }
        }
        let destinations =
            assign_partitions(leaving.iter().map(|&row| hashes[row as usize]), fan_out, &mut self.destinations);
        let rows: Rows<'_> = rows.select(leaving, scratch);
        self.partitioner.scatter(rows, destinations)
    }

    pub(crate) fn finish(self) {
        self.partitions.collect(self.partitioner);
    }
}
