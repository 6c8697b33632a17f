//! Joins two lists by indexing one of them a block at a time. Usually one block is all of it.
//!
//! A probe row that may match a later block *waits*: in nested loops every row, and in a merge only
//! one that is not less than the block's last. Waiting rows are kept in two lists, by whether they
//! have matched yet. So outer joins need no bitmap, and all that grows can spill.

use pagestore_rows::internal::{BLOCK_BYTES, Bump, Hasher, Partitioner, Row, RowList, Rows};
use pagestore_rows::{Outlet, Result};
use pagestore_sort::internal::RowSort;

use crate::Side;
use crate::context::Context;
use crate::kind::Singles;
use crate::matcher::{Chunk, Matcher};
use crate::output::Output;
use crate::side::Sides;
use crate::table::{Table, TableMemory};

pub(crate) struct BlockJoin<'a, 'sink> {
    memory: TableMemory,
    worker: Worker<'a, 'sink>,
}

struct Worker<'a, 'sink> {
    context: Context<'a>,
    matcher: Matcher<'a>,
    output: Output<'a, 'sink>,
    hashes: Vec<u64>,
    scratch: Bump,
}

/// The probing of one block.
struct Round<'a> {
    table: &'a Table<'a>,
    build_side: Side,
    hasher: Hasher,
    is_last: bool,
    /// In a merge: the sorts, and the block's last row.
    bound: Option<(&'a Sides<RowSort>, Row<'a>)>,
    /// Rows that have not matched go to the first partition, and those that have to the second.
    waiting: Partitioner,
}

impl<'a, 'sink> BlockJoin<'a, 'sink> {
    pub(crate) fn new(context: Context<'a>, outlet: &'a mut Outlet<'sink>) -> Self {
        let (matcher, output) = (Matcher::new(context.plan), Output::new(context.plan, context.right, outlet));
        Self {
            memory: TableMemory::default(),
            worker: Worker { context, matcher, output, hashes: Vec::new(), scratch: Bump::new() },
        }
    }

    pub(crate) fn release_memory(&mut self) {
        self.memory = TableMemory::default();
    }

    /// With `sorts`, both lists are in that order and are merged. Without, blocks are hashed.
    pub(crate) fn join(
        &mut self,
        build_side: Side,
        pair: Sides<RowList>,
        block_bytes: usize,
        hasher: Hasher,
        sorts: Option<&Sides<RowSort>>,
    ) -> Result<()> {
        let Self { memory, worker } = self;
        let (context @ Context { pages, driver, .. }, probe_side) = (worker.context, build_side.other());
        let (mut build, mut upcoming) = pair.split(build_side);
        let mut waiting = vec![upcoming.sibling(), upcoming.sibling()];
        while !build.is_empty() && (!upcoming.is_empty() || waiting.iter().any(|list| !list.is_empty())) {
            let (block, layout) = (build.pin_front(block_bytes)?, context.layout(build_side));
            let table = match sorts {
                Some(sorts) => memory.sorted(pages, layout, block, (&sorts[build_side], &sorts[probe_side]))?,
                None => memory.hashed((pages, driver, 1), layout, vec![block], hasher)?,
            };
            let last_row = table.rows.all_pages().last().and_then(|(_, rows)| rows.iter().last());
            let next_waiting = Partitioner::new(vec![upcoming.sibling(), upcoming.sibling()]);
            let (is_last, bound) = (build.is_empty(), sorts.zip(last_row));
            let mut round = Round { table: &table, build_side, hasher, is_last, bound, waiting: next_waiting };

            let mut is_past_block = false;
            for (list, has_matched) in waiting.into_iter().zip([false, true]) {
                list.drain(|rows| worker.probe(&mut round, rows, has_matched).map(|is_past| is_past_block |= is_past))?;
            }
            while !upcoming.is_empty() && !is_past_block {
                upcoming.read_ahead()?;
                for rows in upcoming.pin_front(BLOCK_BYTES)?.pages() {
                    is_past_block = worker.probe(&mut round, rows, false)?;
                }
            }
            waiting = round.waiting.finish();
            memory.drain(|rows, is_marked| worker.output.singles(build_side, rows, |row| Some(is_marked(row))))?;
        }
        self.write_unmatched(build_side, build)?;
        self.write_unmatched(probe_side, upcoming)
    }

    /// For rows that are known to match nothing. They are not even read unless the join wants them.
    pub(crate) fn write_unmatched(&mut self, side: Side, rows: RowList) -> Result<()> {
        let Worker { context, output, .. } = &mut self.worker;
        if context.plan.singles[side].include(false) {
            rows.drain(|rows| output.singles(side, rows, |_| Some(false)))
        } else {
            Ok(())
        }
    }
}

impl Worker<'_, '_> {
    /// Returns whether the rows, in a merge, reach past the block.
    fn probe(&mut self, round: &mut Round<'_>, rows: Rows<'_>, has_matched: bool) -> Result<bool> {
        let Round { table, build_side, hasher, is_last, bound, .. } = *round;
        let (plan, side) = (self.context.plan, build_side.other());
        self.context.driver.check()?;
        if bound.is_none() {
            hasher.hash(rows, &mut self.hashes);
        }
        let matches = self.matcher.probe(
            table,
            build_side,
            Chunk { rows, hashes: &self.hashes, staged: None },
            &mut self.output,
        )?;

        let against_block =
            |row: usize| bound.map(|(sorts, last)| sorts[side].compare(rows.get(row), &sorts[build_side], last));
        let waits = |row: usize| !is_last && against_block(row).is_none_or(|order| order.is_ge());
        if !has_matched {
            self.output.singles(side, rows, |row| (matches[row] || !waits(row)).then_some(matches[row]))?;
        }
        if !is_last {
            let needs_every_match = plan.join.kind.has_pairs() || plan.singles[build_side] != Singles::None;
            let waiting: Vec<u32> = (0..rows.len())
                .filter(|&row| waits(row) && (needs_every_match || !matches[row]))
                .map(|row| row as u32)
                .collect();
            let lists: Vec<u16> = waiting.iter().map(|&row| (has_matched || matches[row as usize]).into()).collect();
            self.scratch.reset();
            round.waiting.scatter(rows.select(&waiting, &self.scratch), &lists)?;
        }
        Ok(against_block(rows.len() - 1).is_some_and(|order| order.is_gt()))
    }
}
