//! The sort's sink: all workers scatter their rows into the same ranges of keys.
//!
//! Full pages are unpinned, so what exceeds the budget spills, the last buckets first. A bucket that
//! fills up quickly, as with input that is nearly sorted, becomes a run while it is still in memory.

use std::sync::OnceLock;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::internal::{
    Allowance, BLOCK_BYTES, Partitioner, Partitions, PinnedRows, RowAppender, RowList, Rows, Stage,
};
use pagestore_rows::{BufferManager, Driver, Result, Sink, Turn, Writer};
use parking_lot::Mutex;

use crate::piece::{MOST_FOOTPRINT, Sorter, piece_bytes};
use crate::plan::{Place, Plan};
use crate::splitters::{Scratch, Splitters};
use crate::top::TopWriter;

/// A bucket of this size is sorted within the second-level cache.
const BUCKET_BYTES: usize = 512 << 10;

/// Input is first collected as it comes. If it ends within this size, it is one bucket.
const SAMPLE_BYTES: usize = 2 << 20;

/// The share of the spare budget for open pages and pieces. The rest keeps full pages in memory.
const SCATTERING_PERCENT: usize = 50;
const SAMPLE_ROWS: usize = 32 << 10;

/// The rows of one range of keys.
pub(crate) struct Bucket {
    pub(crate) unsorted: RowList,
    pub(crate) runs: Vec<RowList>,
}

pub(crate) struct Distributor<'a> {
    allowance: &'a mut Allowance,
    shared: Shared<'a>,
}

/// What the writers have in common.
pub(crate) struct Shared<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    row_count_hint: Option<u64>,
    /// Empty. Runs are its siblings, so that they are evicted before rows that are still to be sorted.
    run_origin: RowList,
    runs: Mutex<Vec<(usize, RowList)>>,
    ranges: OnceLock<Ranges>,
    /// Rows of writers that finished before there were ranges.
    undivided: Mutex<RowList>,
    /// No share has room for rows that are longer than a block, so writers take turns to pin them.
    long_rows: Mutex<()>,
}

struct Ranges {
    splitters: Splitters,
    buckets: Partitions,
    /// Longer runs than this would leave the cache, and spare no pass of the merge.
    run_bytes: usize,
}

impl<'a> Distributor<'a> {
    pub(crate) fn new(
        (pages, plan, driver): (&'a BufferManager, &'a Plan, &'a Driver),
        allowance: &'a mut Allowance,
        row_count_hint: Option<u64>,
    ) -> Self {
        let run_origin = RowList::new(pages, &plan.layout);
        let undivided = Mutex::new(RowList::new(pages, &plan.layout));
        let (runs, ranges, long_rows) = Default::default();
        Self {
            allowance,
            shared: Shared { pages, plan, driver, row_count_hint, run_origin, runs, ranges, undivided, long_rows },
        }
    }

    /// The buckets, in the order of their keys.
    pub(crate) fn finish(self) -> Result<Vec<Bucket>> {
        let Shared { plan, runs, ranges, undivided, .. } = self.shared;
        let lists = match ranges.into_inner() {
            None => vec![undivided.into_inner()],
            Some(ranges) => {
                let mut scatterer = Scatterer::new(&ranges);
                undivided.into_inner().drain(|rows| scatterer.scatter(plan, rows))?;
                ranges.buckets.collect(scatterer.partitioner);
                ranges.buckets.into_lists()
            }
        };
        let mut buckets: Vec<_> = lists.into_iter().map(|unsorted| Bucket { unsorted, runs: Vec::new() }).collect();
        runs.into_inner().into_iter().for_each(|(bucket, run)| buckets[bucket].runs.push(run));
        Ok(buckets)
    }
}

impl Sink for Distributor<'_> {
    fn writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer + '_>>> {
        let (shared, layout) = (&self.shared, &self.shared.plan.layout);
        shared.pages.begin_phase("sort: scatter");
        let wanted = Partitioner::pinned_bytes(layout, shared.plan.most_buckets) + MOST_FOOTPRINT;
        let shares = self.allowance.divide(most, wanted, SCATTERING_PERCENT)?;
        let for_buckets = (shares.bytes_each / 4 * 3).min(shares.bytes_each - 3 * BLOCK_BYTES);
        let most_buckets = Partitioner::most_partitions(layout, for_buckets).min(shared.plan.most_buckets);
        let piece_bytes = piece_bytes(layout, shares.bytes_each - Partitioner::pinned_bytes(layout, most_buckets + 1));
        let writer = |_| -> Box<dyn Writer> {
            if let Some(limit) = shared.plan.limit {
                return Box::new(TopWriter::new(shared, limit, shares.bytes_each));
            }
            let sample = Phase::Sampling(RowAppender::new(shared.undivided.lock().sibling()));
            let rows = RowWriter {
                shared,
                most_buckets,
                piece_bytes,
                phase: sample,
                sorter: Sorter::new(shared.pages, shared.plan),
            };
            Box::new(BucketWriter { stage: Stage::new(layout), place: Place::default(), rows })
        };
        Ok((0..shares.workers).map(writer).collect())
    }
}

