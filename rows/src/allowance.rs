//! How an operator divides its grant among its workers, phase by phase.

use pagestore::{BufferManager, Grant, PAGE_SIZE};

use crate::Result;
use crate::store::{BLOCK_BYTES, RowList};

/// Heap memory that each worker needs however long its input is: a batch as rows and as Arrow
/// arrays, hashes, and the thread itself.
const WORKER_SCRATCH: usize = 1 << 20;

/// A worker also gets a few pages that its operator does not count: spans are rounded up, a shared
/// heap is copied, and the manager's tables grow.
const OVERHEAD: usize = WORKER_SCRATCH + 8 * PAGE_SIZE;

/// The share of the spare budget for an operator's last phase. The rest is for reading ahead and for the next operator.
pub const FINISHING_PERCENT: usize = 70;

/// An operator's grant. It never falls below what one worker needs in the worst phase.
pub struct Allowance {
    pages: BufferManager,
    grant: Grant,
    least_each: usize,
    /// What each worker needs beyond its share because some rows are longer than a block.
    for_long_rows: usize,
}

/// What one phase may use.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// How many workers; at least one.
    pub workers: usize,
    /// The bytes that each may pin or hold in spans.
    pub bytes_each: usize,
}

impl Allowance {
    /// Admits a job whose workers each need `least_each` bytes of pins and spans.
    pub fn new(pages: &BufferManager, least_each: usize) -> Result<Self> {
        Ok(Self { pages: pages.clone(), grant: pages.grant(least_each + OVERHEAD)?, least_each, for_long_rows: 0 })
    }

    /// The manager.
    pub fn pages(&self) -> &BufferManager {
        &self.pages
    }

    /// Says that the next phases read `lists`. If those have very long rows, the phases get fewer workers.
    pub fn expect_blocks_of<'a>(&mut self, lists: impl IntoIterator<Item = &'a RowList>) {
        /// Two rows that are compared or combined, a table for them, and one in a batch.
        const COPIES: usize = 5;
        let largest = lists.into_iter().map(RowList::largest_block).max().unwrap_or(0);
        self.for_long_rows = COPIES * largest.saturating_sub(BLOCK_BYTES);
    }

    /// How many workers could run on a third of the spare budget.
    pub fn affordable_workers(&self) -> usize {
        1 + self.pages.spare() / 3 / (self.least_each + OVERHEAD + self.for_long_rows)
    }

    /// Ends the last phase and starts one with up to `most_workers`, each with up to `wanted_each`
    /// bytes, from no more than `percent` of the spare budget.
    ///
    /// What the phase leaves holds unpinned pages, and serves the operators before and after.
    pub fn divide(&mut self, most_workers: usize, wanted_each: usize, percent: usize) -> Result<Shares> {
        self.release()?;
        let overhead = OVERHEAD + self.for_long_rows;
        let least = self.least_each + overhead;
        let wanted = most_workers.saturating_mul(wanted_each.max(self.least_each).saturating_add(overhead));
        let total = self.grant.extend(wanted.min(least + self.pages.spare() / 100 * percent));
        let workers = (total / least).clamp(1, most_workers.max(1));
        self.grant.shrink(total.min(wanted / most_workers.max(1) * workers));
        let total = self.grant.bytes();
        self.grant.set_aside(workers * WORKER_SCRATCH)?;
        Ok(Shares { workers, bytes_each: (total / workers).saturating_sub(overhead).max(self.least_each) })
    }

    /// Like [`divide`](Self::divide), for workers that hold their shares on the heap.
    pub fn divide_for_heap(&mut self, most_workers: usize, wanted_each: usize, percent: usize) -> Result<Shares> {
        let shares = self.divide(most_workers, wanted_each, percent)?;
        self.grant.set_aside(self.grant.bytes())?;
        Ok(shares)
    }

    /// Falls back to the minimum.
    pub fn release(&mut self) -> Result<()> {
        self.grant.set_aside(0)?;
        self.grant.shrink(self.least_each + OVERHEAD);
        Ok(())
    }
}
