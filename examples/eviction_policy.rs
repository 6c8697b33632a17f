//! An eviction policy of one's own, beside LRU, on repeated scans of more pages than fit.
//!
//! `cargo run --release --example eviction_policy`

use std::cmp::Reverse;

use pagestore::eviction::{Candidate, EvictionPolicy, Lru};
use pagestore::{BufferManager, PageId, Result};

/// Evicts the pages that came into memory last, so that the first stay for the next scan.
struct LastIn;

impl EvictionPolicy for LastIn {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        let mut candidates = candidates.to_vec();
        candidates.sort_by_key(|candidate| Reverse(candidate.loaded_at));
        candidates.iter().take(wanted).map(|candidate| candidate.page).collect()
    }
}

fn pages_read(policy: Box<dyn EvictionPolicy>) -> Result<u64> {
    let pages = BufferManager::builder().memory(8 << 20).eviction_policy(policy).build()?;
    let table = (0..300).map(|_| Ok(pages.allocate()?.unpin())).collect::<Result<Vec<_>>>()?;
    for _ in 0..5 {
        table.iter().try_for_each(|page| page.pin().map(drop))?;
    }
    Ok(pages.stats().page_reads)
}

fn main() -> Result<()> {
    let (lru, last_in) = (pages_read(Box::new(Lru))?, pages_read(Box::new(LastIn))?);
    assert!(last_in < lru);
    println!("LRU read {lru} pages back, and last-in {last_in}");
    Ok(())
}
