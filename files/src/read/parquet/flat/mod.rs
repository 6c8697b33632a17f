//! Decodes the columns that most files are made of: numbers and strings without nesting, in plain or dictionary pages.
//!
//! The parquet crate finds, checks and decompresses the pages. Whatever is odd or damaged in one gives `None`. The
//! crate's own decoder then takes over, and says what is wrong.
//!
//! ```text
//! data page:  | definition levels: a bit for each row | a value, or a code, for each row that is not NULL |
//! ```

mod hybrid;
mod numbers;
mod strings;
mod unpack;

use std::hint::select_unpredictable;
use std::sync::Arc;

use bytes::Bytes;
use pagestore_rows::arrow::array::{ArrayRef, BooleanBufferBuilder};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::datatypes::DataType;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use self::hybrid::Hybrid;
use self::numbers::Numbers;
use self::strings::Strings;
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
    is_optional: bool,
    page: Option<DataPage>,
    values: Box<dyn Values>,
    codes: Vec<u32>,
}

/// What is left of a page.
struct DataPage {
    rows: usize,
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
        Some(Self { pages: pages_of(file, chunk).ok()?, is_optional, page: None, values, codes: Vec::new() })
    }

    /// Passes over the first `rows`, in steps of `batch_rows` where they are not whole pages.
    pub(super) fn skip(&mut self, mut rows: usize, batch_rows: usize) -> Option<()> {
        while rows > 0 {
            let next = self.pages.peek_next_page().ok()??;
            match next.num_levels {
                _ if next.is_dict => self.turn_page()?,
                Some(levels) if levels <= rows => {
                    self.pages.skip_next_page().ok()?;
                    rows -= levels;
                }
                _ => break,
            }
        }
        (0..rows).step_by(batch_rows).try_for_each(|done| self.read(batch_rows.min(rows - done)).map(drop))
    }

    /// The next `rows`.
    pub(super) fn read(&mut self, rows: usize) -> Option<ArrayRef> {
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
            left -= step;
            present += count;
        }
        self.values.finish((present < rows).then(|| NullBuffer::new(validity.finish())))
    }

    fn turn_page(&mut self) -> Option<()> {
        // The old page goes first, so that the new one can have its memory.
        self.page = None;
        let (rows, encoding, levels, body) = match self.pages.get_next_page().ok()?? {
            Page::DictionaryPage {
                buf, num_values, encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY, ..
            } => {
                return self.values.set_dictionary(buf, num_values as usize);
            }
            Page::DataPage { buf, num_values, encoding, .. } if !self.is_optional => (num_values, encoding, None, buf),
            Page::DataPage { mut buf, num_values, encoding, def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*take_front(&mut buf, 4)?.first_chunk()?);
                (num_values, encoding, Some(take_front(&mut buf, length as usize)?), buf)
            }
            Page::DataPageV2 { mut buf, num_values, encoding, rep_levels_byte_len, def_levels_byte_len, .. } => {
                take_front(&mut buf, rep_levels_byte_len as usize)?;
                let levels = take_front(&mut buf, def_levels_byte_len as usize)?;
                (num_values, encoding, self.is_optional.then_some(levels), buf)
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
        self.page =
            Some(DataPage { rows: rows as usize, levels: levels.and_then(|bytes| Hybrid::new(bytes, 1)), body });
        Some(())
    }
}

fn take_front(bytes: &mut Bytes, count: usize) -> Option<Bytes> {
    (count <= bytes.len()).then(|| bytes.split_to(count))
}

/// `present` has a value for each row that is not NULL. The others get zeros.
fn spread<T: Copy + Default>(mut present: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return present };
    // The loop below reads one value past the last.
    present.push(T::default());
    let mut values = vec![T::default(); nulls.len()];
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
