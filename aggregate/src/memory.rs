//! How a grouping divides its memory. These are pure functions of sizes.

use pagestore_rows::memory::{Demand, FINISHING, Limits, Ratio, Shares};
use pagestore_rows::row::Layout;
use pagestore_rows::store::{BLOCK_BYTES, Partitioner};

use crate::aggregate::AggregateStrategy;

/// A table of this size stays in the second-level cache.
pub(crate) const SMALL_TABLE_BYTES: usize = 768 << 10;

/// Beyond this, a table's misses in the cache and the TLB cost more than partitioning in memory.
const CACHED_TABLE_BYTES: usize = 12 << 20;

/// Beyond this, they also cost more than spilling.
const MAX_TABLE_BYTES: usize = 48 << 20;

/// A partition of this size is grouped within the second-level cache.
const PARTITION_BYTES: usize = SMALL_TABLE_BYTES;

/// What reading a partition pins.
const READING_BYTES: usize = 2 * BLOCK_BYTES;
const MIN_OPEN_BYTES: usize = 2 * BLOCK_BYTES;

/// The worst phase reads a partition into a small table that overflows into seven partitions.
pub(crate) const MIN_BYTES: usize = READING_BYTES + SMALL_TABLE_BYTES + MIN_OPEN_BYTES;

/// Of the spare budget, for tables and open pages. The rest keeps full pages in memory.
const COLLECTING: Ratio = Ratio::percent(60);

/// Of a collecting worker's share, for open pages. Many groups pass the table by, and few need only a small one.
const COLLECTING_OPEN_PAGES: Ratio = Ratio::new(3, 5);

/// Of the spare budget, what an input may take and still be sure not to spill, beside the workers' shares.
const STAYS_IN_MEMORY: Ratio = Ratio::new(1, 2);

const MAX_FAN_OUT: usize = 1024;
const FAN_OUT_FOR_UNKNOWN_INPUT: usize = 256;

/// With so many partitions for each, the workers finish at about the same time.
const PARTITIONS_EACH: usize = 4;

/// Of a finishing worker's share, for open pages. Its table seldom overflows, so that gets most.
const FINISHING_OPEN_PAGES: Ratio = Ratio::new(1, 3);
const MAX_LATER_FAN_OUT: usize = 256;

/// Added to the table for a partition, so that it also serves the next if that is a little larger.
const TABLE_SLACK: Ratio = Ratio::new(1, 4);

/// Of a small table, the rows and index that are kept beside the strings of very long rows.
pub(crate) const BESIDE_LONG_ROWS: Ratio = Ratio::new(1, 4);

/// Of an empty table, the most that one chunk of rows may take. It is checked for room as if all were new groups.
pub(crate) const CHUNK_IN_TABLE: Ratio = Ratio::new(1, 4);

/// What each worker may use while the input comes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Collecting {
    pub(crate) workers: usize,
    max_partitions: usize,
    pub(crate) max_table_bytes: usize,
}

/// Plans for about so many `rows`.
pub(crate) fn collecting(
    limits: Limits,
    layout: &Layout,
    rows: Option<u64>,
    strategy: AggregateStrategy,
) -> (Shares, Collecting) {
    // The groups may be few however many the rows are. So workers give way only to a partition for each thread.
    let needed = COLLECTING_OPEN_PAGES.whole_for(Partitioner::pinned_bytes(layout, limits.threads));
    let wanted = Partitioner::pinned_bytes(layout, MAX_FAN_OUT) + MAX_TABLE_BYTES;
    let shares = limits.divide(Demand::up_to(wanted, COLLECTING).needing(needed));

    let open_pages = COLLECTING_OPEN_PAGES.of(shares.bytes_each).min(shares.bytes_each - SMALL_TABLE_BYTES);
    let max_partitions = Partitioner::max_partitions(layout, open_pages).min(MAX_FAN_OUT);
    let stays_in_memory = rows.is_some_and(|rows| layout.estimate_bytes(rows) < STAYS_IN_MEMORY.of(limits.spare));
    let useful =
        if stays_in_memory && strategy == AggregateStrategy::Adaptive { CACHED_TABLE_BYTES } else { MAX_TABLE_BYTES };
    let max_table_bytes = useful.min(shares.bytes_each - Partitioner::pinned_bytes(layout, max_partitions));
    (shares, Collecting { workers: shares.workers, max_partitions, max_table_bytes })
}

