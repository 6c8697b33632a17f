//! Borrowed rows, wherever they are: on pinned pages, in scratch or in a table.
//!
//! Every view upholds one invariant: its words are whole rows of its layout, each string is valid for
//! its column's type, and each pointer stays valid for `'a`.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;

use bytemuck::Pod;

use super::layout::Shape;
use super::{Column, Layout, RowString};

/// Borrowed rows that lie next to each other. Like a slice, it panics on an index that is out of bounds.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    layout: &'a Layout,
    shape: Shape,
    words: &'a [u64],
    len: usize,
}

/// One borrowed row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    layout: &'a Layout,
    shape: Shape,
    start: *const u64,
}

/// The key of one row. It compares with the keys of any layout whose key fields have the same types and NULL bits.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    words: &'a [u64],
    strings: usize,
}

impl<'a> Rows<'a> {
    /// # Safety
    /// `words` uphold the module's invariant.
    #[inline]
    pub(crate) unsafe fn new(layout: &'a Layout, words: &'a [u64]) -> Self {
        Self { layout, shape: layout.shape(), words, len: words.len() / layout.words() }
    }

    /// # Safety
    /// The `len` rows at `start` uphold the module's invariant.
    #[inline(always)]
    pub(crate) unsafe fn with_len(layout: &'a Layout, start: *const u64, len: usize) -> Self {
        // SAFETY: as the caller promises.
        let words = unsafe { std::slice::from_raw_parts(start, len * layout.words()) };
        Self { layout, shape: layout.shape(), words, len }
    }

    /// Other rows of the same layout.
    ///
    /// # Safety
    /// As for [`with_len`](Self::with_len).
    #[inline(always)]
    pub(crate) unsafe fn elsewhere(self, start: *const u64, len: usize) -> Self {
        // SAFETY: as the caller promises.
        Self { words: unsafe { std::slice::from_raw_parts(start, len * self.shape.words as usize) }, len, ..self }
    }

    /// Rows without strings, which any words can be.
    ///
    /// # Panics
    /// If the layout has strings, or `words` are not whole rows.
    pub fn from_plain_words(layout: &'a Layout, words: &'a [u64]) -> Self {
        assert!(layout.strings() == 0 && words.len().is_multiple_of(layout.words()));
        Self { layout, shape: layout.shape(), words, len: words.len() / layout.words() }
    }

    /// Their layout.
    #[inline]
    pub fn layout(self) -> &'a Layout {
        self.layout
    }

    /// All their words.
    #[inline]
    pub fn words(self) -> &'a [u64] {
        self.words
    }

    /// How many there are.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there is none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The row at `index`.
    #[inline(always)]
    pub fn get(self, index: usize) -> Row<'a> {
        assert!(index < self.len);
        Row { layout: self.layout, shape: self.shape, start: self.address(index).cast() }
    }

    /// Where the row at `index` is or would be.
    #[inline(always)]
    pub(crate) fn address(self, index: usize) -> *const u8 {
        self.words.as_ptr().wrapping_add(index.wrapping_mul(self.shape.words as usize)).cast()
    }

    /// Starts to load the row at `index`, if there is one.
    #[inline(always)]
    pub fn prefetch(self, index: usize) {
        crate::cpu::prefetch_far(self.address(index));
        if self.shape.words > 2 {
            crate::cpu::prefetch_far(self.address(index + 1).wrapping_sub(1));
        }
    }

    /// Each row in turn.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = Row<'a>> + Clone {
        (0..self.len).map(move |index| Row {
            layout: self.layout,
            shape: self.shape,
            start: self.address(index).cast(),
        })
    }

    /// Some of the rows.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        let words = &self.words[range.start * self.shape.words as usize..range.end * self.shape.words as usize];
        Self { words, len: range.len(), ..self }
    }

    /// The rows in runs of at most `len`.
    pub fn chunks(self, len: usize) -> impl Iterator<Item = Rows<'a>> {
        (0..self.len).step_by(len).map(move |start| self.slice(start..self.len.min(start + len)))
    }

    /// How many bytes their strings take on a heap.
    pub fn heap_bytes(self) -> usize {
        let column = |string: usize| self.iter().map(|row| row.strings()[string].heap_len()).sum::<usize>();
        (0..self.shape.strings as usize).map(column).sum()
    }

    /// How many bytes they and their strings take.
    pub fn total_bytes(self) -> usize {
        size_of_val(self.words()) + self.heap_bytes()
    }

    /// Loads their strings in the order in which they lie, which is quicker than in the order in which they will be needed.
    pub fn warm_up_strings(self) {
        self.iter().flat_map(Row::strings).for_each(|string| string.prefetch());
    }

    /// # Panics
    /// Unless the rows have this very layout. A string is valid only for its own column.
    #[inline]
    pub(crate) fn expect_layout(self, layout: &Layout) {
        assert!(ptr::eq(self.layout, layout), "the rows have another layout");
    }
}

