//! Sorts 64-bit words that fit in the cache.
//!
//! Only the leading bits of the range are counted: a few more than it takes to tell so many words
//! apart. That is at most two passes, however long the keys are. Words that still tie are sorted again.

use std::cmp::Ordering;
use std::ops::Range;

use pagestore_rows::cpu::vectorized;

use super::kernels::{FEW, Kernels};

/// The counters of two passes then fit in the first-level cache, beside the lines being written.
const MAX_PASS_BITS: u32 = 11;
const COUNTERS: usize = 1 << MAX_PASS_BITS;

/// With so many bits more than the count of words has, few words tie by chance.
const SPARE_BITS: u32 = 6;

pub(crate) struct Radix {
    pub(crate) kernels: Kernels,
    counters: Box<[[u32; COUNTERS]; 2]>,
}

impl Radix {
    pub(crate) fn new() -> Self {
        Self { kernels: Kernels::best(), counters: Box::new([[0; COUNTERS]; 2]) }
    }

    /// Sorts `words`, but leaves any order among those that differ only in the lowest `ignored` bits.
    #[inline]
    pub(crate) fn sort(&mut self, words: &mut [u64], scratch: &mut [u64], ignored: u32) {
        if words.len() <= FEW { self.kernels.sort_few(words) } else { self.sort_many(words, scratch, ignored) }
    }

    /// The next run of two or more sorted words that agree above the lowest `ignored` bits.
    #[inline]
    pub(crate) fn next_ties(&self, words: &[u64], start: usize, ignored: u32) -> Option<Range<usize>> {
        let first = start + self.kernels.first_tie(&words[start..], ignored)?;
        let len = 2 + words[first + 2..].iter().take_while(|&word| (word ^ words[first]) >> ignored == 0).count();
        Some(first..first + len)
    }

    fn sort_many(&mut self, words: &mut [u64], scratch: &mut [u64], ignored: u32) {
        if sort_runs(words, scratch, ignored) {
            return;
        }
        // Find the leading bits in which the words differ, and take as many as so many words need.
        let (least, most) = self.kernels.bounds(words);
        let Some(top_bit) = ((most >> ignored) - (least >> ignored)).checked_ilog2() else { return };
        let bits = (top_bit + 1).min(words.len().ilog2() + SPARE_BITS).min(2 * MAX_PASS_BITS);
        // Counting from a multiple of the step lets ties be found by their bits alone.
        let mut shift = ignored + top_bit + 1 - bits;
        shift += u32::from(((most >> shift) - (least >> shift)) >> bits != 0);
        let origin = least >> shift;
        let scratch = &mut scratch[..words.len()];
        vectorized(
            #[inline(always)]
            || sort_by_digit(words, scratch, &mut self.counters, bits, move |word| ((word >> shift) - origin) as usize),
        );
        if shift == ignored {
            return;
        }
        // Words that agree in those bits are now neighbours. The bits below decide among them.
        let mut start = 0;
        while let Some(ties) = self.next_ties(words, start, shift) {
            start = ties.end;
            self.sort(&mut words[ties], scratch, ignored);
        }
    }
}

/// Sorts `words` if they are one or two runs that rise or fall, as two workers make of input in order. Any others show
/// within a few words that they are not.
fn sort_runs(words: &mut [u64], scratch: &mut [u64], ignored: u32) -> bool {
    let run_at_front = |words: &[u64]| {
        let length = |way: Ordering| {
            1 + words.windows(2).take_while(|pair| (pair[0] >> ignored).cmp(&(pair[1] >> ignored)) != way).count()
        };
        let (rising, falling) = (length(Ordering::Greater), length(Ordering::Less));
        (rising.max(falling).min(words.len()), falling > rising)
    };
    let (middle, first_falls) = run_at_front(words);
    let (rest, second_falls) = run_at_front(&words[middle..]);
    if middle + rest < words.len() {
        return false;
    }
    let (first, second) = words.split_at_mut(middle);
    [(&mut *first, first_falls), (second, second_falls)]
        .into_iter()
        .filter(|run| run.1)
        .for_each(|run| run.0.reverse());
    // The runs take turns in long stretches, so a branch is the quicker way to merge them.
    let first = &mut scratch[..if rest == 0 { 0 } else { middle }];
    first.copy_from_slice(&words[..first.len()]);
    let mut next = middle;
    for (taken, &word) in first.iter().enumerate() {
        while next < words.len() && words[next] >> ignored < word >> ignored {
            words[taken + next - middle] = words[next];
            next += 1;
        }
        words[taken + next - middle] = word;
    }
    true
}

/// A counting sort by a digit of so many `bits`, in one pass or in two with the lower half first.
#[inline(always)]
fn sort_by_digit(
    words: &mut [u64],
    scratch: &mut [u64],
    [lows, highs]: &mut [[u32; COUNTERS]; 2],
    bits: u32,
    digit: impl Fn(u64) -> usize + Copy,
) {
    let low_bits = if bits <= MAX_PASS_BITS.min(words.len().ilog2() + 1) { 0 } else { bits / 2 };
    let (low_count, high_count) = (1 << low_bits, 1 << (bits - low_bits));
    let low = move |word: u64| digit(word) & ((low_count - 1) & (COUNTERS - 1));
    let high = move |word: u64| digit(word) >> low_bits & (COUNTERS - 1);
    highs[..high_count].fill(0);
    if low_bits == 0 {
        words.iter().for_each(|&word| highs[high(word)] += 1);
        scratch.copy_from_slice(words);
    } else {
        lows[..low_count].fill(0);
        for &word in &*words {
            lows[low(word)] += 1;
            highs[high(word)] += 1;
        }
        counts_to_starts(&mut lows[..low_count]);
        distribute(words, scratch, lows, low);
    }
    counts_to_starts(&mut highs[..high_count]);
    distribute(scratch, words, highs, high);
}

#[inline(always)]
fn counts_to_starts(counters: &mut [u32]) {
    let mut start = 0;
    for counter in counters {
        start += std::mem::replace(counter, start);
    }
}

#[inline(always)]
fn distribute(from: &[u64], to: &mut [u64], starts: &mut [u32; COUNTERS], digit: impl Fn(u64) -> usize) {
    for &word in from {
        let start = &mut starts[digit(word)];
        to[*start as usize] = word;
        *start += 1;
    }
}
