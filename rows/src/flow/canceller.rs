//! Cancelling a stream from outside.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Driver;

/// Cancels the job of a [`Batches`](super::Batches) from any thread, whichever driver comes to run it.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: bool,
    driver: Option<Driver>,
}

impl Canceller {
    /// Makes the job end soon with [`Error::Cancelled`](crate::Error::Cancelled), or at once when it starts.
    pub fn cancel(&self) {
        let mut state = self.0.lock();
        state.is_cancelled = true;
        if let Some(driver) = &state.driver {
            driver.cancel();
        }
    }

    /// The job is about to run on `driver`.
    pub(super) fn attach(&self, driver: &Driver) {
        let mut state = self.0.lock();
        state.driver = Some(driver.clone());
        if state.is_cancelled {
            driver.cancel();
        }
    }
}
