//! Marks on a field, by which a reader tells a job or a writer what the column holds.

use pagestore_rows::arrow::datatypes::Field;

/// A key in a field's metadata. No file keeps it.
#[derive(Clone, Copy)]
pub struct Label(&'static str);

/// What all of them start with.
pub(crate) const PREFIX: &str = "pagestore.";

/// It serves the job, and is not for the user to see.
pub const HIDDEN: Label = Label("pagestore.hidden");

/// It is text that must not be ordered as such. The value says why.
pub const UNORDERED: Label = Label(pagestore_rows::internal::UNORDERED);

/// Each value is JSON text that a reader has checked.
pub(crate) const JSON: Label = Label("pagestore.json");

/// Each value is a whole row of separated text.
pub(crate) const ROW: Label = Label("pagestore.row");

/// What GeoParquet says of it.
pub(crate) const GEO: Label = Label("pagestore.geo");

/// What pandas says of it.
pub(crate) const PANDAS: Label = Label("pagestore.pandas");

impl Label {
    /// Whether `field` has it.
    pub fn is_on(self, field: &Field) -> bool {
        self.of(field).is_some()
    }

    /// Its value on `field`.
    pub fn of(self, field: &Field) -> Option<&str> {
        field.metadata().get(self.0).map(String::as_str)
    }

    pub(crate) fn key(self) -> &'static str {
        self.0
    }

    pub(crate) fn set(self, field: &mut Field, value: String) {
        field.metadata_mut().insert(self.0.into(), value);
    }

    pub(crate) fn put_on(self, mut field: Field) -> Field {
        self.set(&mut field, String::new());
        field
    }
}
