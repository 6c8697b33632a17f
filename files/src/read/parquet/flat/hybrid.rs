//! Parquet's encoding of small numbers: runs of one value, and runs of values that are packed into bits.
//!
//! ```text
//! | count << 1     | the value, in whole bytes              |
//! | count / 8 << 1 | 1 | the values, lowest bits first      |      the headers are LEB128
//! ```

use bytes::Bytes;
use pagestore_rows::arrow::array::BooleanBufferBuilder;
use pagestore_rows::arrow::util::bit_chunk_iterator::UnalignedBitChunk;

use super::leb128;
use super::unpack::{unpack, word_at};

pub(crate) struct Hybrid {
    bytes: Bytes,
    next_header: usize,
    width: usize,
    run: Run,
    /// The values that are left of the run.
    left: usize,
}

enum Run {
    Repeated(u32),
    /// The byte at which it starts, and the number of its next value.
    Packed {
        start: usize,
        next: usize,
    },
}

impl Hybrid {
    /// For values of `width` bits.
    pub(crate) fn new(bytes: Bytes, width: u8) -> Option<Self> {
        (width <= 32).then_some(Self { bytes, next_header: 0, width: width.into(), run: Run::Repeated(0), left: 0 })
    }

    pub(crate) fn read(&mut self, mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let count = self.take(values.len())?;
            let front = values.split_off_mut(..count)?;
            match &mut self.run {
                Run::Repeated(value) => front.fill(*value),
                Run::Packed { start, next } => {
                    // The bytes reach on into later runs, which lets the kernel read past the last value.
                    unpack(&self.bytes[*start..], self.width, *next, front);
                    *next += count;
                }
            }
        }
        Some(())
    }

    /// Appends `wanted` values of one bit, and returns how many of them are set.
    pub(super) fn read_bits(&mut self, mut wanted: usize, bits: &mut BooleanBufferBuilder) -> Option<usize> {
        let first = bits.len();
        // Most runs are short and set, so they are there already.
        bits.append_n(wanted, true);
        let all = bits.as_slice_mut();
        let mut at = first;
        while wanted > 0 {
            let count = self.take(wanted)?;
            match &mut self.run {
                Run::Repeated(1) => {}
                Run::Repeated(0) => copy_bits(&[], 0, all, at, count),
                Run::Repeated(_) => return None,
                Run::Packed { start, next } => {
                    copy_bits(&self.bytes[*start..], *next, all, at, count);
                    *next += count;
                }
            }
            at += count;
            wanted -= count;
        }
        Some(UnalignedBitChunk::new(all, first, at - first).count_ones())
    }

    /// Takes up to `most` values of one run.
    #[inline(always)]
    fn take(&mut self, most: usize) -> Option<usize> {
        while self.left == 0 {
            self.start_run()?;
        }
        let count = most.min(self.left);
        self.left -= count;
        Some(count)
    }

    #[inline(always)]
    fn start_run(&mut self) -> Option<()> {
        let (header, header_bytes) = leb128(&self.bytes[self.next_header..])?;
        let (count, start) = (header >> 1, self.next_header + header_bytes);
        let rest = &self.bytes[start..];
        if header & 1 == 0 {
            let value = rest.get(..self.width.div_ceil(8))?;
            self.run = Run::Repeated(value.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte)));
            (self.left, self.next_header) = (count, start + value.len());
        } else {
            self.run = Run::Packed { start, next: 0 };
            (self.left, self.next_header) = (8 * count, start + count * self.width);
            // Some writers leave out the padding of the last run.
            if self.next_header > self.bytes.len() {
                (self.left, self.next_header) = (8 * rest.len() / self.width, self.bytes.len());
            }
        }
        Some(())
    }
}

/// Copies `count` bits over bits that are set. Those beyond the end of `from` count as unset.
#[inline(always)]
fn copy_bits(from: &[u8], first: usize, to: &mut [u8], at: usize, count: usize) {
    // A word holds so many bits, wherever in their first byte they start.
    const STEP: usize = 56;
    for done in (0..count).step_by(STEP) {
        let (first, at) = (first + done, at + done);
        let unset = !word_at(from, first / 8) >> (first % 8) & ((1 << STEP.min(count - done)) - 1);
        let word = (word_at(to, at / 8) & !(unset << (at % 8))).to_le_bytes();
        match to[at / 8..].first_chunk_mut() {
            Some(to) => *to = word,
            None => to[at / 8..].iter_mut().zip(word).for_each(|(to, byte)| *to = byte),
        }
    }
}
