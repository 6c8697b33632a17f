//! Which code suits a column, by its role, its facts and a sample.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};

use super::Facts;
use super::narrowing::{Coder, MISFIT};
use super::numbered::Numbered;
use super::offsets::{Offsets, range_of};
use super::padded::Padded;
use super::vocabulary::{MAX_STRINGS, Vocabulary};
use crate::types::{has_categories, value_type};

/// A shorter sample says nothing.
const MIN_SAMPLE_ROWS: usize = 64;
const MIN_SAMPLE_STRINGS: usize = 16;

/// A sample speaks for the rest only if its values take turns: each starts so many runs of equal values, on average.
const MIN_RUNS_PER_VALUE: usize = 4;

/// The range of a sample is widened on each side by so many times itself.
const RANGE_MARGIN: i64 = 2;

/// What an operator does with a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It tells equal values from others, and a few misfits cost it little. So a sample is trusted far.
    GroupKey,
    /// Codes must be in the order of the values.
    SortKey {
        /// Whether NULL is less than any value, rather than greater.
        is_null_least: bool,
    },
    /// It only passes the values on.
    Carried,
    /// The column must stay as it is.
    Untouched,
}

impl Role {
    fn is_ordered(self) -> bool {
        matches!(self, Self::SortKey { .. })
    }

    pub(super) fn is_null_greatest(self) -> bool {
        self == Self::SortKey { is_null_least: false }
    }
}

pub(super) fn choose(field: &Field, role: Role, facts: &Facts, sample: &ArrayRef) -> Option<Coder> {
    match role {
        Role::Untouched => None,
        _ if value_type(field.data_type()).is_string() => {
            few_strings(field, role, facts, sample).or_else(|| many_strings(field, role, sample))
        }
        _ => {
            let range = facts.range().or_else(|| (role == Role::GroupKey).then(|| likely_range(sample))?)?;
            let is_in_order = !field.data_type().is_unsigned_integer() || *range.start() >= 0;
            Offsets::new(field.data_type(), range).filter(|_| is_in_order).map(Coder::Offsets)
        }
    }
}

fn few_strings(field: &Field, role: Role, facts: &Facts, sample: &ArrayRef) -> Option<Coder> {
    // Other dictionaries could not hold all codes, or must keep their own.
    let is_plain = match field.data_type() {
        DataType::Dictionary(codes, values) => {
            **codes == DataType::Int32 && values.is_string() && !has_categories(field)
        }
        _ => true,
    };
    is_plain.then_some(())?;
    let from_sample = || {
        let seen = (!role.is_ordered()).then(|| count_strings(sample))??;
        Some(Vocabulary::new(if 2 * seen <= u8::MAX.into() { u8::MAX.into() } else { MAX_STRINGS }))
    };
    facts.strings().and_then(Vocabulary::of_all).or_else(from_sample).map(Coder::Vocabulary)
}

fn many_strings(field: &Field, role: Role, sample: &ArrayRef) -> Option<Coder> {
    let sample = field.data_type().is_string().then(|| cast(sample, &DataType::Utf8View))?.ok()?;
    let sample: Vec<_> = sample.as_string_view().iter().flatten().collect();
    let longest = sample.iter().map(|string| string.len()).max().filter(|_| sample.len() >= MIN_SAMPLE_STRINGS)?;
    // Where many strings have the greatest length, it is likely a limit of their format.
    let has_limit = sample.iter().filter(|string| string.len() == longest).count() >= sample.len() / 8;
    let padded = || (has_limit || role == Role::GroupKey).then(|| Padded::new(&sample, role.is_null_greatest()))?;
    Numbered::new(&sample, role.is_ordered()).map(Coder::Numbered).or_else(|| padded().map(Coder::Padded))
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
