//! The buffer manager, through its public interface.

mod budget;
mod failures;
mod grants;
mod pages;
mod policies;
mod sharing;
mod stores;
mod streams;
mod traces;

use std::sync::Arc;

use pagestore::spill::MemoryStore;
use pagestore::{BufferManager, BufferManagerBuilder, Memory, PageList};

const MIB: usize = 1 << 20;

fn builder(bytes: usize) -> BufferManagerBuilder {
    BufferManager::builder().memory(bytes)
}

fn in_memory(bytes: usize) -> (BufferManager, Arc<MemoryStore>) {
    let store = Arc::new(MemoryStore::default());
    (builder(bytes).spill_store(store.clone()).build().unwrap(), store)
}

fn stamp(page: &mut Memory, number: u64) {
    page.as_mut_slice().fill(number);
}

fn assert_stamped(page: &Memory, number: u64) {
    assert!(page.as_slice::<u64>().iter().all(|&word| word == number), "page {number} has changed");
}

fn fill(pages: &BufferManager, list: &mut PageList, count: u64) -> pagestore::Result<()> {
    for number in list.len() as u64..count {
        let mut page = pages.allocate_unzeroed()?;
        stamp(&mut page, number);
        list.push(page);
    }
    Ok(())
}

fn drain(mut list: PageList, count: u64) {
    for number in 0..count {
        assert_stamped(&list.pop_front().unwrap().unwrap(), number);
    }
    assert!(list.is_empty());
}

fn assert_holds_nothing(pages: &BufferManager) {
    let stats = pages.stats();
    assert_eq!((stats.live_pages, stats.resident_pages, stats.reserved_bytes, stats.promised_bytes), (0, 0, 0, 0));
    assert!(stats.peak_bytes <= stats.budget_bytes);
}
