//! Fails the first call of a kind, then the second, until a job makes no more. Each ends in the right
//! answer or the expected error, and leaves nothing behind.

use std::io;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use pagestore_rows::pagestore::eviction::{Candidate, EvictionPolicy, Planned};
use pagestore_rows::pagestore::spill::{PageBytes, Slot, SpillStore};
use pagestore_rows::pagestore::{Error as MemoryError, PAGE_SIZE, PageId};
use pagestore_rows::victim::{Largest, PartitionSummary};

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    FailedWrite,
    FailedRead,
    ShortWrite,
    ShortRead,
    FlippedBit,
    StorePanic,
    EvictionPanic,
    VictimPanic,
    UnknownVictim,
    WorkerPanic,
    RefusedReservation,
}

/// Plays every part that can fail, and does so once.
#[derive(Clone)]
struct Saboteur {
    fault: Fault,
    calls_left: Arc<AtomicIsize>,
    store: Arc<MemoryStore>,
}

impl Saboteur {
    fn strikes(&self, fault: Fault) -> bool {
        fault == self.fault && self.calls_left.fetch_sub(1, Relaxed) == 0
    }

    fn may_panic(&self, fault: Fault) {
        if self.strikes(fault) {
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new("sabotage"));
        }
    }
}

impl SpillStore for Saboteur {
    fn write(&self, pages: &[&PageBytes]) -> io::Result<Slot> {
        self.may_panic(Fault::StorePanic);
        if self.strikes(Fault::FailedWrite) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let (mut pages, mut last) = (pages.to_vec(), *pages[pages.len() - 1]);
        if self.strikes(Fault::ShortWrite) {
            last[PAGE_SIZE / 2..].fill(0xEE);
            *pages.last_mut().unwrap() = &last;
        }
        self.store.write(&pages)
    }

    fn read(&self, first: Slot, pages: &mut [&mut PageBytes]) -> io::Result<()> {
        self.may_panic(Fault::StorePanic);
        if self.strikes(Fault::FailedRead) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let count = pages.len() - usize::from(self.strikes(Fault::ShortRead));
        self.store.read(first, &mut pages[..count])?;
        pages[0][8] ^= u8::from(self.strikes(Fault::FlippedBit));
        Ok(())
    }

    fn free(&self, slot: Slot) {
        self.store.free(slot);
    }

    fn place(&self) -> String {
        "the sabotaged store".into()
    }
}

impl EvictionPolicy for Saboteur {
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId> {
        self.may_panic(Fault::EvictionPanic);
        Planned::default().choose(candidates, wanted)
    }
}

impl VictimPolicy for Saboteur {
    fn choose(&self, kept: &[PartitionSummary]) -> Vec<usize> {
        self.may_panic(Fault::VictimPanic);
        if self.strikes(Fault::UnknownVictim) { vec![usize::MAX] } else { Largest.choose(kept) }
    }
}

fn sweep(fault: Fault, is_expected: fn(&Error) -> bool) {
    for operator in OPERATORS {
        let (budget, mut errors) = (SMALL.minimum(operator) + MIB, 0);
        for calls in 0.. {
            let saboteur = Saboteur { fault, calls_left: Arc::new(calls.into()), store: Arc::default() };
            let builder = BufferManager::builder().memory(budget).eviction_policy(Box::new(saboteur.clone()));
            let pages = builder.spill_store(Arc::new(saboteur.clone())).build().unwrap();
            let (reserver, worker) = (saboteur.clone(), saboteur.clone());
            pagestore::internal::refuse_reservations_when(&pages, move || reserver.strikes(Fault::RefusedReservation));
            let job = SMALL.job_with(operator, &pages, Arc::new(saboteur.clone()), |input| {
                let (schema, worker) = (input.schema(), worker.clone());
                input.map_batches(schema, move |batch| {
                    worker.may_panic(Fault::WorkerPanic);
                    Ok(batch)
                })
            });
            if let Err(error) = SMALL.check(operator, job, 2) {
                assert!(is_expected(&error), "{operator:?}, {fault:?} at call {calls}: {error}");
                errors += 1;
            }
            assert_nothing_left(&pages, &saboteur.store);
            if saboteur.calls_left.load(Relaxed) >= 0 {
                break;
            }
        }
        assert!(errors > 0, "{operator:?} never noticed {fault:?}");
    }
}

#[test]
fn a_failing_store_is_named() {
    for fault in [Fault::FailedWrite, Fault::FailedRead, Fault::StorePanic] {
        sweep(
            fault,
            |error| matches!(error, Error::Memory(MemoryError::Spill { place, .. }) if place.contains("sabotaged")),
        );
    }
}

#[test]
fn a_damaged_page_is_never_used() {
    for fault in [Fault::ShortWrite, Fault::ShortRead, Fault::FlippedBit] {
        sweep(fault, |error| matches!(error, Error::Memory(MemoryError::Corrupt { .. })));
    }
}

#[test]
fn a_broken_policy_is_an_error() {
    sweep(Fault::EvictionPanic, |error| matches!(error, Error::Memory(MemoryError::Policy { .. })));
    sweep(Fault::VictimPanic, |error| matches!(error, Error::Policy(_)));
    sweep(Fault::UnknownVictim, |error| matches!(error, Error::Policy(_)));
}

#[test]
fn a_panic_in_a_worker_is_an_error() {
    sweep(Fault::WorkerPanic, |error| matches!(error, Error::Worker(message) if message == "sabotage"));
}

#[test]
fn a_refused_reservation_is_an_error() {
    sweep(Fault::RefusedReservation, |error| matches!(error, Error::Memory(MemoryError::BudgetTooSmall { .. })));
}
