use pagestore::trace::{Event, Trace};
use pagestore::{Error, eviction};

use crate::*;

fn recorded() -> Vec<u8> {
    let (pages, _) = in_memory(2 * MIB);
    let recording = pages.record(Vec::new()).unwrap();
    pages.begin_phase("fill");
    let (mut list, span) = (pages.list(), pages.span(MIB).unwrap());
    fill(&pages, &mut list, 40).unwrap();
    drop(span);
    drain(list, 40);
    recording.finish().unwrap()
}

/// A trace is stored data. This one was written by the first release.
#[test]
fn version_1_keeps_opening() {
    let trace = Trace::read(&include_bytes!("version-1.trace")[..]).unwrap();
    let kinds: std::collections::HashSet<_> =
        trace.events().iter().map(|(_, event)| std::mem::discriminant(event)).collect();
    assert_eq!((trace.budget(), kinds.len(), &trace.events()[0].1), (2 * MIB, 13, &Event::Phase("fill".into())));
    assert_eq!(trace.events().iter().filter(|(_, event)| matches!(event, Event::Allocate(_))).count(), 40);
    assert!(trace.replay(2 * MIB, Box::new(eviction::Lru)).unwrap().page_reads > 0);
}

#[test]
fn a_cut_damaged_foreign_or_newer_trace_is_refused() {
    let (whole, fault) = (recorded(), |bytes: &[u8]| Trace::read(bytes).unwrap_err().to_string());
    (8..whole.len()).for_each(|len| assert!(fault(&whole[..len]).contains("cut short")));
    for at in 9..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 4;
        assert!(fault(&damaged).contains("damaged"));
    }
    assert!(fault(b"").contains("not a pagestore trace") && fault(b"PAR1 and so on").contains("not a pagestore trace"));
    assert!(fault(b"PGSTRACE\x02").contains("version 2"));
}

#[test]
fn a_replay_below_what_was_pinned_names_a_budget_that_works() {
    let trace = Trace::read(&recorded()[..]).unwrap();
    let Err(Error::BudgetTooSmall { needed, .. }) = trace.replay(MIB, Box::new(eviction::Lru)) else {
        panic!("replayed")
    };
    assert!(needed < 2 * MIB && trace.replay(needed, Box::new(eviction::Lru)).unwrap().page_reads > 0);
}

#[test]
fn a_recording_starts_before_the_first_page_and_reports_a_failed_write() {
    let (pages, _) = in_memory(MIB);
    let recording = pages.record(std::io::Cursor::new([0; 10])).unwrap();
    assert!(matches!(recording.finish(), Err(Error::Trace { .. })));
    let (pages, _) = in_memory(MIB);
    drop(pages.allocate().unwrap());
    assert!(matches!(pages.record(Vec::new()), Err(Error::Trace { .. })));
}

#[test]
fn a_manager_can_be_recorded_onto_its_own_pages() {
    let (pages, _) = in_memory(MIB);
    let recording = pages.record(pages.writer()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut list = pages.list();
                fill(&pages, &mut list, 2000).unwrap();
                drain(list, 2000);
            });
        }
    });
    let written = recording.finish().unwrap();
    assert!(written.position() > 128 << 10);
    let trace = Trace::read(written.into_reader()).unwrap();
    assert!(trace.events().iter().filter(|(_, event)| matches!(event, Event::Allocate(_))).count() > 6000);
}
