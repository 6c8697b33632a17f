//! Labels such as `customer-0042`, as their numbers.

use std::hint::select_unpredictable;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::buffer::NullBuffer;

use super::narrowing::MISFIT;
use super::stem::{Stem, Tail, before_digits, common_start};
use crate::Result;
use crate::cpu::{vectorized, zeros};

/// As many as a word holds.
const MAX_DIGITS: usize = 8;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A code is one more than the number. A number that is spelled otherwise is a misfit.
#[derive(Debug)]
pub(super) struct Numbered {
    stem: Stem,
    /// Zeros fill a number up to so many digits.
    width: usize,
    max_digits: usize,
}

impl Numbered {
    pub(super) const COUNT: u32 = 10_u32.pow(MAX_DIGITS as u32);

    /// For the spelling that all of `sample` has, if it has one. Codes are in order only for labels of one length.
    pub(super) fn new(sample: &[&str], is_ordered: bool) -> Option<Self> {
        let common = common_start(sample);
        let letters = before_digits(common).len();
        let shortest = sample.iter().map(|string| string.len()).min()?;
        let longest = sample.iter().map(|string| string.len()).max()?;
        // The stem takes the digits that a code has no room for, or the zeros before numbers of any length.
        let stem_len = if shortest == longest {
            longest.saturating_sub(MAX_DIGITS).max(letters)
        } else {
            (common.len() - common[letters..].trim_start_matches('0').len()).min(shortest.checked_sub(1)?)
        };
        let stem = Stem::new(common.get(..stem_len)?);
        let has_zeros = sample.iter().any(|string| matches!(string.as_bytes()[stem_len..], [b'0', _, ..]));
        let width = if has_zeros || is_ordered { (shortest - stem_len).clamp(1, MAX_DIGITS) } else { 1 };
        let numbered = Self { stem, width, max_digits: if is_ordered { width } else { MAX_DIGITS } };
        let mut codes = Vec::new();
        numbered.encode(&StringViewArray::from_iter_values(sample), &mut codes);
        (!codes.contains(&MISFIT)).then_some(numbered)
    }

    /// Appends the code of each string.
    pub(super) fn encode(&self, strings: &StringViewArray, codes: &mut Vec<u32>) {
        let Self { width, max_digits, .. } = *self;
        // The value of each digit in a byte, with the last digit in the last byte.
        let digits_of = move |Tail { words: [word], len }| {
            let may_be_longer = word as u8 != b'0';
            let is_spelled_right = (len == width) | (may_be_longer & (width..=max_digits).contains(&len));
            let digits = (word ^ ZEROS).wrapping_shl(MAX_DIGITS.wrapping_sub(len).wrapping_mul(8) as u32);
            select_unpredictable(is_spelled_right, digits, u64::MAX)
        };
        // Neighbours are joined into pairs, and then into fours.
        let number_of = |four: u32| {
            let pairs = (four.wrapping_mul(10).wrapping_add(four >> 8)) & 0x00FF_00FF;
            (pairs * 100 + (pairs >> 16)) & 0xFFFF
        };
        let code_of = |&digits: &u64| {
            // Only a byte above 9 has its top bit set, or gets it from this sum.
            let are_digits = (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0;
            let number =
                number_of(digits as u32 & 0x0F0F_0F0F) * 10_000 + number_of((digits >> 32) as u32 & 0x0F0F_0F0F);
            if are_digits { number + 1 } else { MISFIT }
        };
        vectorized(
            #[inline(always)]
            || {
                let mut digits = zeros(strings.views().len());
                self.stem.encode(strings, &mut digits, digits_of);
                codes.extend(digits.iter().map(code_of));
            },
        );
    }

    pub(super) fn decode(
        &self,
        codes: impl ExactSizeIterator<Item = u32>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        // Four digits are split into pairs, and both pairs into digits at once.
        let digits_of_four = |four: u32| {
            let hundreds = (four * 10_486) >> 20;
            let pairs = hundreds | (four - hundreds * 100) << 16;
            let tens = (pairs * 103) >> 10 & 0x000F_000F;
            u64::from(tens | (pairs - tens * 10) << 8)
        };
        let digits_of = |code: u32| {
            let number = code.wrapping_sub(1).min(Self::COUNT - 1);
            digits_of_four(number / 10_000) | digits_of_four(number % 10_000) << 32
        };
        let width = self.width;
        let tail_of = move |&digits: &u64| {
            let len = (MAX_DIGITS - digits.trailing_zeros() as usize / 8).max(width);
            Tail { words: [(digits | ZEROS) >> (8 * (MAX_DIGITS - len))], len }
        };
        vectorized(
            #[inline(always)]
            || {
                let mut digits = zeros(codes.len());
                digits.iter_mut().zip(codes).for_each(|(digits, code)| *digits = digits_of(code));
                self.stem.join(digits.iter().map(tail_of), self.max_digits, nulls)
            },
        )
    }
}
