//! Room in the budget for a piece of input that is larger than its reader expected.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender, bounded};
use pagestore_rows::memory::Ratio;
use pagestore_rows::pagestore::{Error as MemoryError, Reservation};
use pagestore_rows::{BufferManager, Error, Result};

use super::failure;
use crate::problem::{Problem, Setting};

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
    /// The size of the largest piece that has been refused.
    refused: Arc<AtomicUsize>,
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
        Self { pages: pages.clone(), enter, leave, refused: Arc::default() }
    }

    pub(super) fn pages(&self) -> &BufferManager {
        &self.pages
    }

    pub(super) fn reservation(&self) -> OversizeReservation {
        OversizeReservation { gate: self.clone(), is_inside: false, held: None }
    }

    /// Room for a `piece` that shows only while its part is read. Waiting for another could then be for ever.
    pub(super) fn reserve_now(&self, path: &Path, piece: &str, bytes: usize) -> Result<Option<Reservation>> {
        match (bytes > 0).then(|| self.pages.reserve(bytes)).transpose() {
            Err(MemoryError::BudgetTooSmall { .. }) => Err(self.refusal(path, piece, bytes)),
            outcome => Ok(outcome?),
        }
    }

    pub(super) fn refusal(&self, path: &Path, piece: &str, bytes: usize) -> Error {
        failure(path, self.problem(piece, bytes))
    }

    pub(super) fn refused_bytes(&self) -> usize {
        self.refused.load(Relaxed)
    }

    /// What to say of a `piece` of `bytes` that did not fit.
    pub(super) fn problem(&self, piece: &str, bytes: usize) -> Problem {
        self.refused.fetch_max(bytes, Relaxed);
        let needed = LONG_PIECE.whole_for(bytes).saturating_add(OTHER_NEEDS).max(2 * self.pages.budget());
        Problem::new(format!("{piece} takes {}, which the budget has no room for", ByteSize(bytes as u64)))
            .remedy("use {} or more", [Setting::Budget(needed)])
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
}

impl Drop for OversizeReservation {
    fn drop(&mut self) {
        self.held = None;
        if self.is_inside {
            let _ = self.gate.leave.try_recv();
        }
    }
}
