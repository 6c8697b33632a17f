//! One worker's way into the buckets. It collects a sample first, and scatters once there are ranges.
//!
//! A bucket that fills up quickly, as with input that is nearly sorted, becomes a run while it is still in memory.

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::convert::Stage;
use pagestore_rows::row::Rows;
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, Partitions, PinnedRows, RowAppender, RowList};
use pagestore_rows::{Result, Turn, Writer};

use super::ScatterSink;
use super::splitters::{Scratch, Splitters};
use crate::memory::FULL_PIECE;
use crate::plan::{Plan, RowNumbers};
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
    fn new(sink: &ScatterSink<'_>, sample: &PinnedRows) -> Self {
        let ScatterSink { pages, plan, memory, .. } = *sink;
        let row_bytes = sample.pages().map(Rows::total_bytes).sum::<usize>() / sample.len();
        let bytes = sink.row_count_hint.map(|rows| (rows as usize).saturating_mul(row_bytes));
        let rows: Vec<_> = sample.pages().flat_map(Rows::iter).step_by(sample.len().div_ceil(SAMPLE_ROWS)).collect();
        let splitters = Splitters::new(&plan.order, &rows, memory.buckets(bytes));
        let buckets = Partitions::new(pages, &plan.layout, splitters.buckets()).victims(pages, &plan.victims);
        Self { splitters, buckets, run_bytes: memory.run_bytes(bytes) }
    }

    /// Scatters the `last` rows, and gives the rows of each range.
    pub(super) fn finish(self, plan: &Plan, last: RowList) -> Result<Vec<RowList>> {
        let mut scatterer = Scatterer::new(&self);
        last.drain(|rows| scatterer.scatter(plan, rows).map(drop))?;
        self.buckets.collect(scatterer.partitioner);
        Ok(self.buckets.into_lists())
    }
}

pub(super) struct BucketWriter<'a> {
    stage: Stage,
    numbers: RowNumbers,
    rows: RowWriter<'a>,
}

impl<'a> BucketWriter<'a> {
    pub(super) fn new(sink: &'a ScatterSink<'a>) -> Self {
        let phase = Phase::Sampling(RowAppender::new(sink.undivided.lock().sibling()));
        let rows = RowWriter { sink, phase, sorter: Sorter::new(sink.pages, sink.plan) };
        Self { stage: Stage::new(&sink.plan.layout), numbers: RowNumbers::default(), rows }
    }
}

impl Writer for BucketWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let fields = self.rows.sink.plan.fields_of(&batch, &mut self.numbers, turn)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| self.rows.write(rows))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        match self.rows.phase {
            Phase::Sampling(mut appender) => self.rows.sink.undivided.lock().append(appender.take()),
            Phase::Scattering(scatterer) => scatterer.ranges.buckets.collect(scatterer.partitioner),
        }
        Ok(())
    }
}

struct RowWriter<'a> {
    sink: &'a ScatterSink<'a>,
    phase: Phase<'a>,
    sorter: Sorter<'a>,
}

enum Phase<'a> {
    Sampling(RowAppender),
    Scattering(Scatterer<'a>),
}

impl RowWriter<'_> {
    fn write(&mut self, rows: Rows<'_>) -> Result<()> {
        let sink = self.sink;
        let piece_bytes = sink.memory.piece_bytes;
        match &mut self.phase {
            Phase::Sampling(appender) => {
                appender.append(rows)?;
                // A sample needs no entries, so it may be larger than a piece.
                let sample_bytes = piece_bytes.max(BLOCK_BYTES);
                if appender.full_pages().bytes() >= SAMPLE_BYTES.min(sample_bytes) {
                    self.phase = Phase::Scattering(Scatterer::after_sample(sink, appender.take(), sample_bytes)?);
                }
            }
            Phase::Scattering(scatterer) => {
                let bucket = scatterer.scatter(sink.plan, rows)?;
                let Some(mut full) = scatterer.take_if_full(bucket, piece_bytes) else { return Ok(()) };
                while !full.is_empty() {
                    let piece = full.pin_front(piece_bytes + BLOCK_BYTES / 2)?;
                    sink.add_run(bucket, self.sorter.make_run(piece, sink.new_run())?);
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
    fn new(ranges: &'a Ranges) -> Self {
        let has_spilled = vec![false; ranges.buckets.fan_out()];
        Self { ranges, partitioner: ranges.buckets.partitioner(), scratch: Scratch::default(), has_spilled }
    }

    /// Chooses the ranges from the front of `collected`, unless another worker has chosen them, and scatters it all.
    fn after_sample(sink: &'a ScatterSink<'_>, mut collected: RowList, sample_bytes: usize) -> Result<Self> {
        let _alone = (collected.largest_block() > BLOCK_BYTES).then(|| sink.long_rows.lock());
        let sample = collected.pin_front(sample_bytes)?;
        let mut scatterer = Self::new(sink.ranges.get_or_init(|| Ranges::new(sink, &sample)));
        for rows in sample.pages() {
            scatterer.scatter(sink.plan, rows)?;
        }
        drop(sample);
        collected.drain(|rows| scatterer.scatter(sink.plan, rows).map(drop))?;
        Ok(scatterer)
    }

    /// Returns the bucket of the first row. A bucket that fills up quickly is often that one.
    fn scatter(&mut self, plan: &Plan, rows: Rows<'_>) -> Result<usize> {
        let buckets = self.ranges.splitters.classify(&plan.order, rows.iter(), &mut self.scratch);
        self.partitioner.scatter(rows, buckets)?;
        Ok(buckets.first().copied().map_or(0, usize::from))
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
