//! Joins a spilled partition of one side with the same partition of the other, on one worker or on several.

mod blocks;

use blocks::{BlockJoin, Method};
use pagestore_rows::hash::Hasher;
use pagestore_rows::memory::Ratio;
use pagestore_rows::store::{Partitions, RowList};
use pagestore_rows::{Outlet, Result};
use pagestore_sort::RowSort;

use crate::build::index_bytes;
use crate::context::Context;
use crate::join::JoinStrategy;
use crate::kind::Unpaired;
use crate::memory::{INDEX_SLACK, Pairing};
use crate::side::{Side, Sides};

/// If one part gets more than this of a partition's rows, most of them have one key, which no hash can split.
const UNSPLITTABLE: Ratio = Ratio::new(3, 4);

pub(crate) struct PairJoiner<'a, 'sink> {
    context: Context<'a>,
    memory: Pairing,
    blocks: BlockJoin<'a, 'sink>,
}

impl<'a, 'sink> PairJoiner<'a, 'sink> {
    pub(crate) fn new(context: Context<'a>, memory: Pairing, outlets: &'a mut [Outlet<'sink>]) -> Self {
        Self { context, memory, blocks: BlockJoin::new(context, outlets) }
    }

    /// `hasher` is one that has not yet been used on these rows.
    pub(crate) fn join(&mut self, pair: Sides<RowList>, hasher: Hasher) -> Result<()> {
        let smaller = smaller_side(&pair);
        if self.fits(&pair[smaller]) {
            return self.blocks.join(smaller, pair, usize::MAX, Method::Hash(hasher));
        }
        match self.context.plan.join.strategy {
            JoinStrategy::Rehash => self.rehash(pair, hasher),
            JoinStrategy::NestedLoops => self.join_by_blocks(pair, Method::Hash(hasher)),
            JoinStrategy::MergeKeys => self.sort_and_merge(pair, None),
            JoinStrategy::MergeHashes => self.sort_and_merge(pair, Some(hasher)),
        }
    }

    fn fits(&self, rows: &RowList) -> bool {
        table_bytes(rows) <= self.memory.table_room()
    }

    fn rehash(&mut self, pair: Sides<RowList>, hasher: Hasher) -> Result<()> {
        self.blocks.release_memory();
        let Context { pages, driver, .. } = self.context;
        let smaller = &pair[smaller_side(&pair)];
        let rows_before = smaller.len();
        let fan_out = self.memory.fan_out(Side::BOTH.map(|side| &**pair[side].layout()), table_bytes(smaller));

        let split = |list: RowList| -> Result<Vec<RowList>> {
            let mut partitioner = Partitions::new(pages, list.layout(), fan_out).partitioner();
            list.drain(|rows| driver.check().and_then(|()| partitioner.scatter_by_hash(rows, hasher)))?;
            Ok(partitioner.finish())
        };
        let [left, right] = pair.0;
        for (left, right) in split(left)?.into_iter().zip(split(right)?) {
            let part = Sides([left, right]);
            let smaller = &part[smaller_side(&part)];
            if smaller.len() > UNSPLITTABLE.of(rows_before) && !self.fits(smaller) {
                self.join_by_blocks(part, Method::Hash(hasher.next_level()))?;
            } else {
                self.join(part, hasher.next_level())?;
            }
        }
        Ok(())
    }

    fn sort_and_merge(&mut self, pair: Sides<RowList>, hasher: Option<Hasher>) -> Result<()> {
        self.blocks.release_memory();
        let Context { pages, driver, .. } = self.context;
        let sorts = Sides(Side::BOTH.map(|side| RowSort::by_key(pair[side].layout(), hasher)));
        let [left, right] = pair.0;
        let sort = |side, rows| sorts[side].sort(pages, driver, self.memory.bytes, rows);
        let sorted = Sides([sort(Side::Left, left)?, sort(Side::Right, right)?]);
        self.join_by_blocks(sorted, Method::Merge(&sorts))
    }

    fn join_by_blocks(&mut self, pair: Sides<RowList>, method: Method<'_>) -> Result<()> {
        // If only one side's rows come out, they probe: each is then done with at its first match.
        let plan = self.context.plan;
        let without_output =
            Side::BOTH.into_iter().find(|&side| !plan.join.kind.has_pairs() && plan.unpaired[side] == Unpaired::None);
        let build_side = without_output.unwrap_or_else(|| smaller_side(&pair));
        let block_bytes = self.memory.block_bytes(pair[build_side].bytes(), table_bytes(&pair[build_side]));
        self.blocks.join(build_side, pair, block_bytes, method)
    }
}

fn table_bytes(rows: &RowList) -> usize {
    index_bytes([rows].into_iter()).map_or(usize::MAX, |index| rows.bytes() + index + INDEX_SLACK.of(index))
}

fn smaller_side(pair: &Sides<RowList>) -> Side {
    if table_bytes(&pair[Side::Left]) < table_bytes(&pair[Side::Right]) { Side::Left } else { Side::Right }
}
