//! The time by which policies compare uses of pages. It is Lamport's clock, so an unpin writes no shared line.
//!
//! Each thread counts by itself, and catches up with the time that others have published. On one thread, every tick is
//! later than the last. Between threads, it errs by at most [`MAX_LEAD`] ticks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::AtomicU64;

const MAX_LEAD: u64 = 64;

/// More threads than these share counters, which is right but slower. A model checker would step through each.
const COUNTERS: usize = if cfg!(test) { 2 } else { 64 };

/// A cache line for itself, and the one that is fetched with it.
#[repr(align(128))]
struct Counter(AtomicU64);

pub(super) struct Clock {
    published: Counter,
    own: Box<[Counter; COUNTERS]>,
}

impl Clock {
    pub(super) fn new() -> Self {
        let counter = || Counter(AtomicU64::new(0));
        Self { published: counter(), own: Box::new(std::array::from_fn(|_| counter())) }
    }

    /// What this thread's next tick will give.
    #[inline]
    pub(super) fn next(&self) -> u64 {
        self.own().load(Relaxed).max(self.published.0.load(Relaxed)) + 1
    }

    #[inline]
    pub(super) fn tick(&self) -> u64 {
        let published = self.published.0.load(Relaxed);
        let advance = |own: u64| own.max(published) + 1;
        let (Ok(before) | Err(before)) = self.own().fetch_update(Relaxed, Relaxed, |own| Some(advance(own)));
        let now = advance(before);
        if now - published >= MAX_LEAD {
            self.published.0.fetch_max(now, Relaxed);
        }
        now
    }

    /// A tick that all later ones come after.
    pub(super) fn tick_for_all(&self) -> u64 {
        let now = self.tick();
        self.published.0.fetch_max(now, Relaxed);
        now
    }

    /// A number that grows with every tick of any thread.
    pub(super) fn activity(&self) -> u64 {
        self.own.iter().fold(0, |sum, counter| sum.wrapping_add(counter.0.load(Relaxed)))
    }

    #[inline]
    fn own(&self) -> &AtomicU64 {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        &self.own[THREAD.with(|&thread| thread % self.own.len())].0
    }
}
