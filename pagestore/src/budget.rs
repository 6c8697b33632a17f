//! Two ways to claim a part of the budget: a grant for pins and spans, and a reservation for memory that is elsewhere.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::ledger::Account;
use crate::pool::Pool;
use crate::sharing::{Claim, Ticket};
use crate::{BufferManager, Result};

/// What a job may pin or hold in spans.
///
/// Grants never add up to more than the budget, so a job that keeps within its grant cannot run out
/// of memory or wait for another. A grant holds no memory: unpinned pages fill whatever is not in
/// use. Dropping it gives it back, but for what is still pinned.
///
/// A job that makes its pages through [`pages`](Self::pages) is held to its grant, and no other can use it:
///
/// ```
/// use pagestore::{BufferManager, Error, PAGE_SIZE};
///
/// let pages = BufferManager::builder().memory(2 << 20).build()?;
/// let grant = pages.grant(2 * PAGE_SIZE)?;
/// let own = grant.pages();
/// let (first, _second) = (own.allocate()?, own.allocate()?);
/// assert!(matches!(own.allocate(), Err(Error::GrantExceeded { .. })));
///
/// let _first = first.unpin();
/// own.allocate()?;
/// # Ok::<(), Error>(())
/// ```
///
/// Until that is called, the grant covers what is pinned through the manager that it came from.
pub struct Grant {
    issuer: Arc<Account>,
    own: OnceLock<Arc<Account>>,
    bytes: usize,
    /// The part of `bytes` that it is never asked for.
    minimum: usize,
    ticket: Option<Ticket>,
    set_aside: Option<Charge>,
}

/// Room in the budget for memory that is allocated elsewhere, such as a file reader's buffers.
///
/// Pages are evicted and their frames go back to the system to make the room.
pub struct Reservation(Charge);

/// Bytes that the arena must leave to others.
pub(crate) struct Charge {
    pool: Arc<Pool>,
    bytes: usize,
}

impl BufferManager {
    /// Grants a job the `minimum` without which it cannot run.
    ///
    /// # Errors
    /// [`Error::BudgetTooSmall`](crate::Error::BudgetTooSmall) if so much is not left. It never waits.
    pub fn grant(&self, minimum: usize) -> Result<Grant> {
        self.pool().ledger.grant(minimum)?;
        self.account.deposit(minimum);
        let (issuer, own) = (self.account.clone(), OnceLock::new());
        Ok(Grant { issuer, own, bytes: minimum, minimum, ticket: None, set_aside: None })
    }

    /// How many bytes [`Grant::extend`] could get now.
    pub fn spare(&self) -> usize {
        self.pool().ledger.spare_with(0)
    }

    /// A [`Reservation`] of `bytes`. It counts against the budget, and against no grant.
    ///
    /// # Errors
    /// As for [`grant`](Self::grant) and [`Grant::set_aside`].
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let pool = self.pool();
        pool.ledger.grant(bytes)?;
        Charge::new(pool, bytes).map(Reservation).inspect_err(|_| pool.ledger.revoke(bytes, bytes))
    }
}

impl Grant {
    /// The size of the grant.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The manager, as this job should use it. The pages, lists and spans that it makes count against this grant,
    /// whoever pins them. A page counts once, however many pins it has.
    pub fn pages(&self) -> BufferManager {
        let account = self.own.get_or_init(|| {
            let own = Account::new(self.issuer.pool.clone(), false);
            let unspent = self.bytes as isize - self.set_aside_bytes() as isize;
            self.issuer.adjust(-unspent);
            own.adjust(unspent);
            Arc::new(own)
        });
        BufferManager { account: account.clone() }
    }

    /// Lets the job go beyond its grant, into what no other job has been granted. That suits a job whose needs
    /// depend on its data. When nothing is left, it gets [`Error::BudgetTooSmall`](crate::Error::BudgetTooSmall).
    #[must_use]
    pub fn with_overdraft(self) -> Self {
        self.pages().account.allow_overdraft();
        self
    }

    /// Grows towards `target` bytes as far as the budget can spare, and returns the new size.
    ///
    /// An eighth of the budget, up to 64 MiB, is never spare. It is kept for pages on their way to
    /// and from the disk, and for the minimums of jobs that start later.
    pub fn extend(&mut self, target: usize) -> usize {
        self.change(|grant| {
            let extra = grant.issuer.pool.ledger.grant_spare(target.saturating_sub(grant.bytes));
            grant.account().deposit(extra);
            grant.bytes += extra;
        });
        self.bytes
    }

