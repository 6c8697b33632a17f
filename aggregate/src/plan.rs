//! A grouping bound to a schema.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt16Type};
use pagestore_rows::convert::{Stage, batch_of, substring};
use pagestore_rows::hash::Hasher;
use pagestore_rows::row::{Layout, Rows};
use pagestore_rows::store::RowBuffer;
use pagestore_rows::types::{canonical_floats, find_column, value_type};
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{Batches, Error, Facts, Narrowing, Outlet, Result, Role};

use crate::aggregate::{Aggregate, AggregateStrategy, GroupKey, Technique};
use crate::functions::{Argument, Binder, Finisher, Inputs, Quantiles, State};

pub(crate) struct Plan {
    pub(crate) keys: Vec<BoundKey>,
    arguments: Vec<Argument>,
    /// The argument with the tag of each row.
    tags: Option<usize>,
    states: Vec<Box<dyn State>>,
    pub(crate) quantiles: Vec<Quantiles>,
    finishers: Vec<Finisher>,
    /// For the keys as they come.
    pub(crate) wide: Layouts,
    pub(crate) output: SchemaRef,
    pub(crate) strategy: AggregateStrategy,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    pub(crate) hasher: Hasher,
    switched_off: Vec<Technique>,
}

/// The rows of a grouping, for one form of its keys.
///
/// ```text
/// keys:    | keys |
/// inputs:  | keys | arguments |
/// groups:  | keys | states    |
/// ```
pub(crate) struct Layouts {
    pub(crate) keys: Arc<Layout>,
    pub(crate) inputs: Arc<Layout>,
    pub(crate) groups: Arc<Layout>,
    /// How the keys were made narrow, if they were.
    pub(crate) narrowing: Option<Narrowing>,
}

pub(crate) struct BoundKey {
    column: usize,
    substring: Option<(i64, i64)>,
    field: FieldRef,
    may_narrow: bool,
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
        let tags = aggregate
            .tags
            .as_ref()
            .map(|name| find_column(input, name))
            .transpose()?
            .map(|column| binder.values(column));
        let Binder { arguments, states, quantiles, .. } = binder;
        Ok(Self {
            wide: Layouts::new(key_fields().collect(), &arguments, &states, None)?,
            output: Arc::new(Schema::new(output)),
            strategy: if quantiles.is_empty() { aggregate.strategy } else { AggregateStrategy::PartitionFirst },
            keys,
            arguments,
            tags,
            states,
            quantiles,
            finishers,
            victims: aggregate.victims.clone(),
            hasher: aggregate.hasher,
            switched_off: aggregate.switched_off.clone(),
        })
    }

    pub(crate) fn uses(&self, technique: Technique) -> bool {
        !self.switched_off.contains(&technique)
    }

    /// Whether states can be updated without a row for each input.
    pub(crate) fn updates_from_columns(&self) -> bool {
        self.uses(Technique::Columns) && self.arguments.iter().all(|argument| argument.is_array)
    }

    /// What `input` knows about each key. For strings, a sample is enough and quicker to get.
    pub(crate) fn key_facts(&self, input: &Batches) -> Vec<Facts> {
        let facts = |key: &BoundKey| {
            if key.field.data_type().is_primitive() { input.facts(key.column) } else { Facts::default() }
        };
        self.keys.iter().map(facts).collect()
    }

    /// Layouts for narrow keys, if `facts` and a `sample` of the keys allow any.
    pub(crate) fn narrow(&self, facts: &[Facts], sample: &[ArrayRef]) -> Option<Layouts> {
        let telling = self
            .keys
            .iter()
            .zip(sample)
            .map(|(key, rows)| if key.may_narrow { rows.clone() } else { rows.slice(0, 0) });
        let narrowing = Narrowing::new(
            self.wide.keys.fields(),
            &vec![Role::GroupKey; self.keys.len()],
            facts,
            &telling.collect::<Vec<_>>(),
        );
        let fields = narrowing.fields().to_vec();
        let narrow = Layouts::new(fields, &self.arguments, &self.states, Some(narrowing)).ok()?;
        let (keys, wide) = (&narrow.keys, &self.wide.keys);
        let is_smaller = keys.key_words() < wide.key_words() || keys.strings() < wide.strings();
        (self.uses(Technique::NarrowKeys) && is_smaller).then_some(narrow)
    }

    /// One array for each field of an input's row, with wide keys.
    pub(crate) fn fields_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let keys = self.keys.iter().map(|key| key.values(batch));
        keys.chain(self.arguments.iter().map(|argument| (argument.prepare)(batch))).collect()
    }

    /// The arguments of input rows that are read as arrays.
    pub(crate) fn arrays_of(&self, inputs: Rows<'_>) -> Result<Vec<Option<ArrayRef>>> {
        let array =
            |(argument, field): (&Argument, usize)| argument.is_array.then(|| inputs.to_array(field)).transpose();
        self.arguments.iter().zip(self.keys.len()..).map(array).collect()
    }

    /// Adds inputs to the groups with the numbers in `targets`. They come as `arrays`, and also as `rows` if need be.
    pub(crate) fn update(
        &self,
        groups: &mut RowBuffer,
        targets: &[u32],
        arrays: &[Option<ArrayRef>],
        rows: Option<Rows<'_>>,
    ) -> Result<()> {
        let by_tag = self.tags.and_then(|argument| arrays[argument].as_ref()).map_or(Vec::new(), rows_by_tag);
        let inputs = Inputs { groups: targets, arrays, rows, by_tag: &by_tag };
        self.states.iter().zip(self.keys.len()..).try_for_each(|(state, column)| state.update(groups, column, &inputs))
    }

    /// Adds `others` to the groups with the numbers in `targets`.
    pub(crate) fn combine(&self, groups: &mut RowBuffer, targets: &[u32], others: Rows<'_>) {
        for (state, column) in self.states.iter().zip(self.keys.len()..) {
            state.combine(groups, column, others, targets);
        }
    }

    /// Writes the one group of a grouping without keys and rows.
    pub(crate) fn write_empty_group(&self, outlet: &mut Outlet<'_>) -> Result<()> {
        let states: Vec<_> = self.states.iter().map(|state| state.empty()).collect();
        Stage::new(&self.wide.groups).for_each_chunk(&states, 1, |group, _| self.write(&self.wide, group, outlet))
    }

    /// Turns finished groups into output.
    pub(crate) fn write(&self, layouts: &Layouts, groups: Rows<'_>, outlet: &mut Outlet<'_>) -> Result<()> {
        let write = |groups: Rows<'_>| {
            let keys = (0..self.keys.len()).map(|key| match &layouts.narrowing {
                Some(narrowing) => narrowing.decode(key, &groups.to_array(key)?),
                None => groups.to_array(key),
            });
            let columns = keys.chain(self.finishers.iter().map(|finish| finish(groups)));
            batch_of(&self.output, columns.collect::<Result<_>>()?, groups.len())
        };
        // Narrow keys become wide again.
        let mut chunks = groups.chunks(self.wide.groups.batch_rows());
        chunks.try_for_each(|groups| groups.for_each_batch(|groups| outlet.write(write(groups)?)))
    }
}

