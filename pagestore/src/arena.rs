//! The memory behind resident pages: one mapping, cut into frames.
//!
//! A frame is *absent* (the system has its memory), *free* or *in use*. Frames become present a
//! 2 MiB chunk at a time, because one touch faults in a whole huge page.
//!
//! 1. A chunk that is only partly present is marked for small pages. Otherwise the kernel would
//!    fill its holes, and the process would hold more than it has counted.
//! 2. Free frames are reused last in, first out, while they are still in the cache.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use crate::system::{HUGE_PAGE, Mapping, PageSize};
use crate::{PAGE_SIZE, Result};

/// One bit of a `u64` stands for each.
pub(crate) const CHUNK_FRAMES: usize = HUGE_PAGE / PAGE_SIZE;
static_assertions::const_assert_eq!(CHUNK_FRAMES, u64::BITS as usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FrameId(pub(crate) u32);

impl FrameId {
    fn chunk(self) -> usize {
        self.0 as usize / CHUNK_FRAMES
    }

    fn bit(self) -> u64 {
        1 << (self.0 as usize % CHUNK_FRAMES)
    }

    fn bytes(self) -> Range<usize> {
        self.0 as usize * PAGE_SIZE..(self.0 as usize + 1) * PAGE_SIZE
    }
}

/// The addresses of frames, which need no lock.
#[derive(Clone)]
pub(crate) struct Frames(Arc<Mapping>);

impl Frames {
    pub(crate) fn address(&self, frame: FrameId) -> *mut [u8; PAGE_SIZE] {
        self.0.start().wrapping_add(frame.bytes().start).cast()
    }

    /// Under AddressSanitizer, any use of a poisoned frame is reported.
    pub(crate) fn set_poisoned(&self, frame: FrameId, is_poisoned: bool) {
        #[cfg(pagestore_asan)]
        {
            unsafe extern "C" {
                fn __asan_poison_memory_region(start: *const u8, len: usize);
                fn __asan_unpoison_memory_region(start: *const u8, len: usize);
            }
            let set = if is_poisoned { __asan_poison_memory_region } else { __asan_unpoison_memory_region };
            // SAFETY: the frame is inside the mapping, and the call changes only the sanitizer's records.
            unsafe { set(self.address(frame).cast(), PAGE_SIZE) };
        }
        let _ = (frame, is_poisoned);
    }
}

/// Frames that are counted as present but that nobody has touched or may use yet.
pub(crate) struct FreshChunk {
    frames: Frames,
    first: FrameId,
}

impl FreshChunk {
    /// Takes the page fault, which is slow enough to be done outside the pool's lock. Threads
    /// that faulted on the same huge page together would each zero one and all but one in vain.
    pub(crate) fn touch(&self) {
        // SAFETY: the frame is inside the mapping, and on no free list until `Arena::admit`.
        unsafe { self.frames.address(self.first).cast::<u8>().write_volatile(0) };
    }
}

pub(crate) struct Arena {
    frames: Frames,
    page_size: PageSize,
    /// A word for each chunk that has ever been present.
    present: Vec<u64>,
    in_use: Vec<u64>,
    free: Vec<FrameId>,
    present_count: usize,
    /// No chunk below this one has an absent frame.
    first_open_chunk: usize,
    max_chunks: usize,
}

impl Arena {
    pub(crate) fn new(frame_count: usize, page_size: PageSize) -> Result<Self> {
        let chunks = frame_count.div_ceil(CHUNK_FRAMES);
        Ok(Self {
            frames: Frames(Arc::new(Mapping::new(chunks * HUGE_PAGE, page_size)?)),
            page_size,
            present: Vec::new(),
            in_use: Vec::new(),
            free: Vec::new(),
            present_count: 0,
            first_open_chunk: 0,
            max_chunks: chunks,
        })
    }

    pub(crate) fn frames(&self) -> Frames {
        self.frames.clone()
    }

    pub(crate) fn max_frames(&self) -> usize {
        self.max_chunks * CHUNK_FRAMES
    }

    pub(crate) fn present_count(&self) -> usize {
        self.present_count
    }

    /// How many frames have ever been present, at most.
    pub(crate) fn touched_count(&self) -> usize {
        self.present.len() * CHUNK_FRAMES
    }

    pub(crate) fn free_count(&self) -> usize {
        self.free.len()
    }

    pub(crate) fn take(&mut self) -> Option<FrameId> {
        let frame = self.free.pop()?;
        self.in_use[frame.chunk()] |= frame.bit();
        self.frames.set_poisoned(frame, false);
        Some(frame)
    }

    pub(crate) fn give_back(&mut self, frame: FrameId) {
        self.in_use[frame.chunk()] &= !frame.bit();
        self.frames.set_poisoned(frame, true);
        self.free.push(frame);
    }

    /// The frames in use, in the order of their addresses.
    pub(crate) fn in_use(&self) -> impl Iterator<Item = FrameId> + '_ {
        self.in_use.iter().enumerate().flat_map(|(chunk, &bits)| frames_of(chunk, bits))
    }

    /// The same, as they are now, however the arena changes later.
    pub(crate) fn in_use_now(&self) -> impl Iterator<Item = FrameId> + use<> {
        self.in_use.clone().into_iter().enumerate().flat_map(|(chunk, bits)| frames_of(chunk, bits))
    }

    /// Makes between one and `most` frames present. A whole chunk is returned to be touched first.
    pub(crate) fn grow(&mut self, most: usize) -> Option<FreshChunk> {
        while self.present.get(self.first_open_chunk) == Some(&u64::MAX) {
            self.first_open_chunk += 1;
        }
        let chunk = self.first_open_chunk;
        if chunk == self.present.len() {
            assert!(chunk < self.max_chunks, "the budget is no larger than the mapping");
            self.present.push(0);
            self.in_use.push(0);
        }
        let bytes = chunk * HUGE_PAGE..(chunk + 1) * HUGE_PAGE;
        if self.present[chunk] == 0 && most >= CHUNK_FRAMES {
            self.present[chunk] = u64::MAX;
            self.present_count += CHUNK_FRAMES;
            return Some(FreshChunk { frames: self.frames(), first: FrameId((chunk * CHUNK_FRAMES) as u32) });
        }
        self.frames.0.prefer(PageSize::Small, bytes);
        for frame in frames_of(chunk, !self.present[chunk]).take(most) {
            self.present[chunk] |= frame.bit();
            self.present_count += 1;
            self.free.push(frame);
        }
        None
    }

    pub(crate) fn admit(&mut self, chunk: FreshChunk) {
        self.free.extend((0..CHUNK_FRAMES as u32).rev().map(|index| FrameId(chunk.first.0 + index)));
    }

    /// Takes every page fault of the free frames now.
    pub(crate) fn touch_free_frames(&mut self) {
        for &frame in &self.free {
            // SAFETY: the frame is inside the mapping, and nobody refers to a free frame.
            unsafe { self.frames.address(frame).write_bytes(0, 1) };
        }
    }

    /// Gives `count` frames back to the system, at most as many as are free.
    ///
    /// It takes the highest frames, so that few huge pages are broken up. `relocate(from, to)` is
    /// asked to move a page out of the way, and says whether it could.
    pub(crate) fn shrink(&mut self, count: usize, mut relocate: impl FnMut(FrameId, FrameId) -> bool) {
        let mut remaining = count.min(self.free.len());
        if remaining == 0 {
            return;
        }
        self.free.sort_unstable_by(|a, b| b.cmp(a));
        // The front of `free` is given up; its back receives the pages that are in the way.
        let mut given_up = 0;
        for chunk in (0..self.present.len()).rev() {
            let mut vacated = 0;
            for frame in frames_of(chunk, self.present[chunk]).rev() {
                if remaining == 0 {
                    break;
                }
                if self.free[given_up] == frame {
                    given_up += 1;
                } else if self.in_use[chunk] & frame.bit() != 0 && relocate(frame, self.free[self.free.len() - 1]) {
                    self.take();
                    self.in_use[chunk] &= !frame.bit();
                } else {
                    continue;
                }
                vacated |= frame.bit();
                remaining -= 1;
            }
            self.release(chunk, vacated);
        }
        self.free.drain(..given_up);
        self.free.shrink_to(2 * self.present_count);
    }

    fn release(&mut self, chunk: usize, vacated: u64) {
        if vacated == 0 {
            return;
        }
        frames_of(chunk, vacated).for_each(|frame| self.frames.set_poisoned(frame, false));
        self.present[chunk] &= !vacated;
        self.present_count -= vacated.count_ones() as usize;
        self.first_open_chunk = self.first_open_chunk.min(chunk);
        let (mapping, bytes) = (&self.frames.0, chunk * HUGE_PAGE..(chunk + 1) * HUGE_PAGE);
        if self.present[chunk] == 0 {
            // SAFETY: no frame of the chunk is present, so none is in use.
            unsafe { mapping.release(bytes.clone()) };
            mapping.prefer(self.page_size, bytes);
        } else {
            mapping.prefer(PageSize::Small, bytes);
            for frame in frames_of(chunk, vacated) {
                // SAFETY: a vacated frame is not in use.
                unsafe { mapping.release(frame.bytes()) };
            }
        }
    }
}

/// The addresses may be mapped again for something else.
#[cfg(pagestore_asan)]
impl Drop for Arena {
    fn drop(&mut self) {
        self.free.iter().for_each(|&frame| self.frames.set_poisoned(frame, false));
    }
}

fn frames_of(chunk: usize, bits: u64) -> impl DoubleEndedIterator<Item = FrameId> {
    let candidates = if bits == 0 { 0 } else { CHUNK_FRAMES };
    (0..candidates).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| FrameId((chunk * CHUNK_FRAMES + bit) as u32))
}
