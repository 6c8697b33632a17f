//! What the footer and the first pages tell of a Parquet column chunk, before its rows are read.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, EncodingMask, Type};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::read::few_strings::FewStrings;
use crate::read::shared_file::SharedFile;

const SMALL_DICTIONARY_BYTES: i64 = 64 << 10;

pub(super) fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    // However well they were encoded, values in lists take up to 16 bytes, and those of a fixed length take that.
    let column = chunk.column_descr();
    let width = column.type_length().max(if column.max_rep_level() > 0 { 16 } else { 0 });
    chunk.uncompressed_size().max(chunk.num_values().saturating_mul(width.into())).max(0) as usize
}

pub(super) fn has_small_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let is_coded =
        |mask: &EncodingMask| mask.is_only(Encoding::RLE_DICTIONARY) || mask.is_only(Encoding::PLAIN_DICTIONARY);
    let is_small = |start: i64| chunk.data_page_offset().saturating_sub(start) <= SMALL_DICTIONARY_BYTES;
    chunk.dictionary_page_offset().is_some_and(is_small) && chunk.page_encoding_stats_mask().is_none_or(is_coded)
}

/// `few` and the chunk's strings. `None` if those are many, or if its dictionary is not known to list them all.
pub(super) fn add_strings(few: FewStrings, file: &Arc<SharedFile>, chunk: &ColumnChunkMetaData) -> Option<FewStrings> {
    // With few strings, a row takes a byte or two.
    let is_short = chunk.uncompressed_size() / 2 <= chunk.num_values().saturating_add(SMALL_DICTIONARY_BYTES);
    if !(is_short && has_small_dictionary(chunk) && chunk.page_encoding_stats_mask().is_some()) {
        return None;
    }
    dictionary_entries(file, chunk).ok()?.iter().try_fold(few, |few, string| few.with(str::from_utf8(string).ok()?))
}

/// The bytes of each value in the chunk's dictionary page. There are none if it has no such page.
pub(super) fn dictionary_entries(
    file: &Arc<SharedFile>,
    chunk: &ColumnChunkMetaData,
) -> Result<Vec<Bytes>, ParquetError> {
    let Some(Page::DictionaryPage { mut buf, num_values, .. }) = pages_of(file, chunk)?.next().transpose()? else {
        return Ok(Vec::new());
    };
    let width = buf.len().checked_div(num_values as usize).unwrap_or(0).max(1);
    let mut next = || {
        let (start, length) = match chunk.column_type() {
            Type::BYTE_ARRAY => (4, u32::from_le_bytes(*buf.first_chunk()?) as usize),
            _ => (0, width),
        };
        (start + length <= buf.len()).then(|| buf.split_to(start + length).slice(start..))
    };
    let entries: Option<_> = (0..num_values).map(|_| next()).collect();
    entries.ok_or_else(|| ParquetError::General("a dictionary page is cut short".into()))
}

pub(super) fn pages_of(
    file: &Arc<SharedFile>,
    chunk: &ColumnChunkMetaData,
) -> Result<SerializedPageReader<SharedFile>, ParquetError> {
    SerializedPageReader::new(file.clone(), chunk, chunk.num_values() as usize, None)
}
