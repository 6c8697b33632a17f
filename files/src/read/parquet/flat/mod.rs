//! Decodes the columns that most files are made of: numbers and strings without nesting, in plain or dictionary pages.
//!
//! The parquet crate finds and checks the pages, and decompresses all but Snappy. Whatever is odd or damaged in one
//! gives `None`. The crate's own decoder then takes over, and says what is wrong.
//!
//! ```text
//! data page:  | definition levels: a bit for each row | a value, or a code, for each row that is not NULL |
//! ```

mod hybrid;
mod numbers;
mod snappy;
mod strings;
mod unpack;

use std::hint::select_unpredictable;
use std::sync::Arc;

use bytes::Bytes;
use pagestore_rows::arrow::array::{ArrayRef, BooleanBufferBuilder};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::cpu::zeros;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

pub(super) use self::hybrid::Hybrid;
use self::numbers::Numbers;
use self::strings::Strings;
pub(super) use self::unpack::unpack;
use super::MAX_BATCH_ROWS;
use super::pages::pages_of;
use crate::read::shared_file::SharedFile;

/// Gathers the values of one batch that are not NULL.
trait Values {
    fn set_dictionary(&mut self, page: Bytes, count: usize) -> Option<()>;

    /// Takes `count` values from the front of `page`.
    fn push_plain(&mut self, page: &mut Bytes, count: usize) -> Option<()>;

    fn push_coded(&mut self, codes: &[u32]) -> Option<()>;

    /// The batch, with its values spread over the rows that `nulls` leaves.
    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef>;
}

/// One column of one row group.
pub(super) struct FlatColumn {
    pages: SerializedPageReader<SharedFile>,
    /// The size of the whole chunk, if `pages` are still compressed with Snappy.
    inflated_bytes: Option<usize>,
    is_optional: bool,
    page: Option<DataPage>,
    values: Box<dyn Values>,
    codes: Vec<u32>,
    /// They are passed over only when a later row is read, so that whole pages need no decompressing.
    rows_to_skip: usize,
}

/// What is left of a page.
struct DataPage {
    rows: usize,
    /// How many of them are not NULL, if its header says so.
    values: Option<usize>,
    levels: Option<Hybrid>,
    body: Body,
}

enum Body {
    Plain(Bytes),
    Coded(Hybrid),
}

