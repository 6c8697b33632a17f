//! Room in the budget for a piece of input that is larger than its reader expected.

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender, bounded};
use pagestore_rows::BufferManager;
use pagestore_rows::pagestore::{Error as MemoryError, Reservation};

/// Admits one large piece at a time, so that what fits does not depend on the number of threads.
#[derive(Clone)]
pub(super) struct Room {
    pages: BufferManager,
    enter: Sender<()>,
    leave: Receiver<()>,
}

/// Holds the room until it is dropped. It is empty at first.
pub(super) struct Claim {
    room: Room,
    is_inside: bool,
    held: Option<Reservation>,
}

impl Room {
    pub(super) fn new(pages: &BufferManager) -> Self {
        let (enter, leave) = bounded(1);
        Self { pages: pages.clone(), enter, leave }
    }

    pub(super) fn pages(&self) -> &BufferManager {
        &self.pages
    }

    pub(super) fn claim(&self) -> Claim {
        Claim { room: self.clone(), is_inside: false, held: None }
    }
}

impl Claim {
    /// Becomes `bytes` large, and says whether the budget had so much. It waits only for an earlier piece.
    pub(super) fn grow_to(&mut self, bytes: usize) -> Result<bool, MemoryError> {
        if bytes <= self.held.as_ref().map_or(0, Reservation::bytes) {
            return Ok(true);
        }
        self.is_inside = self.is_inside || self.room.enter.send(()).is_ok();
        self.held = None;
        match self.room.pages.reserve(bytes) {
            Ok(held) => self.held = Some(held),
            Err(MemoryError::BudgetTooSmall { .. }) => return Ok(false),
            Err(other) => return Err(other),
        }
        Ok(true)
    }

    /// What to say of a piece of `bytes` that did not fit.
    pub(super) fn refusal(&self, bytes: usize) -> String {
        // Operators leave an eighth of the budget free, and hold several copies of a long value themselves.
        let needed = (bytes.saturating_mul(16).saturating_add(32 << 20)).max(2 * self.room.pages.budget());
        let size = ByteSize(bytes as u64);
        format!("takes {size}, which the budget has no room for: use --memory {}MiB or more", needed.div_ceil(1 << 20))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.held = None;
        if self.is_inside {
            let _ = self.room.leave.try_recv();
        }
    }
}
