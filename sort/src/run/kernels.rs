//! The leaf loops over sort entries, for each instruction set. The portable ones say what they do.
#![allow(unsafe_code)]

/// The most words that [`Kernels::sort_few`] takes.
pub(crate) const FEW: usize = 32;

/// Proof that the processor has an instruction set.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernels(InstructionSet);

#[derive(Clone, Copy, Debug)]
enum InstructionSet {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Kernels {
    /// All that the processor can run, the best last.
    fn available() -> Vec<Self> {
        let mut sets = vec![InstructionSet::Portable];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            sets.extend(is_x86_feature_detected!("avx2").then_some(InstructionSet::Avx2));
            sets.extend(is_x86_feature_detected!("avx512f").then_some(InstructionSet::Avx512));
        }
        sets.into_iter().map(Self).collect()
    }

    pub(crate) fn best() -> Self {
        Self::available().pop().unwrap_or(Self(InstructionSet::Portable))
    }

    /// The least and the greatest of `words`, which are not empty.
    #[inline]
    pub(crate) fn bounds(self, words: &[u64]) -> (u64, u64) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` has found the instruction set.
            InstructionSet::Avx512 if words.len() >= 16 => unsafe { avx512::bounds(words) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            InstructionSet::Avx2 if words.len() >= 16 => unsafe { avx2::bounds(words) },
            _ => portable::bounds(words),
        }
    }

    /// The first word that agrees with the next one above the lowest `ignored` bits.
    #[inline]
    pub(crate) fn first_tie(self, words: &[u64], ignored: u32) -> Option<usize> {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` has found the instruction set.
            InstructionSet::Avx512 => unsafe { avx512::first_tie(words, ignored) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            InstructionSet::Avx2 => unsafe { avx2::first_tie(words, ignored) },
            InstructionSet::Portable => portable::first_tie(words, ignored),
        }
    }

    /// Sorts up to [`FEW`] words. The vector forms count, for each word, those that come before it:
    /// quadratic work, but without a branch to mispredict.
    #[inline]
    pub(crate) fn sort_few(self, words: &mut [u64]) {
        match (self.0, &mut *words) {
            (_, [a, b]) => (*a, *b) = ((*a).min(*b), (*a).max(*b)),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` has found the instruction set.
            (InstructionSet::Avx512, _) => unsafe { avx512::sort_few(words) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            (InstructionSet::Avx2, few) if few.len() <= 16 => unsafe { avx2::sort_few(few) },
            _ => words.sort_unstable(),
        }
    }
}

mod portable {
    #[inline(always)]
    pub(super) fn bounds(words: &[u64]) -> (u64, u64) {
        words.iter().fold((u64::MAX, 0), |(least, most), &word| (least.min(word), most.max(word)))
    }

    #[inline(always)]
    pub(super) fn first_tie(words: &[u64], ignored: u32) -> Option<usize> {
        words.windows(2).position(|pair| (pair[0] ^ pair[1]) >> ignored == 0)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::portable;

    /// AVX2 compares only signed words.
    const SIGN: u64 = 1 << 63;

    #[inline(always)]
    fn load(words: &[u64]) -> __m256i {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words[..4]))
    }

    #[target_feature(enable = "avx2")]
    fn lanes_of(comparison: __m256i) -> u32 {
        _mm256_movemask_pd(_mm256_castsi256_pd(comparison)) as u32
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn bounds(words: &[u64]) -> (u64, u64) {
        let signed = |words| _mm256_xor_si256(load(words), _mm256_set1_epi64x(SIGN as i64));
        // Two pairs of registers, because a comparison and a blend take several cycles.
        let last = &words[words.len() - 8..];
        let mut least = [signed(last), signed(&last[4..])];
        let mut most = least;
        for eight in words.chunks_exact(8) {
            for (half, four) in [signed(eight), signed(&eight[4..])].into_iter().enumerate() {
                least[half] = _mm256_blendv_epi8(least[half], four, _mm256_cmpgt_epi64(least[half], four));
                most[half] = _mm256_blendv_epi8(most[half], four, _mm256_cmpgt_epi64(four, most[half]));
            }
        }
        portable::bounds(&bytemuck::cast::<_, [u64; 16]>([least, most]).map(|word| word ^ SIGN))
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn first_tie(words: &[u64], ignored: u32) -> Option<usize> {
        let (kept, mut start) = (_mm256_set1_epi64x(-1 << ignored), 0);
        let ties = |five: &[u64]| {
            let differing = _mm256_and_si256(_mm256_xor_si256(load(five), load(&five[1..])), kept);
            lanes_of(_mm256_cmpeq_epi64(differing, _mm256_setzero_si256()))
        };
        while let Some(window) = words.get(start..start + 17) {
            match (0..4).fold(0, |all, part| all | ties(&window[4 * part..]) << (4 * part)) {
                0 => start += 16,
                found => return Some(start + found.trailing_zeros() as usize),
            }
        }
        portable::first_tie(&words[start..], ignored).map(|at| start + at)
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub(super) fn sort_few(words: &mut [u64]) {
        let mut signed = [u64::MAX ^ SIGN; 16];
        signed.iter_mut().zip(&*words).for_each(|(signed, word)| *signed = word ^ SIGN);
        let registers: [__m256i; 4] = bytemuck::cast(signed);
        for (index, &word) in signed[..words.len()].iter().enumerate() {
            let pivot = _mm256_set1_epi64x(word as i64);
            let less =
                (0..4).fold(0, |all, part| all | lanes_of(_mm256_cmpgt_epi64(pivot, registers[part])) << (4 * part));
            let equal =
                (0..4).fold(0, |all, part| all | lanes_of(_mm256_cmpeq_epi64(pivot, registers[part])) << (4 * part));
            words[(less | equal & ((1 << index) - 1)).count_ones() as usize] = word ^ SIGN;
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::{FEW, portable};

    #[inline(always)]
    fn load(words: &[u64]) -> __m512i {
        // SAFETY: the slice has the 8 words, and a vector needs no alignment to be read this way.
        unsafe { words[..8].as_ptr().cast::<__m512i>().read_unaligned() }
    }

    #[target_feature(enable = "avx512f")]
    pub(super) fn bounds(words: &[u64]) -> (u64, u64) {
        let last = load(&words[words.len() - 8..]);
        let widen = |(least, most), eight| (_mm512_min_epu64(least, eight), _mm512_max_epu64(most, eight));
        let (least, most) = words.chunks_exact(8).map(load).fold((last, last), widen);
        (_mm512_reduce_min_epu64(least), _mm512_reduce_max_epu64(most))
    }

    #[target_feature(enable = "avx512f")]
    pub(super) fn first_tie(words: &[u64], ignored: u32) -> Option<usize> {
        let (kept, mut start) = (_mm512_set1_epi64(-1 << ignored), 0);
        let ties =
            |nine: &[u64]| u32::from(_mm512_testn_epi64_mask(_mm512_xor_si512(load(nine), load(&nine[1..])), kept));
        while let Some(window) = words.get(start..start + 33) {
            match (0..4).fold(0, |all, part| all | ties(&window[8 * part..]) << (8 * part)) {
                0 => start += 32,
                found => return Some(start + found.trailing_zeros() as usize),
            }
        }
        portable::first_tie(&words[start..], ignored).map(|at| start + at)
    }

    #[target_feature(enable = "avx512f,popcnt")]
    pub(super) fn sort_few(words: &mut [u64]) {
        match words.len() {
            ..=8 => sort_in::<1>(words),
            9..=16 => sort_in::<2>(words),
            _ => sort_in::<{ FEW / 8 }>(words),
        }
    }

    #[target_feature(enable = "avx512f,popcnt")]
    fn sort_in<const REGISTERS: usize>(words: &mut [u64]) {
        assert!(words.len() <= 8 * REGISTERS);
        let (present, mut copy) = ((1_u64 << words.len()) - 1, [[0_u64; 8]; REGISTERS]);
        let registers: [__m512i; REGISTERS] = std::array::from_fn(|part| {
            let (lanes, from) = ((present >> (8 * part)) as u8, words.as_ptr().wrapping_add(8 * part));
            // SAFETY: only the lanes that lie within `words` are read, and `copy[part]` has 8 words.
            unsafe {
                let register = _mm512_mask_loadu_epi64(_mm512_set1_epi64(-1), lanes, from.cast());
                _mm512_storeu_epi64(copy[part].as_mut_ptr().cast(), register);
                register
            }
        });
        for (index, &word) in copy.as_flattened()[..words.len()].iter().enumerate() {
            let (pivot, mut less, mut equal) = (_mm512_set1_epi64(word as i64), 0, 0);
            for (part, &register) in registers.iter().enumerate() {
                less |= u32::from(_mm512_cmplt_epu64_mask(register, pivot)) << (8 * part);
                equal |= u32::from(_mm512_cmpeq_epu64_mask(register, pivot)) << (8 * part);
            }
            words[(less | equal & ((1 << index) - 1)).count_ones() as usize] = word;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_agrees_with_the_portable_loops() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..4000 {
            let pool = [0, 1, u64::MAX, 1 << 63, random.u64(..), random.u64(..) >> 40];
            let word =
                |_| if random.usize(..32) < round % 8 { pool[random.usize(..pool.len())] } else { random.u64(..) };
            let words: Vec<u64> = (0..1 + round % 100).map(word).collect();
            let (ignored, few) = (random.u32(..64), &words[..words.len().min(FEW)]);
            let mut sorted = few.to_vec();
            sorted.sort_unstable();
            for kernels in Kernels::available() {
                assert_eq!(kernels.bounds(&words), portable::bounds(&words), "{kernels:?}");
                assert_eq!(kernels.first_tie(&words, ignored), portable::first_tie(&words, ignored), "{kernels:?}");
                let mut few = few.to_vec();
                kernels.sort_few(&mut few);
                assert_eq!(few, sorted, "{kernels:?}");
            }
        }
    }
}
