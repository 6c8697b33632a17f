//! A string in 16 bytes.
//!
//! ```text
//!            0        4        8                16
//!            +--------+-------------------------+
//! up to 12   | length | bytes, then zeros       |
//!            +--------+--------+----------------+
//! longer     | length | prefix | pointer        |---> all the bytes, on a heap
//!            +--------+--------+----------------+
//! ```
//!
//! The short form is also Arrow's string view. A `&RowString` can only be had from rows whose heaps are
//! in place for as long as it lives, and a `RowString` cannot be copied out. That makes its pointer safe
//! to follow. On a row page, an offset may stand in for the pointer.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::{ptr, slice};

use super::swizzle::{OFFSET_TAG, resolve};

pub(crate) const MAX_INLINE: usize = 12;

/// The two words of a string, with no promise about the pointer.
pub(crate) type RawString = [u64; 2];

/// A string or other bytes in a row. Up to 12 bytes are inline, and a longer one points into a heap.
#[repr(transparent)]
pub struct RowString(RawString);

static_assertions::assert_eq_size!(RowString, u128);
static_assertions::assert_eq_align!(RowString, u64);

impl RowString {
    /// # Safety
    /// `words` are strings whose pointers stay valid while they are borrowed.
    #[inline(always)]
    pub(crate) unsafe fn slice_from_words(words: &[u64]) -> &[RowString] {
        // SAFETY: a `RowString` is two words, and the caller vouches for the pointers.
        unsafe { slice::from_raw_parts(words.as_ptr().cast(), words.len() / 2) }
    }

    #[inline(always)]
    pub(crate) fn raw(&self) -> RawString {
        self.0
    }

    /// The length in bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0[0] as u32 as usize
    }

    /// Whether it has no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many bytes it takes on a heap.
    #[inline(always)]
    pub fn heap_len(&self) -> usize {
        if self.len() > MAX_INLINE { self.len() } else { 0 }
    }

    /// Where the bytes start. At least 12 can be read from there, whatever the length.
    #[inline(always)]
    pub fn address(&self) -> *const u8 {
        let inline = ptr::from_ref(self).cast::<u8>().wrapping_add(4);
        let on_heap = ptr::with_exposed_provenance(self.0[1] as usize);
        self.resolved(std::hint::select_unpredictable(self.len() > MAX_INLINE, on_heap, inline))
    }

    /// `address` is the string's own, or what it holds for a pointer.
    #[inline(always)]
    fn resolved(&self, address: *const u8) -> *const u8 {
        if address.addr() as u64 & OFFSET_TAG == 0 {
            return address;
        }
        // SAFETY: only strings on row pages hold offsets, and those are lent only while they are pinned.
        unsafe { resolve(self) }
    }

    /// Starts to load the bytes, or the two ends of a long run of them.
    #[inline(always)]
    pub fn prefetch(&self) {
        crate::cpu::prefetch_far(self.address());
        crate::cpu::prefetch_far(self.address().wrapping_add(self.len().saturating_sub(1)));
    }

    /// The bytes.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are inside `self`, or on a heap that outlives the borrow.
        unsafe { slice::from_raw_parts(self.address(), self.len()) }
    }

    /// The 8 bytes from `start` on as a big-endian number, with zeros past the end.
    #[inline(always)]
    pub fn word_at(&self, start: usize) -> u64 {
        // Reading the last 8 bytes and shifting needs no branch on the length.
        let from = start.min(self.len().max(MAX_INLINE) - 8);
        // SAFETY: `from + 8` is within the length, or within the 12 inline bytes.
        let word = unsafe { self.address().add(from).cast::<u64>().read_unaligned() };
        word.swap_bytes().unbounded_shl(8 * (start - from).min(8) as u32)
    }

    /// Byte order.
    #[inline]
    pub fn compare(&self, other: &RowString) -> Ordering {
        let prefix = |string: &RowString| ((string.0[0] >> 32) as u32).swap_bytes();
        prefix(self).cmp(&prefix(other)).then_with(|| self.bytes().cmp(other.bytes()))
    }
}

impl PartialEq for RowString {
    #[inline(always)]
    fn eq(&self, other: &RowString) -> bool {
        let is_long_and_same = || self.len() > MAX_INLINE && same_bytes(self.bytes(), other.bytes());
        self.0[0] == other.0[0] && (self.0[1] == other.0[1] || is_long_and_same())
    }
}

/// For equal lengths above 12. Most long keys are still short enough for a call to `memcmp` to show.
#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        ..16 => (a.first_chunk::<8>() == b.first_chunk()) & (a.last_chunk::<8>() == b.last_chunk()),
        16..=32 => (a.first_chunk::<16>() == b.first_chunk()) & (a.last_chunk::<16>() == b.last_chunk()),
        _ => a == b,
    }
}

/// A string that is, or points to, `buffer[start..start + len]`.
#[inline(always)]
pub(crate) fn describe(buffer: &[u8], start: usize, len: usize) -> RawString {
    let bytes = &buffer[start..][..len];
    let leading = match buffer[start..].first_chunk::<16>() {
        Some(window) => u128::from_le_bytes(*window),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte)),
    };
    let inline = (leading & ((1 << (8 * len.min(MAX_INLINE))) - 1)) << 32 | len as u128;
    let pointer = bytes.as_ptr().expose_provenance() as u64;
    [inline as u64, std::hint::select_unpredictable(len > MAX_INLINE, pointer, (inline >> 64) as u64)]
}

/// Copies the bytes of a long string, without a call or a hard branch for the common lengths.
///
/// # Safety
/// `string` is longer than 12 bytes, and `to` has room for it and does not overlap it.
#[inline(always)]
pub(crate) unsafe fn copy_long(string: &RowString, to: *mut u8) {
    let (from, len) = (string.resolved(ptr::with_exposed_provenance(string.0[1] as usize)), string.len());
    // SAFETY: each piece lies within the first `len` bytes of both.
    let copy = |at: usize, bytes: usize| unsafe { ptr::copy_nonoverlapping(from.add(at), to.add(at), bytes) };
    match len {
        ..16 => [0, len - 8].into_iter().for_each(|at| copy(at, 8)),
        16..=64 => [0, 16, 32, 48].into_iter().for_each(|at| copy(at.min(len - 16), 16)),
        _ => copy(0, len),
    }
}
