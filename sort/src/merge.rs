//! Merges runs that need not fit in memory, a *window* at a time.
//!
//! A window is the pinned front of every run. The run whose pinned rows end soonest is the next to
//! need a block, and its last pinned row is the bound: no unpinned row can come before it. Merge
//! Path cuts the rows up to that bound into equal shares for the workers.

use std::collections::VecDeque;
use std::ops::Range;

use pagestore_rows::internal::{Partitioner, PinnedRows, Row, RowAppender, RowList, Rows};
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::{BufferManager, Driver, Result};
use parking_lot::Mutex;

use crate::SortStrategy;
use crate::digits::Order;
use crate::merge_path::{RunView, cut, rank};
use crate::piece::{Sorter, piece_bytes};
use crate::plan::Plan;

/// With more runs, finding the cuts would cost more than another pass.
const MOST_FAN_IN: usize = 512;

/// A share is put in order so many rows at a time, which fit in the second-level cache.
const STEP_ROWS: usize = 32 << 10;

/// Beyond a block for each run, a window holds up to this much for each worker.
const WINDOW_BYTES_EACH: usize = 16 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Merger<'a> {
    pub(crate) pages: &'a BufferManager,
    pub(crate) plan: &'a Plan,
    pub(crate) driver: &'a Driver,
    pub(crate) workers: usize,
    pub(crate) bytes_each: usize,
}

/// One worker's part of a window.
pub(crate) struct Share<'a> {
    order: &'a Order,
    runs: &'a [RunView<'a>],
    bounds: &'a [Range<usize>],
    rows: Range<usize>,
    step_rows: usize,
}

/// A run that is being merged.
struct Front {
    pinned: VecDeque<PinnedRows>,
    /// So many pinned rows have been merged.
    merged: usize,
    rest: RowList,
}

impl Merger<'_> {
    /// Sorts `rows` piece by piece, on all workers.
    pub(crate) fn make_runs(&self, mut rows: RowList) -> Result<Vec<RowList>> {
        let Self { pages, plan, driver, workers, bytes_each } = *self;
        let count = rows.bytes().div_ceil(piece_bytes(&plan.layout, bytes_each)).next_multiple_of(workers);
        let even_bytes = rows.bytes().div_ceil(count.max(1));
        let pieces = std::iter::from_fn(|| {
            let piece = (!rows.is_empty()).then(|| rows.pin_front(even_bytes))?;
            Some(rows.prefetch(even_bytes / 2).and(piece))
        });
        let (origin, runs) = (RowList::new(pages, &plan.layout), Mutex::new(Vec::new()));
        driver.share((0..workers.min(count)).map(|_| Sorter::new(pages, plan)), pieces, |sorter, piece| {
            let run = sorter.make_run(piece?, origin.sibling())?;
            runs.lock().push(run);
            Ok(())
        })?;
        Ok(runs.into_inner())
    }

    /// Merges the shortest runs until the rest can be merged at once.
    pub(crate) fn reduce(&self, mut runs: Vec<RowList>) -> Result<Vec<RowList>> {
        let block = runs.iter().map(RowList::largest_block).max().unwrap_or(PAGE_SIZE) + PAGE_SIZE;
        let fan_in = match self.plan.strategy {
            SortStrategy::KWay => (self.pinnable_bytes() / 2 / block).clamp(2, MOST_FAN_IN),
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
        let merged = RowList::new(self.pages, &self.plan.layout);
        let parts = Mutex::new(std::collections::BTreeMap::new());
        self.merge(runs, &mut vec![(); self.workers], usize::MAX, |(), sorter, part, share| {
            let mut appender = RowAppender::new(merged.sibling());
            share.for_each(sorter, |rows| appender.append(rows))?;
            parts.lock().insert(part, appender.take());
            Ok(())
        })?;
        Ok(parts.into_inner().into_values().fold(merged, |mut merged, part| {
            merged.append(part);
            merged
        }))
    }

    /// Hands the merge of `runs` to `deliver` in numbered shares of up to `share_bytes`, and returns their number.
    pub(crate) fn merge<W: Send>(
        &self,
        runs: Vec<RowList>,
        workers: &mut [W],
        share_bytes: usize,
        deliver: impl Fn(&mut W, &mut Sorter<'_>, u64, Share<'_>) -> Result<()> + Sync,
    ) -> Result<u64> {
        let workers = if self.plan.has_merge_path { workers } else { &mut workers[..1] };
        let (order, step_rows) = (&self.plan.order, self.step_rows());
        let (total_rows, total_bytes) =
            runs.iter().fold((0, 0), |(rows, bytes), run| (rows + run.len(), bytes + run.bytes()));
        let share_rows = (share_bytes / (total_bytes / total_rows.max(1)).max(1)).max(step_rows);
        let blocks: usize = runs.iter().map(RowList::largest_block).sum();
        let window_bytes = self.pinnable_bytes().min(blocks + self.workers * WINDOW_BYTES_EACH);
        let mut fronts: Vec<_> =
            runs.into_iter().map(|rest| Front { pinned: VecDeque::new(), merged: 0, rest }).collect();
        let mut sorters: Vec<_> = workers.iter().map(|_| Sorter::new(self.pages, self.plan)).collect();

        let (mut wanted, mut parts) = (total_rows.min(self.plan.limit.unwrap_or(usize::MAX)), 0);
        while wanted > 0 {
            let bounding_run = fill_window(order, &mut fronts, window_bytes)?;
            let views: Vec<_> =
                fronts.iter().map(|front| RunView::new(front.pinned.iter().flat_map(PinnedRows::pages))).collect();
            let mut bounds: Vec<_> = fronts.iter().zip(&views).map(|(front, view)| front.merged..view.len()).collect();
            if let Some(run) = bounding_run {
                let ends = rank(order, &views, &bounds, run, views[run].len() - 1);
                bounds.iter_mut().zip(ends).for_each(|(bounds, end)| bounds.end = end);
            }
            let rows = wanted.min(bounds.iter().map(Range::len).sum());
            let count = rows.div_ceil(share_rows).next_multiple_of(workers.len()).min(rows.div_ceil(1024));
            let crew = workers.iter_mut().zip(&mut sorters).take(count);
            self.driver.share(crew, 0..count, |(worker, sorter), index| {
                let rows = rows * index / count..rows * (index + 1) / count;
                deliver(
                    worker,
                    sorter,
                    parts + index as u64,
                    Share { order, runs: &views, bounds: &bounds, rows, step_rows },
                )
            })?;
            fronts.iter_mut().zip(bounds).for_each(|(front, bounds)| front.advance_to(bounds.end));
            wanted -= rows;
            parts += count as u64;
        }
        Ok(parts)
    }

    fn step_rows(&self) -> usize {
        STEP_ROWS.min(self.bytes_each / 8 / 16)
    }

    /// What is left beside each worker's entries and output pages.
    fn pinnable_bytes(&self) -> usize {
        self.workers * (self.bytes_each - self.bytes_each / 6 - Partitioner::pinned_bytes(&self.plan.layout, 1))
    }
}

