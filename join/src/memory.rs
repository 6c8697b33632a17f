//! How a join divides its memory. These are pure functions of sizes.

use pagestore_rows::hash::HashIndex;
use pagestore_rows::memory::{Demand, FINISHING, Limits, Ratio, Shares};
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::row::{Layout, RowId};
use pagestore_rows::store::{BLOCK_BYTES, Partitioner};

/// The worst phase joins a pair: a table over two blocks, a block of probe rows, and pages for those that wait.
pub(crate) const MIN_BYTES: usize = 7 * BLOCK_BYTES;

/// Of the spare budget, what a table may take and still be sure not to spill, if its strings are longer than guessed.
const STAYS_IN_MEMORY: Ratio = Ratio::new(1, 3);

/// Of the spare budget, for the Bloom filter. More would push out the partitions that need none.
const BLOOM: Ratio = Ratio::new(1, 8);
const BLOOM_BYTES_FOR_UNKNOWN_INPUT: usize = 4 << 20;
const MAX_BLOOM_BYTES: usize = 1 << 30;

/// Filling a filter is next to free beside reading so many times as many rows.
const SIFTED_PER_BUILT: u64 = 8;

/// Of the spare budget, for a table's second form. A larger one has too many misses in the cache, one for each column.
const SHARED_COLUMNS: Ratio = Ratio::new(1, 4);
const MAX_SHARED_BYTES: usize = 48 << 20;

/// An array of so many places stays in the second-level cache, however few of them are used.
const CACHED_PLACES: usize = 128 << 10;
const MAX_PLACES_PER_ROW: usize = 8;

/// Of the spare budget, for open pages. The rest keeps full pages in memory, to become the table.
const BUILDING: Ratio = Ratio::percent(40);

/// Of a building worker's share, for its open pages. Less is spare when the probe side must open as many.
const OPEN_PAGES: Ratio = Ratio::new(3, 4);

/// A partition of this size is joined within the cache, and is cheap to give up.
const PARTITION_BYTES: usize = 2 << 20;

/// Smaller partitions would be mostly the empty ends of their pages.
const MIN_PARTITION_BYTES: usize = 4 * PAGE_SIZE;
const BYTES_FOR_UNKNOWN_INPUT: usize = 64 * PARTITION_BYTES;
const MAX_FAN_OUT: usize = 512;

/// A fan-out has only so many leading bits. Neighbours can then be united two by two, and hashes still lead to their
/// partitions, until fewer than `MIN_OPEN` are left.
const FAN_OUT_BITS: u32 = 4;
const MIN_OPEN: usize = 1 << FAN_OUT_BITS;

/// Of the probing workers' shares, for the open pages of so many of them. More workers give way to fan-out.
const DIVERTING: Ratio = Ratio::new(1, 2);
const SURE_DIVERTERS: usize = 2;

/// With so many partitions, those that are kept fill a small budget closely.
const FINE_FAN_OUT: usize = 32;

/// With so many partitions for each, the workers finish at about the same time. With fewer than the minimum, some
/// would have nothing to do for long.
const PARTITIONS_EACH: usize = 4;
const MIN_PARTITIONS_EACH: usize = 2;

/// Of a worker's room for a table, what a partition should take on average, so that nearly all fit.
const PARTITION_FILL: Ratio = Ratio::new(1, 2);

/// Of the spare budget, for the table. Each partition that it holds saves spilling both sides.
const PROBING: Ratio = Ratio::percent(90);

/// For each probing worker, beyond what is counted: the index's span is a little larger than it must be.
const PROBING_SLACK: usize = 1 << 20;

/// Of what spills, what the manager needs to keep track of it. It cannot take that from a pinned table.
const BOOKKEEPING: Ratio = Ratio::new(1, 500);

/// A larger table for a spilled pair is slower than partitioning the pair again.
const MAX_PAIR_BYTES: usize = 64 << 20;

/// What reading the probe side pins, and writing its rows that wait for another block.
const STREAMING_BYTES: usize = 3 * BLOCK_BYTES;

/// What reading a list pins.
const READING_BYTES: usize = 2 * BLOCK_BYTES;
const MAX_LATER_FAN_OUT: usize = 256;

/// A block of this size has fewer rows than there are ids.
const MAX_BLOCK_BYTES: usize = 1 << 30;

/// Of an index, by how much a span may be larger and still be used for it.
pub(crate) const INDEX_SLACK: Ratio = Ratio::new(1, 4);

/// Added to the span for an index, up to a limit, so that it also serves the next if that is a little larger.
const NEW_INDEX_SLACK: Ratio = Ratio::new(1, 16);
pub(crate) const MAX_NEW_INDEX_SLACK: usize = 2 * PAGE_SIZE;

/// A guess at the size of a table over so many rows.
pub(crate) fn estimate_table_bytes(layout: &Layout, rows: u64) -> usize {
    let index = (rows as usize).saturating_mul(HashIndex::BYTES_PER_KEY + size_of::<RowId>());
    layout.estimate_bytes(rows).saturating_add(index)
}