    /// Gives back all but `target` bytes. What is pinned goes back when it is unpinned.
    pub fn shrink(&mut self, target: usize) {
        self.change(|grant| {
            let (surplus, of_minimum) = (grant.bytes.saturating_sub(target), grant.minimum.saturating_sub(target));
            grant.account().adjust(-(surplus as isize));
            grant.issuer.pool.ledger.revoke(surplus, of_minimum);
            grant.bytes -= surplus;
            grant.minimum -= of_minimum;
        });
        // A failure loses nothing, and one that lasts will meet the next allocation.
        let _ = self.issuer.pool.collect();
    }

    /// Enters the job into the [sharing](crate::sharing) of spare memory, or changes its [`Claim`]. The job must then
    /// look at its [`share`](Self::share) often, and shrink when it holds more.
    pub fn claim(&mut self, wanted: usize, io_saved: u64) {
        let (pool, claim) = (&self.issuer.pool, Claim { held: self.beyond_minimum(), wanted, io_saved });
        pool.claims.update(&pool.ledger, self.ticket.get_or_insert_default(), |_| Some(claim));
    }

    /// Ends its claim. What it holds is then asked of it no more.
    pub fn end_claim(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.issuer.pool.claims.update(&self.issuer.pool.ledger, &ticket, |_| None);
        }
    }

    /// How many bytes it should have at most beyond its minimum, and could have now. Without a claim, that is what it
    /// has and all that is spare.
    pub fn share(&self) -> usize {
        let pool = &self.issuer.pool;
        let within_reach = self.beyond_minimum() + pool.ledger.spare_with(0);
        let by_policy =
            self.ticket.as_ref().map(|ticket| pool.claims.share(&pool.ledger, &*pool.settings.sharing, ticket));
        by_policy.map_or(within_reach, |share| share.min(within_reach))
    }

    /// How many bytes it has beyond the minimum that it began with.
    pub fn beyond_minimum(&self) -> usize {
        self.bytes - self.minimum
    }

    /// Declares that `bytes` of the grant are now spent on memory that is allocated elsewhere,
    /// and makes room for them as a [`Reservation`] does. It replaces an earlier declaration.
    ///
    /// # Errors
    /// If the grant has less left, if evicting fails, or if evicting every unpinned page would not make room.
    pub fn set_aside(&mut self, bytes: usize) -> Result<()> {
        self.end_set_aside();
        self.account().withdraw(bytes)?;
        self.set_aside = Some(Charge::new(&self.issuer.pool, bytes).inspect_err(|_| self.account().deposit(bytes))?);
        Ok(())
    }

    /// The policy sees the ledger and the claim change together.
    fn change(&mut self, change: impl FnOnce(&mut Self)) {
        let Some(ticket) = self.ticket.clone() else { return change(self) };
        let pool = self.issuer.pool.clone();
        pool.claims.update(&pool.ledger, &ticket, |claim| {
            change(self);
            claim.map(|claim| Claim { held: self.beyond_minimum(), ..claim })
        });
    }

    fn end_set_aside(&mut self) {
        let bytes = self.set_aside_bytes();
        self.set_aside = None;
        self.account().deposit(bytes);
    }

    fn set_aside_bytes(&self) -> usize {
        self.set_aside.as_ref().map_or(0, Charge::bytes)
    }

    fn account(&self) -> &Account {
        self.own.get().unwrap_or(&self.issuer)
    }
}

impl Reservation {
    /// The size of the room.
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl Charge {
    pub(crate) fn new(pool: &Arc<Pool>, bytes: usize) -> Result<Self> {
        pool.charge(bytes)?;
        Ok(Self { pool: pool.clone(), bytes })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Ends it now, and returns its size.
    pub(crate) fn refund(&mut self) -> usize {
        self.pool.refund(self.bytes);
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.end_set_aside();
        self.shrink(0);
        self.end_claim();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let bytes = self.0.refund();
        self.0.pool.ledger.revoke(bytes, bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.refund();
    }
}

impl fmt::Debug for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Grant").field(&self.bytes).finish()
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reservation").field(&self.bytes()).finish()
    }
}
