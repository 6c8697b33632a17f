//! Decompresses Snappy without a branch on the kind of each element.
//!
//! Pages of short values are short elements in no order, so a decoder that branches mostly waits for its wrong guesses.
//! The same loop on checked slices, with an output that is zeroed first, takes 1.1 to 1.5 times as long.
//!
//! ```text
//! tag, low bits first | 00 length-1 (6 bits)               | the bytes                   a literal
//!                     | 01 length-4 (3), offset >> 8 (3)   | the offset's low byte       a copy of earlier output
//!                     | 10 length-1 (6)                    | two bytes of offset
//!                     | 11 length-1 (6)                    | four bytes of offset
//! ```
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;

use pagestore_rows::cpu::vectorized;

/// No copy is longer, and no literal whose length is in its tag.
const MAX_LENGTH: usize = 64;

/// A literal's tag with this length or more is followed by the real one.
const LONG_LITERAL: usize = 61;

/// No element gives more output for each of its bytes.
const MAX_RATIO: usize = MAX_LENGTH.div_ceil(3);

/// What a tag says by itself.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Element {
    length: u16,
    /// The offset is this, plus the two bytes after the tag under the mask.
    offset: u16,
    mask: u16,
}

/// The elements that are left to [`Decoder::any_element`] have an offset below their length here.
static ELEMENTS: [Element; 256] = {
    let mut elements = [Element { length: 1, offset: 0, mask: 0 }; 256];
    let mut tag = 0;
    while tag < 256 {
        let upper = tag as u16 >> 2;
        match tag & 3 {
            0 if upper + 1 < LONG_LITERAL as u16 => {
                elements[tag] = Element { length: upper + 1, offset: upper + 1, mask: 0 };
            }
            1 => elements[tag] = Element { length: (upper & 7) + 4, offset: upper >> 3 << 8, mask: 0xFF },
            2 => elements[tag] = Element { length: upper + 1, offset: 0, mask: 0xFFFF },
            _ => {}
        }
        tag += 1;
    }
    elements
};

/// The bytes that `compressed` stands for, unless it is damaged or they are more than `most`.
pub(super) fn decompress(compressed: &[u8], most: usize) -> Option<Vec<u8>> {
    let (len, header_bytes) = super::leb128(compressed)?;
    (len <= most.min(MAX_RATIO * compressed.len())).then_some(())?;
    let mut decoder = Decoder { input: &compressed[header_bytes..], output: Vec::with_capacity(len + MAX_LENGTH), len };
    vectorized(
        #[inline(always)]
        || {
            while !decoder.input.is_empty() {
                decoder.common_elements();
                decoder.any_element()?;
            }
            Some(())
        },
    )?;
    (decoder.output.len() == len).then_some(decoder.output)
}

struct Decoder<'a> {
    input: &'a [u8],
    /// It has room for one more element than its final `len`.
    output: Vec<u8>,
    len: usize,
}

impl Decoder<'_> {
    /// Decodes short literals and copies that do not overlap their source, and stops at least one byte before the end.
    #[inline(always)]
    fn common_elements(&mut self) {
        type Half = MaybeUninit<[u8; MAX_LENGTH / 2]>;
        let (input, output) = (self.input.as_ptr(), self.output.as_mut_ptr());
        let (end, len) = (self.input.len().saturating_sub(MAX_LENGTH + 1), self.len);
        let (mut read, mut written) = (0, self.output.len());
        while read < end && written <= len {
            // SAFETY: the tag and `MAX_LENGTH` more bytes are input.
            let (tag, after) =
                unsafe { (usize::from(*input.add(read)), input.add(read + 1).cast::<[u8; 2]>().read_unaligned()) };
            let element = ELEMENTS[tag];
            let (length, offset) =
                (usize::from(element.length), usize::from(element.offset | u16::from_le_bytes(after) & element.mask));
            if offset < length || offset > written {
                break;
            }
            let is_literal = tag & 3 == 0;
            // SAFETY: `MAX_LENGTH` bytes at either source and at the target are within their allocations. Of those that
            // are moved, the first `length` are initialized and lie before the target, if they are output at all.
            unsafe {
                let from = select_unpredictable(is_literal, input.add(read + 1), output.add(written - offset));
                let (from, to) = (from.cast::<Half>(), output.add(written).cast::<Half>());
                to.write_unaligned(from.read_unaligned());
                if length > size_of::<Half>() {
                    to.add(1).write_unaligned(from.add(1).read_unaligned());
                }
            }
            // The next tag waits for this, so it is computed rather than looked up.
            read = select_unpredictable(is_literal, read + 2 + (tag >> 2), read + 1 + (tag & 3));
            written += length;
        }
        // SAFETY: each element has initialized its `length` bytes, and the last ends within the capacity.
        unsafe { self.output.set_len(written) };
        self.input = &self.input[read..];
    }

    #[inline(always)]
    fn any_element(&mut self) -> Option<()> {
        let tag = self.number(1)?;
        let (length, offset) = match tag & 3 {
            0 => {
                let stated = (tag >> 2) + 1;
                let length = if stated < LONG_LITERAL { stated } else { self.number(stated + 1 - LONG_LITERAL)? + 1 };
                let literal = self.input.split_off(..length).filter(|_| self.output.len() + length <= self.len)?;
                self.output.extend_from_slice(literal);
                return Some(());
            }
            1 => ((tag >> 2 & 7) + 4, tag >> 5 << 8 | self.number(1)?),
            2 => ((tag >> 2) + 1, self.number(2)?),
            _ => ((tag >> 2) + 1, self.number(4)?),
        };
        let end = self.output.len() + length;
        let start = self.output.len().checked_sub(offset).filter(|_| offset > 0 && end <= self.len)?;
        // A copy that overlaps its source repeats it, and each round doubles what there is to repeat.
        while self.output.len() < end {
            let step = (self.output.len() - start).min(end - self.output.len());
            self.output.extend_from_within(start..start + step);
        }
        Some(())
    }

    #[inline(always)]
    fn number(&mut self, bytes: usize) -> Option<usize> {
        Some(self.input.split_off(..bytes)?.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise, short and long repeats, and runs.
    fn sample(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = vec![0; random.usize(..2)];
        for _ in 0..random.usize(..300) {
            let length = random.usize(..=1 << random.clone().u32(..9));
            if bytes.is_empty() || random.bool() {
                bytes.extend((0..length).map(|_| random.u8(..)));
            } else {
                let offset = random.usize(1..=bytes.len().min(1 << random.clone().u32(..16)));
                (0..length).for_each(|_| bytes.push(bytes[bytes.len() - offset]));
            }
        }
        bytes
    }

    #[test]
    fn it_agrees_with_another_decoder_on_sound_and_damaged_input() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let bytes = sample(&mut random);
            let sound = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            assert_eq!(decompress(&sound, bytes.len()).as_ref(), Some(&bytes));
            assert_eq!(decompress(&sound[..random.usize(..sound.len())], bytes.len()), None);
            for _ in 0..20 {
                let mut damaged = sound.clone();
                damaged[random.usize(..sound.len())] = random.u8(..);
                let is_short = snap::raw::decompress_len(&damaged).is_ok_and(|len| len <= bytes.len());
                let expected = is_short.then(|| snap::raw::Decoder::new().decompress_vec(&damaged).ok()).flatten();
                assert_eq!(decompress(&damaged, bytes.len()), expected);
            }
        }
    }
}