impl Collecting {
    /// How many partitions suit workers that each have about `bytes_each` still to scatter.
    pub(crate) fn fan_out(self, bytes_each: Option<usize>) -> usize {
        let by_size = |bytes: usize| bytes.saturating_mul(self.workers) / PARTITION_BYTES;
        let wanted = bytes_each.map_or(FAN_OUT_FOR_UNKNOWN_INPUT, by_size);
        wanted.max(PARTITIONS_EACH * self.workers).min(self.max_partitions)
    }
}

/// What each worker may use to group partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finishing {
    max_partitions: usize,
    pub(crate) max_table_bytes: usize,
}

pub(crate) fn finishing(limits: Limits, layout: &Layout) -> (Shares, Finishing) {
    // A table that grows is there twice for a while.
    let shares = limits.divide(Demand::up_to(2 * MAX_TABLE_BYTES, FINISHING));
    let bytes = shares.bytes_each - READING_BYTES;
    let open_pages = FINISHING_OPEN_PAGES.of(bytes).max(MIN_OPEN_BYTES);
    let max_partitions = Partitioner::max_partitions(layout, open_pages).min(MAX_LATER_FAN_OUT);
    let max_table_bytes = (bytes - Partitioner::pinned_bytes(layout, max_partitions)).min(MAX_TABLE_BYTES);
    (shares, Finishing { max_partitions, max_table_bytes })
}

impl Finishing {
    /// The size of table that is enough for a partition whose every row would fit in one of `for_all_rows`.
    pub(crate) fn table_bytes(self, for_all_rows: usize) -> usize {
        for_all_rows.min(self.max_table_bytes).max(SMALL_TABLE_BYTES)
    }

    /// The size of table to make where one of `bytes` is enough.
    pub(crate) fn with_slack(self, bytes: usize) -> usize {
        (bytes + TABLE_SLACK.of(bytes)).min(self.max_table_bytes)
    }

    /// Into how many parts so many `bytes` of a partition are split if its table overflows.
    pub(crate) fn fan_out(self, bytes: usize) -> usize {
        (bytes / PARTITION_BYTES).max(PARTITIONS_EACH).min(self.max_partitions)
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
    fn each_thread_gets_a_partition() {
        let plan = |threads| {
            let limits = Limits::new(threads, 1024 * MIB, MIN_BYTES);
            let (_, plan) = collecting(limits, &layout_of(DataType::Utf8), None, AggregateStrategy::Adaptive);
            (threads, plan.workers, plan.fan_out(Some(1024 * MIB)), plan.max_table_bytes / MIB)
        };
        // Threads, workers, partitions, and the MiB of a table.
        assert_eq!(
            [1, 2, 8, 32, 64, 128].map(plan),
            [(1, 1, 1024, 48), (2, 2, 1024, 48), (8, 8, 727, 30), (32, 32, 172, 7), (64, 64, 79, 3), (128, 42, 128, 5)]
        );
    }

    #[test]
    fn every_phase_stays_within_its_shares() {
        for layout in [layout_of(DataType::Int32), layout_of(DataType::Utf8)] {
            for (threads, spare) in (1..=128).flat_map(|threads| (0..36).map(move |bits| (threads, 1 << bits))) {
                let limits = Limits::new(threads, spare, MIN_BYTES);
                let (shares, plan) = collecting(limits, &layout, None, AggregateStrategy::Adaptive);
                let open_pages = Partitioner::pinned_bytes(&layout, plan.fan_out(Some(usize::MAX)));
                assert!(plan.max_table_bytes >= SMALL_TABLE_BYTES, "{limits:?}");
                assert!(open_pages + plan.max_table_bytes <= shares.bytes_each, "{limits:?}");

                let (shares, plan) = finishing(limits, &layout);
                let open_pages = Partitioner::pinned_bytes(&layout, plan.fan_out(usize::MAX));
                let table = plan.with_slack(plan.table_bytes(usize::MAX));
                assert!(READING_BYTES + open_pages + table <= shares.bytes_each, "{limits:?}");
            }
        }
    }
}
