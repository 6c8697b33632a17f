//! What a user says about one key.

use pagestore_rows::Role;
use pagestore_rows::arrow::compute::SortOptions;

/// A column to sort by, with its direction and its place for NULLs.
///
/// Any type can be a key. Strings are in byte order; -0.0 equals 0.0, and NaN is greater than
/// infinity. An ordered dictionary is in the order of its values. Nested values are compared element by element,
/// with NULL as the greatest element.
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

    /// What its column's codes must keep, if rows are [narrow](pagestore_rows::Packing).
    pub fn role(&self) -> Role {
        Role::SortKey { is_null_least: self.has_nulls_first != self.is_descending }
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