impl Share<'_> {
    /// Calls `each` with the share's rows, in order.
    pub(crate) fn for_each(&self, sorter: &mut Sorter<'_>, mut each: impl FnMut(Rows<'_>) -> Result<()>) -> Result<()> {
        let mut starts = cut(self.order, self.runs, self.bounds.to_vec(), self.rows.start);
        for first in self.rows.clone().step_by(self.step_rows) {
            let count = self.step_rows.min(self.rows.end - first);
            let open = starts.iter().zip(self.bounds).map(|(&start, bounds)| start..bounds.end.min(start + count));
            let ends = cut(self.order, self.runs, open.collect(), count);
            let taken = self.runs.iter().zip(starts.iter().zip(&ends)).map(|(run, (&start, &end))| (run, start..end));
            let mut taken: Vec<_> = taken.filter(|(_, range)| !range.is_empty()).collect();
            // Slices that do not overlap are then in order as they are. The others go through the
            // radix sort, which in the cache is quicker than a tree of comparisons.
            taken.sort_by(|a, b| self.order.compare(a.0.get(a.1.start), b.0.get(b.1.start)));
            sorter.sort(taken.iter().flat_map(|(run, range)| run.slices(range.clone())), &mut each)?;
            starts = ends;
        }
        Ok(())
    }
}

impl Front {
    fn last_row(&self) -> Option<Row<'_>> {
        let rows = self.pinned.back()?.pages().next_back()?;
        Some(rows.get(rows.len() - 1))
    }

    fn advance_to(&mut self, position: usize) {
        self.merged = position;
        while let Some(block) = self.pinned.pop_front_if(|block| block.len() <= self.merged) {
            self.merged -= block.len();
        }
    }
}

/// Pins blocks in the order in which they are needed. Returns the run that bounds the window, if any has rows left.
fn fill_window(order: &Order, fronts: &mut [Front], window_bytes: usize) -> Result<Option<usize>> {
    let step_bytes = (window_bytes / 4 / fronts.len()).min(1 << 20);
    let mut pinned: usize = fronts.iter().flat_map(|front| &front.pinned).map(PinnedRows::bytes).sum();
    loop {
        let unfinished = fronts.iter().enumerate().filter(|(_, front)| !front.rest.is_empty());
        let soonest = unfinished.map(|(run, front)| (run, front.last_row())).min_by(|(_, a), (_, b)| match (a, b) {
            (Some(a), Some(b)) => order.compare(*a, *b),
            _ => a.is_some().cmp(&b.is_some()),
        });
        let Some(run) = soonest.map(|(run, _)| run) else { return Ok(None) };
        let front = &mut fronts[run];
        if !front.pinned.is_empty() && pinned + step_bytes + front.rest.largest_block() > window_bytes {
            return Ok(Some(run));
        }
        let block = front.rest.pin_front(step_bytes)?;
        front.rest.prefetch(3 * step_bytes)?;
        pinned += block.bytes();
        front.pinned.push_back(block);
    }
}
