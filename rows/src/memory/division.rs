//! How many workers a phase gets, and how many bytes each. Nothing here looks at a manager.

use pagestore::PAGE_SIZE;

use super::ratio::{Ratio, WORKERS};
use crate::row::BLOCK_BYTES;

/// Heap memory that each worker needs however long its input is: a batch as rows and as Arrow
/// arrays, hashes, and the thread itself.
pub(super) const WORKER_SCRATCH: usize = 1 << 20;

/// A worker also gets a few pages that its operator does not count: spans are rounded up, a shared
/// heap is copied, and the manager's tables grow.
const OVERHEAD: usize = WORKER_SCRATCH + 8 * PAGE_SIZE;

/// Of a row that is longer than a block: two that are compared or combined, a table for them, and one in a batch.
const LONG_ROW_COPIES: usize = 5;

/// Of the workers that the budget could run, those that fan-out never displaces. Another pass over the rows costs
/// less than leaving more cores idle.
const SURE_WORKERS: Ratio = Ratio::new(1, 4);
const MIN_SURE_WORKERS: usize = 2;

/// What is to be had when a phase begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most workers.
    pub threads: usize,
    /// What the budget has spare, beyond the job's minimum.
    pub spare: usize,
    /// What one worker needs in the job's worst phase.
    pub min_each: usize,
    /// The most that pinning one page of the phase's input takes.
    pub largest_block: usize,
}

/// What a phase asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Demand {
    wanted_each: usize,
    needed_each: usize,
    of_spare: Ratio,
    io_saved: u64,
}

/// What a phase may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shares {
    /// How many workers; at least one.
    pub workers: usize,
    /// The bytes that each may pin or hold in spans; at least the job's minimum.
    pub bytes_each: usize,
    granted: usize,
    /// For the claim: the spare bytes that would meet the whole demand, and what those would save.
    pub(super) wanted_spare: usize,
    pub(super) io_saved: u64,
}

impl Demand {
    /// Up to `wanted_each` bytes for each worker, and for all of them no more than `of_spare` of the spare budget.
    ///
    /// What a phase leaves holds unpinned pages, and serves the operators before and after.
    pub const fn up_to(wanted_each: usize, of_spare: Ratio) -> Self {
        Self { wanted_each, needed_each: 0, of_spare, io_saved: 0 }
    }

    /// Says that with less than `needed_each` bytes, a worker's fan-out is so small that rows take another pass.
    ///
    /// The phase then gets fewer workers with more bytes, down to a quarter of those that it could have, or two.
    pub const fn needing(self, needed_each: usize) -> Self {
        Self { needed_each, ..self }
    }

    /// Says that getting all it wants saves writing and reading so many bytes. A
    /// [sharing policy](pagestore::sharing) may go by that.
    pub const fn saving(self, io_saved: u64) -> Self {
        Self { io_saved, ..self }
    }
}

impl Limits {
    /// For rows that are no longer than a block.
    pub fn new(threads: usize, spare: usize, min_each: usize) -> Self {
        Self { threads: threads.max(1), spare, min_each, largest_block: BLOCK_BYTES }
    }

    /// The shares that `demand` gets.
    pub fn divide(self, demand: Demand) -> Shares {
        let (threads, overhead) = (self.threads.max(1), self.overhead());
        let wanted_each = demand.wanted_each.max(self.min_each);
        let needed_each = demand.needed_each.clamp(self.min_each, wanted_each);
        let obtainable = self.minimum().saturating_add(self.spare);
        let available = (self.min_each + overhead).saturating_add(demand.of_spare.of(self.spare)).min(obtainable);

        let affordable = (available / (self.min_each + overhead)).clamp(1, threads);
        let sure = SURE_WORKERS.of(affordable).max(MIN_SURE_WORKERS).min(affordable);
        let workers = (available / needed_each.saturating_add(overhead)).clamp(sure, affordable);

        let bytes_each = (available / workers).saturating_sub(overhead).clamp(self.min_each, wanted_each);
        let granted = (workers * (bytes_each + overhead)).min(obtainable);
        let wanted_spare = demand.of_spare.whole_for(threads.saturating_mul(wanted_each.saturating_add(overhead)));
        Shares { workers, bytes_each, granted, wanted_spare, io_saved: demand.io_saved }
    }

    /// How many workers may open the next sink, before the phase is planned.
    pub fn affordable_workers(self) -> usize {
        (1 + WORKERS.of(self.spare) / (self.min_each + self.overhead())).min(self.threads.max(1))
    }

    /// The grant that a job holds at all times.
    pub(super) fn minimum(self) -> usize {
        self.min_each.saturating_add(OVERHEAD)
    }

    fn overhead(self) -> usize {
        OVERHEAD + LONG_ROW_COPIES * self.largest_block.saturating_sub(BLOCK_BYTES)
    }
}

impl Shares {
    /// The size of the phase's grant: the shares, and each worker's scratch memory.
    pub fn granted(self) -> usize {
        self.granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn fan_out_displaces_workers_but_never_more_than_three_quarters() {
        let divide = |threads, needed| {
            let shares = Limits::new(threads, 960 * MIB, 2 * MIB)
                .divide(Demand::up_to(64 * MIB, Ratio::percent(50)).needing(needed));
            (shares.workers, shares.bytes_each / MIB)
        };
        // Threads, then the workers and their MiB if each needs nothing, 16 MiB and 64 MiB.
        for (threads, expected) in [
            (1, [(1, 64), (1, 64), (1, 64)]),
            (2, [(2, 64), (2, 64), (2, 64)]),
            (8, [(8, 59), (8, 59), (7, 64)]),
            (32, [(32, 13), (28, 16), (8, 59)]),
            (64, [(64, 6), (28, 16), (16, 28)]),
            (128, [(128, 2), (32, 13), (32, 13)]),
        ] {
            assert_eq!([0, 16 * MIB, 64 * MIB].map(|needed| divide(threads, needed)), expected, "{threads} threads");
        }
    }

    #[test]
    fn shares_fit_the_spare_budget_and_never_fall_below_the_minimum() {
        for threads in 1..=128 {
            for (spare, block) in (0..36).flat_map(|bits| [BLOCK_BYTES, 5 * MIB].map(|block| (1 << bits, block))) {
                let limits = Limits { largest_block: block, ..Limits::new(threads, spare, 2 * MIB) };
                for demand in
                    [0, 7 * MIB, usize::MAX].map(|each| Demand::up_to(each, Ratio::percent(90)).needing(each / 2))
                {
                    let shares = limits.divide(demand);
                    assert!((1..=threads).contains(&shares.workers) && shares.bytes_each >= limits.min_each);
                    assert!(shares.workers * (shares.bytes_each + OVERHEAD) <= shares.granted, "{limits:?}");
                    assert!(shares.granted <= limits.minimum() + spare, "{limits:?}");
                }
            }
        }
    }
}
