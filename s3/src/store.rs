//! Gathers pages into objects.
//!
//! An object is filling, then uploading, then stored. Until it is stored its pages are read from memory, and if the
//! upload fails they stay there, and writes fail until they are freed. A slot is an object's place in the table and a page's place in the object.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use pagestore::PAGE_SIZE;
use pagestore::spill::{PageBytes, Slot, SpillStore, StoreMemory};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::remote::{Remote, Requests, Threads};

/// Also the most pages that the manager writes in one call.
pub(crate) const MAX_OBJECT_PAGES: usize = 1024;

const MAX_UPLOADS: usize = 2;

/// For the answers to the manager's reads that are under way, and for the connections.
const READ_BYTES: usize = 4 << 20;

/// A [`SpillStore`] whose pages are in objects. Dropping it deletes them.
pub struct S3Store {
    shared: Arc<Shared>,
    place: String,
    object_pages: usize,
    _threads: Threads,
}

struct Shared {
    remote: Arc<Remote>,
    table: Mutex<Table>,
    upload_ended: Condvar,
}

#[derive(Default)]
struct Table {
    objects: Vec<Object>,
    unused: Vec<usize>,
    filling: Option<usize>,
    uploads: usize,
    next_number: u64,
    /// Why each object that is stranded in memory could not be uploaded, by its place.
    failures: BTreeMap<usize, String>,
    is_closed: bool,
}

#[derive(Default)]
struct Object {
    live_pages: usize,
    body: Body,
}

/// With its number in the bucket, once it has one. Numbers are never reused, so a late deletion hits nothing else.
#[derive(Default)]
enum Body {
    #[default]
    Unused,
    Filling(Vec<u8>),
    Uploading(u64, Bytes),
    Stored(u64),
}

impl S3Store {
    pub(crate) fn new((remote, threads): (Arc<Remote>, Threads), place: String, object_pages: usize) -> Self {
        let shared = Arc::new(Shared { remote, table: Mutex::default(), upload_ended: Condvar::new() });
        Self { shared, place, object_pages, _threads: threads }
    }

    /// The requests so far.
    pub fn requests(&self) -> Requests {
        self.shared.remote.requests()
    }

    /// Uploads the pages that are still being gathered, and waits for all uploads and deletions. No job needs it.
    ///
    /// # Errors
    /// If an upload has failed.
    pub fn flush(&self) -> io::Result<()> {
        self.upload_if(&mut self.shared.table.lock(), |held| held > 0)?;
        self.shared.remote.wait_until_idle();
        self.shared.table.lock().check()
    }

    /// Deletes all objects now, as dropping the store does, for a process that is about to exit. Reads and writes then fail.
    pub fn close(&self) {
        self.shared.table.lock().is_closed = true;
        self.shared.remote.wait_until_idle();
        for object in &mut self.shared.table.lock().objects {
            if let Body::Uploading(number, _) | Body::Stored(number) = std::mem::take(&mut object.body) {
                self.shared.remote.delete(number);
            }
        }
        self.shared.remote.wait_until_idle();
    }

    /// Starts to upload the filling object if `is_due` for the pages that it holds, once there is room for an upload.
    fn upload_if(&self, table: &mut MutexGuard<'_, Table>, is_due: impl Fn(usize) -> bool) -> io::Result<()> {
        loop {
            table.check()?;
            let Some(at) = table.filling else { return Ok(()) };
            let Body::Filling(bytes) = &mut table.objects[at].body else { unreachable!("it is filling") };
            if !is_due(bytes.len() / PAGE_SIZE) {
                return Ok(());
            }
            if table.uploads < MAX_UPLOADS {
                self.shared.upload(table, at);
                return Ok(());
            }
            self.shared.upload_ended.wait(table);
        }
    }
}

impl Shared {
    fn upload(self: &Arc<Self>, table: &mut Table, at: usize) {
        let Body::Filling(bytes) = std::mem::take(&mut table.objects[at].body) else { unreachable!("it is filling") };
        let (number, bytes, shared) = (table.next_number, Bytes::from(bytes), self.clone());
        table.objects[at].body = Body::Uploading(number, bytes.clone());
        (table.filling, table.uploads, table.next_number) = (None, table.uploads + 1, number + 1);
        self.remote.put(number, bytes, move |outcome| {
            let table = &mut *shared.table.lock();
            table.uploads -= 1;
            match outcome {
                Ok(()) => table.objects[at].body = Body::Stored(number),
                Err(failure) => drop(table.failures.insert(at, failure)),
            }
            shared.delete_if_dead(table, at);
            shared.upload_ended.notify_all();
        });
    }

