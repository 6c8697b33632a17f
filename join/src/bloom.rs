//! A Bloom filter over the build side's hashes, which keeps probe rows that cannot match off the disk.
//!
//! A key sets four bits of one word, so a test reads one cache line. With 8 bits a key, about 1 in
//! 30 absent keys passes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore_rows::internal::{Layout, prefetch_far};
use pagestore_rows::pagestore::{Grant, PAGE_SIZE, Span};
use pagestore_rows::{BufferManager, Result};

const AHEAD: usize = 48;

#[derive(Clone, Copy)]
pub(crate) struct Bloom<'a>(pub(crate) &'a [AtomicU64]);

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

/// Room for a Bloom filter of a byte a key, unless the build side is known to fit with ease.
pub(crate) fn bloom_memory(pages: &BufferManager, layout: &Layout, rows: Option<u64>) -> Result<Option<(Span, Grant)>> {
    let rows = rows.map(|rows| rows as usize);
    if rows.is_some_and(|rows| rows.saturating_mul(layout.row_bytes() + 256 * layout.texts() + 12) < pages.spare() / 2)
    {
        return Ok(None);
    }
    let wanted = rows.unwrap_or(4 << 20).next_multiple_of(PAGE_SIZE).min(pages.spare() / 8).min(1 << 30);
    let mut grant = pages.grant(0)?;
    match grant.extend(wanted) / PAGE_SIZE * PAGE_SIZE {
        0 => Ok(None),
        bytes => Ok(Some((pages.span(bytes)?, grant))),
    }
}
