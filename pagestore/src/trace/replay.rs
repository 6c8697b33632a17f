//! Gives a trace's requests to a real pool whose pages have no contents.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::{Event, Trace};
use crate::eviction::EvictionPolicy;
use crate::pool::{Pool, Settings};
use crate::spill::{PageBytes, Slot, SpillStore, StoreMemory};
use crate::{Error, Result, Stats};

impl Trace {
    /// What a manager with this budget and policy does with the recorded requests.
    ///
    /// It runs the manager's own code, but moves no bytes. With the budget and policy of a run on
    /// one thread, it reads and writes exactly the pages that the run did.
    ///
    /// # Errors
    /// If the run pinned and reserved more than `budget` at once, or if the policy breaks its contract.
    pub fn replay(&self, budget: usize, policy: Box<dyn EvictionPolicy>) -> Result<Stats> {
        self.repeat_requests(budget, policy).map_err(|error| match error {
            Error::BudgetTooSmall { .. } => Error::BudgetTooSmall { budget, needed: self.enough_budget() },
            other => other,
        })
    }

    fn enough_budget(&self) -> usize {
        let pages = self.events.iter().filter_map(|(_, event)| match event {
            Event::Allocate(page) => Some(page.index() + 1),
            _ => None,
        });
        let tables = pages.max().unwrap_or(0).saturating_mul(32 + self.header.store.bytes_per_page);
        let held = self.peak_fixed_bytes.saturating_add(tables).saturating_add(self.header.store.buffer_bytes);
        held.saturating_add(held / 128 + (128 << 10))
    }

    fn repeat_requests(&self, budget: usize, policy: Box<dyn EvictionPolicy>) -> Result<Stats> {
        let settings = Settings {
            budget,
            batch_pages: self.header.batch_pages,
            io_threads: 0,
            is_dry: true,
            ..Settings::default()
        };
        let pool = Pool::new(settings, policy, Arc::new(NoStore(self.header.store)))?;
        // Threads may have been given their pages' numbers in another order than they were recorded in.
        let mut pages = HashMap::new();
        for (_, event) in &self.events {
            match event {
                Event::Allocate(page) => _ = pages.insert(*page, pool.allocate()?.0),
                Event::Pin(page) => _ = pool.pin(pages[page])?,
                Event::Unpin(page) => _ = pool.unpin(pages[page]),
                Event::Write(page) => pool.mark_dirty(pages[page]),
                Event::Declare { page, next_use, list } => pool.redeclare([pages[page]].into_iter(), *next_use, *list),
                Event::Prefetch(wanted) => pool.prefetch(wanted.iter().map(|page| pages[page]))?,
                Event::Reserve(bytes) => pool.charge(*bytes)?,
                Event::Release(bytes) => pool.refund(*bytes),
                Event::Free(page) => _ = pool.free(&[pages[page]]),
                Event::Evict(_) | Event::Spill(_) | Event::Load(_) | Event::Phase(_) => {}
            }
        }
        Ok(pool.stats())
    }
}

/// Keeps nothing, but takes as much of the budget as the recorded store did.
struct NoStore(StoreMemory);

impl SpillStore for NoStore {
    fn write(&self, _: &[&PageBytes]) -> io::Result<Slot> {
        Ok(0)
    }

    fn read(&self, _: Slot, _: &mut [&mut PageBytes]) -> io::Result<()> {
        Ok(())
    }

    fn free(&self, _: Slot) {}

    fn place(&self) -> String {
        "nowhere".into()
    }

    fn memory(&self) -> StoreMemory {
        self.0
    }
}