/// The size of span to take for an index of so many `bytes`.
pub(crate) fn new_index_bytes(bytes: usize) -> usize {
    bytes + NEW_INDEX_SLACK.of(bytes).min(MAX_NEW_INDEX_SLACK)
}

/// A byte for each of about so many `rows`. If they are sure to fit, there is a filter only for a source's sake, where
/// it would get about so many `sifted_rows`.
pub(crate) fn bloom_bytes(spare: usize, layout: &Layout, rows: Option<u64>, sifted_rows: Option<u64>) -> usize {
    let is_sure_to_fit = rows.is_some_and(|rows| estimate_table_bytes(layout, rows) < STAYS_IN_MEMORY.of(spare));
    if is_sure_to_fit && sifted_rows.map(|sifted| sifted / SIFTED_PER_BUILT) <= rows {
        return 0;
    }
    let wanted = rows.map_or(BLOOM_BYTES_FOR_UNKNOWN_INPUT, |rows| rows as usize).min(MAX_BLOOM_BYTES);
    wanted.max(1).next_multiple_of(PAGE_SIZE).min(BLOOM.of(spare))
}

/// Whether a filter of so many `bytes` still suits a budget that may have shrunk.
pub(crate) fn can_keep_bloom(budget: usize, bytes: usize) -> bool {
    bytes <= BLOOM.of(budget)
}

/// Whether about so many `rows` are worth making narrow. A small table is better as shared columns.
pub(crate) fn wants_narrow_rows(spare: usize, layout: &Layout, rows: Option<u64>) -> bool {
    match rows {
        Some(rows) => !can_share_columns(layout.estimate_bytes(rows), spare),
        None => BYTES_FOR_UNKNOWN_INPUT > STAYS_IN_MEMORY.of(spare),
    }
}

/// Whether a build side of so many `bytes` may lead to spilling the probe side.
pub(crate) fn may_spill(budget: usize, bytes: usize) -> bool {
    bytes > STAYS_IN_MEMORY.of(budget)
}

pub(crate) fn can_share_columns(bytes: usize, spare: usize) -> bool {
    bytes <= SHARED_COLUMNS.of(spare).min(MAX_SHARED_BYTES)
}

/// Whether an array with so many `places` suits a table of so many `rows`.
pub(crate) fn is_dense(places: usize, rows: usize) -> bool {
    places <= (MAX_PLACES_PER_ROW * rows).max(CACHED_PLACES)
}

/// What each worker may use while the build side comes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Building {
    /// The most workers that later phases can have.
    threads: usize,
    pub(crate) max_partitions: usize,
}

/// Plans for about so many `rows` of the `build` side. Later the `probe` side must be scattered the same way.
pub(crate) fn building(limits: Limits, build: &Layout, probe: &Layout, rows: Option<u64>) -> (Shares, Building) {
    let widest = if build.strings() > probe.strings() { build } else { probe };
    let bytes = rows.map_or(BYTES_FOR_UNKNOWN_INPUT, |rows| estimate_table_bytes(build, rows));
    let room = Pairing::new(limits.divide(pairing()).bytes_each).table_room();
    let needed = (PARTITION_FILL.whole_for(bytes) / room).max(MIN_PARTITIONS_EACH * limits.threads);
    let needed = needed.min(bytes / MIN_PARTITION_BYTES).min(MAX_FAN_OUT);

    // One more list is open, for rows with a NULL key.
    let open_bytes = |partitions: usize| Partitioner::pinned_bytes(widest, partitions + 1);
    let demand = Demand::up_to(open_bytes(MAX_FAN_OUT), BUILDING).needing(OPEN_PAGES.whole_for(open_bytes(needed)));
    let shares = limits.divide(demand);
    let max_partitions = Partitioner::max_partitions(widest, OPEN_PAGES.of(shares.bytes_each)) - 1;
    (shares, Building { threads: limits.threads, max_partitions })
}

impl Building {
    /// How many partitions suit a build side of about so many `bytes`.
    pub(crate) fn fan_out(self, bytes: Option<usize>) -> usize {
        let bytes = bytes.unwrap_or(BYTES_FOR_UNKNOWN_INPUT);
        let fine = (bytes / MIN_PARTITION_BYTES).clamp(1, FINE_FAN_OUT.max(PARTITIONS_EACH * self.threads));
        let most = (bytes / PARTITION_BYTES).max(fine).min(self.max_partitions);
        let low_bits = (most.ilog2() + 1).saturating_sub(FAN_OUT_BITS);
        most >> low_bits << low_bits
    }
}

/// The workers' shares together hold the table, which would take `table_bytes` with all partitions in it.
/// That saves writing and reading the rows of both sides, which are about `input_bytes`.
pub(crate) fn probing(limits: Limits, table_bytes: usize, input_bytes: usize) -> Shares {
    let demand = Demand::up_to((table_bytes / limits.threads).saturating_add(PROBING_SLACK), PROBING);
    limits.divide(demand.saving((input_bytes as u64).saturating_mul(2)))
}

