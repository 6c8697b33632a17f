//! How a grouping divides its memory. These are pure functions of sizes.

use pagestore_rows::memory::{Demand, FINISHING, Limits, Ratio, Shares};
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::row::Layout;
use pagestore_rows::store::{BLOCK_BYTES, Partitioner};

/// A table of this size stays in the second-level cache.
pub(crate) const SMALL_TABLE_BYTES: usize = 768 << 10;

/// Beyond this, a table's misses in the cache and the TLB cost more than partitioning.
const MAX_TABLE_BYTES: usize = 96 << 20;

/// A partition of this size is grouped within the second-level cache.
const PARTITION_BYTES: usize = SMALL_TABLE_BYTES;

/// What reading a partition pins.
const READING_BYTES: usize = 2 * BLOCK_BYTES;

/// What filling one list pins, as for the rows that wait or the misfits.
const APPENDING_BYTES: usize = 4 * PAGE_SIZE;
const MIN_OPEN_BYTES: usize = 12 * PAGE_SIZE;

/// Beside its table and its partitions, a collecting worker fills two lists, and reads one a block at a time.
const COLLECTING_LISTS_BYTES: usize = 2 * APPENDING_BYTES + BLOCK_BYTES;

/// The worst phase reads a partition into a small table that overflows into five partitions and one list.
const MIN_BYTES: usize = READING_BYTES + SMALL_TABLE_BYTES + MIN_OPEN_BYTES + APPENDING_BYTES;

/// For quantiles: the scratch of a small partition, or else the key and the overflow of one large group.
const MIN_SELECTING_BYTES: usize = 4 * BLOCK_BYTES;

/// Of what is left for a table, for the array of dense keys. An entry is a tenth of a group, and many stay empty.
const DENSE_KEYS: Ratio = Ratio::new(1, 7);
const MAX_DENSE_BYTES: usize = 8 << 20;

/// Of the spare budget, for tables and open pages. The rest keeps full pages in memory.
const COLLECTING: Ratio = Ratio::percent(60);

/// Of a collecting worker's share, for open pages. Many groups pass the table by, and few need only a small one.
const COLLECTING_OPEN_PAGES: Ratio = Ratio::new(3, 5);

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

/// What one worker needs, with quantiles of so many arguments.
pub(crate) fn min_bytes(quantile_arguments: usize) -> usize {
    MIN_BYTES + selecting_bytes(quantile_arguments)
}

fn selecting_bytes(quantile_arguments: usize) -> usize {
    if quantile_arguments == 0 { 0 } else { MIN_SELECTING_BYTES + quantile_arguments * PAGE_SIZE }
}

/// What each worker may use while the input comes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Collecting {
    pub(crate) workers: usize,
    open_bytes: usize,
    pub(crate) dense_bytes: usize,
    pub(crate) max_table_bytes: usize,
}

/// Plans for partitions of `layout`, or of a narrower one.
pub(crate) fn collecting(limits: Limits, layout: &Layout) -> (Shares, Collecting) {
    // The groups may be few however many the rows are. So workers give way only to a partition for each thread.
    let needed =
        COLLECTING_LISTS_BYTES + COLLECTING_OPEN_PAGES.whole_for(Partitioner::pinned_bytes(layout, limits.threads));
    let max_open_bytes = Partitioner::pinned_bytes(layout, MAX_FAN_OUT);
    let wanted = COLLECTING_LISTS_BYTES + max_open_bytes + MAX_DENSE_BYTES + MAX_TABLE_BYTES;
    let shares = limits.divide(Demand::up_to(wanted, COLLECTING).needing(needed));

    let bytes = shares.bytes_each - COLLECTING_LISTS_BYTES;
    let open_bytes =
        COLLECTING_OPEN_PAGES.of(bytes).min(bytes - DENSE_KEYS.rest().whole_for(SMALL_TABLE_BYTES)).min(max_open_bytes);
    let dense_bytes = DENSE_KEYS.of(bytes - open_bytes).min(MAX_DENSE_BYTES);
    let max_table_bytes = (bytes - open_bytes - dense_bytes).min(MAX_TABLE_BYTES);
    (shares, Collecting { workers: shares.workers, open_bytes, dense_bytes, max_table_bytes })
}

impl Collecting {
    /// How many partitions of `layout` suit workers that each have about `bytes_each` still to scatter.
    pub(crate) fn fan_out(self, layout: &Layout, bytes_each: Option<usize>) -> usize {
        let by_size = |bytes: usize| bytes.saturating_mul(self.workers) / PARTITION_BYTES;
        let wanted = bytes_each.map_or(FAN_OUT_FOR_UNKNOWN_INPUT, by_size).max(PARTITIONS_EACH * self.workers);
        wanted.min(Partitioner::max_partitions(layout, self.open_bytes)).min(MAX_FAN_OUT)
    }
}

