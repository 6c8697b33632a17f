//! Joins a spilled partition of one side with the same partition of the other, on one worker.

use pagestore_rows::Result;
use pagestore_rows::internal::{BLOCK_BYTES, Hasher, Partitioner, Partitions, RowList};
use pagestore_sort::internal::RowSort;

use crate::blocks::BlockJoin;
use crate::build::PARTITION_BYTES;
use crate::context::Context;
use crate::kind::Singles;
use crate::side::Sides;
use crate::table::index_bytes;
use crate::{JoinStrategy, Side};

/// What reading the probe side pins, and writing its rows that wait for another block.
const STREAMING_BYTES: usize = 3 * BLOCK_BYTES;

pub(crate) struct SpilledJoiner<'a, 'sink> {
    pub(crate) context: Context<'a>,
    /// The worker's share of the budget.
    pub(crate) bytes: usize,
    pub(crate) blocks: BlockJoin<'a, 'sink>,
}

impl SpilledJoiner<'_, '_> {
    /// `hasher` is one that has not yet been used on these rows.
    pub(crate) fn join(&mut self, pair: Sides<RowList>, hasher: Hasher) -> Result<()> {
        let smaller = smaller_side(&pair);
        if self.fits(&pair[smaller]) {
            return self.blocks.join(smaller, pair, usize::MAX, hasher, None);
        }
        match self.context.plan.join.strategy {
            JoinStrategy::Rehash => self.rehash(pair, hasher),
            JoinStrategy::NestedLoops => self.join_by_blocks(pair, hasher, None),
            JoinStrategy::MergeKeys => self.sort_and_merge(pair, hasher, None),
            JoinStrategy::MergeHashes => self.sort_and_merge(pair, hasher, Some(hasher)),
        }
    }

    fn fits(&self, rows: &RowList) -> bool {
        table_bytes(rows) <= self.bytes - STREAMING_BYTES
    }

    fn rehash(&mut self, pair: Sides<RowList>, hasher: Hasher) -> Result<()> {
        self.blocks.release_memory();
        let Context { pages, driver, .. } = self.context;
        let smaller = &pair[smaller_side(&pair)];
        let (rows_before, wanted) =
            (smaller.len(), table_bytes(smaller) / PARTITION_BYTES.min((self.bytes - STREAMING_BYTES) / 2) + 1);
        let most = pair.0.iter().map(|list| Partitioner::most_partitions(list.layout(), self.bytes - 2 * BLOCK_BYTES));
        let fan_out = most.fold(wanted.clamp(4, 256), usize::min);

        let split = |list: RowList| -> Result<Vec<RowList>> {
            let mut partitioner = Partitions::new(pages, list.layout(), fan_out).partitioner();
            list.drain(|rows| driver.check().and_then(|()| partitioner.scatter_by_hash(rows, hasher)))?;
            Ok(partitioner.finish())
        };
        let [left, right] = pair.0;
        for (left, right) in split(left)?.into_iter().zip(split(right)?) {
            let part = Sides([left, right]);
            let smaller = &part[smaller_side(&part)];
            // Most of such a part is one key, which no hash can split.
            if smaller.len() > rows_before / 4 * 3 && !self.fits(smaller) {
                self.join_by_blocks(part, hasher.next_level(), None)?;
            } else {
                self.join(part, hasher.next_level())?;
            }
        }
        Ok(())
    }

    fn sort_and_merge(&mut self, pair: Sides<RowList>, hasher: Hasher, sort_hasher: Option<Hasher>) -> Result<()> {
        self.blocks.release_memory();
        let Context { pages, plan, driver, .. } = self.context;
        let sorts =
            Sides(Side::BOTH.map(|side| RowSort::new(self.context.layout(side), plan.join.keys.len(), sort_hasher)));
        let [left, right] = pair.0;
        let sort = |side, rows| sorts[side].sort(pages, driver, self.bytes, rows);
        let sorted = Sides([sort(Side::Left, left)?, sort(Side::Right, right)?]);
        self.join_by_blocks(sorted, hasher, Some(&sorts))
    }

    fn join_by_blocks(&mut self, pair: Sides<RowList>, hasher: Hasher, sorts: Option<&Sides<RowSort>>) -> Result<()> {
        // If only one side's rows come out, they probe: each is then done with at its first match.
        let plan = self.context.plan;
        let without_output =
            Side::BOTH.into_iter().find(|&side| !plan.join.kind.has_pairs() && plan.singles[side] == Singles::None);
        let build_side = without_output.unwrap_or_else(|| smaller_side(&pair));
        let share_of_rows = pair[build_side].bytes() as f64 / table_bytes(&pair[build_side]) as f64;
        let block_bytes =
            (((self.bytes - STREAMING_BYTES).min(1 << 30) as f64 * share_of_rows) as usize).saturating_sub(BLOCK_BYTES);
        self.blocks.join(build_side, pair, block_bytes, hasher, sorts)
    }
}

fn table_bytes(rows: &RowList) -> usize {
    index_bytes([rows].into_iter()).map_or(usize::MAX, |index| rows.bytes() + index + index / 4)
}

fn smaller_side(pair: &Sides<RowList>) -> Side {
    if table_bytes(&pair[Side::Left]) < table_bytes(&pair[Side::Right]) { Side::Left } else { Side::Right }
}
