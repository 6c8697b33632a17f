//! Sorts a *piece*: as many pinned rows as one worker can keep in the cache.
//!
//! The rows stay where they are. What is sorted is one word for each:
//!
//! ```text
//! +-----------------+----------------------+------- --+--------+
//! | digit 0 - least | digit 1 - least      | ...      | row id |
//! +-----------------+----------------------+------- --+--------+
//! ```
//!
//! Each digit takes only the bits that its range needs, so a constant one takes none. Entries that
//! tie get the next digits of their keys and are sorted again.

use std::ops::Range;

use pagestore_rows::cpu::vectorized;
use pagestore_rows::pagestore::Span;
use pagestore_rows::row::{Bump, Row, RowDirectory, RowFinder, RowId, Rows};
use pagestore_rows::store::{PinnedRows, RowAppender, RowList};
use pagestore_rows::{BufferManager, Result};

use super::radix::Radix;
use crate::key::{Order, Position, WordCode};
use crate::memory::{SCRATCH_PER_ROW, scratch_bytes};
use crate::plan::Plan;

/// So few rows are compared rather than given entries.
const FEW_ROWS: usize = 2;

/// One worker's means to sort pieces.
pub(crate) struct Sorter<'a> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    radix: Radix,
    scratch: Option<Span>,
    gathered: Bump,
    ids: Vec<RowId>,
}

impl<'a> Sorter<'a> {
    pub(crate) fn new(pages: &'a BufferManager, plan: &'a Plan) -> Self {
        Self { pages, plan, radix: Radix::new(), scratch: None, gathered: Bump::new(), ids: Vec::new() }
    }

    /// Returns the empty list `run` with the rows of `piece`, in order.
    pub(crate) fn make_run(&mut self, piece: PinnedRows, mut run: RowList) -> Result<RowList> {
        if self.plan.order.is_sorted(piece.pages()) {
            run.append_pinned(piece);
            return Ok(run);
        }
        let mut appender = RowAppender::new(run);
        self.sort(piece.pages(), |rows| appender.append(rows))?;
        Ok(appender.take())
    }

    /// Calls `each` with all the rows of `pieces`, in order.
    pub(crate) fn sort<'r>(
        &mut self,
        pieces: impl Iterator<Item = Rows<'r>> + Clone,
        mut each: impl FnMut(Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        let Plan { layout, order, .. } = self.plan;
        if order.is_sorted(pieces.clone()) {
            return pieces.into_iter().try_for_each(each);
        }
        let directory = RowDirectory::new(layout, pieces.map(|rows| rows as Rows<'_>));
        let bytes = directory.len() * SCRATCH_PER_ROW;
        let span = match self.scratch.take().filter(|span| span.len() >= bytes) {
            Some(span) => span,
            None => self.pages.span(scratch_bytes(directory.len()))?,
        };
        let (entries, scratch) = self.scratch.insert(span).as_mut_slice().split_at_mut(directory.len());

        if let Some(code) = order.word_code().filter(|_| layout.words() == 1) {
            sort_words(&mut self.radix, code, &directory, entries, scratch);
            return each(Rows::from_plain_words(layout, entries));
        }
        directory.all_pages().for_each(|(_, rows)| rows.warm_up_strings());
        let id_bits = directory.id_limit().next_power_of_two().ilog2();
        let refiner = Refiner { order, directory: &directory, rows: directory.finder(), id_bits };
        vectorized(
            #[inline(always)]
            || refiner.sort(&mut self.radix, entries, scratch),
        );
        for batch in entries.chunks(layout.batch_rows()) {
            self.ids.clear();
            self.ids.extend(batch.iter().map(|&entry| refiner.id(entry)));
            self.gathered.reset();
            each(directory.gather(&self.ids, &self.gathered))?;
        }
        Ok(())
    }
}

/// Rows of one word need no entries: they are sorted themselves.
fn sort_words(radix: &mut Radix, code: WordCode, directory: &RowDirectory<'_>, words: &mut [u64], scratch: &mut [u64]) {
    let mut filled = 0;
    for (_, rows) in directory.all_pages() {
        code.encode(rows.words(), &mut words[filled..]);
        filled += rows.len();
    }
    radix.sort(words, scratch, code.payload_bits());
    code.decode(words);
}

#[derive(Clone, Copy)]
struct Refiner<'a> {
    order: &'a Order,
    directory: &'a RowDirectory<'a>,
    rows: RowFinder<'a>,
    id_bits: u32,
}

impl<'a> Refiner<'a> {
    #[inline(always)]
    fn sort(self, radix: &mut Radix, entries: &mut [u64], scratch: &mut [u64]) {
        let mut filled = 0;
        for (first, rows) in self.directory.all_pages() {
            entries[filled..][..rows.len()].iter_mut().zip(u64::from(first)..).for_each(|(entry, id)| *entry = id);
            filled += rows.len();
        }
        // Sorted ranges that may hold more ties, each with the digit that comes next. Long keys
        // would make a recursion too deep.
        let mut unfinished: Vec<(Range<usize>, Position)> = Vec::new();
        let mut group = Some((0..entries.len(), Position::default()));
        while let Some((range, position)) = group {
            if let Some(next) = self.sort_group(radix, &mut entries[range.clone()], scratch, position) {
                unfinished.push((range, next));
            }
            group = self.next_group(radix, entries, &mut unfinished);
        }
    }

