//! The threads that read and write behind the workers.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::transfer::Device;
use super::{Direction, IoEntry, Slot, SpillStore, Traffic, Transfer};
use crate::arena::Frames;
use crate::pool::Settings;
use crate::sync::{self, Condvar, Mutex, thread};

pub(crate) struct Spiller {
    shared: Arc<Shared>,
    max_threads: usize,
}

struct Shared {
    device: Device,
    queue: Mutex<Queue>,
    queued: Condvar,
}

#[derive(Default)]
struct Queue {
    transfers: VecDeque<Arc<Transfer>>,
    threads: Vec<thread::JoinHandle<()>>,
    is_closed: bool,
}

impl Spiller {
    pub(crate) fn new(store: Arc<dyn SpillStore>, frames: Frames, settings: &Settings) -> Self {
        let device = Device::new(store, frames, settings.is_dry);
        let shared = Shared { device, queue: Mutex::default(), queued: Condvar::new() };
        Self { shared: Arc::new(shared), max_threads: settings.io_threads }
    }

    pub(crate) fn start(&self, direction: Direction, entries: Vec<IoEntry>) -> Arc<Transfer> {
        let transfer = Arc::new(Transfer::new(direction, entries));
        let mut queue = sync::lock(&self.shared.queue);
        if queue.threads.len() < self.max_threads {
            let shared = self.shared.clone();
            // If the system has no thread to spare, `wait_for` does the work.
            queue.threads.extend(thread::Builder::new().name("pagestore-io".into()).spawn(move || shared.serve()));
        }
        if !queue.threads.is_empty() {
            queue.transfers.push_back(transfer.clone());
            self.shared.queued.notify_one();
        }
        transfer
    }

    /// Returns when `transfer` has finished. A thread that would only wait does the work itself.
    pub(crate) fn wait_for(&self, transfer: &Transfer) {
        transfer.run(&self.shared.device);
        transfer.wait();
    }

    /// Whether `transfer` has finished, or has no thread that would ever finish it.
    pub(crate) fn is_ready(&self, transfer: &Transfer) -> bool {
        transfer.is_finished() || sync::lock(&self.shared.queue).threads.is_empty()
    }

    pub(crate) fn traffic(&self) -> Option<Traffic> {
        self.shared.device.store.traffic()
    }

    pub(crate) fn pointers_unswizzled(&self) -> u64 {
        self.shared.device.pointers_unswizzled.load(Relaxed)
    }

    pub(crate) fn free(&self, slot: Slot) {
        // This runs in destructors, where a store's panic could abort the process. It costs a slot.
        let _ = catch_unwind(AssertUnwindSafe(|| self.shared.device.store.free(slot)));
    }
}

impl Shared {
    fn serve(&self) {
        let mut queue = sync::lock(&self.queue);
        while !queue.is_closed {
            queue = match queue.transfers.pop_front() {
                Some(transfer) => {
                    drop(queue);
                    transfer.run(&self.device);
                    sync::lock(&self.queue)
                }
                None => sync::wait(&self.queued, queue),
            };
        }
    }
}

impl Drop for Spiller {
    fn drop(&mut self) {
        let mut queue = sync::lock(&self.shared.queue);
        queue.is_closed = true;
        let threads = std::mem::take(&mut queue.threads);
        drop(queue);
        self.shared.queued.notify_all();
        for thread in threads {
            // A transfer catches its store's panics, so there is nothing to pass on.
            let _ = thread.join();
        }
    }
}
