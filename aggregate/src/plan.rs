//! A grouping bound to a schema. A group's row has the keys, then one field for each state.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pagestore_rows::convert::{Stage, batch_of, substring};
use pagestore_rows::hash::Hasher;
use pagestore_rows::row::{Layout, Rows};
use pagestore_rows::types::{canonical_floats, find_column, value_type};
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{Error, Outlet, Result};

use crate::aggregate::{Aggregate, AggregateStrategy, GroupKey};
use crate::functions::{Binder, Finisher, State};

pub(crate) struct Plan {
    pub(crate) keys: Vec<BoundKey>,
    pub(crate) states: Vec<Box<dyn State>>,
    finishers: Vec<Finisher>,
    pub(crate) layout: Arc<Layout>,
    /// The states without the keys, for rows whose group is known.
    pub(crate) state_layout: Arc<Layout>,
    pub(crate) output: SchemaRef,
    pub(crate) strategy: AggregateStrategy,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    pub(crate) hasher: Hasher,
}

pub(crate) struct BoundKey {
    column: usize,
    substring: Option<(i64, i64)>,
    field: FieldRef,
}

impl Plan {
    pub(crate) fn new(aggregate: &Aggregate, input: &Schema) -> Result<Self> {
        let keys = aggregate.keys.iter().map(|key| BoundKey::new(key, input)).collect::<Result<Vec<_>>>()?;
        let key_fields = || keys.iter().map(|key| key.field.clone());
        let mut binder = Binder::new(input, keys.len());
        let results = aggregate.functions.iter().map(|function| binder.bind(function));
        let (results, finishers): (Vec<_>, Vec<_>) = results.collect::<Result<_>>()?;

        let output: Vec<FieldRef> = key_fields().chain(results.into_iter().map(Arc::new)).collect();
        if output.is_empty() {
            return Err(Error::Invalid("a grouping needs a key or a function".into()));
        }
        if let Some(twice) =
            (1..output.len()).find(|&at| output[..at].iter().any(|field| field.name() == output[at].name()))
        {
            return Err(Error::Invalid(format!(
                "two results are called {:?}: name one otherwise",
                output[twice].name()
            )));
        }
        let state_fields = || binder.states.iter().map(|state| state.field());
        Ok(Self {
            layout: Layout::new(key_fields().chain(state_fields()).collect(), keys.len())?,
            state_layout: Layout::new(state_fields().collect(), 0)?,
            output: Arc::new(Schema::new(output)),
            keys,
            states: binder.states,
            finishers,
            strategy: aggregate.strategy,
            victims: aggregate.victims.clone(),
            hasher: aggregate.hasher,
        })
    }

    /// One array for each field of a group's row.
    pub(crate) fn fields_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let keys = self.keys.iter().map(|key| key.values(batch));
        keys.chain(self.states.iter().map(|state| state.lift(batch))).collect()
    }

    /// Writes the one group of a grouping without keys and rows.
    pub(crate) fn write_empty_group(&self, outlet: &mut Outlet<'_>) -> Result<()> {
        let states: Vec<_> = self.states.iter().map(|state| state.empty()).collect();
        Stage::new(&self.layout).for_each_chunk(&states, 1, |group, _| self.write(group, outlet))
    }

    /// Turns finished groups into output.
    pub(crate) fn write(&self, groups: Rows<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        groups.for_each_batch(|groups| {
            let keys = (0..self.keys.len()).map(|key| groups.to_array(key));
            let columns = keys.chain(self.finishers.iter().map(|finish| finish(groups)));
            outlet.write(batch_of(&self.output, columns.collect::<Result<_>>()?, groups.len())?)
        })
    }
}

impl BoundKey {
    fn new(key: &GroupKey, input: &Schema) -> Result<Self> {
        let column = find_column(input, &key.column)?;
        let field = input.field(column);
        let field = match (key.substring, value_type(field.data_type())) {
            (None, _) => field.clone(),
            // A part of a value has neither the order of the whole nor its meaning.
            (_, strings) if strings.is_string() => Field::new("", field.data_type().clone(), field.is_nullable()),
            (
                _,
                DataType::Date32
                | DataType::Date64
                | DataType::Timestamp(..)
                | DataType::Time32(_)
                | DataType::Time64(_),
            ) => Field::new("", DataType::Utf8, true),
            _ => {
                let (column, data_type) = (key.column.clone(), field.data_type().clone());
                let reason = "substr takes strings, dates and times".into();
                return Err(Error::UnsupportedType { column, data_type, reason });
            }
        };
        Ok(Self { column, substring: key.substring, field: Arc::new(field.with_name(&key.name)) })
    }

    fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self.substring {
            Some((start, length)) => substring(batch.column(self.column), start, length),
            None => canonical_floats(batch.column(self.column)),
        }
    }
}
