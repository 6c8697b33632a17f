//! A sort bound to a schema: which fields a row has, and how rows are ordered.
//!
//! A row holds the selected columns, then the keys that are not among them, then for a stable sort
//! its number in the input.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::row::Layout;
use pagestore_rows::types::{canonical_floats, expect_order, find_column, find_columns, has_floats, value_type};
use pagestore_rows::victim::{MostSpilled, VictimPolicy};
use pagestore_rows::{Error, Result, Turn};

use crate::key::{Order, SortKey};
use crate::sort::{Sort, SortStrategy};

pub(crate) struct Plan {
    pub(crate) layout: Arc<Layout>,
    pub(crate) order: Order,
    pub(crate) output: SchemaRef,
    pub(crate) limit: Option<usize>,
    pub(crate) strategy: SortStrategy,
    pub(crate) has_merge_path: bool,
    pub(crate) max_buckets: usize,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    origins: Vec<Origin>,
}

/// Where a field of the row comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Column(usize),
    /// An encoded key with floats in it. The column itself must come out bit for bit.
    Canonical(usize),
    RowNumber,
}

impl Plan {
    pub(crate) fn new(sort: &Sort, input: &Schema) -> Result<Self> {
        if sort.keys.is_empty() {
            return Err(Error::Invalid("a sort needs at least one key".into()));
        }
        let selected = find_columns(input, sort.selection.as_deref())?;
        let mut origins: Vec<Origin> = selected.iter().copied().map(Origin::Column).collect();
        let mut field_of = |origin: Origin| {
            origins.iter().position(|&other| other == origin).unwrap_or_else(|| {
                origins.push(origin);
                origins.len() - 1
            })
        };
        let mut keys = Vec::new();
        for key in &sort.keys {
            let column = find_column(input, &key.column)?;
            expect_order(input.field(column))?;
            let origin = match value_type(input.field(column).data_type()) {
                DataType::Float32 | DataType::Float64 => Origin::Column(column),
                other if has_floats(other) => Origin::Canonical(column),
                _ => Origin::Column(column),
            };
            keys.push((field_of(origin), key.clone()));
        }
        if sort.is_stable {
            keys.push((field_of(Origin::RowNumber), SortKey::ascending("row number")));
        }
        let fields = origins.iter().map(|origin| match *origin {
            Origin::Column(column) | Origin::Canonical(column) => input.fields()[column].clone(),
            Origin::RowNumber => Arc::new(Field::new("row number", DataType::UInt64, false)),
        });
        let layout = Layout::new(fields.collect(), 0)?;
        Ok(Self {
            order: Order::new(keys.iter().map(|(field, key)| (layout.columns()[*field], key))),
            layout,
            output: Arc::new(input.project(&selected)?),
            limit: sort.limit,
            strategy: sort.strategy,
            has_merge_path: sort.has_merge_path,
            max_buckets: sort.max_buckets,
            victims: sort.victims.clone(),
            origins,
        })
    }

    /// A sort of rows that are on pages already, and stay there.
    pub(crate) fn of_rows(layout: &Arc<Layout>, order: Order) -> Self {
        Self {
            layout: layout.clone(),
            order,
            output: Arc::new(Schema::empty()),
            limit: None,
            strategy: SortStrategy::KWay,
            has_merge_path: true,
            max_buckets: 1,
            victims: Arc::new(MostSpilled),
            origins: Vec::new(),
        }
    }

    /// One array for each field of the row.
    pub(crate) fn fields_of(
        &self,
        batch: &RecordBatch,
        numbers: &mut RowNumbers,
        turn: &Turn<'_>,
    ) -> Result<Vec<ArrayRef>> {
        let field = |origin: &Origin| match *origin {
            Origin::Column(column) => Ok(batch.column(column).clone()),
            Origin::Canonical(column) => canonical_floats(batch.column(column)),
            Origin::RowNumber => numbers.advance(turn, batch.num_rows()),
        };
        self.origins.iter().map(field).collect()
    }
}

/// Numbers a writer's rows so that they rise through the whole input: the part, then the row in it.
#[derive(Default)]
pub(crate) struct RowNumbers {
    part: u64,
    row: u64,
}

impl RowNumbers {
    fn advance(&mut self, turn: &Turn<'_>, rows: usize) -> Result<ArrayRef> {
        if let Some(part) = turn.part().filter(|&part| part != self.part) {
            *self = Self { part, row: 0 };
        }
        let first = (self.part << 32) + self.row;
        self.row += rows as u64;
        if turn.part().is_some() && (self.part | self.row) >> 32 != 0 {
            return Err(Error::Invalid(
                "a stable sort takes up to 2^32 parts of up to 2^32 rows: split the input".into(),
            ));
        }
        Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)))
    }
}
