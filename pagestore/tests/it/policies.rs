use pagestore::eviction;

use crate::*;

/// The first pages that a policy evicts from 0 to 7, after 0, 1 and 4 have been used again.
fn first_victims(policy: &str) -> Vec<usize> {
    let pages = builder(MIB).eviction_policy(eviction::by_name(policy).unwrap()).batch_pages(1).build().unwrap();
    let recording = pages.record(Vec::new()).unwrap();
    let held: Vec<_> = (0..8).map(|_| pages.allocate().unwrap().unpin()).collect();
    [4, 0, 1].into_iter().for_each(|at| drop(held[at].pin().unwrap()));
    let _pinned: Vec<_> = (0..28).map(|_| pages.allocate().unwrap()).collect();
    let trace = pagestore::trace::Trace::read(&recording.finish().unwrap()[..]).unwrap();
    let spilled = trace.events().iter().filter_map(|(_, event)| match event {
        pagestore::trace::Event::Spill(page) => Some(page.index()),
        _ => None,
    });
    spilled.take(4).collect()
}

#[test]
fn the_textbook_policies_evict_what_the_textbook_says() {
    assert_eq!(first_victims("fifo"), [0, 1, 2, 3]);
    assert_eq!(first_victims("lru"), [2, 3, 5, 6]);
    assert_eq!(first_victims("mru"), [1, 0, 4, 7]);
    assert_eq!(first_victims("sieve"), [2, 3, 5, 6]);
    // Every page has been used, so the hand goes round once. The first frames to be used are the last.
    assert_eq!(first_victims("clock"), [7, 6, 5, 4]);
}

#[test]
fn a_list_that_is_given_up_goes_first() {
    let (pages, _) = in_memory(8 * MIB);
    let mut lists = pages.lists(3);
    lists.iter_mut().for_each(|list| fill(&pages, list, 60).unwrap());
    lists[0].give_up();
    fill(&pages, &mut lists[1], 85).unwrap();
    fill(&pages, &mut lists[2], 85).unwrap();
    assert_eq!(lists.iter().map(|list| list.spilled_len() > 0).collect::<Vec<_>>(), [true, false, false]);
}
