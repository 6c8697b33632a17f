//! One worker's way into the buckets. It collects a sample first, and scatters once there are ranges.
//!
//! A bucket that fills up quickly, as with input that is nearly sorted, becomes a run while it is still in memory.

use pagestore_rows::Result;
use pagestore_rows::row::Rows;
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, Partitions, PinnedRows, RowAppender, RowList};

use super::Scatter;
use super::splitters::{Scratch, Splitters};
use crate::memory::{FULL_PIECE, Scattering};
use crate::plan::Plan;
use crate::run::Sorter;

/// Input is first collected as it comes. If it ends within this size, it is one bucket.
const SAMPLE_BYTES: usize = 2 << 20;
const SAMPLE_ROWS: usize = 32 << 10;

/// The ranges of keys, and their rows so far.
pub(super) struct Ranges {
    splitters: Splitters,
    buckets: Partitions,
    run_bytes: usize,
}

impl Ranges {
    fn new(shared: &Scatter<'_>, memory: Scattering, sample: &PinnedRows) -> Self {
        let Scatter { pages, plan, .. } = *shared;
        let row_bytes = sample.pages().map(Rows::total_bytes).sum::<usize>() / sample.len();
        let bytes = shared.row_count_hint.map(|rows| (rows as usize).saturating_mul(row_bytes));
        let rows: Vec<_> = sample.pages().flat_map(Rows::iter).step_by(sample.len().div_ceil(SAMPLE_ROWS)).collect();
        let splitters = Splitters::new(&plan.order.spreading(&shared.key_ranges, &rows), &rows, memory.buckets(bytes));
        let buckets = Partitions::new(pages, &plan.layout, splitters.buckets()).victims(pages, &plan.victims);
        Self { splitters, buckets, run_bytes: memory.run_bytes(bytes) }
    }

    /// Scatters the `last` rows, and gives the rows of each range with their [group](Partitions::group).
    pub(super) fn finish(self, plan: &Plan, memory: Scattering, last: RowList) -> Result<(Vec<RowList>, usize)> {
        let mut scatterer = Scatterer::new(&self, memory);
        last.drain(|rows| scatterer.scatter(plan, rows).map(drop))?;
        self.buckets.collect(scatterer.partitioner);
        let group = self.buckets.group();
        Ok((self.buckets.into_lists(), group))
    }
}

pub(super) struct BucketWriter<'a> {
    shared: &'a Scatter<'a>,
    memory: Scattering,
    phase: Phase<'a>,
    sorter: Sorter<'a>,
}

enum Phase<'a> {
    Sampling(RowAppender),
    Scattering(Scatterer<'a>),
}

impl<'a> BucketWriter<'a> {
    pub(super) fn new(shared: &'a Scatter<'a>, bytes: usize) -> Self {
        let phase = Phase::Sampling(RowAppender::new(shared.undivided.lock().sibling()));
        Self { shared, memory: shared.memory(bytes), phase, sorter: Sorter::new(shared.pages, shared.plan) }
    }

    pub(super) fn finish(self) {
        match self.phase {
            Phase::Sampling(mut appender) => self.shared.undivided.lock().append(appender.take()),
            Phase::Scattering(scatterer) => scatterer.ranges.buckets.collect(scatterer.partitioner),
        }
    }

    pub(super) fn write(&mut self, rows: Rows<'_>) -> Result<()> {
        let shared = self.shared;
        let piece_bytes = self.memory.piece_bytes;
        match &mut self.phase {
            Phase::Sampling(appender) => {
                appender.append(rows)?;
                // A sample needs no entries, so it may be larger than a piece.
                let sample_bytes = piece_bytes.max(BLOCK_BYTES);
                if appender.full_pages().bytes() >= SAMPLE_BYTES.min(sample_bytes) {
                    self.phase =
                        Phase::Scattering(Scatterer::after_sample(shared, self.memory, appender.take(), sample_bytes)?);
                }
            }
            Phase::Scattering(scatterer) => {
                let bucket = scatterer.scatter(shared.plan, rows)?;
                let Some(mut full) = scatterer.take_if_full(bucket, piece_bytes) else { return Ok(()) };
                while !full.is_empty() {
                    let piece = full.pin_front(piece_bytes + BLOCK_BYTES / 2)?;
                    let run = self.sorter.make_run(piece, shared.run_origin.sibling())?;
                    shared.runs.lock().push((bucket, run));
                }
            }
        }
        Ok(())
    }
}

struct Scatterer<'a> {
    ranges: &'a Ranges,
    partitioner: Partitioner,
    scratch: Scratch,
    has_spilled: Vec<bool>,
}

impl<'a> Scatterer<'a> {
    fn new(ranges: &'a Ranges, memory: Scattering) -> Self {
        let has_spilled = vec![false; ranges.buckets.fan_out()];
        Self {
            ranges,
            partitioner: ranges.buckets.partitioner_within(memory.max_buckets),
            scratch: Scratch::default(),
            has_spilled,
        }
    }

    /// Chooses the ranges from the front of `collected`, unless another worker has chosen them, and scatters it all.
    fn after_sample(
        shared: &'a Scatter<'_>,
        memory: Scattering,
        mut collected: RowList,
        sample_bytes: usize,
    ) -> Result<Self> {
        let _alone = (collected.largest_block() > BLOCK_BYTES).then(|| shared.long_rows.lock());
        let sample = collected.pin_front(sample_bytes)?;
        let mut scatterer = Self::new(shared.ranges.get_or_init(|| Ranges::new(shared, memory, &sample)), memory);
        for rows in sample.pages() {
            scatterer.scatter(shared.plan, rows)?;
        }
        drop(sample);
        collected.drain(|rows| scatterer.scatter(shared.plan, rows).map(drop))?;
        Ok(scatterer)
    }

    /// Returns the bucket of the first row. A bucket that fills up quickly is often that one.
    fn scatter(&mut self, plan: &Plan, rows: Rows<'_>) -> Result<usize> {
        let buckets = self.ranges.splitters.classify(&plan.order, rows.iter(), &mut self.scratch);
        self.partitioner.scatter(rows, buckets)?;
        Ok(self.partitioner.partition_for(buckets.first().copied().map_or(0, usize::from)))
    }

    /// A bucket waits until the end, when a worker has more memory for it, if it has begun to spill or
    /// would make runs of a few rows.
    fn take_if_full(&mut self, bucket: usize, piece_bytes: usize) -> Option<RowList> {
        let rows = self.partitioner.full_pages(bucket);
        if piece_bytes < rows.largest_block().max(BLOCK_BYTES / 2)
            || self.has_spilled[bucket]
            || rows.bytes() < self.ranges.run_bytes.min(FULL_PIECE.of(piece_bytes))
        {
            return None;
        }
        self.has_spilled[bucket] = rows.spilled_bytes() > 0;
        (!self.has_spilled[bucket]).then(|| self.partitioner.take(bucket))
    }
}
