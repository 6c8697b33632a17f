//! The sort's source: buckets in the order of their keys become the parts of an ordered stream.

use std::collections::VecDeque;

use pagestore_rows::store::{ReadAhead, RowList};
use pagestore_rows::{Outlet, Result};

use super::{Merged, Merger};
use crate::run::Sorter;

/// Each worker should get so many parts at least, so that they all finish at about the same time.
const MIN_PARTS_EACH: usize = 2;

/// Smaller shares of a merge would not repay the search for their cuts.
const MIN_MERGED_PART_BYTES: usize = 2 << 20;

/// The rows of one range of keys.
pub(crate) struct Bucket {
    pub(crate) unsorted: RowList,
    pub(crate) runs: Vec<RowList>,
}

impl Bucket {
    pub(crate) fn largest_block(&self) -> usize {
        self.runs.iter().map(RowList::largest_block).fold(self.unsorted.largest_block(), usize::max)
    }
}

pub(crate) struct Deliverer<'a, 'sink> {
    pub(crate) merger: Merger<'a>,
    pub(crate) outlets: &'a mut [Outlet<'sink>],
    /// The size of part that the sink likes.
    pub(crate) part_bytes: usize,
    pub(crate) progress: &'a mut Progress,
}

/// What is still to be delivered.
pub(crate) struct Progress {
    pub(crate) buckets: VecDeque<Bucket>,
    /// The most rows. A sort with a limit has one bucket, of runs.
    pub(crate) limit: usize,
    pub(crate) next_part: u64,
}

impl Deliverer<'_, '_> {
    /// Delivers buckets until none is left, or the merger is due for another plan.
    pub(crate) fn deliver(&mut self) -> Result<()> {
        let piece_bytes = self.merger.memory.piece_bytes;
        let is_one_piece = |bucket: &mut Bucket| bucket.runs.is_empty() && bucket.unsorted.bytes() <= piece_bytes;
        while let Some(mut first) = self.progress.buckets.pop_front() {
            if is_one_piece(&mut first) {
                let others = std::iter::from_fn(|| self.progress.buckets.pop_front_if(is_one_piece));
                let pieces = [first].into_iter().chain(others).map(|bucket| bucket.unsorted).collect();
                self.deliver_pieces(pieces)?;
            } else {
                self.deliver_merged(first)?;
            }
            if self.merger.is_due() {
                break;
            }
        }
        Ok(())
    }

    /// Each worker sorts whole buckets.
    fn deliver_pieces(&mut self, pieces: Vec<RowList>) -> Result<()> {
        let Merger { pages, plan, driver, memory, planner } = self.merger;
        let total: usize = pieces.iter().map(RowList::bytes).sum();
        let parts = group_into_parts(pieces, self.part_bytes.min(total / memory.workers / MIN_PARTS_EACH));

        let workers = self.outlets.iter_mut().take(parts.len()).map(|outlet| (outlet, Sorter::new(pages, plan)));
        let mut parts = ReadAhead::new(pages, parts, |part: &mut Vec<RowList>, bytes| {
            part.iter_mut()
                .try_fold(0, |total, piece| piece.prefetch(bytes.saturating_sub(total)).map(|()| total + piece.bytes()))
        });
        let mut numbers = self.progress.next_part..;
        let tasks = planner.expect("the last phase has one").until_due(&mut parts).zip(&mut numbers);
        driver.share(workers, tasks, |(outlet, sorter), (part, number)| {
            outlet.part(number, |outlet| {
                part?
                    .into_iter()
                    .try_for_each(|piece| sorter.sort(piece.pin()?.pages(), |rows| plan.write(outlet, rows)))
            })
        })?;
        self.progress.next_part = numbers.start;
        for unsorted in parts.into_rest().into_iter().flatten().rev() {
            self.progress.buckets.push_front(Bucket { unsorted, runs: Vec::new() });
        }
        Ok(())
    }

    /// All workers sort the pieces of one bucket into runs, and then merge those. After any of the three steps, what is
    /// left may go back to wait for another plan.
    fn deliver_merged(&mut self, mut bucket: Bucket) -> Result<()> {
        let (merger, plan) = (self.merger, self.merger.plan);
        bucket.runs.extend(merger.make_runs(&mut bucket.unsorted)?);
        if bucket.unsorted.is_empty() {
            bucket.runs = merger.reduce(bucket.runs)?;
        }
        if bucket.unsorted.is_empty() && bucket.runs.len() <= merger.fan_in(&bucket.runs) {
            let Progress { limit, next_part, .. } = *self.progress;
            let Merged { parts, rows, rest } = merger.merge(
                (bucket.runs, limit),
                self.outlets,
                self.part_bytes.max(MIN_MERGED_PART_BYTES),
                |outlet, sorter, part, share| {
                    outlet.part(next_part + part, |outlet| share.for_each(sorter, |rows| plan.write(outlet, rows)))
                },
            )?;
            (self.progress.next_part, self.progress.limit, bucket.runs) = (next_part + parts, limit - rows, rest);
        }
        if !bucket.runs.is_empty() {
            self.progress.buckets.push_front(bucket);
        }
        Ok(())
    }
}

fn group_into_parts(pieces: Vec<RowList>, part_bytes: usize) -> Vec<Vec<RowList>> {
    let mut parts = Vec::<Vec<RowList>>::new();
    let mut room = 0;
    for piece in pieces.into_iter().filter(|piece| !piece.is_empty()) {
        let bytes = piece.bytes();
        match parts.last_mut() {
            Some(part) if bytes <= room => part.push(piece),
            _ => {
                parts.push(vec![piece]);
                room = part_bytes;
            }
        }
        room = room.saturating_sub(bytes);
    }
    parts
}