fn rows_by_tag(tags: &ArrayRef) -> Vec<UInt32Array> {
    let tags = tags.as_primitive::<UInt16Type>().values();
    let mut by_tag = vec![Vec::new(); tags.iter().max().map_or(0, |&tag| usize::from(tag) + 1)];
    for (&tag, row) in tags.iter().zip(0..) {
        by_tag[usize::from(tag)].push(row);
    }
    by_tag.into_iter().map(UInt32Array::from).collect()
}

impl Layouts {
    fn new(
        keys: Vec<FieldRef>,
        arguments: &[Argument],
        states: &[Box<dyn State>],
        narrowing: Option<Narrowing>,
    ) -> Result<Self> {
        let keys = Layout::new(keys.clone(), keys.len())?;
        let groups = keys.with_payload(states.iter().map(|state| state.field()))?;
        // Without functions, an input is a group already.
        let inputs = if states.is_empty() {
            groups.clone()
        } else {
            keys.with_payload(arguments.iter().map(|argument| argument.field.clone()))?
        };
        Ok(Self { keys, inputs, groups, narrowing })
    }

    /// Whether `rows` are groups, rather than inputs.
    pub(crate) fn are_groups(&self, rows: Rows<'_>) -> bool {
        std::ptr::eq(rows.layout(), &*self.groups)
    }

    /// The layout whose partitions take the most open pages.
    pub(crate) fn widest(&self) -> &Layout {
        if self.inputs.strings() > self.groups.strings() { &self.inputs } else { &self.groups }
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
        Ok(Self {
            column,
            substring: key.substring,
            field: Arc::new(field.with_name(&key.name)),
            may_narrow: key.may_narrow,
        })
    }

    fn values(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        match self.substring {
            Some((start, length)) => substring(batch.column(self.column), start, length),
            None => canonical_floats(batch.column(self.column)),
        }
    }
}
