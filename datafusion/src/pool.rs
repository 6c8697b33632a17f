//! DataFusion's memory pool, as reservations from a buffer manager.

use std::fmt;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use pagestore_rows::BufferManager;
use pagestore_rows::pagestore::{self, Reservation};
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};

/// The pool takes from the budget in such steps, so that most calls do not reach the manager.
const STEP: usize = 512 << 10;

/// Takes what DataFusion's own operators reserve from the same budget as the pages, which are evicted to make room.
#[derive(Debug)]
pub struct PagestorePool {
    pages: BufferManager,
    held: Mutex<Held>,
}

#[derive(Debug, Default)]
struct Held {
    bytes: usize,
    steps: Vec<Reservation>,
}

impl PagestorePool {
    /// A pool on the budget of `pages`.
    pub fn new(pages: &BufferManager) -> Self {
        Self { pages: pages.clone(), held: Mutex::default() }
    }

    /// Counts `additional` bytes, and then finds room for them.
    fn take(&self, additional: usize) -> pagestore::Result<()> {
        let mut held = self.held.lock();
        held.bytes = held.bytes.saturating_add(additional);
        let missing = held.bytes.div_ceil(STEP).saturating_sub(held.steps.len());
        drop(held);
        if missing == 0 {
            return Ok(());
        }
        // Asking for all of it first saves evicting pages for a request that fails in the end.
        drop(self.pages.grant(missing.saturating_mul(STEP))?);
        while self.is_short() {
            let step = off_the_runtime(|| self.pages.reserve(STEP))?;
            self.held.lock().steps.push(step);
        }
        Ok(())
    }

    fn is_short(&self) -> bool {
        let held = self.held.lock();
        held.steps.len() * STEP < held.bytes
    }
}

/// Making room may wait for the disk. The runtime's other tasks move to another thread meanwhile.
fn off_the_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl MemoryPool for PagestorePool {
    fn name(&self) -> &str {
        "pagestore"
    }

    /// The memory exists already, so it is counted even if the budget has no room for it.
    fn grow(&self, _: &MemoryReservation, additional: usize) {
        let _ = self.take(additional);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        let mut held = self.held.lock();
        held.bytes -= bytes;
        let kept = if held.bytes == 0 { 0 } else { held.bytes.div_ceil(STEP) + 1 };
        held.steps.truncate(kept);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (consumer, held) = (reservation.consumer(), self.held.lock());
        let refusal = |reason: &dyn fmt::Display| {
            DataFusionError::ResourcesExhausted(format!(
                "{} cannot get {additional} more bytes: {reason}",
                consumer.name()
            ))
        };
        // A reservation cannot be taken back, and the queues of an exchange would grow until no operator could start.
        let wanted = held.bytes.saturating_add(additional);
        let is_greedy =
            wanted > held.steps.len().max(2) * STEP && wanted > self.pages.spare().saturating_sub(additional);
        drop(held);
        // A pool is told nothing of a consumer's type but its name.
        if is_greedy && consumer.can_spill() && consumer.name().starts_with(RepartitionExec::static_name()) {
            return Err(refusal(&"it must spill instead"));
        }
        self.take(additional).map_err(|error| refusal(&error)).inspect_err(|_| self.shrink(reservation, additional))
    }

    fn reserved(&self) -> usize {
        self.held.lock().bytes
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pages.budget())
    }
}

impl fmt::Display for PagestorePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pagestore({} of {} bytes)", self.reserved(), self.pages.budget())
    }
}
