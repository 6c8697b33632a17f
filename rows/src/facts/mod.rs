//! What a source knows about its columns, and the narrow forms that this allows.

mod narrowing;
mod offsets;
mod vocabulary;

use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
pub use narrowing::{Narrowed, Narrowing};

/// What a [`Source`](crate::Source) knows about one column before it is read.
///
/// A fact that proves false costs time, and never changes an answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Facts {
    range: Option<RangeInclusive<i64>>,
}

impl Facts {
    /// Says that all values lie in `range`. Dates, times and decimals count as the integers that Arrow stores.
    pub fn with_range(self, range: RangeInclusive<i64>) -> Self {
        Self { range: Some(range) }
    }

    /// The range of the values, if that is known.
    pub fn range(&self) -> Option<RangeInclusive<i64>> {
        self.range.clone()
    }

    /// The facts of a column that is all there.
    pub(crate) fn of_whole(column: &ArrayRef) -> Self {
        Self { range: offsets::range_of(column) }
    }
}
