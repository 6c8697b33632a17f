//! Marks on a field, by which a reader of text tells a job or a writer what the column holds.

use pagestore_rows::arrow::datatypes::Field;

/// A key in a field's metadata. No file keeps it: labelled columns are written only as text, or not at all.
#[derive(Clone, Copy)]
pub struct Label(&'static str);

/// It serves the job, and is not for the user to see.
pub const HIDDEN: Label = Label("pagestore.hidden");

/// Each value is JSON text.
pub(crate) const JSON: Label = Label("pagestore.json");

/// Each value is a whole row of separated text.
pub(crate) const ROW: Label = Label("pagestore.row");

impl Label {
    /// Whether `field` has it.
    pub fn is_on(self, field: &Field) -> bool {
        field.metadata().contains_key(self.0)
    }

    pub(crate) fn put_on(self, mut field: Field) -> Field {
        field.metadata_mut().insert(self.0.into(), String::new());
        field
    }
}
