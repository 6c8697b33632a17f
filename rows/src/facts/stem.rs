//! Strings that begin alike, split into that stem and their short tails.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{ArrayRef, ByteView, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};

use crate::Result;
use crate::cpu::zeros;
use crate::row::MAX_INLINE;

const MAX_STEM_BYTES: usize = 128;
pub(super) const MAX_TAIL_WORDS: usize = 5;

/// What follows the stem: so many bytes of these words, if it is that short. The rest of the words is noise.
#[derive(Clone, Copy)]
pub(super) struct Tail<const WORDS: usize> {
    pub(super) words: [u64; WORDS],
    /// It is huge if the string has another beginning.
    pub(super) len: usize,
}

#[derive(Debug)]
pub(super) struct Stem {
    len: usize,
    /// At least one word of it, each with the mask of the bytes that count.
    words: Vec<(u64, u64)>,
}

/// The longest beginning that all `strings` share, and that a stem can hold.
pub(super) fn common_start<'a>(strings: &[&'a str]) -> &'a str {
    let first = strings.first().copied().unwrap_or_default();
    let shared = |other: &&str| first.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &first[..first.floor_char_boundary(strings.iter().map(shared).fold(MAX_STEM_BYTES, usize::min))]
}

/// Without the digits at its end, which are likely those of a counter.
pub(super) fn before_digits(string: &str) -> &str {
    string.trim_end_matches(|character: char| character.is_ascii_digit())
}

impl Stem {
    /// Of a part of a [`common_start`].
    pub(super) fn new(stem: &str) -> Self {
        let word = |bytes: &[u8]| {
            bytes.iter().rev().fold((0, 0), |(word, mask), &byte| (word << 8 | u64::from(byte), mask << 8 | 0xFF))
        };
        let mut words: Vec<_> = stem.as_bytes().chunks(8).map(word).collect();
        words.resize(words.len().max(1), (0, 0));
        Self { len: stem.len(), words }
    }

    /// Fills `codes` with what `code_of` makes of the tail of each of `strings`.
    #[inline(always)]
    pub(super) fn encode<const WORDS: usize, T>(
        &self,
        strings: &StringViewArray,
        codes: &mut [T],
        mut code_of: impl FnMut(Tail<WORDS>) -> T,
    ) {
        // Short strings lie in their views. With those as one more buffer, no branch need tell the two kinds apart.
        let buffers = [strings.views().inner()].into_iter().chain(strings.data_buffers());
        let buffers: Vec<&[u8]> = buffers.map(|buffer| buffer.as_slice()).collect();
        let (stem_len, first, later) = (self.len, self.words[0], &self.words[1..]);
        let reach = stem_len + 8 * WORDS;
        for (row, (&view, code)) in strings.views().iter().zip(codes).enumerate() {
            let view = ByteView::from(view);
            let (len, is_long) = (view.length as usize, view.length as usize > MAX_INLINE);
            let buffer = buffers[select_unpredictable(is_long, view.buffer_index as usize + 1, 0)];
            let start = select_unpredictable(is_long, view.offset as usize, 16 * row + 4);
            let copy;
            let window = match buffer.get(start..start + reach) {
                Some(window) => window,
                None => {
                    copy = with_zeros(&buffer[start..]);
                    &copy[..reach]
                }
            };
            let word_at = |at: usize| u64::from_le_bytes(*window[at..].first_chunk().expect("it is within reach"));
            let mut difference = (word_at(0) ^ first.0) & first.1;
            for (at, &(word, mask)) in later.iter().enumerate() {
                // Without this, the loop becomes a vector one that is slower for so few words.
                difference |= std::hint::black_box((word_at(8 * at + 8) ^ word) & mask);
            }
            *code = code_of(Tail {
                words: std::array::from_fn(|at| word_at(stem_len + 8 * at)),
                len: select_unpredictable(difference == 0, len.wrapping_sub(stem_len), usize::MAX),
            });
        }
    }

