//! The handle that owns a page, and the guards through which its bytes are reached.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::TransparentWrapper;

use crate::arena::FrameId;
use crate::pool::Pool;
use crate::{BufferManager, Memory, PageId, Result};

/// Owns 32 KiB that are in memory or spilled. Dropping it frees both the frame and the disk space.
///
/// Its bytes have an address only while it is pinned, so they cannot outlive the pin:
///
/// ```compile_fail,E0505
/// # let pages = pagestore::BufferManager::builder().memory(1 << 20).build().unwrap();
/// let page = pages.allocate().unwrap().unpin();
/// let guard = page.pin().unwrap();
/// let bytes: &[u8] = &guard;
/// drop(guard);
/// println!("{}", bytes[0]);
/// ```
///
/// Nor can they be written while someone reads them:
///
/// ```compile_fail,E0502
/// # let pages = pagestore::BufferManager::builder().memory(1 << 20).build().unwrap();
/// let mut page = pages.allocate().unwrap().unpin();
/// let reader = page.pin().unwrap();
/// page.pin_mut().unwrap().write(0, 1_u8);
/// println!("{}", reader[0]);
/// ```
pub struct Page {
    pool: Arc<Pool>,
    id: PageId,
}

/// A shared pin, through which the page can be read.
pub struct PageRef<'a> {
    pool: &'a Pool,
    id: PageId,
    frame: FrameId,
}

/// An exclusive pin, through which the page can be written.
pub struct PageMut<'a> {
    pin: PageRef<'a>,
    exclusive: PhantomData<&'a mut Page>,
}

/// A page together with an exclusive pin, for holding many pages in place.
pub struct PinnedPage {
    page: Page,
    frame: FrameId,
    written: bool,
}

impl BufferManager {
    /// A new page, filled with zeros.
    ///
    /// # Errors
    /// If every page in memory is pinned and the budget is spent, or if evicting one fails.
    pub fn allocate(&self) -> Result<PinnedPage> {
        let mut page = self.allocate_unzeroed()?;
        page.fill(0);
        Ok(page)
    }

    /// A new page that holds whatever its frame held before, which may be another job's data.
    ///
    /// # Errors
    /// As for [`allocate`](Self::allocate).
    pub fn allocate_unzeroed(&self) -> Result<PinnedPage> {
        let (id, frame) = self.pool.allocate()?;
        Ok(PinnedPage { page: Page::from_id(self.pool.clone(), id), frame, written: false })
    }
}

impl Page {
    /// Takes over a page that no other handle or list owns.
    pub(crate) fn from_id(pool: Arc<Pool>, id: PageId) -> Self {
        Self { pool, id }
    }

    /// Gives up the handle without freeing the page.
    pub(crate) fn into_id(self) -> PageId {
        let page = ManuallyDrop::new(self);
        // SAFETY: `page` is never used or dropped again, so the pool is dropped exactly once.
        drop(unsafe { std::ptr::read(&page.pool) });
        page.id
    }

    /// The name under which eviction policies see this page.
    pub fn id(&self) -> PageId {
        self.id
    }

    /// Pins the page for reading, and reads it back first if it was spilled.
    ///
    /// # Errors
    /// If no frame can be had, or if the page cannot be read back intact.
    pub fn pin(&self) -> Result<PageRef<'_>> {
        PageRef::new(&self.pool, self.id)
    }

    /// Pins the page for writing.
    ///
    /// # Errors
    /// As for [`pin`](Self::pin).
    pub fn pin_mut(&mut self) -> Result<PageMut<'_>> {
        PageMut::new(&self.pool, self.id)
    }

    /// Pins the page until [`PinnedPage::unpin`].
    ///
    /// # Errors
    /// As for [`pin`](Self::pin). The page is then dropped.
    pub fn into_pinned(self) -> Result<PinnedPage> {
        let frame = self.pool.pin(self.id)?;
        Ok(PinnedPage::new(self, frame))
    }
}

impl<'a> PageRef<'a> {
    /// The caller borrows the page's owner for `'a`.
    pub(crate) fn new(pool: &'a Pool, id: PageId) -> Result<Self> {
        Ok(Self { pool, id, frame: pool.pin(id)? })
    }
}

impl<'a> PageMut<'a> {
    /// The caller borrows the page's owner exclusively for `'a`.
    pub(crate) fn new(pool: &'a Pool, id: PageId) -> Result<Self> {
        let pin = PageRef::new(pool, id)?;
        pool.mark_dirty(id);
        Ok(Self { pin, exclusive: PhantomData })
    }
}

impl PinnedPage {
    /// The caller has pinned `page` in `frame`.
    pub(crate) fn new(page: Page, frame: FrameId) -> Self {
        Self { page, frame, written: false }
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.page.pool
    }

    /// The name under which eviction policies see this page.
    pub fn id(&self) -> PageId {
        self.page.id
    }

    /// Lets the page be evicted.
    pub fn unpin(self) -> Page {
        if self.written {
            self.page.pool.mark_dirty(self.page.id);
        }
        self.page.pool.unpin(self.page.id);
        self.page
    }

    /// The bytes, without marking the page as written.
    #[inline]
    pub(crate) fn patch(&mut self) -> &mut Memory {
        // SAFETY: `self` holds the pin and owns the page, and `&mut self` is exclusive.
        Memory::wrap_mut(unsafe { &mut *self.page.pool.frames.address(self.frame) })
    }
}

impl Deref for PageRef<'_> {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        // SAFETY: the pin keeps the page in this frame, and a writer would need the borrowed owner.
        Memory::wrap_ref(unsafe { &*self.pool.frames.address(self.frame) })
    }
}

impl Deref for PageMut<'_> {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        &self.pin
    }
}

impl DerefMut for PageMut<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Memory {
        // SAFETY: the pin keeps the page in this frame, and the owner is borrowed exclusively.
        Memory::wrap_mut(unsafe { &mut *self.pin.pool.frames.address(self.pin.frame) })
    }
}

impl Deref for PinnedPage {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        // SAFETY: `self` holds the pin and owns the page, so only `&mut self` could write.
        Memory::wrap_ref(unsafe { &*self.page.pool.frames.address(self.frame) })
    }
}

impl DerefMut for PinnedPage {
    #[inline]
    fn deref_mut(&mut self) -> &mut Memory {
        self.written = true;
        self.patch()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.pool.free(self.id);
    }
}

impl Drop for PageRef<'_> {
    fn drop(&mut self) {
        self.pool.unpin(self.id);
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Page").field(&self.id.0).finish()
    }
}

impl fmt::Debug for PinnedPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PinnedPage").field(&self.page.id.0).finish()
    }
}
