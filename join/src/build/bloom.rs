//! A Bloom filter over the build side's hashes, which keeps probe rows that cannot match from being decoded or spilled.
//!
//! A key sets four bits of one word, so a test reads one cache line. With 8 bits a key, about 1 in
//! 30 absent keys passes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::cpu::{atomics, prefetch_far};
use pagestore_rows::pagestore::{Grant, PAGE_SIZE, Span};
use pagestore_rows::{BufferManager, Result};

/// The word of the key so many rows on is fetched while one is set or tested.
const AHEAD: usize = 48;

/// Its words outlive the phases of the job's grant, so they have a grant of their own.
pub(crate) struct Bloom {
    words: Span,
    _grant: Grant,
}

#[derive(Clone, Copy)]
pub(super) struct BloomWriter<'a>(&'a [AtomicU64]);

impl Bloom {
    /// An empty filter of up to so many `bytes`, unless there is no room for one.
    pub(crate) fn new(pages: &BufferManager, bytes: usize) -> Result<Option<Self>> {
        let mut grant = pages.grant(0)?;
        match grant.extend(bytes) / PAGE_SIZE * PAGE_SIZE {
            0 => Ok(None),
            bytes => Ok(Some(Self { words: grant.pages().span(bytes)?, _grant: grant })),
        }
    }

    pub(super) fn writer(&mut self) -> BloomWriter<'_> {
        BloomWriter(atomics(self.words.as_mut_slice()))
    }

    /// For each of `hashes`, whether it may have been inserted.
    #[inline]
    pub(crate) fn may_contain(&self, hashes: &[u64]) -> impl Iterator<Item = bool> {
        with_words(self.words.as_slice::<u64>(), hashes).map(|(word, bits)| !word & bits == 0)
    }
}

impl BloomWriter<'_> {
    pub(super) fn insert(self, hashes: &[u64]) {
        with_words(self.0, hashes).for_each(|(word, bits)| _ = word.fetch_or(bits, Relaxed));
    }
}

/// The word of each hash, and its bits in that.
#[inline(always)]
fn with_words<'a, W>(words: &'a [W], hashes: &[u64]) -> impl Iterator<Item = (&'a W, u64)> {
    let word = move |hash: u64| &words[((hash >> 32) as usize * words.len()) >> 32];
    hashes.iter().enumerate().map(move |(index, &hash)| {
        prefetch_far(word(hashes[(index + AHEAD).min(hashes.len() - 1)]));
        (word(hash), [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    })
}
