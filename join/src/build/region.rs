//! Indexes one partition of a table.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use pagestore_rows::cpu::{prefetch, specialized};
use pagestore_rows::hash::{Bin, HashIndex, Hasher};
use pagestore_rows::row::{RowDirectory, RowId};
use pagestore_rows::{Offsets, Result};

use super::NO_ROW;

const AHEAD: usize = 32;

/// One partition's share of the links between rows with equal keys.
pub(super) struct Chains<'a> {
    pub(super) ids: Range<RowId>,
    pub(super) next: &'a mut [RowId],
    pub(super) are_used: bool,
}

impl Chains<'_> {
    /// Fills the partition's own `bins`.
    pub(super) fn index_by_hash(&mut self, directory: &RowDirectory<'_>, bins: &mut [Bin], hasher: Hasher) {
        bins.fill([0; 8]);
        let (base, mut hashes) = (self.ids.start, Vec::new());
        let mut index = HashIndex::new(bins, self.ids.len());
        for (first_id, rows) in directory.pages(self.ids.clone()) {
            hasher.hash(rows, &mut hashes);
            specialized(
                directory.layout().key_words(),
                #[inline(always)]
                |key_words| {
                    // Copies stay in registers, where what the closure borrows would be loaded again after each store.
                    let (finder, rows, hashes) = (directory.finder(), rows, &hashes[..]);
                    for (number, (row, &hash)) in rows.iter().zip(hashes).enumerate() {
                        index.prefetch(hashes[(number + AHEAD).min(hashes.len() - 1)]);
                        let id = first_id + number as RowId;
                        match index.find(
                            hash,
                            #[inline(always)]
                            |other| finder.get(base + other).key_of(key_words) == row.key_of(key_words),
                        ) {
                            Err(vacancy) => index.insert(vacancy, id - base),
                            Ok(first) => self.link(base + first, id),
                        }
                    }
                },
            );
        }
    }

    /// Stores one more than the id of each key's first row in `firsts`. No other partition has the same keys.
    pub(super) fn index_by_offset(
        &mut self,
        directory: &RowDirectory<'_>,
        firsts: &[AtomicU32],
        offsets: Offsets,
    ) -> Result<()> {
        let mut places = Vec::new();
        for (first_id, rows) in directory.pages(self.ids.clone()) {
            offsets.places(&rows.to_array(0)?, &mut places);
            for (number, &place) in places.iter().enumerate() {
                prefetch(&firsts[places[(number + AHEAD).min(places.len() - 1)] as usize]);
                let (first, id) = (&firsts[place as usize], first_id + number as RowId);
                match first.load(Relaxed) {
                    0 => first.store(id + 1, Relaxed),
                    known => self.link(known - 1, id),
                }
            }
        }
        Ok(())
    }

    /// The row goes in second place, so that the index need not change.
    #[inline(always)]
    fn link(&mut self, first: RowId, id: RowId) {
        // The first duplicate pays for clearing the chains.
        if !std::mem::replace(&mut self.are_used, true) {
            self.next.fill(NO_ROW);
        }
        let base = self.ids.start;
        self.next[(id - base) as usize] = std::mem::replace(&mut self.next[(first - base) as usize], id);
    }
}