/// For how many partitions of the `probe` side each worker may have open pages.
pub(crate) fn max_diverted(probe: &Layout, shares: Shares) -> usize {
    let bytes = DIVERTING.of(shares.workers * shares.bytes_each) / shares.workers.min(SURE_DIVERTERS);
    Partitioner::max_partitions(probe, bytes).max(MIN_OPEN)
}

/// What so many `workers` need to spill `partitions` of a probe side of about so many `rows`.
pub(crate) fn diverting_bytes(probe: &Layout, rows: Option<u64>, workers: usize, partitions: usize) -> usize {
    let bookkeeping = if partitions == 0 { 0 } else { BOOKKEEPING.of(probe.estimate_bytes(rows.unwrap_or(0))) };
    workers * Partitioner::pinned_bytes(probe, partitions) + bookkeeping
}

/// What the last phase asks for, which joins the spilled pairs.
pub(crate) fn pairing() -> Demand {
    Demand::up_to(MAX_PAIR_BYTES, FINISHING)
}

/// The most that one of so many `workers` should have to join alone, of so many `rows` in so many `pairs`.
pub(crate) fn fair_rows(rows: usize, pairs: usize, workers: usize) -> usize {
    (rows / (PARTITIONS_EACH * workers)).max(2 * rows / pairs.max(1))
}

/// The memory of a worker that joins spilled pairs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing {
    pub(crate) bytes: usize,
}

impl Pairing {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes }
    }

    /// The size of the largest table.
    pub(crate) fn table_room(self) -> usize {
        self.bytes - STREAMING_BYTES
    }

    /// Into how many parts a pair is split whose smaller side would make a table of `table_bytes`.
    pub(crate) fn fan_out(self, layouts: [&Layout; 2], table_bytes: usize) -> usize {
        let wanted = table_bytes / PARTITION_BYTES.min(PARTITION_FILL.of(self.table_room())) + 1;
        let [left, right] = layouts.map(|layout| Partitioner::max_partitions(layout, self.bytes - READING_BYTES));
        wanted.clamp(PARTITIONS_EACH, MAX_LATER_FAN_OUT).min(left).min(right)
    }

    /// How much of a list of `list_bytes` is indexed at a time, if all of it would make a table of `table_bytes`.
    pub(crate) fn block_bytes(self, list_bytes: usize, table_bytes: usize) -> usize {
        let share_of_rows = list_bytes as f64 / table_bytes as f64;
        ((self.table_room().min(MAX_BLOCK_BYTES) as f64 * share_of_rows) as usize).saturating_sub(BLOCK_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pagestore_rows::arrow::datatypes::{DataType, Field};

    use super::*;

    const MIB: usize = 1 << 20;

    fn layout_of(key: DataType) -> Arc<Layout> {
        Layout::new(vec![Arc::new(Field::new("", key, false))], 1).unwrap()
    }

    #[test]
    fn partitions_outnumber_the_threads_unless_the_build_side_is_small() {
        let layout = layout_of(DataType::Utf8);
        let plan = |threads, rows| {
            let (shares, plan) = building(Limits::new(threads, 1024 * MIB, MIN_BYTES), &layout, &layout, Some(rows));
            (shares.workers, plan.fan_out(Some(layout.estimate_bytes(rows))))
        };
        // Threads, then the workers and their partitions for a small, a middling and a large build side.
        let table = [1, 2, 8, 32, 64, 128]
            .map(|threads| (threads, [1 << 14, 1 << 23, 1 << 27].map(|rows| plan(threads, rows))));
        assert_eq!(
            table,
            [
                (1, [(1, 4), (1, 128), (1, 352)]),
                (2, [(2, 4), (2, 128), (2, 352)]),
                (8, [(8, 4), (8, 128), (8, 352)]),
                (32, [(32, 4), (32, 128), (12, 352)]),
                (64, [(64, 4), (33, 128), (16, 256)]),
                (128, [(128, 4), (32, 128), (32, 128)])
            ]
        );
    }

    #[test]
    fn every_phase_stays_within_its_shares() {
        let [narrow, wide] = [DataType::Int32, DataType::Utf8].map(layout_of);
        for (threads, spare) in (1..=128).flat_map(|threads| (0..36).map(move |bits| (threads, 1 << bits))) {
            let limits = Limits::new(threads, spare, MIN_BYTES);
            assert!(bloom_bytes(spare, &wide, Some(u64::MAX), None) <= spare);

            let (shares, plan) = building(limits, &narrow, &wide, None);
            let fan_out = plan.fan_out(Some(usize::MAX));
            assert!(Partitioner::pinned_bytes(&wide, fan_out + 1) <= shares.bytes_each, "{limits:?}");
            assert!(plan.max_partitions >= MIN_OPEN, "{limits:?}");

            let pairing = Pairing::new(limits.divide(pairing()).bytes_each);
            let open_pages = Partitioner::pinned_bytes(&wide, pairing.fan_out([&narrow, &wide], usize::MAX - 1));
            assert!(READING_BYTES + open_pages <= pairing.bytes, "{limits:?}");
            assert!(
                2 * (pairing.block_bytes(MIB, 2 * MIB) + BLOCK_BYTES) + STREAMING_BYTES <= pairing.bytes,
                "{limits:?}"
            );
        }
    }
}
