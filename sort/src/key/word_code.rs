//! Rows of one word, which are sorted as plain numbers.

use pagestore_rows::cpu::vectorized;

pub(super) const SIGN: u64 = 1 << 63;

/// Maps a whole row of one word to a number that sorts in the wanted order, and back bit for bit.
#[derive(Clone, Copy)]
pub(crate) struct WordCode {
    pub(crate) rotation: u32,
    pub(crate) flip: u64,
    pub(crate) key_mask: u64,
    /// For a float: NaNs with the sign bit would sort first. Subtracting their number wraps them to the end.
    pub(crate) negative_nans: Option<u64>,
}

impl WordCode {
    pub(crate) fn encode(self, words: &[u64], codes: &mut [u64]) {
        let pairs = codes.iter_mut().zip(words.iter().map(move |word| word.rotate_left(self.rotation)));
        vectorized(
            #[inline(always)]
            move || match self.negative_nans {
                None => pairs.for_each(|(code, word)| *code = word ^ self.flip),
                Some(nans) => {
                    pairs.for_each(|(code, word)| *code = (word ^ self.float_flip(word)).wrapping_sub(nans) ^ self.flip)
                }
            },
        );
    }

    pub(crate) fn decode(self, codes: &mut [u64]) {
        let unflip_float = move |word: u64| (word ^ self.float_flip(!word)).rotate_right(self.rotation);
        vectorized(
            #[inline(always)]
            move || match self.negative_nans {
                None => codes.iter_mut().for_each(|code| *code = (*code ^ self.flip).rotate_right(self.rotation)),
                Some(nans) => {
                    codes.iter_mut().for_each(|code| *code = unflip_float((*code ^ self.flip).wrapping_add(nans)))
                }
            },
        );
    }

    /// All the key's bits for a negative float, and the sign for a positive one.
    #[inline(always)]
    fn float_flip(self, word: u64) -> u64 {
        (word as i64 >> 63) as u64 & self.key_mask | SIGN
    }

    /// How many low bits of a code are not part of the key.
    pub(crate) fn payload_bits(self) -> u32 {
        self.key_mask.trailing_zeros()
    }
}
