//! The types that columns have inside a query, and the way back to those that the files declare.
//!
//! Inside, strings are views and a dictionary is its values: DataFusion's operators merge dictionaries in any order,
//! and run out of codes. A label on the field, which DataFusion carries along, says what it was.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pagestore_files::OpenInput;
use pagestore_files::internal::{JobInput, conform};
use pagestore_rows::convert::batch_of;
use pagestore_rows::types::{StandIn, any_field, has_categories, map_fields, value_type};
use pagestore_rows::{Batches, BufferManager, Result};

/// Its value is a place in [`Columns`]. No file keeps a key that starts like this.
const LABEL: &str = "pagestore.column";

/// The columns of all tables.
#[derive(Debug, Default)]
pub struct Columns(Vec<Column>);

#[derive(Debug)]
struct Column {
    declared: FieldRef,
    inside: DataType,
    /// No rows, but all categories, if it has ordered dictionaries.
    specimen: Option<ArrayRef>,
}

impl Columns {
    /// Adds those of `input`, and gives its schema inside a query.
    pub fn add(&mut self, input: &OpenInput, pages: &BufferManager) -> Result<SchemaRef> {
        let mut fields = Vec::new();
        for declared in input.schema().fields() {
            let mut field = map_fields(declared, &mut |field| match field.data_type() {
                DataType::Dictionary(_, values) => {
                    Field::new(field.name(), (**values).clone(), true).with_metadata(field.metadata().clone())
                }
                _ => field,
            });
            if field.data_type() != declared.data_type() {
                field.metadata_mut().insert(LABEL.into(), self.0.len().to_string());
            }
            field.set_data_type(as_view(field.data_type()));
            let specimen =
                any_field(declared, &has_categories).then(|| input.specimen(declared.name(), pages)).transpose()?;
            self.0.push(Column { declared: declared.clone(), inside: field.data_type().clone(), specimen });
            fields.push(field);
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// The values that `field` can have, in their declared order, if it has one.
    pub fn categories(&self, field: &Field) -> Result<Option<ArrayRef>> {
        let column = self.labelled(field).filter(|column| has_categories(&column.declared));
        let specimen = column.and_then(|column| column.specimen.as_ref());
        specimen.map(|specimen| conform(specimen.as_any_dictionary().values(), field)).transpose()
    }

    /// A query's result, and the schema to write it with.
    pub fn restore(&self, result: Batches) -> Result<(Batches, SchemaRef)> {
        let (mut declared, mut given, mut orders) = (Vec::new(), Vec::new(), Vec::new());
        for field in result.schema().fields() {
            let (restored, specimen) = match self.labelled(field) {
                Some(Column { declared, specimen, .. }) => {
                    ((**declared).clone().with_name(field.name()).with_nullable(true), specimen.as_ref())
                }
                None => ((**field).clone().with_data_type(self.without_view(field)), None),
            };
            // A writer converts any other type itself, but cannot know the order of categories.
            let order = specimen.and_then(|specimen| Some((StandIn::of(&restored)?, specimen)));
            orders.push(order.map(|(order, specimen)| order.declare(specimen).map(|()| order)).transpose()?);
            given.push(if specimen.is_some() { restored.clone() } else { (**field).clone() });
            declared.push(restored);
        }
        let given = Arc::new(Schema::new(given));
        let batches = result.map_batches(given.clone(), move |batch| {
            let columns = batch.columns().iter().zip(given.fields()).zip(&orders);
            let columns = columns.map(|((array, field), order)| match order {
                Some(order) => order.recode(&conform(array, field)?),
                None => Ok(array.clone()),
            });
            batch_of(&given, columns.collect::<Result<_>>()?, batch.num_rows())
        });
        Ok((batches, Arc::new(Schema::new(declared))))
    }

    /// A cast keeps the label, so the type must agree too.
    fn labelled(&self, field: &Field) -> Option<&Column> {
        let column = self.0.get(field.metadata().get(LABEL)?.parse::<usize>().ok()?)?;
        (column.inside == *field.data_type()).then_some(column)
    }

    /// Strings get the type of a table's column of that name. A label would cost each batch of Parquet a cast.
    fn without_view(&self, field: &Field) -> DataType {
        let usual = match field.data_type() {
            DataType::Utf8View => DataType::Utf8,
            DataType::BinaryView => DataType::Binary,
            other => return other.clone(),
        };
        let is_namesake =
            |column: &&Column| column.declared.name() == field.name() && column.inside == *field.data_type();
        self.0.iter().find(is_namesake).map_or(usual, |column| value_type(column.declared.data_type()).clone())
    }
}

fn as_view(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        other => other.clone(),
    }
}