    fn delete_if_dead(&self, table: &mut Table, at: usize) {
        match &mut table.objects[at] {
            Object { live_pages: 0, body: Body::Filling(bytes) } => bytes.clear(),
            Object { live_pages: 0, body: Body::Uploading(..) } if table.failures.remove(&at).is_none() => {}
            // An upload that failed may have arrived all the same.
            Object { live_pages: 0, body: Body::Stored(number) | Body::Uploading(number, _) } => {
                self.remote.delete(*number);
                table.objects[at].body = Body::Unused;
                table.unused.push(at);
            }
            _ => {}
        }
    }
}

impl Table {
    fn check(&self) -> io::Result<()> {
        let failure = self.failures.values().next().map(String::as_str);
        failure.or(self.is_closed.then_some("the store was closed")).map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    fn start_object(&mut self, pages: usize) -> io::Result<usize> {
        let at = self.unused.pop().unwrap_or(self.objects.len());
        if at >= Slot::MAX as usize / MAX_OBJECT_PAGES {
            return Err(io::Error::other("the store holds four million objects, which is its limit: make them larger"));
        }
        self.objects.resize_with(self.objects.len().max(at + 1), Object::default);
        self.objects[at].body = Body::Filling(Vec::with_capacity(pages * PAGE_SIZE));
        Ok(*self.filling.insert(at))
    }
}

impl SpillStore for S3Store {
    fn write(&self, pages: &[&PageBytes]) -> io::Result<Slot> {
        if pages.len() > MAX_OBJECT_PAGES {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "one write takes at most 1,024 pages"));
        }
        let mut table = self.shared.table.lock();
        self.upload_if(&mut table, |held| held > 0 && held + pages.len() > self.object_pages)?;
        let at = table.filling.map_or_else(|| table.start_object(self.object_pages.max(pages.len())), Ok)?;
        let Object { live_pages, body: Body::Filling(bytes) } = &mut table.objects[at] else {
            unreachable!("it is filling")
        };
        let first = at * MAX_OBJECT_PAGES + bytes.len() / PAGE_SIZE;
        pages.iter().for_each(|page| bytes.extend_from_slice(*page));
        *live_pages += pages.len();
        Ok(first as Slot)
    }

    fn read(&self, first: Slot, pages: &mut [&mut PageBytes]) -> io::Result<()> {
        let (at, start) = (first as usize / MAX_OBJECT_PAGES, first as usize % MAX_OBJECT_PAGES);
        let (here, later) = pages.split_at_mut(pages.len().min(MAX_OBJECT_PAGES - start));
        let range = start * PAGE_SIZE..(start + here.len()) * PAGE_SIZE;
        let mut fill = |bytes: Option<&[u8]>| {
            let bytes = bytes
                .filter(|bytes| bytes.len() == range.len())
                .ok_or_else(|| io::Error::other("the pages are gone"))?;
            here.iter_mut().zip(bytes.as_chunks().0).for_each(|(page, bytes)| **page = *bytes);
            io::Result::Ok(())
        };
        let table = self.shared.table.lock();
        match table.objects.get(at).map(|object| &object.body) {
            Some(Body::Filling(bytes)) => fill(bytes.get(range.clone())).map(|()| drop(table))?,
            Some(Body::Uploading(_, bytes)) => fill(bytes.get(range.clone())).map(|()| drop(table))?,
            Some(&Body::Stored(number)) => {
                drop(table);
                fill(Some(&self.shared.remote.get(number, range.clone())?))?;
            }
            Some(Body::Unused) | None => return fill(None),
        }
        if later.is_empty() { Ok(()) } else { self.read(((at + 1) * MAX_OBJECT_PAGES) as Slot, later) }
    }

    fn free(&self, slot: Slot) {
        let (table, at) = (&mut *self.shared.table.lock(), slot as usize / MAX_OBJECT_PAGES);
        if let Some(object) = table.objects.get_mut(at).filter(|object| object.live_pages > 0) {
            object.live_pages -= 1;
            self.shared.delete_if_dead(table, at);
        }
    }

    fn place(&self) -> String {
        self.place.clone()
    }

    fn memory(&self) -> StoreMemory {
        let buffers = (1 + MAX_UPLOADS) * self.object_pages * PAGE_SIZE + READ_BYTES;
        StoreMemory::new(buffers, (2 * size_of::<Object>()).div_ceil(self.object_pages))
    }
}

impl Drop for S3Store {
    fn drop(&mut self) {
        self.close();
    }
}
