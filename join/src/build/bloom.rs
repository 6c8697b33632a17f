//! A Bloom filter over the build side's hashes, which keeps probe rows that cannot match from being decoded or spilled.
//!
//! A key sets four bits of one word, so a test reads one cache line. With 8 bits a key, about 1 in
//! 30 absent keys passes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::cpu::{atomics, prefetch_far};
use pagestore_rows::pagestore::{Grant, PAGE_SIZE, Span};
use pagestore_rows::{BufferManager, Result};
use self_cell::{MutBorrow, self_cell};

/// The word of the key so many rows on is fetched while one is set or tested.
const AHEAD: usize = 48;

/// Its words outlive the phases of the job's grant, so they have a grant of their own.
pub(crate) struct Bloom {
    words: Span,
    _grant: Grant,
}

type Words<'a> = &'a [AtomicU64];

self_cell!(
    /// A filter that several workers fill.
    pub(crate) struct OpenBloom {
        owner: MutBorrow<Bloom>,
        #[covariant]
        dependent: Words,
    }
);

impl Bloom {
    /// An empty filter of up to so many `bytes`, unless there is no room for one.
    pub(crate) fn new(pages: &BufferManager, bytes: usize) -> Result<Option<Self>> {
        let mut grant = pages.grant(0)?;
        match grant.extend(bytes) / PAGE_SIZE * PAGE_SIZE {
            0 => Ok(None),
            bytes => Ok(Some(Self { words: grant.pages().span(bytes)?, _grant: grant })),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.words.len()
    }

    pub(super) fn open(self) -> OpenBloom {
        OpenBloom::new(MutBorrow::new(self), |bloom| atomics(bloom.borrow_mut().words.as_mut_slice()))
    }

    /// For each of `hashes`, whether it may have been inserted.
    #[inline]
    pub(crate) fn may_contain(&self, hashes: &[u64]) -> impl Iterator<Item = bool> {
        with_words(self.words.as_slice::<u64>(), hashes).map(|(word, bits)| !word & bits == 0)
    }
}

impl OpenBloom {
    pub(super) fn insert(&self, hashes: &[u64]) {
        with_words(self.borrow_dependent(), hashes).for_each(|(word, bits)| _ = word.fetch_or(bits, Relaxed));
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(*self.borrow_dependent())
    }

    pub(super) fn close(self) -> Bloom {
        self.into_owner().into_inner()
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
