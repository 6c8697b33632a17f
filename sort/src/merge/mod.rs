//! Merges runs that need not fit in memory, and delivers the sorted rows.
//!
//! Runs are merged a [`Window`] at a time. Merge [`path`] cuts each window into equal shares for the workers.

mod deliver;
mod path;
mod row_sort;
mod window;

use std::collections::BTreeMap;

pub(crate) use deliver::{Bucket, Deliverer};
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::store::{RowAppender, RowList};
use pagestore_rows::{BufferManager, Driver, Result};
use parking_lot::Mutex;
pub use row_sort::RowSort;
use window::{Share, Window};

use crate::memory::Merging;
use crate::plan::Plan;
use crate::run::Sorter;
use crate::sort::SortStrategy;

/// Fewer rows are not worth a worker of their own.
const MIN_SHARE_ROWS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Merger<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    pub(crate) memory: Merging,
}

impl Merger<'_> {
    /// Sorts `rows` piece by piece, on all workers.
    pub(crate) fn make_runs(&self, mut rows: RowList) -> Result<Vec<RowList>> {
        let Self { pages, plan, driver, memory: Merging { workers, piece_bytes, .. } } = *self;
        let count = rows.bytes().div_ceil(piece_bytes).next_multiple_of(workers);
        let even_bytes = rows.bytes().div_ceil(count.max(1));
        let pieces = std::iter::from_fn(|| {
            let piece = (!rows.is_empty()).then(|| rows.pin_front(even_bytes))?;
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

    /// Merges the shortest runs until the rest can be merged at once.
    pub(crate) fn reduce(&self, mut runs: Vec<RowList>) -> Result<Vec<RowList>> {
        let block = runs.iter().map(RowList::largest_block).max().unwrap_or(PAGE_SIZE);
        let fan_in = match self.plan.strategy {
            SortStrategy::KWay => self.memory.fan_in(block),
            SortStrategy::Cascade => 2,
        };
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        while runs.len() > fan_in {
            // The first merge takes just so many runs that all later ones are full.
            let count = (runs.len() - 2) % (fan_in - 1) + 2;
            let merged = self.merge_into_run(runs.split_off(runs.len() - count))?;
            runs.insert(runs.partition_point(|run| run.len() > merged.len()), merged);
        }
        Ok(runs)
    }

    pub(crate) fn merge_into_run(&self, runs: Vec<RowList>) -> Result<RowList> {
        let mut merged = RowList::new(self.pages, &self.plan.layout);
        let parts = Mutex::new(BTreeMap::new());
        self.merge(runs, &mut vec![(); self.memory.workers], usize::MAX, |(), sorter, part, share| {
            let mut appender = RowAppender::new(merged.sibling());
            share.for_each(sorter, |rows| appender.append(rows))?;
            parts.lock().insert(part, appender.take());
            Ok(())
        })?;
        for part in parts.into_inner().into_values() {
            merged.append(part);
        }
        Ok(merged)
    }

    /// Hands the merge of `runs` to `deliver` in numbered shares of up to `share_bytes`, and returns their number.
    fn merge<W: Send>(
        &self,
        runs: Vec<RowList>,
        workers: &mut [W],
        share_bytes: usize,
        deliver: impl Fn(&mut W, &mut Sorter<'_>, u64, Share<'_>) -> Result<()> + Sync,
    ) -> Result<u64> {
        let workers = if self.plan.has_merge_path { workers } else { &mut workers[..1] };
        let step_rows = self.memory.step_rows;
        let total_rows: usize = runs.iter().map(RowList::len).sum();
        let total_bytes: usize = runs.iter().map(RowList::bytes).sum();
        let share_rows = (share_bytes / (total_bytes / total_rows.max(1)).max(1)).max(step_rows);
        let window_bytes = self.memory.window_bytes(runs.iter().map(RowList::largest_block).sum());
        let mut window = Window::new(&self.plan.order, runs, window_bytes);
        let mut sorters: Vec<_> = workers.iter().map(|_| Sorter::new(self.pages, self.plan)).collect();

        let mut wanted = total_rows.min(self.plan.limit.unwrap_or(usize::MAX));
        let mut parts = 0;
        while wanted > 0 {
            // Pin as far into the runs as the window reaches, and find the rows that no unpinned row comes before.
            let ready = window.fill()?;
            let rows = wanted.min(ready.len());
            // Cut those into equal shares. Each worker finds the ends of its own.
            let count = rows.div_ceil(share_rows).next_multiple_of(workers.len()).min(rows.div_ceil(MIN_SHARE_ROWS));
            let busy = workers.iter_mut().zip(&mut sorters).take(count);
            self.driver.share(busy, 0..count, |(worker, sorter), index| {
                let share = ready.share(rows * index / count..rows * (index + 1) / count, step_rows);
                deliver(worker, sorter, parts + index as u64, share)
            })?;
            // Free the blocks that are used up. The rest stay pinned for the next window.
            let ends = ready.into_ends();
            window.advance(&ends);
            wanted -= rows;
            parts += count as u64;
        }
        Ok(parts)
    }
}