impl<'a> Row<'a> {
    /// All its words.
    #[inline(always)]
    pub fn words(self) -> &'a [u64] {
        // SAFETY: `start` is the start of a whole row that is borrowed for `'a`.
        unsafe { std::slice::from_raw_parts(self.start, self.shape.words as usize) }
    }

    /// All its bytes.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        bytemuck::must_cast_slice(self.words())
    }

    /// The plain value that starts at byte `offset`.
    #[inline(always)]
    pub fn value<T: Pod>(self, offset: usize) -> T {
        bytemuck::pod_read_unaligned(&self.bytes()[offset..][..size_of::<T>()])
    }

    /// All its strings.
    #[inline(always)]
    pub fn strings(self) -> &'a [RowString] {
        // SAFETY: a row starts with so many strings, which are valid by the module's invariant.
        unsafe { RowString::slice_from_words(std::slice::from_raw_parts(self.start, 2 * self.shape.strings as usize)) }
    }

    /// The string of `column`.
    #[inline(always)]
    pub fn string(self, column: &Column) -> &'a RowString {
        &self.strings()[column.offset / size_of::<RowString>()]
    }

    /// Whether `column` is NULL.
    #[inline(always)]
    pub fn is_null(self, column: &Column) -> bool {
        self.bytes()[column.null_byte] & column.null_mask != 0
    }

    /// Its key.
    #[inline(always)]
    pub fn key(self) -> Key<'a> {
        self.key_of(self.layout.key_words())
    }

    /// Its key, for a [specialized](crate::cpu::specialized) loop that knows the layout's `key_words` as a constant.
    #[inline(always)]
    pub fn key_of(self, words: usize) -> Key<'a> {
        Key {
            words: &self.words()[self.shape.first_key_word as usize..][..words],
            strings: self.shape.key_strings as usize,
        }
    }

    #[inline(always)]
    pub(crate) fn layout(self) -> &'a Layout {
        self.layout
    }
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub(crate) fn words(self) -> &'a [u64] {
        self.words
    }

    #[inline(always)]
    pub(crate) fn parts(self) -> (&'a [RowString], &'a [u64]) {
        let (strings, plain) = self.words.split_at(2 * self.strings);
        // SAFETY: a key starts with so many strings, which are valid by the module's invariant.
        (unsafe { RowString::slice_from_words(strings) }, plain)
    }
}

impl PartialEq for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let same_words = |a: &[u64], b: &[u64]| a.iter().zip(b).fold(0, |diff, (a, b)| diff | (a ^ b)) == 0;
        // Equal keys have the same words unless they have long strings in different places.
        same_words(self.words, other.words)
            || self.strings > 0 && {
                let (ours, theirs) = (self.parts(), other.parts());
                same_words(ours.1, theirs.1) && ours.0.iter().zip(theirs.0).all(|(a, b)| a == b)
            }
    }
}

/// Copies a row. Wide rows go 32 bytes at a time, which is quicker than a call to `memcpy`.
///
/// # Safety
/// `words` can be read at `from` and written at `to`, and the two do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_row(from: *const u64, to: *mut u64, words: usize) {
    // SAFETY: each piece lies within the first `words` words of both.
    let copy = |at: usize, words: usize| unsafe { ptr::copy_nonoverlapping(from.add(at), to.add(at), words) };
    if words <= 4 || words > 32 {
        return copy(0, words);
    }
    for at in (0..32).step_by(4) {
        if at + 4 >= words {
            break;
        }
        copy(at, 4);
    }
    copy(words - 4, 4);
}
