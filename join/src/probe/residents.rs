//! Which of the build side's partitions stay in memory while the probe side is read.

use pagestore_rows::Result;
use pagestore_rows::memory::Planner;
use pagestore_rows::store::{Partitioner, RowList, keep_what_fits};

use crate::build::{Built, Table, TableMemory, index_bytes};
use crate::context::Context;
use crate::memory;

pub(crate) struct Residents {
    pub(super) is_kept: Vec<bool>,
    pub(super) workers: usize,
}

impl Residents {
    /// Takes the phase's grant, and gives up partitions until the others fit in it. The probe side has about `rows`.
    pub(crate) fn choose(
        context: Context<'_>,
        planner: &mut Planner,
        threads: usize,
        built: &mut Built<'_>,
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
        let for_all = bytes_for(&vec![true; lists.len()], threads);
        let (shares, ()) = planner.plan(threads, |limits| (memory::probing(limits, for_all), ()))?;
        let total = shares.workers * shares.bytes_each;

        let fits = |is_kept: &[bool]| bytes_for(is_kept, shares.workers) <= total;
        let is_kept = keep_what_fits(&*context.plan.join.victims, lists, fits)?;
        let mut workers = shares.workers;
        if !is_kept.contains(&true) {
            // Even the open pages may be too many for all workers.
            workers = (total / Partitioner::pinned_bytes(probe_layout, lists.len())).clamp(1, workers);
        }
        Ok(Self { is_kept, workers })
    }

    /// Moves the kept partitions into a table.
    pub(crate) fn index<'a>(
        &self,
        context: Context<'a>,
        built: &mut Built<'_>,
        memory: &'a mut TableMemory,
    ) -> Result<Table<'a>> {
        let lists = built.partitions.iter_mut().zip(&self.is_kept);
        let mut kept: Vec<_> =
            lists.map(|(list, &is_kept)| if is_kept { list.take() } else { list.sibling() }).collect();
        // All are declared needed before any is read, so that reading one does not evict another.
        kept.iter_mut().try_for_each(|list| list.prefetch(usize::MAX))?;
        let kept = kept.into_iter().map(RowList::pin).collect::<Result<_>>()?;
        let Context { pages, plan, driver, .. } = context;
        memory.hashed((pages, driver, self.workers), context.layout(built.side), kept, plan.join.hasher)
    }
}