    /// The next entries that tie in the innermost of the `unfinished` ranges, and the digit that decides them.
    #[inline(always)]
    fn next_group(
        self,
        radix: &Radix,
        entries: &[u64],
        unfinished: &mut Vec<(Range<usize>, Position)>,
    ) -> Option<(Range<usize>, Position)> {
        loop {
            let (range, position) = unfinished.last_mut()?;
            if let Some(ties) = radix.next_ties(&entries[..range.end], range.start, self.id_bits) {
                range.start = ties.end;
                return Some((ties, *position));
            }
            unfinished.pop();
        }
    }

    /// Sorts entries that are equal before `position` by some more digits. Returns the digit that decides their ties.
    #[inline(always)]
    fn sort_group(
        self,
        radix: &mut Radix,
        entries: &mut [u64],
        scratch: &mut [u64],
        position: Position,
    ) -> Option<Position> {
        if entries.len() <= FEW_ROWS {
            entries.sort_by(|&a, &b| self.order.compare_from(position, self.row(a), self.row(b)));
            return None;
        }
        let next = self.pack(radix, entries, &mut scratch[..entries.len()], position)?;
        radix.sort(entries, scratch, self.id_bits);
        Some(next).filter(|&next| !self.order.is_past_end(next))
    }

    /// Fills the entries with digits from `position` on, unless all their keys are equal.
    #[inline(always)]
    fn pack(self, radix: &Radix, entries: &mut [u64], digits: &mut [u64], mut position: Position) -> Option<Position> {
        let order = self.order;
        let room = 64 - self.id_bits;
        // Further digits cost a pass over the rows, and would mostly order what is ordered already.
        let enough = room.min(entries.len().ilog2() + 12);
        let mut used = 0;
        // The first digit replaces all of an entry but its id. Later ones are added below it.
        let mut kept = (1 << self.id_bits) - 1;
        while used < enough && !order.is_past_end(position) {
            // Read one digit of every row. If they are all equal, it needs no bits.
            let next = order.read(position, entries.iter().map(move |&entry| self.row(entry)), digits);
            let (mut least, most) = radix.kernels.bounds(digits);
            if least == most {
                let rows = entries.iter().map(move |&entry| self.row(entry));
                position = if order.is_string(position) { order.skip_shared_bytes(next, rows) } else { next };
                continue;
            }
            if order.is_string(position) {
                // Dropping the shared bits, rather than subtracting, keeps the bytes apart.
                least &= !(u64::MAX >> (least ^ most).leading_zeros());
            }
            // Store its distance from the least, or as many of the leading bits of that as there is room for.
            let bits = (most - least).ilog2() + 1;
            let dropped = bits.saturating_sub(room - used);
            used += bits - dropped;
            for (entry, digit) in entries.iter_mut().zip(&*digits) {
                *entry = *entry & kept | (digit - least) >> dropped << (64 - used);
            }
            kept = u64::MAX;
            // Go on after the bits that were stored.
            position = match dropped {
                0 => next,
                _ if order.is_string(position) => position.deeper((64 - dropped) as usize / 8),
                // The same digit again, which has a narrower range among the ties.
                _ => position,
            };
        }
        (used > 0).then_some(position)
    }

    #[inline(always)]
    fn id(self, entry: u64) -> RowId {
        (entry & ((1 << self.id_bits) - 1)) as RowId
    }

    #[inline(always)]
    fn row(self, entry: u64) -> Row<'a> {
        self.rows.get(self.id(entry))
    }
}
