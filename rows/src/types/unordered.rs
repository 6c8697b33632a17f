//! Columns that must not be ordered, such as text that is nearly all numbers.

use arrow::datatypes::Field;

use crate::{Error, Result};

/// The key in a field's metadata. Its value says why the column has no order, and what gives it one.
pub const UNORDERED: &str = "pagestore.unordered";

/// Refuses a column that its source has marked as having no order, such as text that is nearly all numbers.
pub fn expect_order(field: &Field) -> Result<()> {
    field.metadata().get(UNORDERED).map_or(Ok(()), |reason| Err(Error::Invalid(reason.clone())))
}
