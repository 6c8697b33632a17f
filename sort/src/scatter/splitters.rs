//! Divides the keys into ranges that hold about equally many rows, judging by a sample.
//!
//! A row's bucket depends on a *prefix*: its leading digits, squeezed into 64 bits by their ranges
//! in the sample. A digit outside its range saturates the rest of the prefix. So a greater key
//! never has a smaller prefix, and a bad sample costs only balance.
//!
//! Where many rows share a whole prefix, as with a city's name before a date, their range is divided again.

use pagestore_rows::cpu::vectorized;
use pagestore_rows::row::Row;

use super::lookup::Lookup;
use crate::key::{Order, Position};
use crate::run::Kernels;

/// Keys that share more digits than this are left to the merge.
const MAX_STEPS: usize = 32;

const MAX_DEPTH: usize = 4;

/// Dividing a range into fewer buckets would not repay a second lookup of its rows.
const MIN_NESTED_BUCKETS: usize = 4;

pub(crate) struct Splitters {
    steps: Vec<Step>,
    lookup: Lookup,
    /// The first bucket of each range, and the number of buckets at the end.
    first_buckets: Vec<u16>,
    /// The ranges that are divided again.
    nested: Vec<(u16, Splitters)>,
}

/// How one digit enters the prefix.
#[derive(Clone, Copy)]
struct Step {
    position: Position,
    least: u64,
    most: u64,
    dropped: u32,
    shift: u32,
    /// The bits of this digit and all later ones.
    rest: u64,
}

/// A worker's buffers for classifying rows.
#[derive(Default)]
pub(crate) struct Scratch {
    digits: Vec<u64>,
    prefixes: Vec<u64>,
    is_in_range: Vec<u64>,
    buckets: Vec<u16>,
    rows_by_range: Vec<Vec<u32>>,
    nested: Option<Box<Scratch>>,
}

impl Splitters {
    /// Up to `max_buckets` ranges for rows like `sample`, which is not empty.
    pub(crate) fn new(order: &Order, sample: &[Row<'_>], max_buckets: usize) -> Self {
        Self::at_depth(order, sample, max_buckets, 1)
    }

    fn at_depth(order: &Order, sample: &[Row<'_>], max_buckets: usize, depth: usize) -> Self {
        // Squeeze each key of the sample into a prefix, and cut the prefixes into ranges of equal counts.
        let (steps, is_whole_key) = plan_steps(order, sample);
        let mut scratch = Scratch::default();
        prefixes(order, &steps, sample.iter().copied(), &mut scratch);
        let (lookup, ranges) = Lookup::new(scratch.prefixes, max_buckets);
        let mut splitters = Self { steps, lookup, first_buckets: (0..=ranges as u16).collect(), nested: Vec::new() };
        if is_whole_key || depth == MAX_DEPTH {
            return splitters;
        }
        // Rows that share a prefix cannot be cut apart, so there may be fewer ranges than buckets. Each range gets a
        // part of the unused buckets by its rows, and is divided again by the digits in which its own rows differ.
        let mut samples = vec![Vec::new(); ranges];
        for (&range, &row) in
            splitters.classify(order, sample.iter().copied(), &mut Scratch::default()).iter().zip(sample)
        {
            samples[usize::from(range)].push(row);
        }
        for (range, rows) in samples.iter().enumerate() {
            let share = 1 + (max_buckets - ranges) * rows.len() / sample.len();
            let nested = (share >= MIN_NESTED_BUCKETS)
                .then(|| Self::at_depth(order, rows, share, depth + 1))
                .filter(|nested| nested.buckets() >= MIN_NESTED_BUCKETS);
            splitters.first_buckets[range + 1] =
                splitters.first_buckets[range] + nested.as_ref().map_or(1, Self::buckets) as u16;
            splitters.nested.extend(nested.map(|nested| (range as u16, nested)));
        }
        splitters
    }

    pub(crate) fn buckets(&self) -> usize {
        self.first_buckets[self.first_buckets.len() - 1].into()
    }

    /// The bucket of each row.
    pub(crate) fn classify<'a, 's>(
        &self,
        order: &Order,
        rows: impl ExactSizeIterator<Item = Row<'a>> + Clone,
        scratch: &'s mut Scratch,
    ) -> &'s [u16] {
        prefixes(order, &self.steps, rows.clone(), scratch);
        self.lookup.ranges(&mut scratch.prefixes, &mut scratch.buckets);
        if !self.nested.is_empty() {
            self.refine(order, &rows.collect::<Vec<_>>(), scratch);
        }
        &scratch.buckets
    }

    /// Turns each row's range into its bucket.
    fn refine(&self, order: &Order, rows: &[Row<'_>], Scratch { buckets, rows_by_range, nested, .. }: &mut Scratch) {
        rows_by_range.resize_with(self.first_buckets.len(), Vec::new);
        rows_by_range.iter_mut().for_each(Vec::clear);
        for (bucket, row) in buckets.iter_mut().zip(0..) {
            rows_by_range[usize::from(*bucket)].push(row);
            *bucket = self.first_buckets[usize::from(*bucket)];
        }
        for (range, splitters) in &self.nested {
            let members = &rows_by_range[usize::from(*range)];
            let inner = splitters.classify(order, pick(rows, members), nested.get_or_insert_default());
            members.iter().zip(inner).for_each(|(&row, inner)| buckets[row as usize] += inner);
        }
    }
}

fn pick<'a>(rows: &[Row<'a>], indexes: &[u32]) -> impl ExactSizeIterator<Item = Row<'a>> + Clone {
    indexes.iter().map(move |&index| rows[index as usize])
}

