//! Merges runs that need not fit in memory, and delivers the sorted rows.
//!
//! Runs are merged a [`Window`] at a time. Merge [`path`] cuts each window into equal shares for the workers.

mod deliver;
mod path;
mod row_sort;
mod window;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) use deliver::{Bucket, Deliverer, Progress};
use pagestore_rows::memory::Planner;
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::store::{RowAppender, RowList};
use pagestore_rows::{BufferManager, Driver, Result};
use parking_lot::{Mutex, RwLock};
pub use row_sort::RowSort;
use window::{Share, Window};

use crate::memory::Merging;
use crate::plan::Plan;
use crate::run::Sorter;
use crate::sort::{SortStrategy, Technique};

/// Fewer rows are not worth a worker of their own.
const MIN_SHARE_ROWS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Merger<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    pub(crate) memory: Merging,
    /// If it has one, it stops early when that wants another plan, and leaves the rest to the next merger.
    pub(crate) planner: Option<&'a Planner>,
}

/// What a merge has delivered, and the runs that it has left.
struct Merged {
    parts: u64,
    rows: usize,
    rest: Vec<RowList>,
}

impl Merger<'_> {
    fn is_due(&self) -> bool {
        self.planner.is_some_and(Planner::is_due)
    }

    /// Takes piece after piece from `rows` and sorts it, on all workers.
    pub(crate) fn make_runs(&self, rows: &mut RowList) -> Result<Vec<RowList>> {
        let Self { pages, plan, driver, memory: Merging { workers, piece_bytes, .. }, .. } = *self;
        let count = rows.bytes().div_ceil(piece_bytes).next_multiple_of(workers);
        let even_bytes = rows.bytes().div_ceil(count.max(1));
        let mut is_first = true;
        let pieces = std::iter::from_fn(|| {
            let goes_on = !rows.is_empty() && (std::mem::take(&mut is_first) || !self.is_due());
            let piece = goes_on.then(|| rows.pin_front(even_bytes))?;
            Some(rows.prefetch(even_bytes / 2).and(piece))
        });
        let origin = RowList::new(pages, &plan.layout);
        let runs = Mutex::new(Vec::new());
        driver.share((0..workers.min(count)).map(|_| Sorter::new(pages, plan)), pieces, |sorter, piece| {
            let run = sorter.make_run(piece?, origin.sibling())?;
            runs.lock().push(run);
            Ok(())
        })?;
        Ok(runs.into_inner())
    }

    /// How many of `runs` can be merged at once.
    fn fan_in(&self, runs: &[RowList]) -> usize {
        match self.plan.strategy {
            SortStrategy::KWay => {
                self.memory.fan_in(runs.iter().map(RowList::largest_block).max().unwrap_or(PAGE_SIZE))
            }
            SortStrategy::Cascade => 2,
        }
    }

    /// Merges the shortest runs until the rest can be merged at once.
    pub(crate) fn reduce(&self, mut runs: Vec<RowList>) -> Result<Vec<RowList>> {
        let fan_in = self.fan_in(&runs);
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        while runs.len() > fan_in {
            // The first merge takes just so many runs that all later ones are full.
            let count = (runs.len() - 2) % (fan_in - 1) + 2;
            let (merged, rest) = self.merge_into_run(runs.split_off(runs.len() - count))?;
            for run in rest.into_iter().chain([merged]) {
                runs.insert(runs.partition_point(|other| other.len() > run.len()), run);
            }
            if self.is_due() {
                break;
            }
        }
        Ok(runs)
    }

    /// The merged run, and what is left of `runs` if it has stopped early.
    pub(crate) fn merge_into_run(&self, runs: Vec<RowList>) -> Result<(RowList, Vec<RowList>)> {
        let mut merged = RowList::new(self.pages, &self.plan.layout);
        let parts = Mutex::new(BTreeMap::new());
        let (workers, limit) = (&mut vec![(); self.memory.workers], self.plan.limit.unwrap_or(usize::MAX));
        let Merged { rest, .. } = self.merge((runs, limit), workers, usize::MAX, |(), sorter, part, share| {
            let mut appender = RowAppender::new(merged.sibling());
            share.for_each(sorter, |rows| appender.append(rows))?;
            parts.lock().insert(part, appender.take());
            Ok(())
        })?;
        for part in parts.into_inner().into_values() {
            merged.append(part);
        }
        Ok((merged, rest))
    }

    /// Hands the merge of `runs`, up to `limit` rows, to `deliver` in numbered shares of up to `share_bytes`.
    fn merge<W: Send>(
        &self,
        (runs, limit): (Vec<RowList>, usize),
        workers: &mut [W],
        share_bytes: usize,
        deliver: impl Fn(&mut W, &mut Sorter<'_>, u64, Share<'_>) -> Result<()> + Sync,
    ) -> Result<Merged> {
        let workers = if self.plan.uses(Technique::MergePath) { workers } else { &mut workers[..1] };
        let step_rows = self.memory.step_rows;
        let total_rows: usize = runs.iter().map(RowList::len).sum();
        let total_bytes: usize = runs.iter().map(RowList::bytes).sum();
        let share_rows = (share_bytes / (total_bytes / total_rows.max(1)).max(1)).max(step_rows);
        let window_bytes = self.memory.window_bytes(runs.iter().map(RowList::largest_block).sum());
        let wanted = total_rows.min(limit);
        let count = workers.len().min(wanted.div_ceil(MIN_SHARE_ROWS));
        let window = Window::new(&self.plan.order, runs, window_bytes);
        let round = RwLock::new(Round { window, wanted, rows: 0, shares: 0, next_share: 0.into(), first_part: 0 });
        let rounds_begun = Mutex::new(0);

        // The same threads work on every window. The first that has nothing left to do moves it on, once all are done.
        self.driver.run(&mut workers[..count], |worker| {
            let mut sorter = Sorter::new(self.pages, self.plan);
            let mut rounds_seen = 0;
            loop {
                let mut begun = rounds_begun.lock();
                if *begun == rounds_seen {
                    *begun += 1;
                    // More memory is no reason to stop, because all runs are being merged already.
                    let must_stop = *begun > 1 && self.planner.is_some_and(Planner::is_above_share);
                    round.write().advance(share_rows, count, must_stop)?;
                }
                let current = round.read();
                rounds_seen = *begun;
                drop(begun);
                let Round { rows, shares, first_part, .. } = *current;
                if rows == 0 {
                    return Ok(());
                }
                // Each worker finds the ends of its own shares.
                let ready = current.window.ready();
                while let Some(index) = Some(current.next_share.fetch_add(1, Relaxed)).filter(|&index| index < shares) {
                    self.driver.check()?;
                    let share = ready.share(rows * index / shares..rows * (index + 1) / shares, step_rows);
                    deliver(worker, &mut sorter, first_part + index as u64, share)?;
                }
            }
        })?;
        let Round { window, wanted: left, first_part, .. } = round.into_inner();
        Ok(Merged {
            parts: first_part,
            rows: wanted - left,
            rest: if left > 0 { window.into_runs()? } else { Vec::new() },
        })
    }
}

/// The rows of one window, cut into equal shares.
struct Round<'a> {
    window: Window<'a>,
    /// The rows that are still to come after these.
    wanted: usize,
    rows: usize,
    shares: usize,
    next_share: AtomicUsize,
    first_part: u64,
}

impl Round<'_> {
    /// At the end of the merge, after an error, or if it `must_stop`, it has no rows.
    fn advance(&mut self, share_rows: usize, workers: usize, must_stop: bool) -> Result<()> {
        self.first_part += self.shares as u64;
        (self.rows, self.shares, self.next_share) = (0, 0, 0.into());
        if self.wanted > 0 && !must_stop {
            self.rows = self.wanted.min(self.window.advance()?);
            self.wanted -= self.rows;
            self.shares =
                self.rows.div_ceil(share_rows).next_multiple_of(workers).min(self.rows.div_ceil(MIN_SHARE_ROWS));
        }
        Ok(())
    }
}