    /// The stem with each of `tails`, none of which is longer than `longest`.
    #[inline(always)]
    pub(super) fn join<const WORDS: usize>(
        &self,
        tails: impl ExactSizeIterator<Item = Tail<WORDS>>,
        longest: usize,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let (stem_len, reach) = (self.len, self.len + 8 * WORDS);
        let has_long = stem_len + longest > MAX_INLINE;
        assert!(tails.len() * reach <= i32::MAX as usize, "a batch is far smaller");
        let mut bytes: Vec<u8> = zeros(if has_long { tails.len() * reach } else { 0 });
        let mut views: Vec<u128> = zeros(tails.len());
        let (first, second) = (self.words[0].0, self.words.get(1).map_or(0, |&(word, _)| word));
        let (stem_low, stem_high) = (first << 32, first >> 32 | second << 32);
        // Where the tail starts in a view, which has four bytes of length first.
        let tail_bit = 8 * (4 + stem_len) as u32;
        let (longest, mut end, mut all_bits) = (longest.min(8 * WORDS), 0, 0);
        for (view, Tail { words, len }) in views.iter_mut().zip(tails) {
            let len = len.min(longest);
            let words: [u64; WORDS] = std::array::from_fn(|word| words[word] & bytes_in_word(len, word));
            all_bits |= words.iter().fold(0, |all, word| all | word);
            let (mut low, mut high) = (stem_low | (stem_len + len) as u64, stem_high);
            if tail_bit < 64 {
                low |= words[0] << tail_bit;
                high |= words[0] >> (64 - tail_bit) | words.get(1).map_or(0, |word| word << tail_bit);
            } else if tail_bit < 128 {
                high |= words[0] << (tail_bit - 64);
            }
            if has_long {
                // Whole words are written, and what comes next overwrites their zeros.
                let string = &mut bytes[end..][..reach];
                string[..8].copy_from_slice(&first.to_le_bytes());
                for (to, &(word, _)) in string[8..].as_chunks_mut().0.iter_mut().zip(&self.words[1..]) {
                    // Without this, the loop becomes a vector one that is slower for so few words.
                    *to = std::hint::black_box(word).to_le_bytes();
                }
                string[stem_len..][..8 * WORDS].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
                let is_long = stem_len + len > MAX_INLINE;
                high = select_unpredictable(is_long, (end as u64) << 32, high);
                end += select_unpredictable(is_long, stem_len + len, 0);
            }
            *view = u128::from(high) << 64 | u128::from(low);
        }
        bytes.truncate(end);
        let buffers: Vec<_> = (end > 0).then(|| Buffer::from_vec(bytes)).into_iter().collect();
        if all_bits & 0x8080_8080_8080_8080 != 0 || nulls.as_ref().is_some_and(|nulls| nulls.len() != views.len()) {
            return Ok(Arc::new(StringViewArray::try_new(views.into(), buffers, nulls)?));
        }
        // SAFETY: each view is the stem, which is a whole string, and then ASCII. A short one ends in zeros, and a long
        // one has its first bytes and the place where it was written.
        Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }))
    }
}

/// The mask of the bytes that a tail of `len` has in its `word`.
#[inline(always)]
pub(super) fn bytes_in_word(len: usize, word: usize) -> u64 {
    const MASKS: [u64; 8 * MAX_TAIL_WORDS + 1 + 8 * MAX_TAIL_WORDS] = {
        let mut masks = [0; _];
        let mut at = 8 * MAX_TAIL_WORDS;
        while at < masks.len() {
            masks[at] = !u64::MAX.unbounded_shl(8 * (at - 8 * MAX_TAIL_WORDS) as u32);
            at += 1;
        }
        masks
    };
    MASKS[8 * (MAX_TAIL_WORDS - word) + len.min(8 * MAX_TAIL_WORDS)]
}

#[cold]
fn with_zeros(bytes: &[u8]) -> [u8; MAX_STEM_BYTES + 8 * MAX_TAIL_WORDS] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}
