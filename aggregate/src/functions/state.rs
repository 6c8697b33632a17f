//! What a group keeps for its functions. Each state is one field of the group's row.
//!
//! Functions share states: `sum(x)`, `avg(x)` and `count(x)` need one total and one count in all.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use pagestore_rows::row::Rows;
use pagestore_rows::store::RowBuffer;
use pagestore_rows::types::{expect_order, find_column, value_type};
use pagestore_rows::{Error, Result};

use super::extreme::{self, Extreme};
use super::function::{Function, Kind};
use super::totals;
use crate::codes::Codes;

/// A source row's index, and the index of the group that it is combined into.
pub(crate) type Pair = (u32, u32);

/// Turns the states of finished groups into one column of the output.
pub(crate) type Finisher = Box<dyn Fn(Rows<'_>) -> Result<ArrayRef> + Send + Sync>;

pub(crate) trait State: Send + Sync {
    fn field(&self) -> FieldRef;

    /// The state of each row as a group of its own.
    fn lift(&self, batch: &RecordBatch) -> Result<ArrayRef>;

    /// Combines the `lifted` states of rows with equal codes. Returns one for each of the `representatives`.
    fn reduce(&self, lifted: &ArrayRef, codes: &Codes, representatives: &[u32]) -> Result<ArrayRef>;

    /// The state of one group without rows.
    fn empty(&self) -> ArrayRef;

    /// Combines a field of `sources` into the field `column` of `groups`, for each pair.
    fn combine(&self, groups: &mut RowBuffer, column: usize, sources: (Rows<'_>, usize), pairs: &[Pair]);
}

/// Collects the states that functions need.
pub(crate) struct Binder<'a> {
    pub(crate) input: &'a Schema,
    pub(super) key_count: usize,
    pub(crate) states: Vec<Box<dyn State>>,
    shared: Vec<((&'static str, Option<usize>), usize)>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(input: &'a Schema, key_count: usize) -> Self {
        Self { input, key_count, states: Vec::new(), shared: Vec::new() }
    }

    /// The result's field, and the way to compute it.
    pub(crate) fn bind(&mut self, function: &Function) -> Result<(Field, Finisher)> {
        let columns = function.inputs.iter().map(|name| find_column(self.input, name)).collect::<Result<Vec<_>>>()?;
        let (data_type, finisher) = match &function.kind {
            Kind::Count => totals::count(self, columns.first().copied()),
            Kind::Sum => totals::sum(self, columns[0], function.known_as.as_ref().unwrap_or(&function.name))?,
            Kind::Avg => totals::avg(self, columns[0])?,
            Kind::Custom(accumulator) => accumulator.clone().bind(self, columns)?,
            Kind::Median => unreachable!("a median is rewritten before it is bound"),
            Kind::Extreme(extreme) => {
                if *extreme != Extreme::Any {
                    expect_order(self.input.field(columns[0]))?;
                }
                let field = self.input.field(columns[0]).clone().with_name(&function.name).with_nullable(true);
                return Ok((field, extreme::bind(self, *extreme, columns[0])));
            }
        };
        Ok((Field::new(&function.name, data_type, !matches!(function.kind, Kind::Count)), finisher))
    }

    /// Returns the state's field in the group's row.
    pub(crate) fn add(&mut self, state: impl State + 'static) -> usize {
        self.states.push(Box::new(state));
        self.key_count + self.states.len() - 1
    }

    /// Like [`add`](Self::add), unless a state of that sort exists for the column.
    pub(super) fn share(&mut self, sort: &'static str, column: Option<usize>, state: impl State + 'static) -> usize {
        if let Some(&(_, field)) = self.shared.iter().find(|(name, _)| *name == (sort, column)) {
            return field;
        }
        let field = self.add(state);
        self.shared.push(((sort, column), field));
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
        self.has_nulls(column) || self.key_count == 0
    }
}

/// A state of plain bytes.
pub(crate) struct Fixed<S, L, C> {
    lift: L,
    combine: C,
    state: PhantomData<fn() -> S>,
}

impl<S: Pod, L: Fn(&RecordBatch) -> Result<Vec<S>>, C: Fn(&mut S, &S)> Fixed<S, L, C> {
    pub(crate) fn new(lift: L, combine: C) -> Self {
        Self { lift, combine, state: PhantomData }
    }
}

impl<S, L, C> State for Fixed<S, L, C>
where
    S: Pod + Send + Sync,
    L: Fn(&RecordBatch) -> Result<Vec<S>> + Send + Sync,
    C: Fn(&mut S, &S) + Send + Sync,
{
    fn field(&self) -> FieldRef {
        Arc::new(Field::new("state", DataType::FixedSizeBinary(size_of::<S>() as i32), false))
    }

    fn lift(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let states = (self.lift)(batch)?;
        if states.len() != batch.num_rows() {
            return Err(Error::Invalid("an accumulator must lift one state for each row".into()));
        }
        Ok(as_array(states))
    }

    fn reduce(&self, lifted: &ArrayRef, codes: &Codes, representatives: &[u32]) -> Result<ArrayRef> {
        // Neighbouring rows use different lanes, so that a run of one code does not wait for its own stores.
        const LANES: usize = 4;
        let mut lanes = vec![[S::zeroed(); LANES]; codes.count];
        let states = bytemuck::cast_slice::<u8, S>(lifted.as_fixed_size_binary().value_data());
        let (quads, rest) = codes.of_row.as_chunks::<LANES>();
        for (codes, states) in quads.iter().zip(states.chunks_exact(LANES)) {
            (0..LANES).for_each(|lane| (self.combine)(&mut lanes[codes[lane] as usize][lane], &states[lane]));
        }
        rest.iter()
            .zip(&states[quads.len() * LANES..])
            .for_each(|(&code, state)| (self.combine)(&mut lanes[code as usize][0], state));
        let total = |&row: &u32| {
            let [mut total, others @ ..] = lanes[codes.of_row[row as usize] as usize];
            others.iter().for_each(|other| (self.combine)(&mut total, other));
            total
        };
        Ok(as_array(representatives.iter().map(total).collect()))
    }

    fn empty(&self) -> ArrayRef {
        as_array(vec![S::zeroed()])
    }

    fn combine(
        &self,
        groups: &mut RowBuffer,
        column: usize,
        (sources, source_column): (Rows<'_>, usize),
        pairs: &[Pair],
    ) {
        let from = sources.layout().columns()[source_column].offset;
        let to = groups.rows().layout().columns()[column].offset;
        let mut cells = groups.cells(to, size_of::<S>());
        for &(source, group) in pairs {
            let cell = cells.get_mut(group as usize);
            let mut state: S = bytemuck::pod_read_unaligned(cell);
            (self.combine)(&mut state, &sources.get(source as usize).value(from));
            cell.copy_from_slice(bytemuck::bytes_of(&state));
        }
    }
}

fn as_array<S: Pod + Send>(states: Vec<S>) -> ArrayRef {
    struct AsBytes<S>(Vec<S>);
    impl<S: Pod> AsRef<[u8]> for AsBytes<S> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }
    Arc::new(FixedSizeBinaryArray::new(size_of::<S>() as i32, Bytes::from_owner(AsBytes(states)).into(), None))
}

/// The [`Fixed`] state in `field` of each group.
pub(crate) fn states_of<S: Pod>(groups: Rows<'_>, field: usize) -> impl ExactSizeIterator<Item = S> {
    let offset = groups.layout().columns()[field].offset;
    groups.iter().map(move |group| group.value(offset))
}

/// Refuses a column that `function` cannot do arithmetic on.
pub(crate) fn expect_number(field: &Field, function: &str) -> Result<()> {
    match value_type(field.data_type()) {
        DataType::Boolean | DataType::Null => Ok(()),
        number if number.is_numeric() => Ok(()),
        _ => Err(Error::UnsupportedType {
            column: field.name().clone(),
            data_type: field.data_type().clone(),
            reason: format!("{function} takes integers, decimals or floats"),
        }),
    }
}
