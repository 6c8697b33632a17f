//! One file of a table, and where it has each of the table's columns.

use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, Int64Array, NullArray, RecordBatch, StringViewArray, UInt32Array};
use pagestore_rows::arrow::compute::take;
use pagestore_rows::arrow::datatypes::Field;
use pagestore_rows::types::value_type;

use super::origins::{Origin, Origins};
use super::partitions::PathValues;
use super::text::TextRequest;
use super::{ColumnFacts, FewStrings, Location, Request, TableFile, failure};
use crate::types::conform;
use crate::types::matching::{borrowed, places};
use crate::types::pandas::RangeIndex;

#[derive(Clone)]
pub(super) struct Member {
    pub(super) file: Arc<dyn TableFile>,
    pub(super) location: Location,
    pub(super) origins: Origins,
}

/// Makes the requested columns of a table from the batches of one file.
pub(super) struct Assembler {
    pub(super) location: Location,
    sources: Vec<Source>,
}

enum Source {
    /// The batch's column at this place.
    Read(usize),
    Nulls,
    /// An array of one value.
    Repeated(ArrayRef),
    Index(RangeIndex),
}

impl Member {
    /// What the file itself stores of a column counts for more than its path.
    pub(super) fn add_path_values(&mut self, names: &[String], values: PathValues) {
        for (name, value) in values.into_iter().rev() {
            if let [Some(column)] = places(&[&name], &borrowed(names))[..]
                && matches!(self.origins[column], Origin::Absent)
            {
                self.origins.set(column, Origin::Path(value));
            }
        }
    }

    /// What is known about a column of the table in this file.
    pub(super) fn facts(&self, column: usize) -> ColumnFacts {
        self.origins[column].place().map_or_else(ColumnFacts::default, |place| self.file.facts(place))
    }

    /// Like [`TableFile::add_strings`], for columns of the table.
    pub(super) fn add_strings(&self, columns: Vec<(usize, FewStrings)>) -> Vec<(usize, FewStrings)> {
        let own = columns.into_iter().filter_map(|(column, few)| Some((self.origins[column].place()?, few)));
        self.file
            .add_strings(own.collect())
            .into_iter()
            .filter_map(|(place, few)| Some((self.origins.column_at(place)?, few)))
            .collect()
    }

    /// What to ask of the file for `wanted`, whose positions are the table's, and what to do with its batches.
    pub(super) fn plan(&self, wanted: &Request) -> Result<(Request, Assembler)> {
        let origin = |at: usize| &self.origins[wanted.positions[at]];
        let mut read: Vec<(usize, usize)> =
            (0..wanted.positions.len()).filter_map(|at| Some((origin(at).place()?, at))).collect();
        read.sort_unstable();
        let (positions, read): (Vec<usize>, Vec<usize>) = read.into_iter().unzip();

        let mut sources = Vec::new();
        for (at, field) in wanted.schema.fields().iter().enumerate() {
            sources.push(match origin(at) {
                Origin::Stored(_) | Origin::Absent | Origin::Path(None) => Source::Nulls,
                Origin::Path(Some(value)) if value.is_empty() && !value_type(field.data_type()).is_string() => {
                    Source::Nulls
                }
                Origin::Path(Some(value)) => Source::Repeated(one_value(value, field)?),
                Origin::Index(index) => Source::Index(*index),
            });
        }
        read.iter().enumerate().for_each(|(place, &at)| sources[at] = Source::Read(place));
        let counts_rows = sources.iter().any(|source| matches!(source, Source::Index(_)));
        let sifters = wanted
            .sifters
            .iter()
            .filter_map(|(field, sifter)| Some((read.iter().position(|at| at == field)?, sifter.clone())));
        let request = Request {
            positions,
            schema: Arc::new(wanted.schema.project(&read)?),
            sifters: sifters.filter(|_| !counts_rows).collect(),
            text: TextRequest {
                forms: read.iter().map(|&at| wanted.text.forms[at].clone()).collect(),
                ..wanted.text.clone()
            },
            worker_bytes: wanted.worker_bytes,
            gate: wanted.gate.clone(),
            decodes_flat_columns: wanted.decodes_flat_columns,
        };
        Ok((request, Assembler { location: self.location.clone(), sources }))
    }
}

/// A string stays a view, so that repeating it does not copy it.
fn one_value(text: &str, field: &Field) -> Result<ArrayRef> {
    let view: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let data_type = value_type(field.data_type());
    if data_type.is_string() { Ok(view) } else { conform(&view, &Field::new(field.name(), data_type.clone(), true)) }
}

impl Assembler {
    /// The columns for `batch`, which starts at `first_row` of the file. They need not have their types yet.
    pub(super) fn columns(&self, batch: &RecordBatch, first_row: u64) -> Result<Vec<ArrayRef>> {
        let rows = batch.num_rows();
        let column = |source: &Source| -> Result<ArrayRef> {
            Ok(match source {
                Source::Read(place) => batch.column(*place).clone(),
                Source::Nulls => Arc::new(NullArray::new(rows)),
                Source::Repeated(value) => take(value, &UInt32Array::from_value(0, rows), None)?,
                Source::Index(index) if first_row + rows as u64 > index.len => {
                    return Err(failure(
                        self.location.name(),
                        "it has more rows than its index from pandas: reset the index",
                    ));
                }
                Source::Index(RangeIndex { start, step, .. }) => {
                    let label = |row: u64| start.wrapping_add(step.wrapping_mul(row as i64));
                    Arc::new(Int64Array::from_iter_values((first_row..).take(rows).map(label)))
                }
            })
        };
        self.sources.iter().map(column).collect()
    }
}