impl Step {
    #[inline(always)]
    fn bits_of(self, digit: u64) -> u64 {
        if digit > self.most { self.rest } else { digit.saturating_sub(self.least) >> self.dropped << self.shift }
    }

    #[inline(always)]
    fn mask_if_in_range(self, digit: u64) -> u64 {
        if digit.wrapping_sub(self.least) <= self.most - self.least { u64::MAX } else { 0 }
    }
}

/// Also returns whether the steps reach the end of the key.
fn plan_steps(order: &Order, sample: &[Row<'_>]) -> (Vec<Step>, bool) {
    let mut steps = Vec::new();
    let mut digits = vec![0; sample.len()];
    let mut position = Position::default();
    let mut free = u64::BITS;
    // A few bits more would not be worth reading another digit of every row.
    while free >= 8 && steps.len() < MAX_STEPS && !order.is_past_end(position) {
        let next = order.read(position, sample.iter().copied(), &mut digits);
        let (least, most) = Kernels::best().bounds(&digits);
        // The digit takes the bits of its range in the sample, or the leading ones of those if too few are free.
        let bits = (most - least).checked_ilog2().map_or(0, |top| top + 1);
        let dropped = bits.saturating_sub(free);
        let rest = u64::MAX >> (64 - free);
        free -= bits - dropped;
        steps.push(Step { position, least, most, dropped, shift: free % 64, rest });
        position = next;
    }
    (steps, order.is_past_end(position))
}

fn prefixes<'a>(
    order: &Order,
    steps: &[Step],
    rows: impl ExactSizeIterator<Item = Row<'a>> + Clone,
    scratch: &mut Scratch,
) {
    let Scratch { digits, prefixes, is_in_range, .. } = scratch;
    [&mut *digits, prefixes, is_in_range].into_iter().for_each(|buffer| buffer.resize(rows.len(), 0));
    vectorized(
        #[inline(always)]
        || {
            let Some((&first, later)) = steps.split_first() else { return };
            order.read(first.position, rows.clone(), digits);
            prefixes.iter_mut().zip(&*digits).for_each(|(prefix, &digit)| *prefix = first.bits_of(digit));
            if !later.is_empty() {
                is_in_range
                    .iter_mut()
                    .zip(&*digits)
                    .for_each(|(is_in_range, &digit)| *is_in_range = first.mask_if_in_range(digit));
            }
            // After a digit outside its range, the later ones are left out: they must not order what it could not.
            for &step in later {
                order.read(step.position, rows.clone(), digits);
                for ((prefix, is_in_range), &digit) in prefixes.iter_mut().zip(&mut *is_in_range).zip(&*digits) {
                    *prefix |= *is_in_range & step.bits_of(digit);
                    *is_in_range &= step.mask_if_in_range(digit);
                }
            }
        },
    );
}
