//! Copies each row once for the plain functions, and once for each column of a holistic one.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, UInt16Array, new_null_array};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::types::find_column;
use pagestore_rows::{Batches, Result};

use super::TAG;

/// The columns of the expanded rows: where each comes from, and the one tag that has it, if not all do.
#[derive(Default)]
pub(super) struct Expansion {
    columns: Vec<(usize, Option<u16>)>,
    last_tag: u16,
}

impl Expansion {
    pub(super) fn add(&mut self, schema: &Schema, column: &str, tag: Option<u16>) -> Result<String> {
        let entry = (find_column(schema, column)?, tag);
        if !self.columns.contains(&entry) {
            self.columns.push(entry);
        }
        Ok(Self::name(schema, entry))
    }

    pub(super) fn add_values(&mut self, schema: &Schema, column: &str) -> Result<(u16, String)> {
        let position = find_column(schema, column)?;
        let known = self.columns.iter().find_map(|&(other, tag)| tag.filter(|&tag| tag > 0 && other == position));
        let tag = known.unwrap_or(self.last_tag + 1);
        self.last_tag = self.last_tag.max(tag);
        Ok((tag, self.add(schema, column, Some(tag))?))
    }

    fn name(schema: &Schema, (column, tag): (usize, Option<u16>)) -> String {
        format!("{} ({tag:?})", schema.field(column).name())
    }

    pub(super) fn apply(self, input: Batches, first_tag: u16) -> Batches {
        let schema = input.schema();
        let fields = self.columns.iter().map(|&(column, tag)| {
            let field = schema.field(column);
            field
                .clone()
                .with_name(Self::name(&schema, (column, tag)))
                .with_nullable(field.is_nullable() || tag.is_some())
        });
        let expanded =
            Arc::new(Schema::new(fields.chain([Field::new(TAG, DataType::UInt16, false)]).collect::<Vec<_>>()));
        input.relay(expanded.clone(), move |batch, _, outlet| {
            let len = batch.num_rows();
            (first_tag..=self.last_tag).try_for_each(|copy| {
                let columns = self.columns.iter().map(|&(column, tag)| match tag {
                    Some(tag) if tag != copy => new_null_array(batch.column(column).data_type(), len),
                    _ => batch.column(column).clone(),
                });
                let tags: ArrayRef = Arc::new(UInt16Array::from_value(copy, len));
                outlet.write(batch_of(&expanded, columns.chain([tags]).collect(), len)?)
            })
        })
    }
}
