//! What can go wrong with memory and spill space.

use std::io;

use bytesize::ByteSize;

/// The result of a call to the buffer manager.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the buffer manager. No page is lost by one: the same call may be tried again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What cannot be evicted would exceed the budget.
    #[error("the memory budget of {} is too small: raise it to {} or more", size(*.budget), size_at_least(*.needed))]
    #[non_exhaustive]
    BudgetTooSmall {
        /// The manager's budget, in bytes.
        budget: usize,
        /// A budget under which the request would have been met.
        needed: usize,
    },
    /// A job wanted to pin or hold more than its [`Grant`](crate::Grant).
    #[error("a job needs {} more than it was granted: unpin pages, or extend its grant", size(*.lacking))]
    #[non_exhaustive]
    GrantExceeded {
        /// How many bytes the grant was short.
        lacking: usize,
    },
    /// The operating system refused to map memory.
    #[error("the system refused {} of memory ({source}): lower the budget", size(*.bytes))]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the mapping.
        bytes: usize,
        /// The system's answer.
        source: io::Error,
    },
    /// The spill store could not be opened, written or read.
    #[error("cannot spill to {place} ({source}): make room there, spill elsewhere or raise the budget")]
    #[non_exhaustive]
    Spill {
        /// Where the store keeps its pages.
        place: String,
        /// The store's answer.
        source: io::Error,
    },
    /// The spill store has reached the size that it was limited to.
    #[error("the spill limit of {} is reached: raise it or the memory budget", ByteSize(*.limit))]
    #[non_exhaustive]
    SpillLimit {
        /// The limit, in bytes.
        limit: u64,
    },
    /// A page came back with other bytes than were written.
    #[error("a page spilled to {place} came back damaged: check that device or spill elsewhere")]
    #[non_exhaustive]
    Corrupt {
        /// Where the store keeps its pages.
        place: String,
    },
    /// A policy broke its contract.
    #[error("the eviction policy {fault}: it must choose among the unpinned pages that it is told of, and not fail")]
    #[non_exhaustive]
    Policy {
        /// What the policy did.
        fault: String,
    },
    /// A trace could not be recorded or read.
    #[error("the trace cannot be used: {fault}")]
    #[non_exhaustive]
    Trace {
        /// What is wrong with it.
        fault: String,
    },
}

fn size(bytes: usize) -> ByteSize {
    ByteSize(bytes as u64)
}

/// A size is shown to a tenth of its unit, and one that was rounded down would be refused again.
fn size_at_least(bytes: usize) -> ByteSize {
    let unit = 1_u128 << (bytes.max(1).ilog2() / 10 * 10);
    let tenths = (bytes as u128 * 10).div_ceil(unit);
    ByteSize((tenths * unit / 10).try_into().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_that_is_named_is_rounded_up() {
        for (needed, shown) in
            [(900, "900 B"), (2 << 20, "2.0 MiB"), ((2 << 20) + 1, "2.1 MiB"), ((1 << 30) + 1, "1.1 GiB")]
        {
            let message = Error::BudgetTooSmall { budget: 0, needed }.to_string();
            assert!(message.ends_with(&format!("raise it to {shown} or more")), "{message}");
        }
    }
}
