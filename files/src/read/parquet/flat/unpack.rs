//! Unpacks numbers of a few bits each. The portable loop says what the vector one does.
#![allow(unsafe_code)]

/// Fills `values` with the numbers of `width` bits in `bytes`, from the one at `first` on.
pub(crate) fn unpack(bytes: &[u8], width: usize, first: usize, values: &mut [u32]) {
    // Eight numbers take whole bytes.
    let (head, rest) = values.split_at_mut((first.next_multiple_of(8) - first).min(values.len()));
    portable(bytes, width, first, head);
    let first = first + head.len();
    let done = by_eights(bytes.get(first / 8 * width..).unwrap_or_default(), width, rest);
    portable(bytes, width, first + done, &mut rest[done..]);
}

fn portable(bytes: &[u8], width: usize, first: usize, values: &mut [u32]) {
    for (number, value) in (first..).zip(values) {
        let bit = number * width;
        *value = (word_at(bytes, bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32;
    }
}

/// The eight bytes from `start` on, with zeros past the end.
#[inline(always)]
pub(super) fn word_at(bytes: &[u8], start: usize) -> u64 {
    let from = bytes.get(start..).unwrap_or_default();
    match from.first_chunk() {
        Some(&eight) => u64::from_le_bytes(eight),
        None => from.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte)),
    }
}

/// Fills as much of the front of `values` as a vector loop can, and returns how much that is.
fn by_eights(bytes: &[u8], width: usize, values: &mut [u32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if (1..=avx2::MAX_WIDTH).contains(&width) && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::by_eights(bytes, width, values) };
    }
    let _ = (bytes, width, values);
    0
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// A wider number may span five bytes.
    pub(super) const MAX_WIDTH: usize = 25;

    /// Each lane takes the four bytes that hold its number, shifts them, and masks the rest.
    #[target_feature(enable = "avx2")]
    pub(super) fn by_eights(bytes: &[u8], width: usize, values: &mut [u32]) -> usize {
        // A shuffle stays within its half of the register, so the upper half is loaded from the fifth number on.
        let upper = 4 * width / 8;
        let bits: [u32; 8] = std::array::from_fn(|lane| (lane * width - lane / 4 * upper * 8) as u32);
        let picks: __m256i = cast(bits.map(|bit| bit / 8 * 0x0101_0101 + 0x0302_0100));
        let shifts: __m256i = cast(bits.map(|bit| bit % 8));
        let mask = _mm256_set1_epi32((1 << width) - 1);
        let mut done = 0;
        for (group, eight) in values.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let Some(window) = bytes.get(group * width..).and_then(<[u8]>::first_chunk::<32>) else { break };
            let half =
                |start: usize| cast::<[u8; 16], __m128i>(*window[start..].first_chunk().expect("it is long enough"));
            let lanes = _mm256_shuffle_epi8(_mm256_set_m128i(half(upper.min(16)), half(0)), picks);
            *eight = cast(_mm256_and_si256(_mm256_srlv_epi32(lanes, shifts), mask));
            done += 8;
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_gives_the_bits_that_were_packed() {
        let mut random = fastrand::Rng::with_seed(1);
        for (width, first) in (0..=32).flat_map(|width| [0, 3, 8, 21].map(|first| (width, first))) {
            let count = random.usize(..200);
            let bytes: Vec<u8> = (0..((first + count) * width).div_ceil(8)).map(|_| random.u8(..)).collect();
            let bit = |at: usize| u32::from(bytes[at / 8] >> (at % 8) & 1);
            let expected =
                (first..first + count).map(|number| (0..width).map(|at| bit(number * width + at) << at).sum());
            let mut values = vec![u32::MAX; count];
            unpack(&bytes, width, first, &mut values);
            assert_eq!(values, expected.collect::<Vec<u32>>(), "{width} bits from {first}");
        }
    }
}
