//! Who has been granted how much, and how much of that is in use.
//!
//! The [`Ledger`] has one sum for the whole budget, and each job has an [`Account`]. An account is
//! *overdrawn* by what it uses beyond its grants.
//!
//! 1. The sum is the manager's own tables, all grants and reservations, and all overdrafts.
//! 2. Only the manager's tables can raise it above the budget.
//! 3. So whatever an account does, the others find their grants free.
//!
//! Neither takes a lock, because every pin passes through them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use crate::pool::Pool;
use crate::{Error, Result};

/// So much of the budget is never spare. It holds pages on their way to and from the disk, and admits later jobs.
const KEPT_BACK_DIVISOR: usize = 8;
const MAX_KEPT_BACK: usize = 64 << 20;

/// A manager's tables about its frames take less than this part of its budget.
const TABLES_DIVISOR: usize = 128;

pub(crate) struct Ledger {
    budget: usize,
    committed: AtomicUsize,
    /// The part of `committed` that is grants and reservations.
    granted: AtomicUsize,
}

/// What one job may still pin or hold in spans.
pub(crate) struct Account {
    pub(crate) pool: Arc<Pool>,
    /// Negative while it is overdrawn.
    balance: AtomicIsize,
    may_overdraw: AtomicBool,
}

impl Ledger {
    pub(crate) fn new(budget: usize, table_bytes: usize) -> Self {
        Self { budget, committed: table_bytes.into(), granted: 0.into() }
    }

    pub(crate) fn granted(&self) -> usize {
        self.granted.load(Relaxed)
    }

    pub(crate) fn spare(&self) -> usize {
        self.spare_beside(self.committed.load(Relaxed))
    }

    /// Grants `bytes`, or names a budget that could.
    pub(crate) fn grant(&self, bytes: usize) -> Result<()> {
        if let Err(committed) = self.commit(bytes) {
            let needed = committed.saturating_add(bytes);
            let needed = needed.saturating_add(needed / TABLES_DIVISOR);
            return Err(Error::BudgetTooSmall { budget: self.budget, needed });
        }
        self.granted.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// Grants as much of `bytes` as is spare, and returns that.
    pub(crate) fn grant_spare(&self, bytes: usize) -> usize {
        let mut extra = 0;
        let _ = self.committed.fetch_update(Relaxed, Relaxed, |committed| {
            extra = bytes.min(self.spare_beside(committed));
            Some(committed + extra)
        });
        self.granted.fetch_add(extra, Relaxed);
        extra
    }

    pub(crate) fn revoke(&self, bytes: usize) {
        self.granted.fetch_sub(bytes, Relaxed);
        self.committed.fetch_sub(bytes, Relaxed);
    }

    /// The manager's tables have grown by `bytes`.
    pub(crate) fn add_tables(&self, bytes: usize) {
        self.committed.fetch_add(bytes, Relaxed);
    }

    /// The error is what was committed before.
    fn commit(&self, bytes: usize) -> Result<usize, usize> {
        let within_budget = |committed: usize| committed.checked_add(bytes).filter(|&sum| sum <= self.budget);
        self.committed.fetch_update(Relaxed, Relaxed, within_budget)
    }

    fn spare_beside(&self, committed: usize) -> usize {
        let kept_back = (self.budget / KEPT_BACK_DIVISOR).min(MAX_KEPT_BACK);
        self.budget.saturating_sub(committed.saturating_add(kept_back))
    }
}

impl Account {
    pub(crate) fn new(pool: Arc<Pool>, may_overdraw: bool) -> Self {
        Self { pool, balance: 0.into(), may_overdraw: may_overdraw.into() }
    }

    pub(crate) fn allow_overdraft(&self) {
        self.may_overdraw.store(true, Relaxed);
    }

    /// Takes `bytes` from the balance. What that lacks must be free in the ledger.
    #[inline]
    pub(crate) fn withdraw(&self, bytes: usize) -> Result<()> {
        let mut balance = self.balance.load(Relaxed);
        loop {
            let after = balance.saturating_sub_unsigned(bytes);
            let lacking = overdraft(after) - overdraft(balance);
            if lacking > 0 {
                self.borrow(lacking, bytes)?;
            }
            match self.balance.compare_exchange(balance, after, Relaxed, Relaxed) {
                Ok(_) => return Ok(()),
                Err(current) => balance = current,
            }
            self.pool.ledger.committed.fetch_sub(lacking, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn deposit(&self, bytes: usize) {
        self.adjust(bytes as isize);
    }

    /// Changes the balance without asking, and keeps the ledger in step with the overdraft.
    #[inline]
    pub(crate) fn adjust(&self, change: isize) {
        let before = self.balance.fetch_add(change, Relaxed);
        let growth = overdraft(before + change).wrapping_sub(overdraft(before));
        if growth != 0 {
            self.pool.ledger.committed.fetch_add(growth, Relaxed);
        }
    }

    fn borrow(&self, lacking: usize, wanted: usize) -> Result<()> {
        if !self.may_overdraw.load(Relaxed) {
            return Err(Error::GrantExceeded { lacking });
        }
        self.pool.ledger.commit(lacking).map(drop).map_err(|_| self.pool.too_small(&self.pool.lock(), wanted))
    }
}

fn overdraft(balance: isize) -> usize {
    balance.min(0).unsigned_abs()
}