/// What each worker may use to group partitions.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finishing {
    open_bytes: usize,
    pub(crate) max_table_bytes: usize,
    /// Beside such a table, for selecting quantiles.
    max_scratch_bytes: usize,
    /// Beside a small table, for the values of one group.
    pub(crate) one_group_bytes: usize,
}

/// Plans for partitions of `layout` or of a narrower one, and for quantiles of so many arguments.
pub(crate) fn finishing(limits: Limits, layout: &Layout, quantile_arguments: usize) -> (Shares, Finishing) {
    // A table that grows is there twice for a while.
    let shares = limits.divide(Demand::up_to(2 * MAX_TABLE_BYTES, FINISHING));
    let selecting = selecting_bytes(quantile_arguments);
    let bytes = shares.bytes_each - READING_BYTES - APPENDING_BYTES - selecting;
    let open_bytes =
        FINISHING_OPEN_PAGES.of(bytes).clamp(MIN_OPEN_BYTES, Partitioner::pinned_bytes(layout, MAX_LATER_FAN_OUT));
    // A partition that is selected in memory opens no pages, so its scratch has their place.
    let finishing = Finishing {
        open_bytes,
        max_table_bytes: (bytes - open_bytes).min(MAX_TABLE_BYTES),
        max_scratch_bytes: open_bytes + selecting,
        one_group_bytes: shares.bytes_each - READING_BYTES - TABLE_SLACK.of(SMALL_TABLE_BYTES) - SMALL_TABLE_BYTES,
    };
    (shares, finishing)
}

impl Finishing {
    /// The size of table that is enough for a partition whose every row would fit in one of `for_all_rows`.
    pub(crate) fn table_bytes(self, for_all_rows: usize) -> usize {
        for_all_rows.min(self.max_table_bytes).max(SMALL_TABLE_BYTES)
    }

    /// The size of table or scratch to make where one of `bytes` is enough.
    pub(crate) fn with_slack(self, bytes: usize) -> usize {
        (bytes + TABLE_SLACK.of(bytes)).min(self.max_table_bytes.max(bytes))
    }

    /// Whether a table and a scratch of these sizes can be had, with their slack.
    pub(crate) fn can_select(self, table_bytes: usize, scratch_bytes: usize) -> bool {
        table_bytes + TABLE_SLACK.of(table_bytes) <= self.max_table_bytes
            && self.with_slack(scratch_bytes) <= self.max_scratch_bytes
    }

    /// Into how many parts so many `bytes` of a partition are split if its table overflows.
    pub(crate) fn fan_out(self, layout: &Layout, bytes: usize) -> usize {
        (bytes / PARTITION_BYTES).max(PARTITIONS_EACH).min(Partitioner::max_partitions(layout, self.open_bytes))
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
            let layout = layout_of(DataType::Utf8);
            let (_, plan) = collecting(limits, &layout);
            (threads, plan.workers, plan.fan_out(&layout, Some(1024 * MIB)), plan.max_table_bytes / MIB)
        };
        // Threads, workers, partitions, and the MiB of a table.
        assert_eq!(
            [1, 2, 8, 32, 64, 128].map(plan),
            [(1, 1, 1024, 96), (2, 2, 1024, 96), (8, 8, 715, 25), (32, 32, 162, 6), (64, 64, 72, 2), (128, 39, 130, 4)]
        );
    }

    #[test]
    fn every_phase_stays_within_its_shares() {
        for layout in [layout_of(DataType::Int32), layout_of(DataType::Utf8)] {
            for (threads, spare) in (1..=128).flat_map(|threads| (0..36).map(move |bits| (threads, 1 << bits))) {
                let limits = Limits::new(threads, spare, MIN_BYTES);
                let (shares, plan) = collecting(limits, &layout);
                let open_pages = Partitioner::pinned_bytes(&layout, plan.fan_out(&layout, Some(usize::MAX)));
                assert!(plan.max_table_bytes >= SMALL_TABLE_BYTES, "{limits:?}");
                assert!(
                    COLLECTING_LISTS_BYTES + open_pages + plan.dense_bytes + plan.max_table_bytes <= shares.bytes_each,
                    "{limits:?}"
                );

                let (shares, plan) = finishing(limits, &layout, 0);
                let open_pages = Partitioner::pinned_bytes(&layout, plan.fan_out(&layout, usize::MAX));
                let table = plan.with_slack(plan.table_bytes(usize::MAX));
                assert!(READING_BYTES + APPENDING_BYTES + open_pages + table <= shares.bytes_each, "{limits:?}");
            }
        }
    }
}
