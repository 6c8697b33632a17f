//! Keeps the encoded pages of a column chunk on the manager's pages, so that a row group may be larger than the budget.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use pagestore_rows::BufferManager;
use pagestore_rows::pagestore::{Error, PAGE_SIZE, PageList};
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::{ParquetError, Result};

const PAGES_AHEAD: usize = 32;

#[derive(Debug)]
pub(super) struct OnPages(pub(super) BufferManager);

/// Blobs, one after the other.
struct ChunkPages {
    manager: BufferManager,
    pages: PageList,
    /// So many pages and blobs at the front are gone.
    freed_pages: usize,
    freed_blobs: usize,
    /// The bytes of each blob that has not been taken.
    blobs: VecDeque<Option<Range<usize>>>,
    len: usize,
}

impl PageStoreFactory for OnPages {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        let (manager, pages) = (self.0.clone(), self.0.list());
        Ok(Box::new(ChunkPages { manager, pages, freed_pages: 0, freed_blobs: 0, blobs: VecDeque::new(), len: 0 }))
    }
}

impl ChunkPages {
    fn append(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let start = self.len % PAGE_SIZE;
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(PAGE_SIZE - start));
            if start == 0 {
                let mut page = self.manager.allocate_unzeroed()?;
                page.write_slice(0, part);
                self.pages.push(page);
            } else {
                self.pages.pin_mut(self.pages.len() - 1)?.write_slice(start, part);
            }
            self.len += part.len();
        }
        Ok(())
    }

    fn copy(&mut self, mut blob: Range<usize>) -> Result<Bytes, Error> {
        self.pages.prefetch(PAGES_AHEAD)?;
        let mut bytes = Vec::with_capacity(blob.len());
        while !blob.is_empty() {
            let (page, start) = (self.pages.pin(blob.start / PAGE_SIZE - self.freed_pages)?, blob.start % PAGE_SIZE);
            let part = &page[start..PAGE_SIZE.min(start + blob.len())];
            bytes.extend_from_slice(part);
            blob.start += part.len();
        }
        Ok(bytes.into())
    }

    /// Only the dictionary is taken out of turn.
    fn free_taken(&mut self) {
        while self.blobs.pop_front_if(|blob| blob.is_none()).is_some() {
            self.freed_blobs += 1;
        }
        let needed_from = self.blobs.front().cloned().flatten().map_or(self.len, |blob| blob.start);
        self.freed_pages += self.pages.split_front(needed_from / PAGE_SIZE - self.freed_pages).len();
    }
}

impl PageStore for ChunkPages {
    fn put(&mut self, blob: Bytes) -> Result<PageKey> {
        self.append(&blob).map_err(external)?;
        self.blobs.push_back(Some(self.len - blob.len()..self.len));
        Ok(PageKey::new((self.freed_blobs + self.blobs.len() - 1) as u64))
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        let place = (key.get() as usize).checked_sub(self.freed_blobs).and_then(|at| self.blobs.get_mut(at)?.take());
        let bytes = self.copy(place.ok_or_else(|| ParquetError::General("a page was taken twice".into()))?);
        self.free_taken();
        bytes.map_err(external)
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}
