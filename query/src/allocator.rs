//! The commands' allocator, set up so that what they free goes back to the system.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Smaller blocks are too many to count, and are soon used again.
const COUNTED_BYTES: usize = 32 << 10;

const MAX_IDLE_BYTES: usize = 8 << 20;

/// An allocator that is told to return its idle memory once much more has been freed than taken again.
///
/// The budget gives a reader's memory to pages as soon as it is freed. jemalloc looks at its idle memory only while it
/// is being called, which it hardly is then.
#[derive(Debug)]
pub struct Purging<A> {
    inner: A,
    purge: fn(),
    idle_bytes: AtomicUsize,
}

impl<A> Purging<A> {
    /// `purge` returns the idle memory of `inner`.
    ///
    /// # Safety
    /// An allocator must not unwind, so neither may `purge`.
    pub const unsafe fn new(inner: A, purge: fn()) -> Self {
        Self { inner, purge, idle_bytes: AtomicUsize::new(0) }
    }

    #[inline]
    fn note_taken(&self, bytes: usize) {
        if bytes >= COUNTED_BYTES {
            let _ = self.idle_bytes.fetch_update(Relaxed, Relaxed, |idle| Some(idle.saturating_sub(bytes)));
        }
    }

    #[inline]
    fn note_freed(&self, bytes: usize) {
        if bytes >= COUNTED_BYTES && self.idle_bytes.fetch_add(bytes, Relaxed) + bytes > MAX_IDLE_BYTES {
            self.idle_bytes.store(0, Relaxed);
            (self.purge)();
        }
    }
}

// SAFETY: every call goes to `inner` as it came, and nothing else here unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Purging<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.note_taken(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { self.inner.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.note_taken(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { self.inner.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        self.note_taken(bytes.saturating_sub(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { self.inner.realloc(block, layout, bytes) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { self.inner.dealloc(block, layout) };
        self.note_freed(layout.size());
    }
}

/// Makes jemalloc the allocator of a binary that depends on `tikv-jemallocator`.
///
/// By default, jemalloc would keep freed memory for ten seconds, and for each thread by itself. The settings are a symbol
/// in the binary, so every way to build it has them.
#[macro_export]
macro_rules! use_jemalloc {
    () => {
        #[allow(unsafe_code)]
        const _: () = {
            use std::ffi::{c_char, c_int, c_void};
            use std::ptr::null_mut;

            unsafe extern "C" {
                fn _rjem_mallctl(name: *const c_char, _: *mut c_void, _: *mut usize, _: *mut c_void, _: usize)
                -> c_int;
            }

            fn purge() {
                // SAFETY: this command takes and gives no value. Its number stands for all arenas.
                unsafe { _rjem_mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
            }

            #[global_allocator]
            // SAFETY: `purge` only calls C.
            static ALLOCATOR: $crate::Purging<tikv_jemallocator::Jemalloc> =
                unsafe { $crate::Purging::new(tikv_jemallocator::Jemalloc, purge) };

            // SAFETY: jemalloc declares this symbol as a weak pointer to a C string, for programs to define.
            #[unsafe(export_name = "_rjem_malloc_conf")]
            static SETTINGS: &u8 = &c"oversize_threshold:1572864,dirty_decay_ms:100".to_bytes_with_nul()[0];
        };
    };
}
