//! Columns as small codes, chosen from facts and a sample.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt8Array, UInt16Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, UInt8Type, UInt16Type, UInt32Type};

use super::Facts;
use super::offsets::{Offsets, range_of};
use super::vocabulary::{MAX_STRINGS, Vocabulary};
use crate::Result;
use crate::cpu::vectorized;
use crate::types::{has_categories, value_type};

/// Stands for a value that has no code.
pub(super) const MISFIT: u32 = u32::MAX;

/// A shorter sample says nothing.
const MIN_SAMPLE_ROWS: usize = 64;

/// A sample speaks for the rest only if its values take turns: each starts so many runs of equal values, on average.
const MIN_RUNS_PER_VALUE: usize = 4;

/// The range of a sample is widened on each side by so many times itself.
const RANGE_MARGIN: i64 = 2;

/// Replaces columns by codes of one, two or four bytes, without NULLs: integers, dates, times and short decimals by their
/// offset in a range, and few different strings by their number. Equal values have equal codes, on all threads.
///
/// A value outside the range, or one string too many, is a *misfit*, and stays one. So an operator can keep the rows
/// with a misfit apart in their wide form, and they never have the key of a narrow row.
///
/// ```
/// use pagestore_rows::arrow::array::record_batch;
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
/// use pagestore_rows::{Facts, Narrowing};
///
/// let batch = record_batch!(("year", Int64, [2024, 1999, 2030]))?;
/// let narrowing = Narrowing::new(batch.schema().fields(), &[Facts::default().with_range(2000..=2030)], batch.columns());
/// let narrowed = narrowing.encode(batch.columns())?;
/// assert_eq!(narrowed.columns[0].data_type().primitive_width(), Some(1));
/// assert!(narrowed.misfits.unwrap().iter().eq([false, true, false].map(Some)));
/// assert_eq!(&narrowing.decode(0, &narrowed.columns[0].slice(0, 1))?, &batch.column(0).slice(0, 1));
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
#[derive(Debug)]
pub struct Narrowing {
    wide: Vec<FieldRef>,
    narrow: Vec<FieldRef>,
    coders: Vec<Option<Coder>>,
}

/// Some rows in their narrow form.
#[derive(Debug)]
pub struct Narrowed {
    /// A misfit has any code here.
    pub columns: Vec<ArrayRef>,
    /// The rows with a misfit, if there are any.
    pub misfits: Option<BooleanArray>,
}

#[derive(Debug)]
enum Coder {
    Offsets(Offsets),
    Vocabulary(Vocabulary),
}

impl Narrowing {
    /// For columns with these `fields` and `facts`, of which `sample` has some rows. Others stay as they are.
    ///
    /// # Panics
    /// Unless there is a sample for each field.
    pub fn new(fields: &[FieldRef], facts: &[Facts], sample: &[ArrayRef]) -> Self {
        let mut narrow = fields.to_vec();
        let mut coders = Vec::new();
        for (column, field) in fields.iter().enumerate() {
            let chosen = Coder::choose(field, facts.get(column).and_then(Facts::range), &sample[column]);
            coders.push(chosen.map(|(coder, data_type)| {
                narrow[column] = Arc::new(Field::new(field.name(), data_type, false));
                coder
            }));
        }
        Self { wide: fields.to_vec(), narrow, coders }
    }

    /// The fields of the narrow form.
    pub fn fields(&self) -> &[FieldRef] {
        &self.narrow
    }

    /// Whether any column has codes.
    pub fn is_narrow(&self) -> bool {
        self.coders.iter().any(Option::is_some)
    }

    /// The narrow form of `columns`.
    ///
    /// # Errors
    /// If a column of strings cannot be read as such.
    ///
    /// # Panics
    /// If another column does not have the type of its field.
    pub fn encode(&self, columns: &[ArrayRef]) -> Result<Narrowed> {
        let mut narrowed = Narrowed { columns: columns.to_vec(), misfits: None };
        let mut codes = Vec::new();
        for (column, coder) in self.coders.iter().enumerate() {
            let array = &columns[column];
            codes.clear();
            match coder {
                None => continue,
                Some(Coder::Offsets(offsets)) => offsets.encode(array, &mut codes),
                Some(Coder::Vocabulary(vocabulary)) => vocabulary.encode(array, &mut codes)?,
            }
            if let Some(nulls) = array.logical_nulls() {
                (!nulls.inner()).set_indices().for_each(|row| codes[row] = 0);
            }
            let (array, has_misfits) = packed(&codes, self.narrow[column].data_type());
            narrowed.columns[column] = array;
            if has_misfits {
                let misfits = BooleanBuffer::collect_bool(codes.len(), |row| codes[row] == MISFIT);
                narrowed.misfits =
                    Some(narrowed.misfits.map_or(misfits.clone(), |earlier| earlier.values() | &misfits).into());
            }
        }
        Ok(narrowed)
    }

