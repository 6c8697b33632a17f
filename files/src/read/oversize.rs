//! Room in the budget for a piece of input that is larger than its reader expected.

use crate::problem::{Problem, Setting};
use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender, bounded};
use pagestore_rows::BufferManager;
use pagestore_rows::memory::Ratio;
use pagestore_rows::pagestore::{Error as MemoryError, Reservation};

/// Of a budget, what a long piece is sure to find room in. Operators leave only an eighth free, and hold several copies
/// of a long value themselves.
const LONG_PIECE: Ratio = Ratio::new(1, 16);
const OTHER_NEEDS: usize = 32 << 20;

/// Admits one large piece at a time, so that what fits does not depend on the number of threads.
#[derive(Clone)]
pub(super) struct OversizeGate {
    pages: BufferManager,
    enter: Sender<()>,
    leave: Receiver<()>,
}

/// The reservation for one piece, which keeps other large ones waiting until it is dropped. It is empty at first.
pub(super) struct OversizeReservation {
    gate: OversizeGate,
    is_inside: bool,
    held: Option<Reservation>,
}

impl OversizeGate {
    pub(super) fn new(pages: &BufferManager) -> Self {
        let (enter, leave) = bounded(1);
        Self { pages: pages.clone(), enter, leave }
    }

    pub(super) fn pages(&self) -> &BufferManager {
        &self.pages
    }

    pub(super) fn reservation(&self) -> OversizeReservation {
        OversizeReservation { gate: self.clone(), is_inside: false, held: None }
    }
}

impl OversizeReservation {
    /// Becomes `bytes` large, and says whether the budget had so much. It waits only for an earlier piece.
    pub(super) fn grow_to(&mut self, bytes: usize) -> Result<bool, MemoryError> {
        if bytes <= self.held.as_ref().map_or(0, Reservation::bytes) {
            return Ok(true);
        }
        self.is_inside = self.is_inside || self.gate.enter.send(()).is_ok();
        self.held = None;
        match self.gate.pages.reserve(bytes) {
            Ok(held) => self.held = Some(held),
            Err(MemoryError::BudgetTooSmall { .. }) => return Ok(false),
            Err(other) => return Err(other),
        }
        Ok(true)
    }

    /// What to say of a `piece` of `bytes` that did not fit.
    pub(super) fn refusal(&self, piece: &str, bytes: usize) -> Problem {
        let needed = LONG_PIECE.whole_for(bytes).saturating_add(OTHER_NEEDS).max(2 * self.gate.pages.budget());
        Problem::new(format!("{piece} takes {}, which the budget has no room for", ByteSize(bytes as u64)))
            .remedy("use {} or more", [Setting::Budget(needed)])
    }
}

impl Drop for OversizeReservation {
    fn drop(&mut self) {
        self.held = None;
        if self.is_inside {
            let _ = self.gate.leave.try_recv();
        }
    }
}
