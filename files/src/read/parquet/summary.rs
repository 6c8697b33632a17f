//! What is kept of the footers until the rows are read. Files with the same columns have one summary together, so
//! that many files take little more memory than one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use pagestore_rows::arrow::datatypes::{Fields, Schema};
use pagestore_rows::types::value_type;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

use super::headers::Chunk;
use super::pages::{decoded_bytes, has_small_dictionary};
use super::{is_utf8, null_count};
use crate::read::{ColumnFacts, Location, union_of};

pub(super) struct Summary {
    pub(super) fields: Fields,
    pub(super) facts: Vec<ColumnFacts>,
    pub(super) leaves: Vec<Leaf>,
    /// Of the largest slice of a footer.
    pub(super) footer_bytes: usize,
}

/// A column as Parquet stores it. A nested column has several.
pub(super) struct Leaf {
    pub(super) column: usize,
    pub(super) bytes_per_row: usize,
    pub(super) largest_chunk: (Chunk, Arc<Location>),
}

/// Those of one table, by their fields and their number of leaves.
#[derive(Default)]
pub(crate) struct Summaries(HashMap<(Fields, usize), Arc<Mutex<Summary>>>);

impl Summary {
    /// Of one slice of a footer.
    pub(super) fn of(slice: &ArrowReaderMetadata, schema: &Schema, location: &Arc<Location>) -> Self {
        let (metadata, descriptor) = (slice.metadata(), slice.parquet_schema());
        let chunks = |leaf: usize| metadata.row_groups().iter().map(move |group| group.column(leaf));
        let leaf = |leaf: usize| Leaf {
            column: descriptor.get_column_root_idx(leaf),
            bytes_per_row: metadata
                .row_groups()
                .iter()
                .map(|group| decoded_bytes(group.column(leaf)) / group.num_rows().max(1) as usize)
                .max()
                .unwrap_or(0),
            largest_chunk: (
                chunks(leaf).map(Chunk::of).max_by_key(|chunk| chunk.bytes).unwrap_or_default(),
                location.clone(),
            ),
        };
        let mut facts = vec![ColumnFacts::default(); schema.fields().len()];
        let is_flat = |&leaf: &usize| {
            descriptor.get_column_root(leaf).is_primitive() && descriptor.column(leaf).max_rep_level() == 0
        };
        for leaf in (0..descriptor.num_columns()).filter(is_flat) {
            let (column, physical) = (descriptor.get_column_root_idx(leaf), descriptor.column(leaf).physical_type());
            facts[column] = ColumnFacts {
                has_no_nulls: chunks(leaf).all(|chunk| null_count(chunk) == Some(0)),
                has_only_nulls: chunks(leaf).all(|chunk| null_count(chunk) == Some(chunk.num_values() as u64)),
                has_small_dictionaries: value_type(schema.field(column).data_type()).is_string()
                    && is_utf8(&descriptor.column(leaf))
                    && chunks(leaf).all(has_small_dictionary),
                has_short_decimals: matches!(physical, Type::INT32 | Type::INT64),
                range: range_of(chunks(leaf)),
            };
        }
        let leaves = (0..descriptor.num_columns()).map(leaf).collect();
        Self { fields: schema.fields().clone(), facts, leaves, footer_bytes: metadata.memory_size() }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.footer_bytes = self.footer_bytes.max(other.footer_bytes);
        for (own, other) in self.facts.iter_mut().zip(other.facts) {
            let with_values = [*own, other].into_iter().filter(|facts| !facts.has_only_nulls);
            *own = ColumnFacts {
                has_no_nulls: own.has_no_nulls && other.has_no_nulls,
                has_only_nulls: own.has_only_nulls && other.has_only_nulls,
                has_small_dictionaries: own.has_small_dictionaries && other.has_small_dictionaries,
                has_short_decimals: own.has_short_decimals && other.has_short_decimals,
                range: union_of(with_values.map(|facts| facts.range)),
            };
        }
        for (own, other) in self.leaves.iter_mut().zip(other.leaves) {
            own.bytes_per_row = own.bytes_per_row.max(other.bytes_per_row);
            if other.largest_chunk.0.bytes > own.largest_chunk.0.bytes {
                own.largest_chunk = other.largest_chunk;
            }
        }
    }

    /// `columns` ascend.
    pub(super) fn leaves_of<'a>(&'a self, columns: &'a [usize]) -> impl Iterator<Item = (usize, &'a Leaf)> {
        self.leaves.iter().enumerate().filter(|(_, leaf)| columns.binary_search(&leaf.column).is_ok())
    }
}

impl Summaries {
    /// The summary that now includes `own`, and whether it is new.
    pub(super) fn add(&mut self, own: Summary) -> (Arc<Mutex<Summary>>, bool) {
        match self.0.entry((own.fields.clone(), own.leaves.len())) {
            Entry::Occupied(known) => {
                known.get().lock().add(own);
                (known.get().clone(), false)
            }
            Entry::Vacant(place) => (place.insert(Arc::new(Mutex::new(own))).clone(), true),
        }
    }
}

/// What the statistics of `chunks` say of their values.
pub(super) fn range_of<'a>(chunks: impl Iterator<Item = &'a ColumnChunkMetaData>) -> Option<(i64, i64)> {
    let with_values = chunks.filter(|chunk| null_count(chunk) != Some(chunk.num_values() as u64));
    let ranges = with_values.map(|chunk| match chunk.statistics()? {
        Statistics::Int32(known) => Some((i64::from(*known.min_opt()?), i64::from(*known.max_opt()?))),
        Statistics::Int64(known) => Some((*known.min_opt()?, *known.max_opt()?)),
        _ => None,
    });
    union_of(ranges)
}
