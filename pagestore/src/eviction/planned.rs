//! The default policy, which believes what the owners of pages declare.

use std::cmp::Reverse;

use super::{Candidate, EvictionPolicy, GIVEN_UP, NEEDED_NOW, NO_LIST, UNDECLARED};
use crate::PageId;

/// With so many pages in memory, a list can be written and read back at the device's full speed.
const LONG_ENOUGH: usize = 16;

/// Evicts the list that is needed last, from the back.
///
/// A list with only a few pages in memory waits for longer ones, because short pieces are slow to
/// read back. Pages without a declared next use go first, least recently used first, and then lists
/// that have been given up. Prefetched pages go last.
#[derive(Debug, Default)]
pub struct Planned {
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    next_use: u64,
    /// Orders the pages that have the same next use.
    rank: u64,
    page: PageId,
    is_in_list: bool,
}

impl EvictionPolicy for Planned {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        self.entries.clear();
        self.entries.extend(candidates.iter().map(|page| {
            let is_in_list = page.next_use != UNDECLARED && page.list != NO_LIST;
            let rank = if is_in_list { !page.used_at } else { page.used_at };
            Entry { next_use: page.next_use, rank, page: page.page, is_in_list }
        }));
        self.entries.sort_unstable_by_key(|entry| entry.next_use);

        // Order the groups of pages with one next use, and then only the pages of the groups that are reached.
        let mut groups: Vec<_> = self.entries.chunk_by_mut(|a, b| a.next_use == b.next_use).collect();
        groups.sort_unstable_by_key(|group| {
            let Entry { next_use, is_in_list, .. } = group[0];
            let length = if is_in_list { group.len().min(LONG_ENOUGH) } else { LONG_ENOUGH };
            Reverse((next_use != NEEDED_NOW, next_use >= GIVEN_UP, length, next_use))
        });
        let in_order = groups.into_iter().flat_map(|group| {
            group.sort_unstable_by_key(|entry| (entry.rank, entry.page));
            group.iter().map(|entry| entry.page)
        });
        in_order.take(wanted).collect()
    }
}
