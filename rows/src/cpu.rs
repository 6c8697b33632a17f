//! How leaf loops are fitted to the processor.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicU64};

/// More than this does not stay in the second-level cache.
pub(crate) const CACHED_BYTES: usize = 512 << 10;

/// A loop over random places asks for each so many turns early.
pub(crate) const AHEAD: usize = 48;

/// Starts to load the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Like `prefetch`, but only into the second-level cache, which can wait for many more lines at once.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as for `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Lets several threads change `words` at once.
pub fn atomics(words: &mut [u64]) -> &[AtomicU64] {
    static_assertions::assert_eq_align!(u64, AtomicU64);
    // SAFETY: the types have one layout, and the exclusive borrow rules out any other access.
    unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU64]) }
}

/// Like [`atomics`], for half words.
pub fn atomic_halves(halves: &mut [u32]) -> &[AtomicU32] {
    // SAFETY: the types have one layout, and the exclusive borrow rules out any other access.
    unsafe { &*(std::ptr::from_mut(halves) as *const [AtomicU32]) }
}

/// So many zeros, for a batch. `vec![0; len]` may get them as fresh pages from the system, which is many times slower.
pub fn zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let mut zeros = std::hint::black_box(Vec::with_capacity(len));
    zeros.resize(len, T::default());
    zeros
}

/// Whether all `indexes` are below `len`.
pub fn are_below(indexes: &[u32], len: usize) -> bool {
    let greatest = vectorized(
        #[inline(always)]
        || indexes.iter().fold(0, |greatest, &index| greatest.max(index)),
    );
    (greatest as usize) < len || indexes.is_empty()
}

/// Appends the entry of `table` at each of `indexes` to `entries`, unless one is out of bounds.
#[must_use]
pub fn gather<T: Copy>(table: &[T], indexes: &[u32], entries: &mut Vec<T>) -> Option<()> {
    // With the bounds checked beforehand, the loop unrolls and is twice as fast.
    are_below(indexes, table.len()).then(|| {
        // SAFETY: each index is below the table's length.
        let entry = |index: u32| unsafe { *table.get_unchecked(index as usize) };
        let far = if size_of_val(table) > CACHED_BYTES { indexes.len().saturating_sub(AHEAD) } else { 0 };
        entries.reserve(indexes.len());
        entries.extend(indexes[..far].iter().zip(&indexes[indexes.len() - far..]).map(|(&index, &later)| {
            prefetch(table.as_ptr().wrapping_add(later as usize));
            entry(index)
        }));
        entries.extend(indexes[far..].iter().map(|&index| entry(index)));
    })
}

/// Runs a copy of `kernel` that was compiled for AVX2 and BMI2, if the processor has them.
///
/// Mark the closure `#[inline(always)]`, or there is only the one portable copy.
#[inline(always)]
pub fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
        {
            // SAFETY: the processor has the features that `with_avx2` was compiled for.
            return unsafe { with_avx2(kernel) };
        }
    }
    kernel()
}

/// Like [`vectorized`], with more copies in which a small count of words is a constant, so that loops
/// over a row unroll.
#[inline(always)]
pub fn specialized<R>(words: usize, kernel: impl FnOnce(usize) -> R) -> R {
    vectorized(
        #[inline(always)]
        || match words {
            1 => kernel(1),
            2 => kernel(2),
            3 => kernel(3),
            4 => kernel(4),
            _ => kernel(words),
        },
    )
}
