//! Holds a row group's finished pages without gaps between them.
//!
//! The encoder compresses into a large buffer and shrinks it in place. The gap behind it is too small for the next
//! such buffer, so data that compresses well would occupy many times the memory that it is charged for. Copying each
//! page frees the buffer whole.

use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};
use parquet::column::page_store::{InMemoryPageStore, PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::Result;

/// jemalloc keeps freed buffers of these sizes for the thread's next request, so a copy would land in front of an
/// earlier gap. Such pages share a larger block.
const RECYCLED_BYTES: RangeInclusive<usize> = (14 << 10)..=(32 << 10);
const PAGES_PER_BLOCK: usize = 4;

#[derive(Debug, Default)]
pub(super) struct TightPages {
    pages: InMemoryPageStore,
    /// What is left of the latest block.
    room: BytesMut,
    /// The unused ends of earlier blocks.
    wasted_bytes: usize,
}

impl PageStore for TightPages {
    fn put(&mut self, page: Bytes) -> Result<PageKey> {
        if !RECYCLED_BYTES.contains(&page.len()) {
            return self.pages.put(Bytes::copy_from_slice(&page));
        }
        if self.room.capacity() < page.len() {
            self.wasted_bytes += self.room.capacity();
            self.room = BytesMut::with_capacity(PAGES_PER_BLOCK * page.len());
        }
        self.room.extend_from_slice(&page);
        self.pages.put(self.room.split().freeze())
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        self.pages.take(key)
    }

    fn memory_size(&self) -> usize {
        self.pages.memory_size() + self.room.capacity() + self.wasted_bytes
    }
}

impl PageStoreFactory for TightPages {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(Self::default()))
    }
}
