//! The default store: one unnamed temporary file.

use std::fs::{File, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use super::extents::Extents;
use super::{PageBytes, Slot, SpillStore};
use crate::{Error, PAGE_SIZE, Result, system};

/// Disk blocks are allocated this far ahead, because ext4 serializes direct writes that extend a file.
const MAX_AHEAD: u64 = 64 << 20;

/// Spills to one file that has no name, so that even a killed process leaves nothing behind.
///
/// It bypasses the page cache where the file system allows: cached pages are memory that no budget
/// counts, and copying them costs more processor time than the device does.
#[derive(Debug)]
pub struct FileStore {
    dir: PathBuf,
    limit: u64,
    access: Access,
    space: Mutex<Space>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Direct,
    Buffered,
    Mapped,
}

#[derive(Debug, Default)]
struct Space {
    file: Option<Arc<File>>,
    extents: Extents,
    allocated_bytes: u64,
}

/// Spills to the system's temporary folder, which is not looked at before the first write.
impl Default for FileStore {
    fn default() -> Self {
        Self { dir: std::env::temp_dir(), limit: u64::MAX, access: Access::Direct, space: Mutex::default() }
    }
}

impl FileStore {
    /// Spills to `dir`.
    ///
    /// # Errors
    /// If no file can be made there.
    pub fn in_dir(dir: impl Into<PathBuf>) -> Result<Self> {
        let store = Self { dir: dir.into(), ..Self::default() };
        tempfile::tempfile_in(&store.dir).map_err(|source| Error::Spill { place: store.place(), source })?;
        Ok(store)
    }

    /// Fails with [`Error::SpillLimit`] rather than let the file grow beyond `bytes`.
    #[must_use]
    pub fn limit(self, bytes: u64) -> Self {
        Self { limit: bytes, ..self }
    }

    /// Goes through the page cache.
    #[must_use]
    pub fn buffered(self) -> Self {
        Self { access: Access::Buffered, ..self }
    }

    /// Copies to and from a mapping of the file, which lasts for one call so that the process does not hold its pages.
    ///
    /// A full disk is still an error, but a device that fails under a mapping kills the process with `SIGBUS`.
    #[must_use]
    pub fn mapped(self) -> Self {
        Self { access: Access::Mapped, ..self }
    }

    fn space(&self) -> std::sync::MutexGuard<'_, Space> {
        self.space.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn file(&self, space: &mut Space) -> io::Result<Arc<File>> {
        if let Some(file) = &space.file {
            return Ok(file.clone());
        }
        let file = tempfile::tempfile_in(&self.dir)?;
        // Some file systems have no modes. Others cannot find a file without a name there either.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
        if self.access == Access::Direct {
            system::bypass_page_cache(&file);
        }
        Ok(space.file.insert(Arc::new(file)).clone())
    }

    fn claim(&self, count: u32) -> io::Result<(Arc<File>, Slot)> {
        let mut space = self.space();
        let file = self.file(&mut space)?;
        let first = space.extents.take_within(count, self.limit)?;
        let end = offset(first + count);
        if self.access == Access::Direct && end > space.allocated_bytes {
            let ahead = (end + end.min(MAX_AHEAD)).min(self.limit);
            // A failure shows again, and is reported, at the write.
            let _ = system::preallocate(&file, space.allocated_bytes..ahead);
            space.allocated_bytes = ahead;
        }
        Ok((file, first))
    }
}

impl SpillStore for FileStore {
    fn write(&self, pages: &[&PageBytes]) -> io::Result<Slot> {
        let count = pages.len() as u32;
        let (file, first) = self.claim(count)?;
        let mut buffers: Vec<_> = pages.iter().map(|page| IoSlice::new(&page[..])).collect();
        let write = if self.access == Access::Mapped { system::write_mapped } else { system::write_all_at };
        write(&file, &mut buffers, offset(first)).inspect_err(|_| self.space().extents.give_back(first, count))?;
        Ok(first)
    }

    fn read(&self, first: Slot, pages: &mut [&mut PageBytes]) -> io::Result<()> {
        let file = self.file(&mut self.space())?;
        let mut buffers: Vec<_> = pages.iter_mut().map(|page| IoSliceMut::new(&mut page[..])).collect();
        let read = if self.access == Access::Mapped { system::read_mapped } else { system::read_exact_at };
        read(&file, &mut buffers, offset(first))
    }

    fn free(&self, slot: Slot) {
        self.space().extents.give_back(slot, 1);
    }

    fn place(&self) -> String {
        self.dir.display().to_string()
    }
}

fn offset(slot: Slot) -> u64 {
    u64::from(slot) * PAGE_SIZE as u64
}
