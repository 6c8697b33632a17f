//! An operator's grant, which grows and shrinks with its phases.

use std::fmt;

use pagestore::{BufferManager, Grant};

use super::division::{Demand, Limits, Shares, WORKER_SCRATCH};
use crate::Result;

/// Holds an operator's grant, which never falls below what one worker needs in the worst phase.
///
/// What the operator pins beyond its shares, as for a very long row, is an [overdraft](Grant::with_overdraft). So it
/// can fail this job, and no other.
pub struct Planner {
    pages: BufferManager,
    grant: Grant,
    /// Its threads and spare bytes are filled in for each phase.
    limits: Limits,
}

impl Planner {
    /// Admits a job whose workers each need `min_each` bytes of pins and spans. Each gets 1.25 MiB more, for the
    /// heap memory of a batch.
    ///
    /// # Errors
    /// If the budget cannot grant that to one worker. The error names a budget that could.
    pub fn new(pages: &BufferManager, min_each: usize) -> Result<Self> {
        let limits = Limits::new(1, 0, min_each);
        let grant = pages.grant(limits.minimum())?.with_overdraft();
        Ok(Self { pages: grant.pages(), grant, limits })
    }

    /// The manager, with this grant. Make all of the job's lists, partitions and spans through it.
    pub fn pages(&self) -> &BufferManager {
        &self.pages
    }

    /// Says that the next phases read lists with these [largest blocks](crate::store::RowList::largest_block). With
    /// very long rows, they get fewer workers.
    pub fn expect_blocks(&mut self, blocks: impl IntoIterator<Item = usize>) {
        self.limits.largest_block = blocks.into_iter().max().unwrap_or(0);
    }

    /// Ends the last phase, and says what the next could have on up to so many `threads`.
    ///
    /// Call it before the operator's input or its sink starts to work, so that they can use what the phase had.
    pub fn release(&mut self, threads: usize) -> Limits {
        self.grant.set_aside(0).expect("it takes no room to set nothing aside");
        self.grant.shrink(self.limits.minimum());
        Limits { threads: threads.max(1), spare: self.pages.spare(), ..self.limits }
    }

    /// Ends the last phase, and starts one with the shares that `demand` gets on up to so many `threads`.
    ///
    /// # Errors
    /// If evicting pages for the workers' scratch memory fails.
    pub fn divide(&mut self, threads: usize, demand: Demand) -> Result<Shares> {
        self.plan(threads, |limits| (limits.divide(demand), ())).map(|(shares, ())| shares)
    }

    /// Like [`divide`](Self::divide), for workers that hold their shares on the heap.
    ///
    /// # Errors
    /// If evicting pages for them fails.
    pub fn divide_for_heap(&mut self, threads: usize, demand: Demand) -> Result<Shares> {
        let shares = self.divide(threads, demand)?;
        self.grant.set_aside(self.grant.bytes())?;
        Ok(shares)
    }

    /// Like [`divide`](Self::divide), for a phase whose `plan` also chooses other things, such as its fan-out.
    ///
    /// `plan` is a pure function that calls [`Limits::divide`]. It is called again if another job takes memory meanwhile.
    ///
    /// # Errors
    /// As for [`divide`](Self::divide).
    pub fn plan<T>(&mut self, threads: usize, plan: impl Fn(Limits) -> (Shares, T)) -> Result<(Shares, T)> {
        let limits = self.release(threads);
        let mut planned = plan(limits);
        let granted = self.grant.extend(planned.0.granted());
        if granted < planned.0.granted() {
            planned = plan(Limits { spare: granted - limits.minimum(), ..limits });
            self.grant.shrink(planned.0.granted());
        }
        self.grant.set_aside(planned.0.workers * WORKER_SCRATCH)?;
        Ok(planned)
    }
}

impl fmt::Debug for Planner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Planner").field(&self.grant).finish()
    }
}
