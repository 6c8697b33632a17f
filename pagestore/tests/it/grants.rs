//! A job is held to its grant, and its grant is held for it.

use pagestore::{Error, PAGE_SIZE, PinnedPage};

use crate::*;

fn pin_all(pages: &BufferManager) -> (Vec<PinnedPage>, Error) {
    let mut pinned = Vec::new();
    loop {
        match pages.allocate() {
            Ok(page) => pinned.push(page),
            Err(error) => return (pinned, error),
        }
    }
}

#[test]
fn the_offender_gets_the_error_and_the_others_go_on() {
    let (pages, _) = in_memory(2 * MIB);
    let (offender, other) = (pages.grant(2 * PAGE_SIZE).unwrap(), pages.grant(30 * PAGE_SIZE).unwrap());
    let (pinned, error) = pin_all(&offender.pages());
    assert!(pinned.len() == 2 && matches!(error, Error::GrantExceeded { lacking: PAGE_SIZE, .. }), "{error}");
    assert!(matches!(offender.pages().span(1), Err(Error::GrantExceeded { .. })));
    assert_eq!(pin_all(&other.pages()).0.len(), 30);
}

#[test]
fn neither_an_overdraft_nor_a_job_without_a_grant_reaches_into_a_grant() {
    let (pages, _) = in_memory(2 * MIB);
    let (greedy, other) = (pages.grant(2 * PAGE_SIZE).unwrap().with_overdraft(), pages.grant(30 * PAGE_SIZE).unwrap());
    let own = other.pages();
    for (taker, count) in [(greedy.pages(), 33), (pages.clone(), 31)] {
        let (pinned, error) = pin_all(&taker);
        assert!(pinned.len() == count && matches!(error, Error::BudgetTooSmall { .. }), "{}", pinned.len());
        assert_eq!(pin_all(&own).0.len(), 30);
    }
}

#[test]
fn a_grant_covers_the_pins_of_the_manager_that_it_came_from() {
    let (pages, _) = in_memory(2 * MIB);
    let _grant = pages.grant(60 * PAGE_SIZE).unwrap();
    assert_eq!(pin_all(&pages).0.len(), 63);
}

#[test]
fn a_page_counts_once_however_it_is_pinned() {
    let (pages, _) = in_memory(MIB);
    let grant = pages.grant(PAGE_SIZE).unwrap();
    let (own, mut list) = (grant.pages(), grant.pages().list());
    fill(&own, &mut list, 100).unwrap();
    let pins: Vec<_> = (0..100).map(|_| list.pin(7).unwrap()).collect();
    assert!(matches!(list.pin(8), Err(Error::GrantExceeded { .. })));
    drop(pins);
    let first = list.pop_front().unwrap().unwrap();
    assert!(matches!(list.pop_front(), Err(Error::GrantExceeded { .. })));
    list.push_front(first);
    drain(list, 100);
}

#[test]
fn what_is_pinned_stays_counted_after_its_grant_is_gone() {
    let (pages, _) = in_memory(8 * MIB);
    drop(pages.allocate().unwrap());
    let spare = pages.spare();
    let mut grant = pages.grant(4 * MIB).unwrap();
    grant.set_aside(MIB).unwrap();
    let own = grant.pages();
    let (span, page) = (own.span(3 * MIB - PAGE_SIZE).unwrap(), own.allocate().unwrap());
    assert!(matches!(own.allocate(), Err(Error::GrantExceeded { .. })));
    drop(grant);
    assert!(pages.spare() == spare - 3 * MIB && pages.grant(6 * MIB).is_err());
    drop((span, page));
    assert_eq!(pages.spare(), spare);
    assert_holds_nothing(&pages);
}

#[test]
fn threads_that_share_pages_leave_the_ledger_as_it_was() {
    let (pages, _) = in_memory(MIB);
    let grant = pages.grant(2 * PAGE_SIZE).unwrap().with_overdraft();
    let held: Vec<_> = (0..50).map(|_| grant.pages().allocate().unwrap().unpin()).collect();
    let spare = pages.spare();
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let (held, mut random) = (&held, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                (0..3000).for_each(|_| drop(held[random.usize(..50).min(random.usize(..50))].pin().unwrap()))
            });
        }
    });
    assert_eq!(pages.spare(), spare);
}
