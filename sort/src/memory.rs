//! How a sort divides its memory. These are pure functions of sizes.

use pagestore_rows::memory::{Demand, FINISHING, Limits, Ratio, Shares};
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::row::Layout;
use pagestore_rows::store::{BLOCK_BYTES, Partitioner};

/// The worst phase is a merge of two runs: two blocks of each, entries, and pages to write to.
pub(crate) const MIN_BYTES: usize = 6 * BLOCK_BYTES;

/// An entry and its place in the scratch array.
pub(crate) const SCRATCH_PER_ROW: usize = 16;

/// Added to the scratch for a piece, so that it also serves the next piece if that is a little larger.
const SCRATCH_SLACK: Ratio = Ratio::new(1, 8);

/// A piece with its scratch should stay in the last-level cache.
const MAX_FOOTPRINT: usize = 24 << 20;

/// Of the spare budget, for open pages and pieces. The rest keeps full pages in memory.
const SCATTERING: Ratio = Ratio::percent(50);

/// Of a scattering worker's share, for the open pages of its buckets. The rest is for a sample or a piece.
const OPEN_PAGES: Ratio = Ratio::new(3, 4);
const MIN_PIECE_FOOTPRINT: usize = 3 * BLOCK_BYTES;

/// Of a piece, what a bucket should hold on average. Samples err, and a bucket beyond a piece must be merged.
const BUCKET_FILL: Ratio = Ratio::new(1, 2);

/// Of an input of unknown size, what is taken to fit in the spare budget. Fan-out matters only if it spills.
const UNKNOWN_INPUT_IN_MEMORY: Ratio = Ratio::new(1, 2);

/// A bucket of this size is sorted within the second-level cache.
const BUCKET_BYTES: usize = 512 << 10;
const MIN_BUCKETS: usize = 16;
const BUCKETS_FOR_UNKNOWN_INPUT: usize = 512;

/// Of the buckets whose pages can be open, how many runs the input should make at most. All are then merged at once.
const RUNS_PER_BUCKET: Ratio = Ratio::new(1, 4);
const MAX_RUNS: usize = 100;
const MIN_RUN_BYTES: usize = 3 * BUCKET_BYTES;

/// Of a piece, what a bucket holds when it is made a run. Its last pages then still fit.
pub(crate) const FULL_PIECE: Ratio = Ratio::new(15, 16);

/// A finishing worker holds a piece, or its part of a merge window.
const MAX_FINISHING_BYTES: usize = 4 * MAX_FOOTPRINT;

/// Of a merging worker's share, for the entries of one step, and for those with their slack and gathered rows.
const STEP_ENTRIES: Ratio = Ratio::new(1, 8);
const STEP_SCRATCH: Ratio = Ratio::new(1, 6);

/// A share is put in order so many rows at a time, which fit in the second-level cache.
const MAX_STEP_ROWS: usize = 32 << 10;

/// Of what a merge can pin, for the one block that each run must have. The rest widens the window.
const FIRST_BLOCKS: Ratio = Ratio::new(1, 2);

/// With more runs, finding the cuts would cost more than another pass.
const MAX_FAN_IN: usize = 512;

/// Beyond a block for each run, a window holds up to this much for each worker.
const WINDOW_BYTES_EACH: usize = 16 << 20;

/// Of a window, what is pinned if each run takes one step. Smaller steps follow the keys more closely.
const WINDOW_STEP: Ratio = Ratio::new(1, 4);
const MAX_WINDOW_STEP_BYTES: usize = 1 << 20;

/// What each worker may use while the input comes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scattering {
    pub(crate) max_buckets: usize,
    pub(crate) piece_bytes: usize,
}

/// Plans for about so many `rows`, in up to `max_buckets`.
pub(crate) fn scattering(
    limits: Limits,
    layout: &Layout,
    rows: Option<u64>,
    max_buckets: usize,
) -> (Shares, Scattering) {
    let input_bytes = rows.map_or(UNKNOWN_INPUT_IN_MEMORY.whole_for(limits.spare), |rows| layout.estimate_bytes(rows));
    let last_piece_bytes = piece_bytes(layout, limits.divide(finishing()).bytes_each);
    let needed_buckets = (BUCKET_FILL.whole_for(input_bytes) / last_piece_bytes).min(max_buckets);
    let needed = OPEN_PAGES.whole_for(Partitioner::pinned_bytes(layout, needed_buckets));
    let wanted = Partitioner::pinned_bytes(layout, max_buckets) + MAX_FOOTPRINT;
    let shares = limits.divide(Demand::up_to(wanted, SCATTERING).needing(needed));
    (shares, Scattering::new(layout, shares.bytes_each, max_buckets))
}

/// Whether about so many `rows` repay finding their facts and choosing codes.
pub(crate) fn is_large(layout: &Layout, rows: Option<u64>) -> bool {
    rows.is_none_or(|rows| layout.estimate_bytes(rows) > BUCKET_BYTES)
}

impl Scattering {
    /// For a worker with so many `bytes`.
    pub(crate) fn new(layout: &Layout, bytes: usize, max_buckets: usize) -> Self {
        let open_pages = OPEN_PAGES.of(bytes).min(bytes - MIN_PIECE_FOOTPRINT);
        let max_buckets = Partitioner::max_partitions(layout, open_pages).min(max_buckets);
        // One more list is open while a piece becomes a run.
        let footprint = bytes - Partitioner::pinned_bytes(layout, max_buckets) - Partitioner::pinned_bytes(layout, 0);
        Self { max_buckets, piece_bytes: piece_bytes(layout, footprint) }
    }

    /// How many buckets suit an input of about so many `bytes`.
    pub(crate) fn buckets(self, bytes: Option<usize>) -> usize {
        bytes.map_or(BUCKETS_FOR_UNKNOWN_INPUT, |bytes| bytes / BUCKET_BYTES).max(MIN_BUCKETS).min(self.max_buckets)
    }

