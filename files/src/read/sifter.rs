//! Applies a sieve for as long as that pays.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pagestore_rows::Sieve;
use pagestore_rows::arrow::array::ArrayRef;
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::memory::Ratio;

/// If more of a batch passes, copying those rows costs more than the others would.
const MOST_PASSING: Ratio = Ratio::new(1, 2);

/// Each batch on which the sieve does not pay doubles its rest, up to so many batches.
const MAX_REST: usize = 64;

/// All workers share one.
pub(super) struct Sifter {
    pub(super) sieve: Arc<dyn Sieve>,
    last_rest: AtomicUsize,
    batches_to_rest: AtomicUsize,
}

impl Sifter {
    pub(super) fn new(sieve: Arc<dyn Sieve>) -> Self {
        Self { sieve, last_rest: 0.into(), batches_to_rest: 0.into() }
    }

    /// Which of a batch's `values` to keep, if that is worth knowing.
    pub(super) fn sift(&self, values: &ArrayRef) -> Option<BooleanBuffer> {
        if self.batches_to_rest.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return None;
        }
        let passing =
            self.sieve.sift(values).filter(|passing| passing.count_set_bits() <= MOST_PASSING.of(values.len()));
        let rest = if passing.is_some() { 0 } else { (2 * self.last_rest.load(Relaxed)).clamp(1, MAX_REST) };
        self.last_rest.store(rest, Relaxed);
        self.batches_to_rest.store(rest, Relaxed);
        passing
    }
}