impl Shared<'_> {
    pub(crate) fn new_run(&self) -> RowList {
        self.run_origin.sibling()
    }

    pub(crate) fn add_run(&self, bucket: usize, run: RowList) {
        self.runs.lock().push((bucket, run));
    }

    fn choose_ranges(&self, sample: &PinnedRows, most_buckets: usize) -> Ranges {
        let row_bytes = sample.pages().map(Rows::total_bytes).sum::<usize>() / sample.len();
        let bytes = self.row_count_hint.map(|rows| (rows as usize).saturating_mul(row_bytes));
        let wanted = bytes.map_or(512, |bytes| bytes / BUCKET_BYTES);
        let rows: Vec<_> = sample.pages().flat_map(Rows::iter).step_by(sample.len().div_ceil(SAMPLE_ROWS)).collect();
        let splitters = Splitters::new(&self.plan.order, &rows, wanted.max(16).min(most_buckets));
        let run_bytes =
            bytes.map_or(usize::MAX, |bytes| (bytes / (most_buckets / 4).clamp(1, 100)).max(3 * BUCKET_BYTES));
        let buckets = Partitions::new(self.pages, &self.plan.layout, splitters.buckets());
        Ranges { run_bytes, buckets: buckets.victims(self.pages, &self.plan.victims), splitters }
    }
}

struct BucketWriter<'a> {
    stage: Stage,
    place: Place,
    rows: RowWriter<'a>,
}

impl Writer for BucketWriter<'_> {
    fn write(&mut self, batch: RecordBatch, turn: &Turn<'_>) -> Result<()> {
        let fields = self.rows.shared.plan.fields_of(&batch, &mut self.place, turn)?;
        self.stage.for_each_chunk(&fields, batch.num_rows(), |rows, _| self.rows.write(rows))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        match self.rows.phase {
            Phase::Sampling(mut appender) => self.rows.shared.undivided.lock().append(appender.take()),
            Phase::Scattering(scatterer) => scatterer.ranges.buckets.collect(scatterer.partitioner),
        }
        Ok(())
    }
}

struct RowWriter<'a> {
    shared: &'a Shared<'a>,
    most_buckets: usize,
    piece_bytes: usize,
    phase: Phase<'a>,
    sorter: Sorter<'a>,
}

enum Phase<'a> {
    Sampling(RowAppender),
    Scattering(Scatterer<'a>),
}

impl RowWriter<'_> {
    fn write(&mut self, rows: Rows<'_>) -> Result<()> {
        let shared = self.shared;
        match &mut self.phase {
            Phase::Sampling(appender) => {
                appender.append(rows)?;
                // A sample needs no entries, so it may be larger than a piece.
                let sample_bytes = self.piece_bytes.max(BLOCK_BYTES);
                if appender.full_pages().bytes() >= SAMPLE_BYTES.min(sample_bytes) {
                    let mut collected = appender.take();
                    let _alone = (collected.largest_block() > BLOCK_BYTES).then(|| shared.long_rows.lock());
                    let sample = collected.pin_front(sample_bytes)?;
                    let ranges = shared.ranges.get_or_init(|| shared.choose_ranges(&sample, self.most_buckets));
                    let mut scatterer = Scatterer::new(ranges);
                    sample.pages().try_for_each(|rows| scatterer.scatter(shared.plan, rows))?;
                    drop(sample);
                    collected.drain(|rows| scatterer.scatter(shared.plan, rows))?;
                    self.phase = Phase::Scattering(scatterer);
                }
            }
            Phase::Scattering(scatterer) => {
                let first_bucket = scatterer.scatter_and_peek(shared.plan, rows)?;
                if let Some(mut piece) = scatterer.take_if_full(first_bucket, self.piece_bytes) {
                    while !piece.is_empty() {
                        let run = self
                            .sorter
                            .make_run(piece.pin_front(self.piece_bytes + BLOCK_BYTES / 2)?, shared.new_run())?;
                        shared.add_run(first_bucket, run);
                    }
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

    fn scatter(&mut self, plan: &Plan, rows: Rows<'_>) -> Result<()> {
        self.scatter_and_peek(plan, rows).map(drop)
    }

    /// Returns the bucket of the first row. A bucket that fills up quickly is often that one.
    fn scatter_and_peek(&mut self, plan: &Plan, rows: Rows<'_>) -> Result<usize> {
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
            || rows.bytes() < self.ranges.run_bytes.min(piece_bytes - piece_bytes / 16)
        {
            return None;
        }
        self.has_spilled[bucket] = rows.spilled_bytes() > 0;
        (!self.has_spilled[bucket]).then(|| self.partitioner.take(bucket))
    }
}