impl FlatColumn {
    /// For a chunk that is no part of a nested column, if it can be decoded into `data_type` here.
    pub(super) fn open(file: &Arc<SharedFile>, chunk: &ColumnChunkMetaData, data_type: &DataType) -> Option<Self> {
        #[allow(deprecated, reason = "old writers list it for levels that they do not have")]
        let is_known = |encoding| {
            use Encoding::*;
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED)
        };
        if chunk.column_descr().max_rep_level() > 0 || !chunk.encodings().all(is_known) {
            return None;
        }
        let values: Box<dyn Values> = match chunk.column_type() {
            Type::INT32 if !data_type.is_floating() => Box::new(Numbers::<i32>::new(data_type)?),
            Type::INT64 if !data_type.is_floating() => Box::new(Numbers::<i64>::new(data_type)?),
            Type::FLOAT if *data_type == DataType::Float32 => Box::new(Numbers::<i32>::new(data_type)?),
            Type::DOUBLE if *data_type == DataType::Float64 => Box::new(Numbers::<i64>::new(data_type)?),
            Type::BYTE_ARRAY => Box::new(Strings::new(data_type)?),
            _ => return None,
        };
        let is_optional = chunk.column_descr().max_def_level() > 0;
        let inflated_bytes = (chunk.compression() == Compression::SNAPPY).then_some(chunk.uncompressed_size() as usize);
        let pages = match inflated_bytes {
            Some(_) => {
                pages_of(file, &chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build().ok()?)
            }
            None => pages_of(file, chunk),
        };
        Some(Self {
            pages: pages.ok()?,
            inflated_bytes,
            is_optional,
            page: None,
            values,
            codes: Vec::new(),
            rows_to_skip: 0,
        })
    }

    /// Passes over the next `rows`.
    pub(super) fn skip(&mut self, rows: usize) {
        self.rows_to_skip += rows;
    }

    /// The next `rows`.
    pub(super) fn read(&mut self, rows: usize) -> Option<ArrayRef> {
        while self.rows_to_skip > 0 {
            self.rows_to_skip -= self.skip_some(self.rows_to_skip)?;
        }
        self.decode(rows)
    }

    /// Passes over up to `most` rows, and says how many those were.
    fn skip_some(&mut self, most: usize) -> Option<usize> {
        match self.page.as_ref().map_or(0, |page| page.rows) {
            0 => match self.pages.peek_next_page().ok()?? {
                PageMetadata { is_dict: false, num_levels: Some(rows), .. } if rows <= most => {
                    self.pages.skip_next_page().ok().map(|()| rows)
                }
                _ => self.turn_page().map(|()| 0),
            },
            rest if rest <= most => self.page.take().map(|_| rest),
            _ => self.decode(most.min(MAX_BATCH_ROWS)).map(|dropped| dropped.len()),
        }
    }

    fn decode(&mut self, rows: usize) -> Option<ArrayRef> {
        let mut validity = BooleanBufferBuilder::new(if self.is_optional { rows } else { 0 });
        let mut left = rows;
        let mut present = 0;
        while left > 0 {
            let Some(page) = self.page.as_mut().filter(|page| page.rows > 0) else {
                self.turn_page()?;
                continue;
            };
            let step = left.min(page.rows);
            let count = match &mut page.levels {
                Some(levels) => levels.read_bits(step, &mut validity)?,
                None => step,
            };
            match &mut page.body {
                Body::Plain(bytes) => self.values.push_plain(bytes, count)?,
                Body::Coded(codes) => {
                    self.codes.resize(count, 0);
                    codes.read(&mut self.codes)?;
                    self.values.push_coded(&self.codes)?;
                }
            }
            page.rows -= step;
            if let Some(values) = &mut page.values {
                *values = values.checked_sub(count).filter(|&left| left <= page.rows)?;
            }
            left -= step;
            present += count;
        }
        self.values.finish((present < rows).then(|| NullBuffer::new(validity.finish())))
    }

    fn turn_page(&mut self) -> Option<()> {
        // The old page goes first, so that the new one can have its memory.
        self.page = None;
        let page = self.pages.get_next_page().ok()??;
        let values = match page {
            Page::DataPageV2 { num_values, num_nulls, .. } => Some(num_values.checked_sub(num_nulls)? as usize),
            _ => None,
        };
        let (rows, encoding, levels, body) = match page {
            Page::DictionaryPage {
                buf, num_values, encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, ..
            } => {
                return self.values.set_dictionary(self.inflate(buf)?, num_values as usize);
            }
            Page::DataPage { buf, num_values, encoding, .. } if !self.is_optional => {
                (num_values, encoding, None, self.inflate(buf)?)
            }
            Page::DataPage { buf, num_values, encoding, def_level_encoding: Encoding::RLE, .. } => {
                let mut buf = self.inflate(buf)?;
                let length = u32::from_le_bytes(*take_front(&mut buf, 4)?.first_chunk()?);
                (num_values, encoding, Some(take_front(&mut buf, length as usize)?), buf)
            }
            Page::DataPageV2 {
                mut buf,
                num_values,
                encoding,
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                ..
            } => {
                take_front(&mut buf, rep_levels_byte_len as usize)?;
                let levels = take_front(&mut buf, def_levels_byte_len as usize)?;
                // The levels are copied, so that the compressed page can go.
                let levels = self.is_optional.then(|| Bytes::copy_from_slice(&levels));
                (num_values, encoding, levels, if is_compressed && !buf.is_empty() { self.inflate(buf)? } else { buf })
            }
            _ => return None,
        };
        let body = match encoding {
            Encoding::PLAIN => Body::Plain(body),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                Body::Coded(Hybrid::new(body.slice(body.len().min(1)..), body.first().copied().unwrap_or(0))?)
            }
            _ => return None,
        };
        self.page = Some(DataPage {
            rows: rows as usize,
            values,
            levels: levels.and_then(|bytes| Hybrid::new(bytes, 1)),
            body,
        });
        Some(())
    }

    fn inflate(&self, bytes: Bytes) -> Option<Bytes> {
        match self.inflated_bytes {
            Some(most) => snappy::decompress(&bytes, most).map(Bytes::from),
            None => Some(bytes),
        }
    }
}

/// The number at the front of `bytes`, and how many of them it takes.
fn leb128(bytes: &[u8]) -> Option<(usize, usize)> {
    let length = 1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some((bytes[..length].iter().rev().fold(0, |high, &byte| high << 7 | usize::from(byte & 0x7F)), length))
}

fn take_front(bytes: &mut Bytes, count: usize) -> Option<Bytes> {
    (count <= bytes.len()).then(|| bytes.split_to(count))
}

/// `present` has a value for each row that is not NULL. The others get zeros.
fn spread<T: Copy + Default>(mut present: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return present };
    // The loop below reads one value past the last.
    present.push(T::default());
    let mut values = zeros(nulls.len());
    let mut next = 0;
    for (rows, validity) in values.chunks_mut(64).zip(nulls.inner().bit_chunks().iter_padded()) {
        if validity == u64::MAX {
            rows.copy_from_slice(&present[next..][..64]);
            next += 64;
        } else if validity != 0 {
            for (row, value) in rows.iter_mut().enumerate() {
                let is_present = validity >> row & 1 == 1;
                *value = select_unpredictable(is_present, present[next], T::default());
                next += usize::from(is_present);
            }
        }
    }
    values
}