    /// Longer runs than this would leave the cache, and spare no pass of the merge.
    pub(crate) fn run_bytes(self, bytes: Option<usize>) -> usize {
        let runs = RUNS_PER_BUCKET.of(self.max_buckets).clamp(1, MAX_RUNS);
        bytes.map_or(usize::MAX, |bytes| (bytes / runs).max(MIN_RUN_BYTES))
    }
}

/// What the last phase asks for, which sorts and merges the buckets.
pub(crate) fn finishing() -> Demand {
    Demand::up_to(MAX_FINISHING_BYTES, FINISHING)
}

/// The size of the largest piece that can be sorted in `footprint` bytes. It may run a block over.
pub(crate) fn piece_bytes(layout: &Layout, footprint: usize) -> usize {
    let rows = footprint.min(MAX_FOOTPRINT) / (layout.row_bytes() + SCRATCH_PER_ROW);
    (rows * layout.row_bytes()).saturating_sub(BLOCK_BYTES).max(1)
}

/// The size of span to take for sorting so many rows.
pub(crate) fn scratch_bytes(rows: usize) -> usize {
    rows * SCRATCH_PER_ROW + SCRATCH_SLACK.of(rows * SCRATCH_PER_ROW)
}

/// The memory of workers that merge runs together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Merging {
    pub(crate) workers: usize,
    pub(crate) piece_bytes: usize,
    pub(crate) step_rows: usize,
    /// What is left beside each worker's entries and output pages.
    pinnable_bytes: usize,
}

impl Merging {
    pub(crate) fn new(layout: &Layout, workers: usize, bytes_each: usize) -> Self {
        Self {
            workers,
            piece_bytes: piece_bytes(layout, bytes_each),
            step_rows: MAX_STEP_ROWS.min(STEP_ENTRIES.of(bytes_each) / SCRATCH_PER_ROW),
            pinnable_bytes: workers * (bytes_each - STEP_SCRATCH.of(bytes_each) - Partitioner::pinned_bytes(layout, 1)),
        }
    }

    /// How many runs can be merged at once.
    pub(crate) fn fan_in(self, largest_block: usize) -> usize {
        (FIRST_BLOCKS.of(self.pinnable_bytes) / (largest_block + PAGE_SIZE)).clamp(2, MAX_FAN_IN)
    }

    /// The size of a window over runs whose largest blocks add up to `blocks`.
    pub(crate) fn window_bytes(self, blocks: usize) -> usize {
        self.pinnable_bytes.min(blocks + self.workers * WINDOW_BYTES_EACH)
    }
}

/// How much of one of so many `runs` is pinned at a time.
pub(crate) fn window_step_bytes(window_bytes: usize, runs: usize) -> usize {
    (WINDOW_STEP.of(window_bytes) / runs).min(MAX_WINDOW_STEP_BYTES)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pagestore_rows::arrow::datatypes::{DataType, Field};

    use super::*;

    const MIB: usize = 1 << 20;

    fn layout_of(types: &[DataType]) -> Arc<Layout> {
        Layout::new(types.iter().map(|data_type| Arc::new(Field::new("", data_type.clone(), false))).collect(), 0)
            .unwrap()
    }

    #[test]
    fn a_large_input_trades_workers_for_buckets() {
        let layout = layout_of(&[DataType::Int64, DataType::Utf8]);
        let plan = |threads, rows| {
            let (shares, scattering) = scattering(Limits::new(threads, 1024 * MIB, MIN_BYTES), &layout, rows, 1024);
            (shares.workers, scattering.max_buckets)
        };
        // Threads, then the workers and their buckets for a small, an unknown and a large input.
        let table = [1, 2, 8, 32, 64, 128]
            .map(|threads| (threads, [Some(1 << 20), None, Some(1 << 28)].map(|rows| plan(threads, rows))));
        assert_eq!(
            table,
            [
                (1, [(1, 1024), (1, 1024), (1, 1024)]),
                (2, [(2, 1024), (2, 1024), (2, 1024)]),
                (8, [(8, 748), (8, 748), (5, 1024)]),
                (32, [(32, 172), (17, 339), (8, 748)]),
                (64, [(64, 78), (16, 362), (16, 362)]),
                (128, [(123, 32), (32, 172), (32, 172)])
            ]
        );
    }

    #[test]
    fn every_phase_stays_within_its_shares() {
        for layout in [layout_of(&[DataType::Int32]), layout_of(&[DataType::Utf8, DataType::Utf8])] {
            for (threads, spare) in (1..=128).flat_map(|threads| (0..36).map(move |bits| (threads, 1 << bits))) {
                let limits = Limits::new(threads, spare, MIN_BYTES);
                let (shares, Scattering { max_buckets, piece_bytes }) = scattering(limits, &layout, None, 4096);
                let entries = piece_bytes / layout.row_bytes() * SCRATCH_PER_ROW;
                let open_pages =
                    [max_buckets, 0].map(|lists| Partitioner::pinned_bytes(&layout, lists)).iter().sum::<usize>();
                assert!(max_buckets >= 2 && open_pages + piece_bytes + entries <= shares.bytes_each, "{limits:?}");

                let Shares { workers, bytes_each, .. } = limits.divide(finishing());
                let merging = Merging::new(&layout, workers, bytes_each);
                let blocks = merging.fan_in(BLOCK_BYTES) * BLOCK_BYTES;
                let window = merging.window_bytes(blocks);
                assert!(blocks <= window, "{limits:?}");
                assert!(window + workers * scratch_bytes(merging.step_rows) <= workers * bytes_each, "{limits:?}");
            }
        }
    }
}
