//! What must be the same in every run of a job, and a digest of just that.

use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Float64Type};
use pagestore_rows::arrow::row::{RowConverter, SortField};
use pagestore_rows::types::canonical_floats;
use pagestore_rows::{Batches, Driver, Error, Result};
use twox_hash::XxHash3_64;

/// Rounded columns may differ by this share of their magnitude.
const TOLERANCE: f64 = 1e-6;

/// A job's rows, and how far they are promised. By default: the same rows, in any order.
///
/// Columns are given by their positions.
#[derive(Debug)]
#[must_use]
pub struct Answer {
    pub(super) batches: Batches,
    ordered: Vec<usize>,
    rounded: Vec<usize>,
    arbitrary: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Digest {
    pub(super) rows: u64,
    in_any_order: u64,
    in_order: u64,
    /// For each rounded column, a sum with a weight that depends on the rest of the row, and its likely magnitude.
    sums: Vec<(f64, f64)>,
}

impl From<Batches> for Answer {
    fn from(batches: Batches) -> Self {
        Self { batches, ordered: Vec::new(), rounded: Vec::new(), arbitrary: Vec::new() }
    }
}

impl Answer {
    /// These columns always come in the same order, as the keys of a sort do.
    pub fn ordered(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { ordered: columns.into_iter().collect(), ..self }
    }

    /// These columns are numbers whose rounding may differ, as a sum of floats is.
    pub fn rounded(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { rounded: columns.into_iter().collect(), ..self }
    }

    /// Nothing is promised of these columns, as of `any_value`.
    pub fn arbitrary(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { arbitrary: columns.into_iter().collect(), ..self }
    }

    pub(super) fn digest(self, driver: Driver) -> Result<Digest> {
        let Self { batches, ordered, mut rounded, arbitrary } = self;
        let width = batches.schema().fields().len();
        if let Some(column) = ordered.iter().chain(&rounded).chain(&arbitrary).find(|&&column| column >= width) {
            return Err(Error::Invalid(format!("an answer of {width} columns has no column {column}")));
        }
        rounded.retain(|column| !arbitrary.contains(column));
        let exact: Vec<_> = (0..width).filter(|at| !rounded.contains(at) && !arbitrary.contains(at)).collect();
        let mut digest = Digest { sums: vec![(0.0, 0.0); rounded.len()], ..Digest::default() };
        for batch in batches.driven_by(driver) {
            let batch = batch?;
            let hashes = hashes_of(&batch, &exact)?;
            digest.rows += batch.num_rows() as u64;
            digest.in_any_order = hashes.iter().fold(digest.in_any_order, |sum, &hash| sum.wrapping_add(hash));
            for hash in hashes_of(&batch, &ordered)? {
                digest.in_order = digest.in_order.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(hash);
            }
            for (&column, (sum, magnitude)) in rounded.iter().zip(&mut digest.sums) {
                let values = cast(batch.column(column), &DataType::Float64)?;
                for (value, &hash) in values.as_primitive::<Float64Type>().iter().zip(&hashes) {
                    // The inverse hyperbolic sine keeps the sums finite, and one huge value from hiding all others.
                    let value =
                        value.filter(|value| !value.is_nan()).map_or(0.5, |value| value.asinh().clamp(-1e3, 1e3));
                    *sum += value * (hash as i64 as f64 / i64::MAX as f64);
                    *magnitude = magnitude.hypot(value);
                }
            }
        }
        Ok(digest)
    }
}

impl Digest {
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let is_close = |(a, b): (&(f64, f64), &(f64, f64))| (a.0 - b.0).abs() <= TOLERANCE * a.1.max(b.1).max(1.0);
        (self.rows, self.in_any_order, self.in_order) == (other.rows, other.in_any_order, other.in_order)
            && self.sums.iter().zip(&other.sums).all(is_close)
    }
}

fn hashes_of(batch: &RecordBatch, columns: &[usize]) -> Result<Vec<u64>> {
    if columns.is_empty() {
        return Ok(vec![1 << 62; batch.num_rows()]);
    }
    let arrays = columns.iter().map(|&column| canonical_floats(batch.column(column)));
    let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
    Ok(rows.iter().map(|row| XxHash3_64::oneshot(row.as_ref())).collect())
}
