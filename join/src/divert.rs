//! Sends probe rows to the partitions that were given up, unless the Bloom filter rules a match out.

use pagestore_rows::Result;
use pagestore_rows::internal::{Bump, Partitioner, Partitions, Rows, assign_partitions, partition_of};

use crate::bloom::Bloom;
use crate::matcher::Chunk;

/// The Bloom filter is judged on so many rows. If nearly all pass, it rests for `BACKOFF` times as many.
const TRIAL_ROWS: usize = 16 << 10;
const BACKOFF: usize = 32;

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
        let (tested, passed, rows_to_rest, leaving, destinations) = Default::default();
        Self {
            is_kept,
            partitions,
            partitioner: partitions.partitioner(),
            bloom,
            tested,
            passed,
            rows_to_rest,
            leaving,
            destinations,
        }
    }

    /// Spills the rows that may match in a spilled partition, and partitions the others in `staying`.
    pub(crate) fn divert(
        &mut self,
        chunk: Chunk<'_>,
        is_keyless: impl Fn(usize) -> bool,
        staying: &mut Vec<u32>,
        scratch: &Bump,
    ) -> Result<()> {
        let (Chunk { rows, hashes, .. }, fan_out) = (chunk, self.is_kept.len());
        let leaving = &mut self.leaving;
        [&mut *staying, leaving].into_iter().for_each(|list| list.resize(rows.len(), 0));
        let mut stay = 0;
        for (row, &hash) in hashes.iter().enumerate() {
            (staying[stay], leaving[row - stay]) = (row as u32, row as u32);
            stay += usize::from(self.is_kept[partition_of(hash, fan_out)] | is_keyless(row));
        }
        staying.truncate(stay);
        leaving.truncate(rows.len() - stay);

        self.rows_to_rest = self.rows_to_rest.saturating_sub(leaving.len());
        if let Some(bloom) = self.bloom.filter(|_| self.rows_to_rest == 0) {
            self.tested += leaving.len();
            leaving.iter().for_each(|&row| bloom.prefetch(hashes[row as usize]));
            staying.extend(leaving.extract_if(.., |row| !bloom.may_contain(hashes[*row as usize])));
            self.passed += leaving.len();
            if self.tested >= TRIAL_ROWS {
                self.rows_to_rest = if self.passed > self.tested / 16 * 15 { BACKOFF * TRIAL_ROWS } else { 0 };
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
