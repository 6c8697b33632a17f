//! Which of the build side's partitions stay in memory while the probe side is read.

use pagestore_rows::memory::Planner;
use pagestore_rows::store::{Partitioner, RowList, keep_what_fits};
use pagestore_rows::{Offsets, Result};

use crate::build::{Built, Index, SharedColumns, Table, TableMemory, dense_bytes, index_bytes};
use crate::context::Context;
use crate::join::Technique;
use crate::memory;

pub(crate) struct Residents {
    pub(super) is_kept: Vec<bool>,
    pub(super) workers: usize,
    index: Index,
    /// Whether the probe side has enough rows to repay shared columns.
    is_probed_often: bool,
}

impl Residents {
    /// Takes the phase's grant, and gives up partitions until the others fit in it. The probe side has about `rows`.
    pub(crate) fn choose(
        context: Context<'_>,
        planner: &mut Planner,
        threads: usize,
        built: &Built,
        rows: Option<u64>,
    ) -> Result<Self> {
        let lists = &built.partitions;
        let probe_layout = context.layout(built.side.other());
        let bytes_for = |is_kept: &[bool], workers: usize| {
            let kept = || lists.iter().zip(is_kept).filter(|&(_, &is_kept)| is_kept).map(|(list, _)| list);
            let diverting = memory::diverting_bytes(probe_layout, rows, workers, lists.len() - kept().count());
            index_bytes(kept())
                .map_or(usize::MAX, |index| diverting + index + kept().map(RowList::bytes).sum::<usize>())
        };
        let build_rows: usize = lists.iter().map(RowList::len).sum();
        let dense = dense_keys(context, built).filter(|offsets| memory::is_dense(offsets.count() as usize, build_rows));
        let for_all = bytes_for(&vec![true; lists.len()], threads)
            .saturating_add(dense.map_or(0, |offsets| dense_bytes(lists, offsets)));
        let (shares, ()) = planner.plan(threads, |limits| (memory::probing(limits, for_all), ()))?;
        let total = shares.workers * shares.bytes_each;

        let fits = |is_kept: &[bool]| bytes_for(is_kept, shares.workers) <= total;
        let is_kept = keep_what_fits(&*context.plan.join.victims, lists, fits)?;
        let mut workers = shares.workers;
        if !is_kept.contains(&true) {
            // Even the open pages may be too many for all workers.
            workers = (total / Partitioner::pinned_bytes(probe_layout, lists.len())).clamp(1, workers);
        }
        let index = dense.filter(|_| for_all <= total).map_or(Index::Hashed(context.plan.join.hasher), Index::Dense);
        Ok(Self { is_kept, workers, index, is_probed_often: rows.is_none_or(|rows| rows / 2 >= build_rows as u64) })
    }

    /// Moves the kept partitions into a table.
    pub(crate) fn index<'a>(
        &self,
        context: Context<'a>,
        built: &mut Built,
        memory: &'a mut TableMemory,
    ) -> Result<Table<'a>> {
        let Context { pages, plan, driver, .. } = context;
        let layout = context.layout_of(built.side, &built.null_keys);
        let lists = built.partitions.iter_mut().zip(&self.is_kept);
        let mut kept: Vec<_> =
            lists.map(|(list, &is_kept)| if is_kept { list.take() } else { list.sibling() }).collect();
        // All are declared needed before any is read, so that reading one does not evict another.
        kept.iter_mut().try_for_each(|list| list.prefetch(usize::MAX))?;
        let mut pinned: Vec<_> = kept.iter().map(|_| None).collect();
        driver.share(0..self.workers.min(kept.len()), kept.into_iter().zip(&mut pinned), |_, (list, rows)| {
            list.pin().map(|own| *rows = Some(own))
        })?;
        let pinned = pinned.into_iter().flatten().collect();
        let mut table = memory.index((pages, driver, self.workers), layout, pinned, self.index)?;

        let is_whole_and_wide = !self.is_kept.contains(&false) && context.packing(built.side).is_none();
        if is_whole_and_wide && self.is_probed_often && plan.uses(Technique::SharedColumns) {
            table.columns = SharedColumns::new(context, built.side, &table.rows, self.workers)?;
        }
        Ok(table)
    }
}

/// The places of the build side's keys, if it has one key and that is an integer.
fn dense_keys(context: Context<'_>, built: &Built) -> Option<Offsets> {
    let [Some(facts)] = &built.keys[..] else { return None };
    let data_type = context.layout(built.side).fields()[0].data_type();
    Offsets::new(data_type, facts.range().filter(|_| context.plan.uses(Technique::DenseKeys))?)
}
