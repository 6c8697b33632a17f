//! Joins a spilled partition of one side with the same partition of the other, on one worker or on several.

mod blocks;

use blocks::{BlockJoin, Method};
use pagestore_rows::hash::{Hasher, partition_of};
use pagestore_rows::memory::Ratio;
use pagestore_rows::store::{Partitions, RowList};
use pagestore_rows::{Outlet, Result};
use pagestore_sort::RowSort;

use crate::build::{Marked, index_bytes};
use crate::context::Context;
use crate::join::JoinStrategy;
use crate::kind::Unpaired;
use crate::memory::{INDEX_SLACK, Pairing};
use crate::probe::Pair;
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
    pub(crate) fn join(&mut self, pair: Pair, hasher: Hasher) -> Result<()> {
        let side = side_to_index(&pair);
        if self.fits(&pair.rows[side]) {
            return self.blocks.join(side, pair, usize::MAX, Method::Hash(hasher));
        }
        match self.context.plan.join.strategy {
            JoinStrategy::NestedLoops => self.join_by_blocks(pair, Method::Hash(hasher)),
            // Sorting would lose which rows have matched.
            JoinStrategy::MergeKeys if pair.marked_side().is_none() => self.sort_and_merge(pair, None),
            JoinStrategy::MergeHashes if pair.marked_side().is_none() => self.sort_and_merge(pair, Some(hasher)),
            _ => self.rehash(pair, hasher),
        }
    }

    fn fits(&self, rows: &RowList) -> bool {
        table_bytes(rows) <= self.memory.table_room()
    }

    fn rehash(&mut self, pair: Pair, hasher: Hasher) -> Result<()> {
        self.blocks.release_memory();
        let indexed = &pair.rows[side_to_index(&pair)];
        let rows_before = indexed.len();
        let fan_out = self.memory.fan_out(Side::BOTH.map(|side| &**pair.rows[side].layout()), table_bytes(indexed));

        let ([left, right], [left_matched, right_matched]) = (pair.rows.0, pair.matched.0);
        let lefts = self.split(left, left_matched, fan_out, hasher)?;
        for (left, right) in lefts.into_iter().zip(self.split(right, right_matched, fan_out, hasher)?) {
            let part = Pair { rows: Sides([left.rows, right.rows]), matched: Sides([left.matched, right.matched]) };
            let indexed = &part.rows[side_to_index(&part)];
            if indexed.len() > UNSPLITTABLE.of(rows_before) && !self.fits(indexed) {
                self.join_by_blocks(part, Method::Hash(hasher.next_level()))?;
            } else {
                self.join(part, hasher.next_level())?;
            }
        }
        Ok(())
    }

    /// Rows keep their order, so the `matched` ones are at the front of each part too.
    fn split(&self, list: RowList, mut matched: usize, fan_out: usize, hasher: Hasher) -> Result<Vec<Marked>> {
        let Context { pages, driver, .. } = self.context;
        let mut partitioner = Partitions::new(pages, list.layout(), fan_out).partitioner();
        let (mut counts, mut hashes) = (vec![0; fan_out], Vec::new());
        list.drain(|rows| {
            driver.check()?;
            if matched > 0 {
                hasher.hash(rows, &mut hashes);
                hashes.iter().take(matched).for_each(|&hash| counts[partition_of(hash, fan_out)] += 1);
                matched = matched.saturating_sub(rows.len());
            }
            partitioner.scatter_by_hash(rows, hasher)
        })?;
        Ok(partitioner.finish().into_iter().zip(counts).map(|(rows, matched)| Marked { rows, matched }).collect())
    }

    fn sort_and_merge(&mut self, pair: Pair, hasher: Option<Hasher>) -> Result<()> {
        self.blocks.release_memory();
        let Context { pages, driver, .. } = self.context;
        let sorts = Sides(Side::BOTH.map(|side| RowSort::by_key(pair.rows[side].layout(), hasher)));
        let [left, right] = pair.rows.0;
        let sort = |side, rows| sorts[side].sort(pages, driver, self.memory.bytes, rows);
        let rows = Sides([sort(Side::Left, left)?, sort(Side::Right, right)?]);
        self.join_by_blocks(Pair { rows, matched: Sides::default() }, Method::Merge(&sorts))
    }

    fn join_by_blocks(&mut self, pair: Pair, method: Method<'_>) -> Result<()> {
        // If only one side's rows come out, they probe: each is then done with at its first match.
        let plan = self.context.plan;
        let without_output =
            Side::BOTH.into_iter().find(|&side| !plan.join.kind.has_pairs() && plan.unpaired[side] == Unpaired::None);
        let build_side = pair.marked_side().or(without_output).unwrap_or_else(|| side_to_index(&pair));
        let block_bytes = self.memory.block_bytes(pair.rows[build_side].bytes(), table_bytes(&pair.rows[build_side]));
        self.blocks.join(build_side, pair, block_bytes, method)
    }
}

fn table_bytes(rows: &RowList) -> usize {
    index_bytes([rows].into_iter()).map_or(usize::MAX, |index| rows.bytes() + index + INDEX_SLACK.of(index))
}

fn side_to_index(pair: &Pair) -> Side {
    let [left, right] = pair.rows.0.each_ref().map(table_bytes);
    pair.marked_side().unwrap_or(if left < right { Side::Left } else { Side::Right })
}
