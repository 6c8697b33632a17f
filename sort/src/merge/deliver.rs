//! The sort's source: buckets in the order of their keys become the parts of an ordered stream.

use pagestore_rows::store::{ReadAhead, RowList};
use pagestore_rows::{Outlet, Result};

use super::Merger;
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
    pub(crate) next_part: u64,
}

impl Deliverer<'_, '_> {
    pub(crate) fn deliver(&mut self, buckets: Vec<Bucket>) -> Result<()> {
        let piece_bytes = self.merger.memory.piece_bytes;
        let is_one_piece = |bucket: &Bucket| bucket.runs.is_empty() && bucket.unsorted.bytes() <= piece_bytes;
        let mut buckets = buckets.into_iter().peekable();
        loop {
            self.deliver_pieces(
                std::iter::from_fn(|| buckets.next_if(is_one_piece)).map(|bucket| bucket.unsorted).collect(),
            )?;
            match buckets.next() {
                Some(bucket) => self.deliver_merged(bucket)?,
                None => return Ok(()),
            }
        }
    }

    /// Each worker sorts whole buckets.
    fn deliver_pieces(&mut self, pieces: Vec<RowList>) -> Result<()> {
        let Merger { pages, plan, driver, memory } = self.merger;
        let total: usize = pieces.iter().map(RowList::bytes).sum();
        let parts = group_into_parts(pieces, self.part_bytes.min(total / memory.workers / MIN_PARTS_EACH));
        let numbers = self.next_part..self.next_part + parts.len() as u64;
        self.next_part = numbers.end;

        let workers = self.outlets.iter_mut().take(parts.len()).map(|outlet| (outlet, Sorter::new(pages, plan)));
        let parts = ReadAhead::new(pages, parts, |part: &mut Vec<RowList>, bytes| {
            part.iter_mut()
                .try_fold(0, |total, piece| piece.prefetch(bytes.saturating_sub(total)).map(|()| total + piece.bytes()))
        });
        driver.share(workers, parts.zip(numbers), |(outlet, sorter), (part, number)| {
            outlet.part(number, |outlet| {
                part?
                    .into_iter()
                    .try_for_each(|piece| sorter.sort(piece.pin()?.pages(), |rows| plan.write(outlet, rows)))
            })
        })
    }

    /// All workers sort the pieces of one bucket into runs, and then merge those.
    fn deliver_merged(&mut self, bucket: Bucket) -> Result<()> {
        let plan = self.merger.plan;
        let first_part = self.next_part;
        let mut runs = bucket.runs;
        runs.extend(self.merger.make_runs(bucket.unsorted)?);
        let runs = self.merger.reduce(runs)?;
        self.next_part += self.merger.merge(
            runs,
            self.outlets,
            self.part_bytes.max(MIN_MERGED_PART_BYTES),
            |outlet, sorter, part, share| {
                outlet.part(first_part + part, |outlet| share.for_each(sorter, |rows| plan.write(outlet, rows)))
            },
        )?;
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
