//! A Bloom filter over the build side's hashes, which keeps probe rows that cannot match off the disk.
//!
//! A key sets four bits of one word, so a test reads one cache line. With 8 bits a key, about 1 in
//! 30 absent keys passes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::cpu::{atomics, prefetch_far};
use pagestore_rows::pagestore::{Grant, PAGE_SIZE, Span};
use pagestore_rows::row::Layout;
use pagestore_rows::{BufferManager, Result};

use crate::memory::bloom_bytes;

/// The word of the key so many rows on is fetched while one is set.
const AHEAD: usize = 48;

#[derive(Clone, Copy)]
pub(crate) struct Bloom<'a>(&'a [AtomicU64]);

impl Bloom<'_> {
    pub(crate) fn insert(self, hashes: &[u64]) {
        for (index, &hash) in hashes.iter().enumerate() {
            self.prefetch(hashes.get(index + AHEAD).copied().unwrap_or(hash));
            self.word(hash).fetch_or(bits(hash), Relaxed);
        }
    }

    #[inline]
    pub(crate) fn prefetch(self, hash: u64) {
        prefetch_far(self.word(hash));
    }

    #[inline]
    pub(crate) fn may_contain(self, hash: u64) -> bool {
        !self.word(hash).load(Relaxed) & bits(hash) == 0
    }

    #[inline]
    fn word(&self, hash: u64) -> &AtomicU64 {
        &self.0[((hash >> 32) as usize * self.0.len()) >> 32]
    }
}

#[inline]
fn bits(hash: u64) -> u64 {
    [0, 6, 12, 18].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63))
}

/// The words of a filter. They outlive the phases of the job's grant, so they have a grant of their own.
pub(crate) struct BloomMemory {
    words: Span,
    _grant: Grant,
}

impl BloomMemory {
    /// For about so many `rows`, unless they need no filter or there is no room for one.
    pub(crate) fn new(pages: &BufferManager, layout: &Layout, rows: Option<u64>) -> Result<Option<Self>> {
        let mut grant = pages.grant(0)?;
        match grant.extend(bloom_bytes(pages.spare(), layout, rows)) / PAGE_SIZE * PAGE_SIZE {
            0 => Ok(None),
            bytes => Ok(Some(Self { words: grant.pages().span(bytes)?, _grant: grant })),
        }
    }

    pub(crate) fn filter(&mut self) -> Bloom<'_> {
        Bloom(atomics(self.words.as_mut_slice()))
    }
}
