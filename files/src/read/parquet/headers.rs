//! The sizes of a column chunk's pages, as their headers give them before anything is decompressed.

use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;

use super::thrift::{STRUCT, Thrift};
use crate::read::shared_file::SharedFile;

/// A chunk of this size is counted as one page, which spares reading its headers.
const SMALL_CHUNK_BYTES: usize = 256 << 10;

/// Most headers fit in one read of this size.
const HEADER_BYTES: usize = 256;

const DICTIONARY_PAGE: usize = 2;
const VIEW_BYTES: usize = size_of::<u128>();

/// Where a column chunk is.
#[derive(Clone, Copy, Default)]
pub(super) struct Chunk {
    start: u64,
    stored_bytes: u64,
    /// Once it is decompressed.
    pub(super) bytes: usize,
    has_views: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Header {
    pub(super) is_dictionary: bool,
    pub(super) values: usize,
    pub(super) bytes: usize,
    stored_bytes: usize,
}

/// What the readers of some column chunks take together.
#[derive(Clone, Copy, Default)]
pub(super) struct PageBytes {
    /// The dictionary and a page of each.
    held: usize,
    /// One more page, as it is stored and decompressed.
    turning: usize,
}

impl Chunk {
    pub(super) fn of(chunk: &ColumnChunkMetaData) -> Self {
        Self {
            start: chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).max(0) as u64,
            stored_bytes: chunk.compressed_size().max(0) as u64,
            bytes: chunk.uncompressed_size().max(0) as usize,
            has_views: chunk.column_type() == Type::BYTE_ARRAY,
        }
    }

    pub(super) fn is_small(self) -> bool {
        self.bytes <= SMALL_CHUNK_BYTES
    }

    /// They end early at one that is damaged, which the decoder will then name.
    pub(super) fn headers(self, file: &SharedFile) -> impl Iterator<Item = Header> {
        let (mut position, end) = (self.start, self.start.saturating_add(self.stored_bytes));
        std::iter::from_fn(move || {
            let mut thrift = (position < end).then(|| Thrift::at(file, position, HEADER_BYTES))?;
            let header = Header::read(&mut thrift).filter(|header| header.bytes <= self.bytes)?;
            position = thrift.position() + header.stored_bytes as u64;
            (position <= end).then_some(header)
        })
    }

    pub(super) fn page_bytes(self, file: &SharedFile) -> PageBytes {
        if self.is_small() {
            return PageBytes { held: self.bytes, turning: self.bytes };
        }
        let (mut dictionary, mut largest, mut turning) = (0, 0, 0);
        for Header { is_dictionary, values, bytes, stored_bytes } in self.headers(file) {
            turning = turning.max(bytes + stored_bytes);
            if is_dictionary {
                // An entry takes four bytes at least.
                dictionary = bytes + if self.has_views { VIEW_BYTES * values.min(bytes / 4) } else { 0 };
            } else {
                largest = largest.max(bytes);
            }
        }
        PageBytes { held: dictionary + largest, turning }
    }
}

impl Header {
    fn read(thrift: &mut Thrift) -> Option<Self> {
        let size = |thrift: &mut Thrift| u32::try_from(thrift.integer()?).ok().map(|size| size as usize);
        let mut header = Self::default();
        thrift.fields(|thrift, id, kind| match (id, kind) {
            (1, _) => size(thrift).map(|page_type| header.is_dictionary = page_type == DICTIONARY_PAGE),
            (2, _) => size(thrift).map(|bytes| header.bytes = bytes),
            (3, _) => size(thrift).map(|bytes| header.stored_bytes = bytes),
            // Each type of page has a struct of its own, which starts with the number of values.
            (5 | 7 | 8, STRUCT) => thrift.fields(|thrift, id, kind| match id {
                1 => size(thrift).map(|values| header.values = values),
                _ => thrift.skip(kind),
            }),
            _ => thrift.skip(kind),
        })?;
        Some(header)
    }
}

impl PageBytes {
    pub(super) fn and(self, other: Self) -> Self {
        Self { held: self.held + other.held, turning: self.turning.max(other.turning) }
    }

    pub(super) fn total(self) -> usize {
        self.held + self.turning
    }
}
