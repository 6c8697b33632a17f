//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::io::{preadv, pwritev, retry_on_intr};
use rustix::process::{Resource, getrlimit};

use crate::{Error, Result};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PageSize {
    Small,
    Huge,
}

/// Zeroed address space that costs nothing until it is touched. It starts on a huge page boundary.
pub(crate) struct Mapping {
    map: MmapRaw,
    padding: usize,
}

impl Mapping {
    pub(crate) fn new(bytes: usize, page_size: PageSize) -> Result<Self> {
        let map = MmapOptions::new().len(bytes.saturating_add(HUGE_PAGE)).no_reserve_swap().map_anon();
        let map = MmapRaw::from(map.map_err(|source| Error::OutOfMemory { bytes, source })?);
        let mapping = Self { padding: map.as_ptr().align_offset(HUGE_PAGE), map };
        // A huge page over the tail would hold more than was asked for.
        let whole = bytes - bytes % HUGE_PAGE;
        mapping.prefer(page_size, 0..whole);
        mapping.prefer(PageSize::Small, whole..mapping.map.len() - mapping.padding);
        Ok(mapping)
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.padding)
    }

    /// Only advice: a system without huge pages refuses it and works as well.
    pub(crate) fn prefer(&self, page_size: PageSize, range: Range<usize>) {
        #[cfg(target_os = "linux")]
        {
            let advice = match page_size {
                PageSize::Small => memmap2::Advice::NoHugePage,
                PageSize::Huge => memmap2::Advice::HugePage,
            };
            let _ = self.map.advise_range(advice, self.padding + range.start, range.len());
        }
        #[cfg(not(target_os = "linux"))]
        let _ = (page_size, range);
    }

    /// Gives the memory behind `range` back to the system.
    ///
    /// # Safety
    /// Nothing refers to the bytes in `range`.
    pub(crate) unsafe fn release(&self, range: Range<usize>) {
        // The system rounds outwards to its own page size, which would discard a neighbour's bytes.
        let granule = rustix::param::page_size();
        let (start, end) = (range.start.next_multiple_of(granule), range.end - range.end % granule);
        if start < end {
            let (offset, len) = (self.padding + start, end - start);
            // SAFETY: the caller promises that nobody sees the bytes change.
            let _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, len) };
        }
    }
}

/// The most that a budget may grow to: the machine's memory, unless address space is limited and the heap may need it.
pub(crate) fn largest_budget() -> Option<usize> {
    if [Resource::As, Resource::Data].into_iter().any(|resource| getrlimit(resource).current.is_some()) {
        return None;
    }
    let sizes = std::fs::read_to_string("/proc/meminfo").ok()?;
    sizes.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<usize>().ok()?.checked_mul(1 << 10)
}

/// Asks that `file` bypass the page cache. A file system that cannot stays buffered.
pub(crate) fn bypass_page_cache(file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::DIRECT);
    #[cfg(not(target_os = "linux"))]
    let _ = file;
}

/// Allocates disk blocks ahead of their use.
pub(crate) fn preallocate(file: &File, range: Range<u64>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), range.start, range.end - range.start)?);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, range);
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// `file` has no name, and only this process writes to it.
pub(crate) fn write_mapped(file: &File, buffers: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
    let len = buffers.iter().map(|buffer| buffer.len()).sum();
    // Without its blocks, a write to the mapping of a full disk would be a signal, not an error.
    preallocate(file, offset..offset + len as u64)?;
    let map = MmapOptions::new().offset(offset).len(len).populate().map_raw(file)?;
    let mut to = map.as_mut_ptr();
    for buffer in buffers {
        // SAFETY: the mapping is as long as all the buffers, and the file never shrinks.
        unsafe { to.copy_from_nonoverlapping(buffer.as_ptr(), buffer.len()) };
        to = to.wrapping_add(buffer.len());
    }
    Ok(())
}

/// `file` has no name, and only this process writes to it.
pub(crate) fn read_mapped(file: &File, buffers: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<()> {
    let len = buffers.iter().map(|buffer| buffer.len()).sum();
    if offset + len as u64 > file.metadata()?.len() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let map = MmapOptions::new().offset(offset).len(len).populate().map_raw_read_only(file)?;
    let mut from = map.as_ptr();
    for buffer in buffers {
        // SAFETY: the mapping is as long as all the buffers, and the file never shrinks.
        unsafe { from.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        from = from.wrapping_add(buffer.len());
    }
    Ok(())
}

pub(crate) fn write_all_at(file: &File, mut buffers: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
    while !buffers.is_empty() {
        let written = progress(retry_on_intr(|| pwritev(file, buffers, offset))?)?;
        IoSlice::advance_slices(&mut buffers, written);
        offset += written as u64;
    }
    Ok(())
}

pub(crate) fn read_exact_at(file: &File, mut buffers: &mut [IoSliceMut<'_>], mut offset: u64) -> io::Result<()> {
    while !buffers.is_empty() {
        let read = progress(retry_on_intr(|| preadv(file, buffers, offset))?)?;
        IoSliceMut::advance_slices(&mut buffers, read);
        offset += read as u64;
    }
    Ok(())
}

/// A call that moves no bytes would be repeated for ever.
fn progress(bytes: usize) -> io::Result<usize> {
    if bytes == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(bytes) }
}
