//! What a user says about a sort.

use std::sync::Arc;

use pagestore_rows::arrow::compute::SortOptions;
use pagestore_rows::arrow::datatypes::{Schema, SchemaRef};
use pagestore_rows::victim::{MostSpilled, VictimPolicy};
use pagestore_rows::{Batches, BufferManager, Result};

use crate::job::SortJob;
use crate::plan::Plan;

/// A column to sort by, with its direction and its place for NULLs.
///
/// Any type can be a key. Strings are in byte order; -0.0 equals 0.0, and NaN is greater than
/// infinity. An ordered dictionary is in the order of its values. Nested values are compared element by element, with NULL as the greatest element.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct SortKey {
    pub(crate) column: String,
    pub(crate) is_descending: bool,
    pub(crate) has_nulls_first: bool,
}

impl SortKey {
    /// In the order that Arrow's `options` say.
    pub fn new(column: impl Into<String>, options: SortOptions) -> Self {
        Self { column: column.into(), is_descending: options.descending, has_nulls_first: options.nulls_first }
    }

    /// The least value first, and NULLs last.
    pub fn ascending(column: impl Into<String>) -> Self {
        Self { column: column.into(), is_descending: false, has_nulls_first: false }
    }

    /// The greatest value first, and NULLs last.
    pub fn descending(column: impl Into<String>) -> Self {
        Self { is_descending: true, ..Self::ascending(column) }
    }

    /// Puts NULLs before all values.
    pub fn nulls_first(self) -> Self {
        Self { has_nulls_first: true, ..self }
    }

    /// The column's name.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// The direction and the place of NULLs.
    pub fn options(&self) -> SortOptions {
        SortOptions::new(self.is_descending, self.has_nulls_first)
    }
}

/// The column in ascending order.
impl From<&str> for SortKey {
    fn from(column: &str) -> Self {
        Self::ascending(column)
    }
}

/// The column in ascending order.
impl From<String> for SortKey {
    fn from(column: String) -> Self {
        Self::ascending(column)
    }
}

/// How sorted runs become one. Both forms divide the work among threads by Merge Path. It never changes the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortStrategy {
    /// As many runs at once as the budget allows.
    #[default]
    KWay,
    /// Two runs at a time, round after round.
    Cascade,
}

/// A sort, described once and run on any number of inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sort {
    pub(crate) keys: Vec<SortKey>,
    pub(crate) selection: Option<Vec<String>>,
    pub(crate) limit: Option<usize>,
    pub(crate) is_stable: bool,
    pub(crate) strategy: SortStrategy,
    pub(crate) has_merge_path: bool,
    pub(crate) most_buckets: usize,
    pub(crate) victims: Arc<dyn VictimPolicy>,
}

impl Sort {
    /// Sorts by the first of `keys`, breaks ties by the second, and so on.
    pub fn by(keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self {
            keys,
            selection: None,
            limit: None,
            is_stable: false,
            strategy: SortStrategy::default(),
            has_merge_path: true,
            most_buckets: 1024,
            victims: Arc::new(MostSpilled),
        }
    }

    /// Returns only these columns, in this order. They need not include the keys.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { selection: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Returns only the first `rows`. Each thread then holds at most about twice as many.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Keeps rows with equal keys in the order of the input, if that has one. It costs 8 bytes a row.
    pub fn stable(self) -> Self {
        Self { is_stable: true, ..self }
    }

    /// Chooses how runs are merged.
    pub fn strategy(self, strategy: SortStrategy) -> Self {
        Self { strategy, ..self }
    }

    /// Spreads the input over at most so many ranges of keys, up to 4,096. The default is 1,024.
    ///
    /// With one, this is the classic external sort: all input becomes runs, and those are merged.
    pub fn most_buckets(self, buckets: usize) -> Self {
        Self { most_buckets: buckets.clamp(1, 4096), ..self }
    }

    /// Chooses which ranges of keys are given up when memory is short. The default is [`MostSpilled`].
    pub fn victim_policy(self, policy: Arc<dyn VictimPolicy>) -> Self {
        Self { victims: policy, ..self }
    }

    /// The schema that [`run`](Self::run) gives for an input with this schema.
    ///
    /// # Errors
    /// If a column is unknown, or if a row would be too wide.
    pub fn output_schema(&self, input: &Schema) -> Result<SchemaRef> {
        Ok(Plan::new(self, input)?.output)
    }

    /// The sorted `input`. The work starts when the result is first used.
    ///
    /// # Errors
    /// As for [`output_schema`](Self::output_schema), or if `pages` cannot grant the sort its minimum.
    pub fn run(&self, pages: &BufferManager, input: impl Into<Batches>) -> Result<Batches> {
        let input = input.into();
        Ok(Batches::new(SortJob::new(pages, Plan::new(self, &input.schema())?, input)?))
    }
}

/// Leaves each merge to one thread, to measure what Merge Path gains.
pub fn without_merge_path(sort: Sort) -> Sort {
    Sort { has_merge_path: false, ..sort }
}
