//! Which of the build side's partitions stay in memory while the probe side is read.
//!
//! When the job's share changes, the table's rows go back to their lists, and the choice is made again. A partition
//! that has ever been given up has spilled probe rows, and meets those in the end, wherever it is by then.

use std::sync::Arc;

use pagestore_rows::memory::Planner;
use pagestore_rows::row::{Layout, RowDirectory, RowId};
use pagestore_rows::store::{Partitioner, PinnedRows, RowList, keep_what_fits};
use pagestore_rows::{Offsets, Result};
use self_cell::{MutBorrow, self_cell};

use crate::build::{Bloom, Built, Index, Marked, SharedColumns, Table, TableMemory, dense_bytes, index_bytes};
use crate::context::Context;
use crate::join::Technique;
use crate::memory;

/// The build side between two tables.
pub(super) struct Waiting {
    built: Built,
    /// For each partition, how many rows at its front have matched.
    matched: Vec<usize>,
    were_given_up: Vec<bool>,
}

pub(crate) struct Residents {
    /// Without the partitions that have moved into the table.
    rest: Waiting,
    pub(super) is_kept: Vec<bool>,
    pub(super) workers: usize,
    /// For how many of the others a worker may have open pages.
    pub(super) max_open: usize,
    table: OwnedTable,
}

struct TableOwner {
    memory: MutBorrow<TableMemory>,
    layout: Arc<Layout>,
}

self_cell!(
    struct OwnedTable {
        owner: TableOwner,
        #[covariant]
        dependent: Table,
    }
);

struct Choice {
    is_kept: Vec<bool>,
    workers: usize,
    max_open: usize,
    index: Index,
}

impl Waiting {
    pub(super) fn new(built: Built) -> Self {
        let count = built.partitions.len();
        Self { built, matched: vec![0; count], were_given_up: vec![false; count] }
    }

    /// Takes the phase's grant, and indexes the partitions that fit in it. About so many probe `rows` are to come.
    pub(super) fn settle(
        mut self,
        context: Context<'_>,
        planner: &mut Planner,
        threads: usize,
        rows: Option<u64>,
    ) -> Result<Residents> {
        self.built.bloom.take_if(|bloom| !memory::can_keep_bloom(context.pages.budget(), bloom.bytes()));
        let build_rows: usize = self.built.partitions.iter().map(RowList::len).sum();
        let is_probed_often = rows.is_none_or(|rows| rows / 2 >= build_rows as u64);
        let Choice { is_kept, workers, max_open, index } = choose(context, planner, threads, &self.built, rows)?;
        self.were_given_up.iter_mut().zip(&is_kept).for_each(|(was, is_kept)| *was |= !is_kept);

        let Context { pages, plan, driver, .. } = context;
        let side = self.built.side;
        let pinned = self.pin(context, &is_kept, workers)?;
        let page_counts: Vec<_> = pinned.iter().map(|rows| rows.pages().len()).collect();
        let layout = context.layout_of(side, &self.built.null_keys).clone();
        let owner = TableOwner { memory: MutBorrow::new(TableMemory::default()), layout };
        let table = OwnedTable::try_new(owner, |TableOwner { memory, layout }| -> Result<_> {
            let mut table = memory.borrow_mut().index((pages, driver, workers), layout, pinned, index)?;
            let mut first_id = 0;
            for (page_count, &matched) in page_counts.into_iter().zip(&self.matched) {
                let ids = first_id..first_id + (page_count * RowDirectory::ids_per_page(layout)) as RowId;
                first_id = ids.end;
                table.mark_first(ids, matched);
            }
            let is_whole_and_wide = !is_kept.contains(&false) && context.packing(side).is_none();
            if is_whole_and_wide && is_probed_often && plan.uses(Technique::SharedColumns) {
                table.columns = SharedColumns::new(context, side, &table.rows, workers)?;
            }
            Ok(table)
        })?;
        Ok(Residents { rest: self, is_kept, workers, max_open, table })
    }

    /// The rows of each partition, which are none unless it `is_kept`.
    fn pin(&mut self, context: Context<'_>, is_kept: &[bool], workers: usize) -> Result<Vec<PinnedRows>> {
        let lists = self.built.partitions.iter_mut().zip(is_kept);
        let mut kept: Vec<_> =
            lists.map(|(list, &is_kept)| if is_kept { list.take() } else { list.sibling() }).collect();
        // All are declared needed before any is read, so that reading one does not evict another.
        kept.iter_mut().try_for_each(|list| list.prefetch(usize::MAX))?;
        let mut pinned: Vec<_> = kept.iter().map(|_| None).collect();
        context.driver.share(0..workers.min(kept.len()), kept.into_iter().zip(&mut pinned), |_, (list, rows)| {
            list.pin().map(|own| *rows = Some(own))
        })?;
        Ok(pinned.into_iter().flatten().collect())
    }

