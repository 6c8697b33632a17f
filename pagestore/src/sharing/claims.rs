//! The claims of one manager, and their shares as the policy last gave them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Claim, SharingPolicy};
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct Claims {
    entries: Mutex<Vec<(Ticket, Claim)>>,
    /// The ledger's count of changes when the shares were worked out.
    changes_seen: AtomicUsize,
}

/// Stands for one claim, and holds its share, so that reading that takes no lock.
#[derive(Clone, Default)]
pub(crate) struct Ticket(Arc<AtomicUsize>);

impl Claims {
    /// Enters, replaces or with `None` ends the claim of `ticket`. `change` tells the ledger, and gives the claim.
    pub(crate) fn update(&self, ledger: &Ledger, ticket: &Ticket, change: impl FnOnce(Option<Claim>) -> Option<Claim>) {
        let mut claims = self.lock();
        let at = claims.iter().position(|(own, _)| Arc::ptr_eq(&own.0, &ticket.0));
        match (at, change(at.map(|at| claims[at].1))) {
            (Some(at), Some(claim)) => claims[at].1 = claim,
            (Some(at), None) => _ = claims.remove(at),
            (None, claim) => claims.extend(claim.map(|claim| (ticket.clone(), claim))),
        }
        ledger.note_change();
    }

    /// The share of `ticket`, which has a claim. Only the first call after a change takes the lock.
    pub(crate) fn share(&self, ledger: &Ledger, policy: &dyn SharingPolicy, ticket: &Ticket) -> usize {
        if self.changes_seen.load(Acquire) != ledger.changes() {
            let entries = self.lock();
            let changes = ledger.changes();
            let claims: Vec<Claim> = entries.iter().map(|(_, claim)| *claim).collect();
            let mut shares = vec![0; claims.len()];
            policy.divide(ledger.spare_with(claims.iter().map(|claim| claim.held).sum()), &claims, &mut shares);
            entries.iter().zip(shares).for_each(|((ticket, _), share)| ticket.0.store(share, Relaxed));
            self.changes_seen.store(changes, Release);
        }
        ticket.0.load(Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<(Ticket, Claim)>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
