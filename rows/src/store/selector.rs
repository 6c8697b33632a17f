//! Asks a victim policy which partitions to give up, and distrusts its answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pagestore::BufferManager;
use parking_lot::Mutex;

use super::{Partitioner, RowList};
use crate::memory::KEPT_PARTITIONS;
use crate::row::Rows;
use crate::victim::{PartitionSummary, VictimPolicy};
use crate::{Error, Result};

/// A worker reports so often while it scatters as many bytes as the budget has.
const REPORTS_PER_BUDGET: usize = 64;

/// Decides for all the workers that fill one set of partitions.
pub(super) struct VictimSelector {
    pages: BufferManager,
    policy: Arc<dyn VictimPolicy>,
    tally: Mutex<Tally>,
}

struct Tally {
    /// What each worker last reported.
    reports: Vec<Vec<PartitionSummary>>,
    is_kept: Vec<bool>,
}

/// Tells the selector how large one worker's partitions are.
pub(super) struct Reporter {
    selector: Arc<VictimSelector>,
    worker: usize,
    unreported_bytes: usize,
}

impl VictimSelector {
    pub(super) fn new(pages: &BufferManager, policy: &Arc<dyn VictimPolicy>, fan_out: usize) -> Self {
        let tally = Tally { reports: Vec::new(), is_kept: vec![true; fan_out] };
        Self { pages: pages.clone(), policy: policy.clone(), tally: Mutex::new(tally) }
    }

    /// Gives up those of `lists` that have been chosen so far.
    pub(super) fn apply<'a>(&self, lists: impl Iterator<Item = &'a mut RowList>) {
        let is_kept = self.tally.lock().is_kept.clone();
        lists.zip(is_kept).filter(|(_, is_kept)| !is_kept).for_each(|(list, _)| list.give_up());
    }

    fn report(&self, worker: usize, lists: &[&mut RowList]) -> Result<()> {
        let Tally { reports, is_kept } = &mut *self.tally.lock();
        let kept = lists.iter().enumerate().filter(|&(index, _)| is_kept[index]);
        reports[worker] = kept.map(|(index, list)| list.summary(index)).collect();
        let empty = |index| PartitionSummary { index, rows: 0, bytes: 0, spilled_bytes: 0 };
        let mut totals: Vec<_> = (0..lists.len()).map(empty).collect();
        for part in reports.iter().flatten() {
            let total = &mut totals[part.index];
            total.rows += part.rows;
            total.bytes += part.bytes;
            total.spilled_bytes += part.spilled_bytes;
        }
        let (stats, open) = (self.pages.stats(), Partitioner::pinned_bytes(lists[0].layout(), lists.len()));
        let room = KEPT_PARTITIONS.of(stats.budget_bytes).saturating_sub(stats.reserved_bytes + reports.len() * open);
        give_up_until(&*self.policy, &totals, is_kept, |is_kept| {
            totals.iter().filter(|total| is_kept[total.index]).map(|total| total.bytes).sum::<usize>() <= room
        })
    }
}

impl Reporter {
    pub(super) fn new(selector: &Arc<VictimSelector>) -> Self {
        let reports = &mut selector.tally.lock().reports;
        reports.push(Vec::new());
        Self { selector: selector.clone(), worker: reports.len() - 1, unreported_bytes: 0 }
    }

    /// `rows` have been scattered into the worker's `lists`.
    pub(super) fn note<'a>(&mut self, rows: Rows<'_>, lists: impl Iterator<Item = &'a mut RowList>) -> Result<()> {
        self.unreported_bytes += rows.total_bytes();
        if self.unreported_bytes >= self.selector.pages.budget() / REPORTS_PER_BUDGET {
            self.unreported_bytes = 0;
            let lists: Vec<_> = lists.collect();
            self.selector.report(self.worker, &lists)?;
            self.selector.apply(lists.into_iter());
        }
        Ok(())
    }
}

/// Which of `lists` to keep, so that `fits` accepts them: none that was given up, and `policy` chooses more.
pub fn keep_what_fits(
    policy: &dyn VictimPolicy,
    lists: &[RowList],
    fits: impl Fn(&[bool]) -> bool,
) -> Result<Vec<bool>> {
    let mut is_kept = vec![true; lists.len()];
    if !fits(&is_kept) {
        is_kept = lists.iter().map(|list| !list.is_given_up()).collect();
        let summaries: Vec<_> = lists.iter().enumerate().map(|(index, list)| list.summary(index)).collect();
        give_up_until(policy, &summaries, &mut is_kept, fits)?;
    }
    Ok(is_kept)
}

fn give_up_until(
    policy: &dyn VictimPolicy,
    partitions: &[PartitionSummary],
    is_kept: &mut [bool],
    fits: impl Fn(&[bool]) -> bool,
) -> Result<()> {
    let mut victims = Vec::new().into_iter();
    while is_kept.contains(&true) && !fits(is_kept) {
        if victims.len() == 0 {
            let kept: Vec<_> = partitions.iter().copied().filter(|partition| is_kept[partition.index]).collect();
            let chosen = catch_unwind(AssertUnwindSafe(|| policy.choose(&kept)));
            victims = chosen.map_err(|_| Error::Policy("panicked"))?.into_iter();
        }
        match is_kept.get_mut(victims.next().ok_or(Error::Policy("chose no partition"))?) {
            Some(is_kept @ true) => *is_kept = false,
            _ => return Err(Error::Policy("chose a partition that is unknown or given up")),
        }
    }
    Ok(())
}
