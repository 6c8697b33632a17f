//! Parquet's encoding of small numbers: runs of one value, and runs of values that are packed into bits.
//!
//! ```text
//! | count << 1     | the value, in whole bytes              |
//! | count / 8 << 1 | 1 | the values, lowest bits first      |      the headers are LEB128
//! ```

use bytes::{Buf, Bytes};
use pagestore_rows::arrow::array::BooleanBufferBuilder;
use pagestore_rows::arrow::util::bit_chunk_iterator::UnalignedBitChunk;

use super::take_front;
use super::unpack::unpack;

pub(super) struct Hybrid {
    rest: Bytes,
    width: usize,
    run: Run,
    /// The values that are left of the run.
    left: usize,
}

enum Run {
    Repeated(u32),
    /// The bytes reach on into later runs, which lets a kernel read past the last value.
    Packed {
        bytes: Bytes,
        next: usize,
    },
}

impl Hybrid {
    /// For values of `width` bits.
    pub(super) fn new(bytes: Bytes, width: u8) -> Option<Self> {
        (width <= 32).then_some(Self { rest: bytes, width: width.into(), run: Run::Repeated(0), left: 0 })
    }

    pub(super) fn read(&mut self, mut values: &mut [u32]) -> Option<()> {
        while !values.is_empty() {
            let count = self.take(values.len())?;
            let front = values.split_off_mut(..count)?;
            match &mut self.run {
                Run::Repeated(value) => front.fill(*value),
                Run::Packed { bytes, next } => {
                    unpack(bytes, self.width, *next, front);
                    *next += count;
                }
            }
        }
        Some(())
    }

    /// Appends `wanted` values of one bit, and returns how many of them are set.
    pub(super) fn read_bits(&mut self, mut wanted: usize, bits: &mut BooleanBufferBuilder) -> Option<usize> {
        let mut set = 0;
        while wanted > 0 {
            let count = self.take(wanted)?;
            match &mut self.run {
                Run::Repeated(value @ (0 | 1)) => {
                    bits.append_n(count, *value == 1);
                    set += *value as usize * count;
                }
                Run::Repeated(_) => return None,
                Run::Packed { bytes, next } => {
                    bits.append_packed_range(*next..*next + count, bytes);
                    set += UnalignedBitChunk::new(bytes, *next, count).count_ones();
                    *next += count;
                }
            }
            wanted -= count;
        }
        Some(set)
    }

    /// Takes up to `most` values of one run.
    fn take(&mut self, most: usize) -> Option<usize> {
        while self.left == 0 {
            self.start_run()?;
        }
        let count = most.min(self.left);
        self.left -= count;
        Some(count)
    }

    fn start_run(&mut self) -> Option<()> {
        let header_bytes = 1 + self.rest.iter().take(5).position(|byte| byte & 0x80 == 0)?;
        let header = self.rest[..header_bytes].iter().rev().fold(0, |high, &byte| high << 7 | usize::from(byte & 0x7F));
        self.rest.advance(header_bytes);
        let count = header >> 1;
        if header & 1 == 0 {
            let value = take_front(&mut self.rest, self.width.div_ceil(8))?;
            self.run = Run::Repeated(value.iter().rev().fold(0, |high, &byte| high << 8 | u32::from(byte)));
            self.left = count;
        } else {
            // Some writers leave out the padding of the last run.
            let length = (count * self.width).min(self.rest.len());
            self.left = (8 * length).checked_div(self.width).unwrap_or(8 * count);
            self.run = Run::Packed { bytes: self.rest.clone(), next: 0 };
            self.rest.advance(length);
        }
        Some(())
    }
}
