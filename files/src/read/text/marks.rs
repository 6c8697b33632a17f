//! Finds the bytes that give text its structure, 64 at a time.

use wide::u8x16;

/// The positions of line ends and of two more bytes, in order.
#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    bytes: &'a [u8],
    others: [u8x16; 2],
    block_start: usize,
    /// A bit for each mark of the block that has not been passed on.
    left: u64,
}

impl<'a> Marks<'a> {
    pub(super) fn new(bytes: &'a [u8], from: usize, others: [u8; 2]) -> Self {
        let others = others.map(u8x16::splat);
        Self { bytes, others, block_start: from, left: marks_of(&bytes[from..], others) }
    }

    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<usize> {
        while self.left == 0 {
            self.block_start += 64;
            self.left = marks_of(self.bytes.get(self.block_start..)?, self.others);
        }
        Some(self.block_start + self.left.trailing_zeros() as usize)
    }

    /// Passes the mark that [`peek`](Self::peek) has found.
    #[inline(always)]
    pub(super) fn skip_one(&mut self) {
        self.left &= self.left - 1;
    }
}

impl Iterator for Marks<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.peek().inspect(|_| self.skip_one())
    }
}

#[inline(always)]
fn marks_of(bytes: &[u8], others: [u8x16; 2]) -> u64 {
    let Some(block) = bytes.first_chunk::<64>() else {
        return marks_one_by_one(bytes, others.map(|lanes| lanes.to_array()[0]));
    };
    block.as_chunks::<16>().0.iter().rev().fold(0, |marks, &lanes| {
        let is = |mark: u8x16| u8x16::from_array(lanes).simd_eq(mark);
        let is_line_end = is(u8x16::splat(b'\n')) | is(u8x16::splat(b'\r'));
        marks << 16 | u64::from((is_line_end | is(others[0]) | is(others[1])).to_bitmask())
    })
}

#[cold]
fn marks_one_by_one(bytes: &[u8], others: [u8; 2]) -> u64 {
    let is_mark = |byte: &u8| matches!(byte, b'\n' | b'\r') || others.contains(byte);
    bytes.iter().rev().fold(0, |marks, byte| marks << 1 | u64::from(is_mark(byte)))
}
