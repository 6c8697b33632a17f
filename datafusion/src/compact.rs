//! Between our scans and operators, columns keep the compact types that the readers give them.
//!
//! Those are decimals of 64 bits, dictionaries for the keys of a grouping, and fields without NULLs. A column gets the
//! type that the plan declares only where DataFusion sees it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use pagestore_rows::convert::batch_of;
use pagestore_rows::{Batches, Result};

use crate::operators::conform;

/// Gives expressions the columns that they read in the types that they were planned for.
pub(crate) struct Widening(Option<SchemaRef>);

/// The `declared` field, as compact as the `given` one.
pub fn compact_field(given: &Field, declared: &Field) -> Field {
    let is_compact = match (given.data_type(), declared.data_type()) {
        (DataType::Decimal64(_, given), DataType::Decimal128(_, scale)) => given == scale,
        (DataType::Dictionary(_, values), DataType::Utf8View) => **values == DataType::Utf8,
        (given, declared) => given == declared,
    };
    if !is_compact {
        return declared.clone();
    }
    let is_nullable = declared.is_nullable() && given.is_nullable();
    declared.clone().with_data_type(given.data_type().clone()).with_nullable(is_nullable)
}

/// The `declared` fields. Each with an origin is as compact as the `given` field at that place.
pub(crate) fn compact_schema(given: &Schema, declared: &Schema, origins: &[Option<usize>]) -> SchemaRef {
    let fields = declared.fields().iter().zip(origins).map(|(field, origin)| match origin {
        Some(origin) => Arc::new(compact_field(given.field(*origin), field)),
        None => field.clone(),
    });
    Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), declared.metadata().clone()))
}

/// The same rows with `schema`.
pub fn conformed(rows: Batches, schema: SchemaRef) -> Batches {
    if rows.schema() == schema {
        return rows;
    }
    let origins = (0..schema.fields().len()).map(Some).collect();
    rows.map_columns(schema.clone(), origins, move |batch| conform_batch(&batch, &schema))
}

pub(crate) fn conform_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    conform_columns(batch.columns().to_vec(), schema, batch.num_rows())
}

/// A batch of `columns`, each cast to its type in `schema`.
pub(crate) fn conform_columns(columns: Vec<ArrayRef>, schema: &SchemaRef, rows: usize) -> Result<RecordBatch> {
    let columns = columns.into_iter().zip(schema.fields()).map(|(array, field)| conform(array, field.data_type()));
    batch_of(schema, columns.collect::<Result<_>>()?, rows)
}

impl Widening {
    pub(crate) fn new<'a>(
        given: &Schema,
        declared: &Schema,
        expressions: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>,
    ) -> Self {
        let mut fields = given.fields().to_vec();
        for at in expressions.into_iter().flat_map(collect_columns).map(|column| column.index()) {
            fields[at] = Arc::new(given.field(at).clone().with_data_type(declared.field(at).data_type().clone()));
        }
        Self((fields[..] != given.fields()[..]).then(|| Arc::new(Schema::new(fields))))
    }

    pub(crate) fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.0.as_ref().map_or_else(|| Ok(batch.clone()), |schema| conform_batch(batch, schema))
    }
}
