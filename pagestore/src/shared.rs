//! A page that several threads may read and write.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError, TryLockResult};

use crate::{Memory, Page, PageId, PageMut, PageRef, Result};

/// A [`Page`] behind a latch: any number of readers, or one writer. Share it by reference or in an `Arc`.
///
/// A guard holds both the latch and a pin. Without one, the page may be spilled.
///
/// ```
/// let pages = pagestore::BufferManager::builder().memory(1 << 20).build()?;
/// let counter = pages.allocate()?.unpin().into_shared();
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| counter.write().unwrap().as_mut_slice::<u64>()[0] += 1);
///     }
/// });
/// assert_eq!(counter.read()?.read::<u64>(0), 4);
/// # Ok::<(), pagestore::Error>(())
/// ```
///
/// As with any lock, a thread that asks for a second guard of the same page may wait for itself. A
/// panic under a guard releases it, and leaves the bytes as they then are.
pub struct SharedPage {
    page: Page,
    latch: RwLock<()>,
}

/// A shared latch and a pin, through which the page can be read.
pub struct ReadGuard<'a> {
    /// Declared first, so that the pin ends before the latch does.
    pin: PageRef<'a>,
    _latch: RwLockReadGuard<'a, ()>,
}

/// An exclusive latch and a pin, through which the page can be written.
pub struct WriteGuard<'a> {
    pin: PageMut<'a>,
    _latch: RwLockWriteGuard<'a, ()>,
}

impl Page {
    /// Puts the page behind a latch.
    pub fn into_shared(self) -> SharedPage {
        SharedPage { page: self, latch: RwLock::new(()) }
    }
}

impl SharedPage {
    /// The name under which eviction policies see this page.
    pub fn id(&self) -> PageId {
        self.page.id()
    }

    /// Waits until nobody writes, and pins the page for reading.
    ///
    /// # Errors
    /// As for [`Page::pin`].
    pub fn read(&self) -> Result<ReadGuard<'_>> {
        let latch = self.latch.read().unwrap_or_else(PoisonError::into_inner);
        Ok(ReadGuard { pin: self.page.pin()?, _latch: latch })
    }

    /// Waits until nobody reads or writes, and pins the page for writing.
    ///
    /// # Errors
    /// As for [`Page::pin`].
    pub fn write(&self) -> Result<WriteGuard<'_>> {
        let latch = self.latch.write().unwrap_or_else(PoisonError::into_inner);
        Ok(WriteGuard::new(self.page.pin()?, latch))
    }

    /// Like [`read`](Self::read), but gives `None` rather than wait for a writer or for the disk.
    ///
    /// # Errors
    /// As for [`Page::try_pin`].
    pub fn try_read(&self) -> Result<Option<ReadGuard<'_>>> {
        let Some(latch) = acquired(self.latch.try_read()) else { return Ok(None) };
        Ok(self.page.try_pin()?.map(|pin| ReadGuard { pin, _latch: latch }))
    }

    /// Like [`write`](Self::write), but gives `None` rather than wait for another guard or for the disk.
    ///
    /// # Errors
    /// As for [`Page::try_pin`].
    pub fn try_write(&self) -> Result<Option<WriteGuard<'_>>> {
        let Some(latch) = acquired(self.latch.try_write()) else { return Ok(None) };
        Ok(self.page.try_pin()?.map(|pin| WriteGuard::new(pin, latch)))
    }

    /// As [`Page::prefetch`].
    ///
    /// # Errors
    /// If making room fails.
    pub fn prefetch(&self) -> Result<()> {
        self.page.prefetch()
    }

    /// As [`Page::set_next_use`].
    pub fn set_next_use(&self, next_use: u64) {
        self.page.set_next_use(next_use);
    }

    /// Takes the latch off.
    pub fn into_page(self) -> Page {
        self.page
    }
}

fn acquired<G>(outcome: TryLockResult<G>) -> Option<G> {
    match outcome {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

impl<'a> WriteGuard<'a> {
    fn new(pin: PageRef<'a>, latch: RwLockWriteGuard<'a, ()>) -> Self {
        // SAFETY: every pin of a shared page is inside a guard, and this one has the latch to itself.
        Self { pin: unsafe { pin.into_exclusive() }, _latch: latch }
    }
}

impl Deref for ReadGuard<'_> {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        &self.pin
    }
}

impl Deref for WriteGuard<'_> {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        &self.pin
    }
}

impl DerefMut for WriteGuard<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Memory {
        &mut self.pin
    }
}

impl fmt::Debug for SharedPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedPage").field(&self.page.id().index()).finish()
    }
}
