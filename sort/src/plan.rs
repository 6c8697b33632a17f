//! A sort bound to a schema: which fields a row has, and how rows are ordered.
//!
//! A row holds the selected columns, then the keys that are not among them, then for a stable sort
//! its number in the input.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::convert::batch_of;
use pagestore_rows::row::{Column, Layout, Rows};
use pagestore_rows::types::{canonical_floats, expect_order, find_column, find_columns, has_floats, value_type};
use pagestore_rows::victim::{MostSpilled, VictimPolicy};
use pagestore_rows::{Batches, Error, Facts, Outlet, Packing, Result, Role, Turn};
use parking_lot::Mutex;

use crate::key::{Order, SortKey};
use crate::sort::{Sort, SortStrategy, Technique};

pub(crate) struct Plan {
    pub(crate) layout: Arc<Layout>,
    pub(crate) order: Order,
    pub(crate) output: SchemaRef,
    pub(crate) limit: Option<usize>,
    pub(crate) strategy: SortStrategy,
    switched_off: Vec<Technique>,
    pub(crate) max_buckets: usize,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    origins: Vec<Origin>,
    /// Each with its field.
    pub(crate) keys: Vec<(usize, SortKey)>,
    /// If `layout` is narrow.
    pub(crate) packing: Option<Packing>,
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
            switched_off: sort.switched_off.clone(),
            max_buckets: sort.max_buckets,
            victims: sort.victims.clone(),
            origins,
            keys,
            packing: None,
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
            switched_off: Vec::new(),
            max_buckets: 1,
            victims: Arc::new(MostSpilled),
            origins: Vec::new(),
            keys: Vec::new(),
            packing: None,
        }
    }

    pub(crate) fn uses(&self, technique: Technique) -> bool {
        !self.switched_off.contains(&technique)
    }

    /// The input column that a `field` has as it is.
    pub(crate) fn column_of(&self, field: usize) -> Option<usize> {
        if let Origin::Column(column) = self.origins[field] { Some(column) } else { None }
    }

    /// What `input` knows about each field.
    pub(crate) fn facts_of(&self, input: &Batches) -> Vec<Facts> {
        let facts = |field: usize| self.column_of(field).map(|column| input.facts(column)).unwrap_or_default();
        (0..self.origins.len()).map(facts).collect()
    }

    /// The same sort of narrow rows, if the `facts` and a `sample` of the fields allow those.
    pub(crate) fn narrow(&self, facts: &[Facts], sample: &[ArrayRef]) -> Option<Self> {
        let role =
            |field: usize| self.keys.iter().find(|(own, _)| *own == field).map_or(Role::Carried, |(_, key)| key.role());
        let roles: Vec<_> = (0..self.origins.len()).map(role).collect();
        let packing = Packing::new(&self.layout, &roles, facts, sample)?;
        let layout = packing.layout().clone();
        Some(Self {
            order: Order::new(self.keys.iter().map(|(field, key)| (layout.columns()[*field], key))),
            layout,
            output: self.output.clone(),
            switched_off: self.switched_off.clone(),
            victims: self.victims.clone(),
            origins: self.origins.clone(),
            keys: self.keys.clone(),
            packing: Some(packing),
            ..*self
        })
    }

    /// Each key that has a known range, by the `facts` of the fields, as it is stored.
    pub(crate) fn key_ranges(&self, facts: &[Facts]) -> Vec<(Column, RangeInclusive<i64>)> {
        let range = |field: usize| match &self.packing {
            Some(packing) if packing.narrowing().is_narrow(field) => packing.narrowing().range_of_codes(field),
            _ => facts.get(field)?.range(),
        };
        let keys = self.keys.iter().filter(|_| self.uses(Technique::KnownRanges));
        keys.filter_map(|&(field, _)| Some((self.layout.columns()[field], range(field)?))).collect()
    }

    /// Passes sorted `rows` on as batches.
    pub(crate) fn write(&self, outlet: &mut Outlet<'_>, rows: Rows<'_>) -> Result<()> {
        let Some(packing) = &self.packing else {
            return rows.for_each_batch(|rows| outlet.write(rows.to_batch(&self.output)?));
        };
        packing.for_each_batch(rows, |rows| {
            let columns = (0..self.output.fields().len()).map(|field| packing.column(rows, field));
            outlet.write(batch_of(&self.output, columns.collect::<Result<_>>()?, rows.len())?)
        })
    }

    /// One array for each field of the wide row.
    pub(crate) fn fields_of(
        &self,
        batch: &RecordBatch,
        numbers: &RowNumbers,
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

/// Numbers rows so that they rise through the whole input: the part, then the row in it.
#[derive(Default)]
pub(crate) struct RowNumbers {
    /// How many rows each open part has had. All writers share it, because one may take a part over from another.
    counts: Mutex<BTreeMap<Option<u64>, u64>>,
}

impl RowNumbers {
    pub(crate) fn end_part(&self, turn: &Turn<'_>) {
        self.counts.lock().remove(&turn.part());
    }

    fn advance(&self, turn: &Turn<'_>, rows: usize) -> Result<ArrayRef> {
        let (part, rows) = (turn.part().unwrap_or(0), rows as u64);
        let end = *self.counts.lock().entry(turn.part()).and_modify(|count| *count += rows).or_insert(rows);
        if turn.part().is_some() && (part | end) >> 32 != 0 {
            return Err(Error::Invalid(
                "a stable sort takes up to 2^32 parts of up to 2^32 rows: split the input".into(),
            ));
        }
        let first = (part << 32) + end - rows;
        Ok(Arc::new(UInt64Array::from_iter_values(first..first + rows)))
    }
}
