//! A column chunk whose dictionary page lists ordered categories, which is where readers find their order.
//!
//! The parquet crate builds a dictionary in the order in which values come up. So it encodes the ranks as plain
//! integers instead, with the levels of any nesting, and this turns those pages into pages of dictionary codes.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use pagestore_rows::BufferManager;
use pagestore_rows::arrow::array::{ArrayRef, AsArray};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::DataType;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

/// Codes are packed in groups of eight. So many equal ones are worth a run of their own.
const GROUP: usize = 8;

/// The ranks and the codes are in memory at once. Only a row group that has grown with its file takes more than this.
const UNCHARGED_BYTES: usize = 10 << 20;

/// Appends `ranks`, which are plain and not compressed, as the `column` with these `categories`.
pub(super) fn append<W: Write + Send>(
    pages: &BufferManager,
    ranks: ArrowColumnChunk,
    categories: &ArrayRef,
    column: ColumnDescPtr,
    group: &mut SerializedRowGroupWriter<'_, W>,
) -> Result<()> {
    let ColumnCloseResult { rows_written, metadata: old, .. } = ranks.close().clone();
    let held_bytes = (2 * old.uncompressed_size() as usize).saturating_sub(UNCHARGED_BYTES);
    let _room = pages.reserve(held_bytes).map_err(|error| ParquetError::External(Box::new(error)))?;
    let mut bytes = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut bytes);
    let mut write = |page: Page| {
        let size = page.buffer().len();
        writer.write_page(CompressedPage::new(page, size))
    };
    let first_data_page = write(dictionary_page(categories)?)?.bytes_written;
    let levels = usize::from(column.max_rep_level() > 0) + usize::from(column.max_def_level() > 0);
    let bit_width = (categories.len().max(2) - 1).ilog2() + 1;
    for page in pages_of(ranks)? {
        let Page::DataPage { buf, num_values, def_level_encoding, rep_level_encoding, .. } = page? else {
            return Err(ParquetError::General("ranks must be in plain pages".into()));
        };
        // Each kind of level starts with its length.
        let after = |at: usize| at + 4 + u32::from_le_bytes(buf[at..].as_chunks().0[0]) as usize;
        let (levels, ranks) = buf.split_at((0..levels).fold(0, |at, _| after(at)));
        let mut coded = [levels, &[bit_width as u8]].concat();
        push_codes(&mut coded, &Vec::from_iter(ranks.as_chunks().0.iter().copied().map(u32::from_le_bytes)), bit_width);
        let (buf, encoding) = (coded.into(), Encoding::RLE_DICTIONARY);
        write(Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None })?;
    }

    let bytes = Bytes::from(bytes.into_inner()?);
    let nulls = old.statistics().and_then(Statistics::null_count_opt);
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(old.num_values())
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(first_data_page as i64)
        .set_statistics(Statistics::byte_array(None, None, None, nulls, false))
        .build()?;
    let (bytes_written, bloom_filter, column_index, offset_index) = (bytes.len() as u64, None, None, None);
    group.append_column(
        &bytes,
        ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index },
    )
}

fn dictionary_page(categories: &ArrayRef) -> Result<Page> {
    let mut buf = Vec::new();
    for category in cast(categories, &DataType::LargeBinary)?.as_binary::<i64>().iter().flatten() {
        buf.extend_from_slice(&(category.len() as u32).to_le_bytes());
        buf.extend_from_slice(category);
    }
    Ok(Page::DictionaryPage {
        buf: buf.into(),
        num_values: categories.len() as u32,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    })
}

/// A chunk gives up its pages only to a row group, so it is appended to one that has just that column.
fn pages_of(mut chunk: ArrowColumnChunk) -> Result<SerializedPageReader<Bytes>> {
    let leaf = Arc::new(Type::primitive_type_builder("ranks", Physical::INT32).build()?);
    let schema =
        Arc::new(SchemaDescriptor::new(Arc::new(Type::group_type_builder("").with_fields(vec![leaf]).build()?)));
    let old = &chunk.close().metadata;
    let metadata = ColumnChunkMetaData::builder(schema.column(0))
        .set_num_values(old.num_values())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .build()?;
    chunk.close_mut().metadata = metadata.clone();
    let mut bytes = TrackedWrite::new(Vec::new());
    chunk.append_to_row_group(&mut SerializedRowGroupWriter::new(schema, Arc::default(), &mut bytes, 0, None))?;
    SerializedPageReader::new(Arc::new(bytes.into_inner()?.into()), &metadata, metadata.num_values() as usize, None)
}

/// Parquet's hybrid of runs and bit-packing. Each piece starts with its length, whose lowest bit says which it is.
fn push_codes(bytes: &mut Vec<u8>, mut codes: &[u32], bit_width: u32) {
    let starts_a_run = |codes: &[u32]| codes.len() >= GROUP && codes[..GROUP].iter().all(|&code| code == codes[0]);
    while !codes.is_empty() {
        let piece;
        if starts_a_run(codes) {
            (piece, codes) = codes.split_at(codes.iter().take_while(|&&code| code == codes[0]).count());
            push_varint(bytes, piece.len() << 1);
            bytes.extend_from_slice(&piece[0].to_le_bytes()[..bit_width.div_ceil(8) as usize]);
            continue;
        }
        let groups = codes.chunks(GROUP).take_while(|group| !starts_a_run(group)).count();
        (piece, codes) = codes.split_at(codes.len().min(groups * GROUP));
        push_varint(bytes, groups << 1 | 1);
        let (mut bits, mut count) = (0_u64, 0);
        for code in piece.iter().copied().chain(std::iter::repeat(0)).take(groups * GROUP) {
            (bits, count) = (bits | u64::from(code) << count, count + bit_width);
            while count >= 8 {
                bytes.push(bits as u8);
                (bits, count) = (bits >> 8, count - 8);
            }
        }
    }
}

fn push_varint(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}
