//! One dictionary for all batches of a column.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, UInt32Array, new_empty_array};
use pagestore_rows::arrow::compute::{CastOptions, cast_with_options, take};
use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::arrow::row::{Row, RowConverter, Rows, SortField};
use pagestore_rows::pagestore::{Error as MemoryError, Reservation};
use pagestore_rows::{BufferManager, Error, Result};

/// Entries are kept in chunks, so that growing copies none.
const CHUNK_ENTRIES: usize = 1024;

/// An entry's offset, and its place in a table that is there twice while it grows.
const BYTES_PER_ENTRY: usize = 32;

/// It is taken from the budget in steps, of which the first is free.
const STEP_BYTES: usize = 256 << 10;

/// In the end it is there as entries, as an array and as a message.
const LAST_COPIES: usize = 2;

/// The entries with the least hashes tell how many there are in all.
const SAMPLE_ENTRIES: usize = 1024;

pub(super) struct GrowingDictionary {
    converter: RowConverter,
    chunks: Vec<Rows>,
    codes: HashTable<u32>,
    hasher: RandomState,
    bytes: usize,
    room: Vec<Reservation>,
    /// Once the budget has no more room: the sizes of a sample of the entries, by their hashes. The
    /// input is then read to its end only to name a budget that works.
    lacking: Option<BTreeMap<u64, usize>>,
}

impl GrowingDictionary {
    pub(super) fn new(value_type: &DataType) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(value_type.clone())])?;
        let (chunks, codes, hasher, bytes, room, lacking) = Default::default();
        Ok(Self { converter, chunks, codes, hasher, bytes, room, lacking })
    }

    /// `array`, which has the type of `field`, as codes into this dictionary.
    pub(super) fn codes_of(&mut self, array: &ArrayRef, field: &Field, pages: &BufferManager) -> Result<ArrayRef> {
        let refusal = || Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: "an Arrow file has one dictionary, and its values outnumber its codes: write .arrows or .parquet"
                .into(),
        };
        let dictionary = array.as_any_dictionary();
        let (values, mut codes) = (dictionary.values(), Vec::new());
        for start in (0..values.len()).step_by(CHUNK_ENTRIES) {
            let rows =
                self.converter.convert_columns(&[values.slice(start, CHUNK_ENTRIES.min(values.len() - start))])?;
            codes.extend(rows.iter().map(|row| self.code_of(row)));
            while self.lacking.is_none() && self.room.len() < self.bytes / STEP_BYTES {
                match pages.reserve(STEP_BYTES) {
                    Err(MemoryError::BudgetTooSmall { .. }) => self.give_up(),
                    room => self.room.push(room?),
                }
            }
        }
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let codes = take(&UInt32Array::from(codes), dictionary.keys(), None)?;
        cast_with_options(&codes, dictionary.keys().data_type(), &exact).map_err(|_| refusal())
    }

    pub(super) fn has_room(&self) -> bool {
        self.lacking.is_none()
    }

    /// What all its entries take, or would take.
    pub(super) fn bytes(&self) -> usize {
        let Some(sample) = &self.lacking else { return self.bytes };
        let greatest =
            sample.last_key_value().filter(|_| sample.len() == SAMPLE_ENTRIES).map_or(u64::MAX, |(&hash, _)| hash);
        (sample.values().sum::<usize>() as f64 * (u64::MAX as f64 / greatest as f64)) as usize
    }

    /// What [`into_array`](Self::into_array) and encoding that take beyond what it has.
    pub(super) fn last_bytes(&self) -> usize {
        (LAST_COPIES * (self.bytes - self.codes.len() * BYTES_PER_ENTRY)).saturating_sub(STEP_BYTES)
    }

    /// An array of `data_type` that has this dictionary and no rows.
    pub(super) fn into_array(self, data_type: &DataType) -> Result<ArrayRef> {
        let values = self.converter.convert_rows(self.chunks.iter().flatten())?.remove(0);
        Ok(new_empty_array(data_type).as_any_dictionary().with_values(values))
    }

    fn code_of(&mut self, row: Row<'_>) -> u32 {
        let Self { converter, chunks, codes, hasher, bytes, lacking, .. } = self;
        let hash = hasher.hash_one(row.data());
        if let Some(sample) = lacking {
            note(sample, hash, row);
            return 0;
        }
        if let Some(&code) = codes.find(hash, |&code| entry(chunks, code) == row) {
            return code;
        }
        let code = codes.len();
        if code % CHUNK_ENTRIES == 0 {
            chunks.push(converter.empty_rows(CHUNK_ENTRIES, 0));
        }
        chunks[code / CHUNK_ENTRIES].push(row);
        codes.insert_unique(hash, code as u32, |&code| hasher.hash_one(entry(chunks, code).data()));
        *bytes += BYTES_PER_ENTRY + row.data().len();
        code as u32
    }

    /// Gives its memory back, so that the job can reach its end.
    fn give_up(&mut self) {
        let mut sample = BTreeMap::new();
        self.chunks.iter().flatten().for_each(|row| note(&mut sample, self.hasher.hash_one(row.data()), row));
        (self.chunks, self.codes, self.room, self.bytes) = Default::default();
        self.lacking = Some(sample);
    }
}

fn entry(chunks: &[Rows], code: u32) -> Row<'_> {
    chunks[code as usize / CHUNK_ENTRIES].row(code as usize % CHUNK_ENTRIES)
}

fn note(sample: &mut BTreeMap<u64, usize>, hash: u64, row: Row<'_>) {
    sample.insert(hash, BYTES_PER_ENTRY + row.data().len());
    if sample.len() > SAMPLE_ENTRIES {
        sample.pop_last();
    }
}
