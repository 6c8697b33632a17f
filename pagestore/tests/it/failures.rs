use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use pagestore::eviction::{Candidate, EvictionPolicy};
use pagestore::spill::{PageBytes, Slot, SpillStore};
use pagestore::{Error, PageId};

use crate::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Refuse,
    Panic,
    FlipBit,
}

/// Works, except for one call.
struct Faulty {
    store: MemoryStore,
    fault: Fault,
    calls_left: AtomicUsize,
}

impl Faulty {
    fn is_due(&self) -> io::Result<bool> {
        match (self.calls_left.fetch_sub(1, Ordering::Relaxed), self.fault) {
            (0, Fault::Refuse) => Err(io::ErrorKind::StorageFull.into()),
            (0, Fault::Panic) => std::panic::resume_unwind(Box::new(())),
            (left, _) => Ok(left == 0),
        }
    }
}

impl SpillStore for Faulty {
    fn write(&self, pages: &[&PageBytes]) -> io::Result<Slot> {
        self.is_due()?;
        self.store.write(pages)
    }

    fn read(&self, first: Slot, pages: &mut [&mut PageBytes]) -> io::Result<()> {
        self.store.read(first, pages)?;
        pages[0][77] ^= u8::from(self.is_due()?);
        Ok(())
    }

    fn free(&self, slot: Slot) {
        self.store.free(slot);
    }

    fn place(&self) -> String {
        "the faulty store".into()
    }
}

#[test]
fn no_single_fault_loses_a_page() {
    for fault in [Fault::Refuse, Fault::Panic, Fault::FlipBit] {
        let mut errors = Vec::new();
        for calls in 0.. {
            let store = Arc::new(Faulty { store: MemoryStore::default(), fault, calls_left: calls.into() });
            let pages = builder(MIB).spill_store(store.clone()).build().unwrap();
            let mut list = pages.list();
            errors.extend(fill(&pages, &mut list, 50).err());
            fill(&pages, &mut list, 50).unwrap();
            for number in 0..50 {
                let page = list.pop_front().unwrap_or_else(|error| {
                    errors.push(error);
                    list.pop_front().unwrap()
                });
                assert_stamped(&page.unwrap(), number);
            }
            assert_holds_nothing(&pages);
            assert_eq!(store.store.stored_pages(), 0);
            if store.calls_left.load(Ordering::Relaxed) <= calls {
                break;
            }
        }
        assert!(errors.len() > 5, "{fault:?} went unnoticed");
        assert!(errors.iter().all(|error| error.to_string().contains("the faulty store")));
    }
}

#[test]
fn the_spill_limit_holds_and_freed_space_is_reused() {
    let pages = builder(MIB).max_spill(2 << 20).build().unwrap();
    for _ in 0..5 {
        let mut list = pages.list();
        fill(&pages, &mut list, 70).unwrap();
        drain(list, 70);
    }
    assert!(pages.stats().spill_bytes_written > 4 << 20);
    assert!(matches!(fill(&pages, &mut pages.list(), 200), Err(Error::SpillLimit { .. })));
}

#[test]
fn a_missing_spill_folder_is_named() {
    let error = builder(MIB).spill_dir("/no/such/folder").build().unwrap_err();
    assert!(error.to_string().contains("/no/such/folder"), "{error}");
}

#[test]
fn a_policy_that_breaks_its_contract_gets_an_error() {
    struct Always(Option<Vec<PageId>>);
    impl EvictionPolicy for Always {
        fn choose(&mut self, _: &[Candidate], _: usize) -> Vec<PageId> {
            self.0.clone().unwrap_or_else(|| std::panic::resume_unwind(Box::new(())))
        }
    }
    let first_page = in_memory(MIB).0.allocate().unwrap().id();
    for answer in [Some(vec![]), Some(vec![first_page]), None] {
        let pages = builder(MIB).eviction_policy(Box::new(Always(answer))).build().unwrap();
        let _pinned = pages.allocate().unwrap();
        assert!(matches!(fill(&pages, &mut pages.list(), 100), Err(Error::Policy { .. })));
    }
}