    /// The values of a `column` that has these `codes`. Call it only when all encoding is over.
    ///
    /// # Errors
    /// If a code stands for no string.
    pub fn decode(&self, column: usize, codes: &ArrayRef) -> Result<ArrayRef> {
        let Some(coder) = &self.coders[column] else { return Ok(codes.clone()) };
        let data_type = self.wide[column].data_type();
        match codes.data_type() {
            DataType::UInt8 => coder.decode(codes.as_primitive::<UInt8Type>().values(), data_type),
            DataType::UInt16 => coder.decode(codes.as_primitive::<UInt16Type>().values(), data_type),
            _ => coder.decode(codes.as_primitive::<UInt32Type>().values(), data_type),
        }
    }
}

impl Coder {
    /// A coder, and the type of its codes.
    fn choose(field: &Field, range: Option<RangeInclusive<i64>>, sample: &ArrayRef) -> Option<(Self, DataType)> {
        if value_type(field.data_type()).is_string() {
            // Other dictionaries could not hold all codes, or must keep their own.
            let is_plain = match field.data_type() {
                DataType::Dictionary(codes, values) => {
                    **codes == DataType::Int32 && values.is_string() && !has_categories(field)
                }
                _ => true,
            };
            let seen = count_strings(sample).filter(|_| is_plain)?;
            let max_strings = if 2 * seen <= u8::MAX.into() { u8::MAX.into() } else { MAX_STRINGS };
            return Some((Self::Vocabulary(Vocabulary::new(max_strings)), type_for(max_strings)));
        }
        let offsets = Offsets::new(sample, range.or_else(|| likely_range(sample))?)?;
        let data_type = type_for(offsets.greatest_code());
        (field.is_nullable() || data_type.primitive_width() < field.data_type().primitive_width())
            .then_some((Self::Offsets(offsets), data_type))
    }

    fn decode<C: Copy + Into<u32>>(&self, codes: &[C], data_type: &DataType) -> Result<ArrayRef> {
        let has_nulls = codes.iter().fold(false, |any, &code| any | (code.into() == 0));
        let nulls =
            has_nulls.then(|| NullBuffer::new(BooleanBuffer::collect_bool(codes.len(), |row| codes[row].into() != 0)));
        let codes = codes.iter().map(|&code| code.into());
        match self {
            Self::Offsets(offsets) => offsets.decode(codes, nulls, data_type),
            Self::Vocabulary(vocabulary) => vocabulary.decode(codes, nulls, data_type),
        }
    }
}

fn type_for(greatest_code: u32) -> DataType {
    match greatest_code {
        ..=0xFF => DataType::UInt8,
        0x100..=0xFFFF => DataType::UInt16,
        _ => DataType::UInt32,
    }
}

/// `codes` in `data_type`, and whether any is a misfit.
fn packed(codes: &[u32], data_type: &DataType) -> (ArrayRef, bool) {
    vectorized(
        #[inline(always)]
        || {
            let array: ArrayRef = match data_type {
                DataType::UInt8 => Arc::new(UInt8Array::from(codes.iter().map(|&code| code as u8).collect::<Vec<_>>())),
                DataType::UInt16 => {
                    Arc::new(UInt16Array::from(codes.iter().map(|&code| code as u16).collect::<Vec<_>>()))
                }
                _ => Arc::new(UInt32Array::from(codes.to_vec())),
            };
            (array, codes.iter().fold(0, |greatest, &code| greatest.max(code)) == MISFIT)
        },
    )
}

/// How many different strings `sample` has, if they are few and seem to be nearly all that the column has.
fn count_strings(sample: &ArrayRef) -> Option<usize> {
    let mut codes = Vec::new();
    Vocabulary::new(MAX_STRINGS / 2).encode(sample, &mut codes).ok()?;
    if let Some(nulls) = sample.logical_nulls() {
        codes = nulls.valid_indices().map(|row| codes[row]).collect();
    }
    let (early, _) = codes.split_at(codes.len() / 2);
    let early: HashSet<_> = early.iter().collect();
    let new_rows = codes.iter().filter(|code| !early.contains(code)).count();
    let runs = codes.chunk_by(u32::eq).count();
    let is_telling = codes.len() >= MIN_SAMPLE_ROWS && runs >= MIN_RUNS_PER_VALUE * early.len();
    // Values that are still new in the second half promise many more.
    (is_telling && !codes.contains(&MISFIT) && new_rows <= codes.len() / 256).then_some(early.len())
}

/// A range for the whole column, unless `sample` drifts.
fn likely_range(sample: &ArrayRef) -> Option<RangeInclusive<i64>> {
    let half = Some(sample.len() / 2).filter(|_| sample.len() >= MIN_SAMPLE_ROWS)?;
    let [early, late] = [0, half].map(|start| range_of(&sample.slice(start, half)));
    let (early, late) = (early?, late?);
    let (least, greatest) = (*early.start().min(late.start()), *early.end().max(late.end()));
    let span = greatest.checked_sub(least)?;
    let overlap = early.end().min(late.end()).checked_sub(*early.start().max(late.start()))?;
    let margin = span.checked_mul(RANGE_MARGIN).filter(|_| overlap > span / 2)?;
    Some(least.checked_sub(margin)?..=greatest.checked_add(margin)?)
}
