//! Joins two lists by indexing one of them a block at a time. One loop serves three textbook joins:
//!
//! | join | blocks | a block is indexed by | a probe row *waits* for the next block |
//! |---|---|---|---|
//! | hash | one | hashing | never |
//! | block nested loops | several | hashing | always |
//! | merge | several, in order | its order | if it is not less than the block's last row |
//!
//! Waiting rows are kept in two lists, by whether they have matched yet. So outer joins need no bitmap, and all that
//! grows can spill.

use std::cmp::Ordering;

use pagestore_rows::hash::Hasher;
use pagestore_rows::row::{Bump, Row, RowId, Rows};
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, RowList};
use pagestore_rows::{Outlet, Result};
use pagestore_sort::RowSort;

use crate::build::{Index, Table, TableMemory};
use crate::context::Context;
use crate::kind::Unpaired;
use crate::probe::{Matcher, Meeting, Output, Pair, Probes, RowLookups};
use crate::side::{Side, Sides};

/// How a probe row finds its key in a block.
#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    Hash(Hasher),
    /// Both lists are in the order of their sorts.
    Merge(&'a Sides<RowSort>),
}

pub(super) struct BlockJoin<'a, 'sink> {
    memory: TableMemory,
    /// One for each worker. They share the probing of a hashed block.
    probers: Vec<Prober<'a, 'sink>>,
}

struct Prober<'a, 'sink> {
    context: Context<'a>,
    matcher: Matcher<'a>,
    output: Output<'a, 'sink>,
    lookups: RowLookups,
    hashes: Vec<u64>,
    firsts: Vec<RowId>,
    scratch: Bump,
}

/// One block of the build side, indexed.
#[derive(Clone, Copy)]
struct Block<'a> {
    table: &'a Table<'a>,
    side: Side,
    method: Method<'a>,
    last_row: Rows<'a>,
    is_last: bool,
}

impl<'a, 'sink> BlockJoin<'a, 'sink> {
    pub(super) fn new(context: Context<'a>, outlets: &'a mut [Outlet<'sink>]) -> Self {
        let prober = |outlet| Prober {
            context,
            matcher: Matcher::new(context),
            output: Output::new(context, outlet),
            lookups: RowLookups::default(),
            hashes: Vec::new(),
            firsts: Vec::new(),
            scratch: Bump::new(),
        };
        Self { memory: TableMemory::default(), probers: outlets.iter_mut().map(prober).collect() }
    }

    pub(super) fn release_memory(&mut self) {
        self.memory = TableMemory::default();
    }

    /// Indexes `side` in blocks of about `block_bytes`, and probes them with the other side.
    pub(super) fn join(&mut self, side: Side, pair: Pair, block_bytes: usize, method: Method<'_>) -> Result<()> {
        let Self { memory, probers } = self;
        let context @ Context { pages, driver, .. } = probers[0].context;
        let layout = context.layout_of(side, &pair.rows[side]);
        let ((mut build, mut unread), mut matched) = (pair.rows.split(side), pair.matched[side]);
        let mut waiting = vec![unread.sibling(), unread.sibling()];
        while !build.is_empty() && (!unread.is_empty() || waiting.iter().any(|list| !list.is_empty())) {
            // Index the next block.
            let rows = build.pin_front(block_bytes)?;
            let table = match method {
                Method::Hash(hasher) => memory.index((pages, driver, 1), layout, vec![rows], Index::Hashed(hasher))?,
                Method::Merge(sorts) => memory.sorted(pages, layout, rows, (&sorts[side], &sorts[side.other()]))?,
            };
            table.mark_first(0..table.rows.id_limit(), matched);
            matched = matched.saturating_sub(table.rows.len());
            let last_row = table.rows.all_pages().last().map(|(_, rows)| rows.slice(rows.len() - 1..rows.len()));
            let last_row = last_row.expect("a block has a row");
            let block = Block { table: &table, side, method, last_row, is_last: build.is_empty() };

            waiting = match (method, &mut probers[..]) {
                (Method::Hash(_), all @ [_, _, ..]) => probe_together(all, block, waiting, unread.take())?,
                (_, all) => all[0].probe_block(block, waiting, &mut unread)?,
            };

            // The block's rows have now met every row that could match them.
            memory.drain(|rows, is_marked| {
                probers[0].output.unpaired(side, Probes::Rows(rows), |row| Some(is_marked(row)))
            })?;
        }
        // One side has run out, so what is left of the other matches nothing more.
        probers[0].write_rest(side, build, matched)?;
        probers[0].write_rest(side.other(), unread, 0)
    }
}

/// Like [`Prober::probe_block`], for a hashed block, which all rows must meet.
fn probe_together(
    probers: &mut [Prober<'_, '_>],
    block: Block<'_>,
    waiting: Vec<RowList>,
    unread: RowList,
) -> Result<Vec<RowList>> {
    let driver = probers[0].context.driver;
    let mut still_waiting = vec![unread.sibling(), unread.sibling()];
    let own_ends = || Partitioner::new(vec![unread.sibling(), unread.sibling()]);
    let mut workers: Vec<_> = probers.iter_mut().map(|prober| (prober, own_ends())).collect();
    let lists = waiting.into_iter().zip([false, true]).chain([(unread, false)]);
    let tasks = lists.flat_map(|(list, has_matched)| list.into_blocks().map(move |rows| (rows, has_matched)));
    driver.share(&mut workers, tasks, |(prober, waiting), (rows, has_matched)| {
        rows?.pages().try_for_each(|rows| prober.probe(block, rows, has_matched, waiting))
    })?;
    for (_, own) in workers {
        still_waiting.iter_mut().zip(own.finish()).for_each(|(all, own)| all.append(own));
    }
    Ok(still_waiting)
}

impl Block<'_> {
    /// In a merge, how a probe row compares with the block's last row.
    fn compare(&self, row: Row<'_>) -> Option<Ordering> {
        let Method::Merge(sorts) = self.method else { return None };
        Some(sorts[self.side.other()].compare(row, &sorts[self.side], self.last_row.get(0)))
    }

