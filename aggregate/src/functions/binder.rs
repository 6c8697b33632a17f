//! Collects the arguments and the states that functions need.
//!
//! Functions share both: `sum(x)`, `avg(x)` and `count(x)` need one argument, one total and one count in all.

use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use pagestore_rows::row::Rows;
use pagestore_rows::types::{expect_order, find_column, value_type};

use super::extreme::{self, Extreme};
use super::function::{Function, Kind};
use super::quantile::{self, Quantiles};
use super::state::{Source, State};
use super::{moments, totals};

/// Turns the states of finished groups into one column of the output.
pub(crate) type Finisher = Box<dyn Fn(Rows<'_>) -> Result<ArrayRef> + Send + Sync>;

type Prepare = Box<dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// What states need to know of an input row. It is also what is spilled of one, beside its key.
pub(crate) struct Argument {
    pub(crate) field: FieldRef,
    pub(crate) prepare: Prepare,
    /// If not, it is read from rows.
    pub(crate) is_array: bool,
    /// The input column whose NULLs it has, and whether it has that column's plain values too.
    shares: Option<(usize, bool)>,
}

pub(crate) struct Binder<'a> {
    pub(crate) input: &'a Schema,
    pub(super) key_count: usize,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) states: Vec<Box<dyn State>>,
    pub(crate) quantiles: Vec<Quantiles>,
    /// That of the function which is being bound.
    tag: Option<u16>,
    shared: Vec<((&'static str, Source), usize)>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(input: &'a Schema, key_count: usize) -> Self {
        Self {
            input,
            key_count,
            arguments: Vec::new(),
            states: Vec::new(),
            quantiles: Vec::new(),
            tag: None,
            shared: Vec::new(),
        }
    }

    /// The result's field, and the way to compute it.
    pub(crate) fn bind(&mut self, function: &Function) -> Result<(Field, Finisher)> {
        let columns = function.inputs.iter().map(|name| find_column(self.input, name)).collect::<Result<Vec<_>>>()?;
        self.tag = function.tag;
        let (data_type, finisher) = match &function.kind {
            Kind::Count => totals::count(self, columns.first().copied()),
            Kind::Sum => totals::sum(self, columns[0], function.known_as.as_ref().unwrap_or(&function.name))?,
            Kind::Avg => totals::avg(self, columns[0])?,
            Kind::Spread(spread) => moments::spread(self, *spread, columns[0])?,
            Kind::Correlation => moments::correlation(self, columns[0], columns[1])?,
            Kind::Quantile(fraction) => quantile::bind(self, columns[0], *fraction)?,
            Kind::Custom(accumulator) => accumulator.clone().bind(self, columns)?,
            Kind::Extreme(extreme) => {
                let (value, by) = (columns[0], columns[columns.len() - 1]);
                if *extreme != Extreme::Any {
                    expect_order(self.input.field(by))?;
                }
                let field = self.input.field(value).clone().with_name(&function.name).with_nullable(true);
                return Ok((field, extreme::bind(self, *extreme, by, (columns.len() > 1).then_some(value))));
            }
        };
        Ok((Field::new(&function.name, data_type, !matches!(function.kind, Kind::Count)), finisher))
    }

    /// The argument that has the values of `column` in a plain array.
    pub(crate) fn values(&mut self, column: usize) -> usize {
        if let Some(known) = self.arguments.iter().position(|argument| argument.shares == Some((column, true))) {
            return known;
        }
        let field = self.input.field(column);
        let data_type = match value_type(field.data_type()) {
            DataType::Null => DataType::Int8,
            DataType::Float16 => DataType::Float32,
            other => other.clone(),
        };
        let field = Arc::new(Field::new(field.name(), data_type.clone(), self.has_nulls(column)));
        let prepare = Box::new(move |batch: &RecordBatch| match batch.column(column) {
            same if *same.data_type() == data_type => Ok(same.clone()),
            other => Ok(cast(other, &data_type)?),
        });
        self.push_argument(Argument { field, prepare, is_array: true, shares: Some((column, true)) })
    }

    /// An argument that is NULL where `column` is, if it can be.
    pub(super) fn presence(&mut self, column: usize) -> Option<usize> {
        if !self.has_nulls(column) {
            return None;
        }
        let known = self.arguments.iter().position(|argument| argument.shares.is_some_and(|(own, _)| own == column));
        let prepare = Box::new(move |batch: &RecordBatch| -> Result<ArrayRef> {
            let nulls = batch.column(column).logical_nulls();
            Ok(Arc::new(BooleanArray::new(BooleanBuffer::new_unset(batch.num_rows()), nulls)))
        });
        let field = Arc::new(Field::new("presence", DataType::Boolean, true));
        known.or_else(|| {
            Some(self.push_argument(Argument { field, prepare, is_array: true, shares: Some((column, false)) }))
        })
    }

    /// An argument that is not shared.
    pub(super) fn own_argument(&mut self, field: FieldRef, is_array: bool, prepare: Prepare) -> usize {
        self.push_argument(Argument { field, prepare, is_array, shares: None })
    }

    fn push_argument(&mut self, argument: Argument) -> usize {
        self.arguments.push(argument);
        self.arguments.len() - 1
    }

    /// The function's rows in which none of `arguments` is NULL.
    pub(super) fn source(&self, arguments: impl IntoIterator<Item = usize>) -> Source {
        Source { arguments: arguments.into_iter().collect(), skips_nulls: true, tag: self.tag }
    }

    /// Returns the state's field in the group's row.
    pub(super) fn add(&mut self, state: impl State + 'static) -> usize {
        self.states.push(Box::new(state));
        self.key_count + self.states.len() - 1
    }

    /// Like [`add`](Self::add), unless a state of that sort exists for the `source`.
    pub(super) fn share<S: State + 'static>(
        &mut self,
        sort: &'static str,
        source: Source,
        state: impl FnOnce(Source) -> S,
    ) -> usize {
        let name = (sort, source.clone());
        if let Some(&(_, field)) = self.shared.iter().find(|(known, _)| *known == name) {
            return field;
        }
        let field = self.add(state(source));
        self.shared.push((name, field));
        field
    }

    pub(super) fn has_nulls(&self, column: usize) -> bool {
        let field = self.input.field(column);
        field.is_nullable()
            || matches!(
                field.data_type(),
                DataType::Dictionary(..) | DataType::RunEndEncoded(..) | DataType::Union(..) | DataType::Null
            )
    }

    /// Whether a group can be without a value of `column`. Without keys, it can be without rows.
    pub(super) fn may_lack(&self, column: usize) -> bool {
        self.has_nulls(column) || self.key_count == 0 || self.tag.is_some()
    }
}
