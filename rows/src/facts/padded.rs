//! Strings with a short tail, as that tail in a fixed number of bytes. Codes are in the order of their strings.
//!
//! Each byte of a tail is raised by 2, which no byte of UTF-8 overflows. That leaves 1 for the padding, and 0 or 0xFF
//! for NULL.

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, StringViewArray, UInt32Array, UInt64Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, UInt32Type, UInt64Type};

use super::stem::{MAX_TAIL_WORDS, Stem, Tail, before_digits, bytes_in_word, common_start};
use crate::Result;
use crate::cpu::{vectorized, zeros};
use crate::row::{MAX_INLINE, RowString};

const ONES: u64 = u64::from_le_bytes([1; 8]);
const MISFIT: u64 = u64::from_le_bytes([0xFD; 8]);

#[derive(Debug)]
pub(super) struct Padded {
    stem: Stem,
    bytes: usize,
    null: u8,
}

/// Calls a method with the number of words as a constant.
macro_rules! in_words {
    ($padded:ident.$method:ident($argument:expr)) => {
        match $padded.bytes.div_ceil(8) {
            1 => $padded.$method::<1>($argument),
            2 => $padded.$method::<2>($argument),
            3 => $padded.$method::<3>($argument),
            4 => $padded.$method::<4>($argument),
            _ => $padded.$method::<MAX_TAIL_WORDS>($argument),
        }
    };
}

impl Padded {
    /// For strings like `sample`, if they become shorter so.
    pub(super) fn new(sample: &[&str], is_null_greatest: bool) -> Option<Self> {
        let longest = sample.iter().map(|string| string.len()).max()?;
        let bytes_after = |stem: &str| match longest - stem.len() {
            ..=4 => 4,
            more => more.next_multiple_of(8),
        };
        // Strings in order begin alike only for a while.
        let is_ordered = sample.is_sorted() || sample.iter().rev().is_sorted();
        let stem = Some(before_digits(common_start(sample)))
            .filter(|stem| !is_ordered && bytes_after(stem) < bytes_after(""))
            .unwrap_or_default();
        let bytes = bytes_after(stem);
        let heap_bytes: usize = sample.iter().map(|string| string.len()).filter(|&len| len > MAX_INLINE).sum();
        (bytes <= 8 * MAX_TAIL_WORDS && bytes < size_of::<RowString>() + heap_bytes / sample.len()).then(|| Self {
            stem: Stem::new(stem),
            bytes,
            null: if is_null_greatest { u8::MAX } else { 0 },
        })
    }

    /// A short code is a number, with the tail's first byte as its highest.
    pub(super) fn data_type(&self) -> DataType {
        match self.bytes {
            4 => DataType::UInt32,
            8 => DataType::UInt64,
            bytes => DataType::FixedSizeBinary(bytes as i32),
        }
    }

    /// The codes, and the rows with a misfit if there are any.
    pub(super) fn encode(&self, strings: &StringViewArray) -> (ArrayRef, Option<BooleanBuffer>) {
        in_words!(self.encode_in(strings))
    }

    fn encode_in<const WORDS: usize>(&self, strings: &StringViewArray) -> (ArrayRef, Option<BooleanBuffer>) {
        let mut words = zeros(strings.len() * WORDS);
        let tails = words.as_chunks_mut::<WORDS>().0;
        let bytes = self.bytes;
        let longest = vectorized(
            #[inline(always)]
            || {
                let mut longest = 0;
                self.stem.encode(
                    strings,
                    tails,
                    #[inline(always)]
                    |Tail::<WORDS> { words, len }| {
                        let mut padded = std::array::from_fn(|word| {
                            let own = bytes_in_word(len, word);
                            (words[word] & own).wrapping_add(ONES + (ONES & own))
                        });
                        padded[0] = select_unpredictable(len > bytes, MISFIT, padded[0]);
                        longest = longest.max(len);
                        padded
                    },
                );
                longest
            },
        );
        if let Some(nulls) = strings.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| tails[row] = [ONES * u64::from(self.null); WORDS]);
        }
        let misfits =
            (longest > bytes).then(|| BooleanBuffer::collect_bool(tails.len(), |row| tails[row][0] == MISFIT));
        let array: ArrayRef = match bytes {
            4 => Arc::new(UInt32Array::from_iter_values(words.iter().map(|&word| (word as u32).swap_bytes()))),
            8 => Arc::new(UInt64Array::from_iter_values(words.into_iter().map(u64::swap_bytes))),
            _ => Arc::new(FixedSizeBinaryArray::new(bytes as i32, Buffer::from_vec(words), None)),
        };
        (array, misfits.filter(|misfits| misfits.count_set_bits() > 0))
    }

    pub(super) fn decode(&self, codes: &ArrayRef) -> Result<ArrayRef> {
        let words: Vec<u64> = match self.bytes {
            4 => {
                let codes = codes.as_primitive::<UInt32Type>().values();
                codes.iter().map(|code| u64::from(code.swap_bytes()) | ONES << 32).collect()
            }
            8 => codes.as_primitive::<UInt64Type>().values().iter().map(|code| code.swap_bytes()).collect(),
            _ => return in_words!(self.decode_from(codes.as_fixed_size_binary().value_data())),
        };
        self.decode_from::<1>(bytemuck::cast_slice(&words))
    }

    fn decode_from<const WORDS: usize>(&self, tails: &[u8]) -> Result<ArrayRef> {
        let (tails, null) = (tails.as_chunks::<8>().0.as_chunks::<WORDS>().0, self.null);
        let is_valid = BooleanBuffer::collect_bool(tails.len(), |row| tails[row][0][0] != null);
        let nulls = Some(NullBuffer::new(is_valid)).filter(|nulls| nulls.null_count() > 0);
        let tail_of = move |bytes: &[[u8; 8]; WORDS]| {
            // The padding becomes zeros, and nothing else does.
            let words = bytes.map(|word| u64::from_le_bytes(word).wrapping_sub(ONES));
            let padding: usize = words.iter().map(|word| word.leading_zeros() as usize / 8).sum();
            let len = select_unpredictable(bytes[0][0] == null, 0, 8 * WORDS - padding);
            Tail { words: words.map(|word| word.wrapping_sub(ONES)), len }
        };
        vectorized(
            #[inline(always)]
            || self.stem.join(tails.iter().map(tail_of), self.bytes, nulls),
        )
    }
}
