//! Empty pages that a worker has allocated ahead, so that it takes the manager's lock once for several.

use pagestore::{BufferManager, PinnedPage};

use crate::Result;

/// One page is kept for so many partitions, so that the stock hardly lowers the fan-out.
const PARTITIONS_PER_SPARE: usize = 16;
const MAX_SPARE: usize = 15;

pub(super) struct Stock {
    pages: Vec<PinnedPage>,
    at_once: usize,
}

impl Stock {
    pub(super) fn new(partitions: usize) -> Self {
        Self { pages: Vec::new(), at_once: 1 + Self::spare_pages(partitions) }
    }

    /// The most that it holds for so many `partitions`.
    pub(super) fn spare_pages(partitions: usize) -> usize {
        (partitions / PARTITIONS_PER_SPARE).min(MAX_SPARE)
    }

    pub(super) fn take(&mut self, manager: &BufferManager) -> Result<PinnedPage> {
        if self.pages.is_empty() {
            self.pages = pagestore::internal::allocate_up_to(manager, self.at_once)?;
            self.pages.reverse();
        }
        Ok(self.pages.pop().expect("at least one was allocated"))
    }
}