    /// Whether a later block may have a match for a probe row.
    fn leaves_open(&self, row: Row<'_>) -> bool {
        !self.is_last && self.compare(row).is_none_or(Ordering::is_ge)
    }

    /// Whether the probe rows after these cannot match in this block.
    fn ends_before(&self, rows: Rows<'_>) -> bool {
        self.compare(rows.get(rows.len() - 1)).is_some_and(Ordering::is_gt)
    }
}

impl Prober<'_, '_> {
    /// Probes with the `waiting` rows, and then with as many `unread` ones as may match. Returns those that wait now:
    /// first the rows without a match so far, and then those with one.
    fn probe_block(&mut self, block: Block<'_>, waiting: Vec<RowList>, unread: &mut RowList) -> Result<Vec<RowList>> {
        let mut still_waiting = Partitioner::new(vec![unread.sibling(), unread.sibling()]);
        let mut is_past_block = false;
        for (list, has_matched) in waiting.into_iter().zip([false, true]) {
            list.drain(|rows| {
                is_past_block |= block.ends_before(rows);
                self.probe(block, rows, has_matched, &mut still_waiting)
            })?;
        }
        while !unread.is_empty() && !is_past_block {
            unread.read_ahead()?;
            for rows in unread.pin_front(BLOCK_BYTES)?.pages() {
                is_past_block = block.ends_before(rows);
                self.probe(block, rows, false, &mut still_waiting)?;
            }
        }
        Ok(still_waiting.finish())
    }

    /// `has_matched` says whether the `rows` have matched in an earlier block.
    fn probe(&mut self, block: Block<'_>, rows: Rows<'_>, has_matched: bool, waiting: &mut Partitioner) -> Result<()> {
        let Context { plan, driver, .. } = self.context;
        driver.check()?;
        // Write the pairs.
        if let Method::Hash(hasher) = block.method {
            hasher.hash(rows, &mut self.hashes);
        }
        self.firsts.clear();
        self.lookups.find(block.table, rows, &self.hashes, &mut self.firsts);
        let meeting =
            Meeting { table: block.table, build_side: block.side, probes: Probes::Rows(rows), firsts: &self.firsts };
        let matches = self.matcher.pair(meeting, &mut self.output)?;

        // A row is decided by its first match, or when no later block can have one.
        let is_open = |row: usize| block.leaves_open(rows.get(row));
        if !has_matched {
            let outcome = |row: usize| (matches[row] || !is_open(row)).then_some(matches[row]);
            self.output.unpaired(block.side.other(), meeting.probes, outcome)?;
        }
        if block.is_last {
            return Ok(());
        }
        // A row that has matched waits only if its further matches make pairs, or decide rows of the build side.
        let needs_every_match = plan.join.kind.has_pairs() || plan.unpaired[block.side] != Unpaired::None;
        let waits = |&row: &u32| is_open(row as usize) && (needs_every_match || !matches[row as usize]);
        let chosen: Vec<u32> = (0..rows.len() as u32).filter(waits).collect();
        let lists: Vec<u16> = chosen.iter().map(|&row| (has_matched || matches[row as usize]).into()).collect();
        self.scratch.reset();
        waiting.scatter(rows.select(&chosen, &self.scratch), &lists)
    }

    /// For rows of which only the first `matched` have a match. They are not even read unless the join wants them.
    fn write_rest(&mut self, side: Side, rows: RowList, mut matched: usize) -> Result<()> {
        let unpaired = self.context.plan.unpaired[side];
        if !(unpaired.include(false) || matched > 0 && unpaired.include(true)) {
            return Ok(());
        }
        rows.drain(|rows| {
            self.output.unpaired(side, Probes::Rows(rows), |row| Some(row < matched))?;
            matched = matched.saturating_sub(rows.len());
            Ok(())
        })
    }
}