    /// Takes the partitions out, with those of the `table` for which `comes_back` holds.
    fn take_partitions(&mut self, table: TableMemory, comes_back: impl Fn(usize) -> bool) -> Result<Vec<Marked>> {
        let lists = self.built.partitions.drain(..).zip(self.matched.drain(..));
        let mut all: Vec<_> = lists.map(|(rows, matched)| Marked { matched: matched.min(rows.len()), rows }).collect();
        table.put_back(all.iter_mut().enumerate().map(|(at, home)| comes_back(at).then_some(home)))?;
        Ok(all)
    }
}

impl Residents {
    pub(super) fn table(&self) -> &Table<'_> {
        self.table.borrow_dependent()
    }

    pub(super) fn bloom(&self) -> Option<&Bloom> {
        self.rest.built.bloom.as_deref()
    }

    /// How many rows are outside the table.
    pub(super) fn spilled_rows(&self) -> usize {
        self.rest.built.partitions.iter().map(RowList::len).sum()
    }

    /// Unpins all rows.
    pub(super) fn leave(self) -> Result<Waiting> {
        let mut waiting = self.rest;
        let all = waiting.take_partitions(self.table.into_owner().memory.into_inner(), |_| true)?;
        (waiting.built.partitions, waiting.matched) =
            all.into_iter().map(|Marked { rows, matched }| (rows, matched)).unzip();
        Ok(waiting)
    }

    /// Calls `finish` with the table, and with whether each partition has yet to meet spilled probe rows. Returns the
    /// rows of those that have, and the rows with NULL keys.
    pub(super) fn end(
        self,
        finish: impl FnOnce(&TableMemory, &[bool]) -> Result<()>,
    ) -> Result<(Vec<Marked>, RowList)> {
        let (mut waiting, table) = (self.rest, self.table.into_owner().memory.into_inner());
        let were_given_up = std::mem::take(&mut waiting.were_given_up);
        finish(&table, &were_given_up)?;
        Ok((waiting.take_partitions(table, |at| were_given_up[at])?, waiting.built.null_keys))
    }
}

/// Gives up partitions until the others fit in the phase's grant.
fn choose(
    context: Context<'_>,
    planner: &mut Planner,
    threads: usize,
    built: &Built,
    rows: Option<u64>,
) -> Result<Choice> {
    let lists = &built.partitions;
    let probe_layout = context.layout(built.side.other());
    let bytes_for = |is_kept: &[bool], workers: usize, max_open: usize| {
        let kept = || lists.iter().zip(is_kept).filter(|&(_, &is_kept)| is_kept).map(|(list, _)| list);
        let open = max_open.min(lists.len() - kept().count());
        let diverting = memory::diverting_bytes(probe_layout, rows, workers, open);
        index_bytes(kept()).map_or(usize::MAX, |index| diverting + index + kept().map(RowList::bytes).sum::<usize>())
    };
    let build_rows: usize = lists.iter().map(RowList::len).sum();
    let dense = dense_keys(context, built).filter(|offsets| memory::is_dense(offsets.count() as usize, build_rows));
    let for_all = bytes_for(&vec![true; lists.len()], threads, 0)
        .saturating_add(dense.map_or(0, |offsets| dense_bytes(lists, offsets)));
    let build_bytes: usize = lists.iter().map(RowList::bytes).sum();
    let input_bytes = build_bytes.saturating_add(rows.map_or(build_bytes, |rows| probe_layout.estimate_bytes(rows)));
    let (shares, ()) = planner.plan_elastic(threads, |limits| (memory::probing(limits, for_all, input_bytes), ()))?;
    let (total, max_open) = (shares.workers * shares.bytes_each, memory::max_diverted(probe_layout, shares));

    let fits = |is_kept: &[bool]| bytes_for(is_kept, shares.workers, max_open) <= total;
    let is_kept = keep_what_fits(&*context.plan.join.victims, lists, fits)?;
    let mut workers = shares.workers;
    if !is_kept.contains(&true) {
        // Even the open pages may be too many for all workers.
        workers = (total / Partitioner::pinned_bytes(probe_layout, max_open.min(lists.len()))).clamp(1, workers);
    }
    let index = dense.filter(|_| for_all <= total).map_or(Index::Hashed(context.plan.join.hasher), Index::Dense);
    Ok(Choice { is_kept, workers, max_open, index })
}

/// The places of the build side's keys, if it has one key and that is an integer.
fn dense_keys(context: Context<'_>, built: &Built) -> Option<Offsets> {
    let [Some(facts)] = &built.keys[..] else { return None };
    let data_type = context.layout(built.side).fields()[0].data_type();
    Offsets::new(data_type, facts.range().filter(|_| context.plan.uses(Technique::DenseKeys))?)
}
