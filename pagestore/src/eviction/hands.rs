//! Policies in which a hand goes round the pages, and spares once those that were used since its last visit.
//!
//! No pin sets a bit for them. The hand notes when a page was last used, and a later use is the bit.

use super::{Candidate, EvictionPolicy};
use crate::PageId;

/// The hand goes round the frames. A new page counts as used.
#[derive(Clone, Debug, Default)]
pub struct Clock(Hand);

/// The hand goes from the oldest page to the newest. A page counts as used from its second use on.
#[derive(Clone, Debug, Default)]
pub struct Sieve(Hand);

#[derive(Clone, Debug, Default)]
struct Hand {
    position: u64,
    /// For each frame, the last use that the hand has seen.
    seen: Vec<u64>,
}

impl EvictionPolicy for Clock {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        self.0.sweep(candidates, wanted, |page| page.frame.into(), 0)
    }
}

impl EvictionPolicy for Sieve {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        self.0.sweep(candidates, wanted, |page| page.loaded_at, 2)
    }
}

impl Hand {
    fn sweep(
        &mut self,
        candidates: &[Candidate],
        wanted: usize,
        position_of: fn(&Candidate) -> u64,
        min_uses: u32,
    ) -> Vec<PageId> {
        let mut dial: Vec<_> = candidates.iter().collect();
        dial.sort_unstable_by_key(|page| position_of(page).wrapping_sub(self.position));
        let mut dial = std::collections::VecDeque::from(dial);
        let mut victims = Vec::with_capacity(wanted);
        while victims.len() < wanted
            && let Some(page) = dial.pop_front()
        {
            let frame = page.frame as usize;
            self.seen.resize(self.seen.len().max(frame + 1), 0);
            self.position = position_of(page) + 1;
            if page.uses >= min_uses && page.used_at > std::mem::replace(&mut self.seen[frame], page.used_at) {
                dial.push_back(page);
            } else {
                victims.push(page.page);
            }
        }
        victims
    }
}
