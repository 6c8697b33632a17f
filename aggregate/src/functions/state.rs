//! What a group keeps for its functions. Each state is one field of the group's row.
//!
//! A state is *updated* from the arguments of input rows, a column at a time, and *combined* with that of another group.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{Array, ArrayRef, FixedSizeBinaryArray, UInt32Array};
use pagestore_rows::arrow::buffer::Buffer;
use pagestore_rows::arrow::compute::take;
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef};
use pagestore_rows::row::Rows;
use pagestore_rows::store::{Cells, RowBuffer};

/// In place of a group's number, it makes a state pass the row over.
pub(crate) const NO_GROUP: u32 = u32::MAX;

/// Some input rows on their way into their groups.
pub(crate) struct Inputs<'a> {
    /// The number of each row's group.
    pub(crate) groups: &'a [u32],
    /// Each argument that is read as an array.
    pub(crate) arrays: &'a [Option<ArrayRef>],
    /// The keys and the arguments, if any of those is read from rows.
    pub(crate) rows: Option<Rows<'a>>,
    /// For each tag, the rows that have it.
    pub(crate) by_tag: &'a [UInt32Array],
}

pub(crate) trait State: Send + Sync {
    fn field(&self) -> FieldRef;

    /// The state of one group without rows.
    fn empty(&self) -> ArrayRef;

    /// Adds `inputs` to the field `column` of their `groups`.
    fn update(&self, groups: &mut RowBuffer, column: usize, inputs: &Inputs<'_>) -> Result<()>;

    /// Adds that field of each of `others` to the group with its number in `targets`.
    fn combine(&self, groups: &mut RowBuffer, column: usize, others: Rows<'_>, targets: &[u32]);
}

impl Inputs<'_> {
    pub(super) fn array(&self, argument: usize) -> &ArrayRef {
        self.arrays[argument].as_ref().expect("the argument was bound as an array")
    }
}

/// `groups`, but [`NO_GROUP`] where one of `arrays` is NULL.
pub(super) fn without_nulls<'a>(groups: &'a [u32], arrays: &[ArrayRef]) -> Cow<'a, [u32]> {
    let mut groups = Cow::Borrowed(groups);
    for nulls in arrays.iter().filter_map(|array| array.nulls()).filter(|nulls| nulls.null_count() > 0) {
        let groups = groups.to_mut();
        (!nulls.inner()).set_indices().for_each(|row| groups[row] = NO_GROUP);
    }
    groups
}

/// The state of each row's group.
pub(super) struct Targets<'a, S> {
    cells: Cells<'a>,
    groups: &'a [u32],
    state: PhantomData<S>,
}

impl<'a, S: Pod> Targets<'a, S> {
    fn new(buffer: &'a mut RowBuffer, column: usize, groups: &'a [u32]) -> Self {
        let offset = buffer.rows().layout().columns()[column].offset;
        Self { cells: buffer.cells(offset, size_of::<S>()), groups, state: PhantomData }
    }

    /// Calls `step` with each of `values` and the state of its row's group.
    #[inline(always)]
    pub(super) fn fold<T>(self, values: impl Iterator<Item = T>, step: impl Fn(&mut S, T)) {
        let Self { mut cells, groups, .. } = self;
        if are_clustered(groups) {
            return fold_runs(&mut cells, groups, values, step);
        }
        cells.for_each(
            groups,
            values,
            #[inline(always)]
            |cell, value| {
                let cell = &mut cell[..size_of::<S>()];
                let mut state: S = bytemuck::pod_read_unaligned(cell);
                step(&mut state, value);
                cell.copy_from_slice(bytemuck::bytes_of(&state));
            },
        );
    }
}

/// Whether the first rows come in runs that are long enough to repay a wrong guess at the end of each.
pub(super) fn are_clustered(groups: &[u32]) -> bool {
    const SAMPLE_ROWS: usize = 256;
    const MIN_RUN_ROWS: usize = 10;
    let sample = &groups[..groups.len().min(SAMPLE_ROWS)];
    MIN_RUN_ROWS * sample.windows(2).filter(|pair| pair[0] != pair[1]).count() < sample.len()
}

/// The state stays in registers for the length of a run. Otherwise each row would wait for the store of the one before.
#[inline(always)]
fn fold_runs<S: Pod, T>(
    cells: &mut Cells<'_>,
    groups: &[u32],
    values: impl Iterator<Item = T>,
    step: impl Fn(&mut S, T),
) {
    let (mut current, mut state) = (NO_GROUP, S::zeroed());
    let store = |cells: &mut Cells<'_>, group: u32, state: S| {
        if let Some(cell) = cells.get_mut(group as usize) {
            cell[..size_of::<S>()].copy_from_slice(bytemuck::bytes_of(&state));
        }
    };
    for (&group, value) in groups.iter().zip(values) {
        if group == NO_GROUP {
            continue;
        }
        if group != current {
            store(cells, std::mem::replace(&mut current, group), state);
            let cell = cells.get_mut(group as usize).expect("the group is in the table");
            state = bytemuck::pod_read_unaligned(&cell[..size_of::<S>()]);
        }
        step(&mut state, value);
    }
    store(cells, current, state);
}

/// Which rows a [`Fixed`] state is updated from.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub(super) arguments: Vec<usize>,
    pub(super) skips_nulls: bool,
    /// Only rows with this tag count.
    pub(super) tag: Option<u16>,
}

/// A state of plain bytes, which are zero for no rows.
pub(super) struct Fixed<S, U, C> {
    source: Source,
    update: U,
    combine: C,
    state: PhantomData<fn() -> S>,
}

impl<S: Pod, U: Fn(Targets<'_, S>, &[ArrayRef]) -> Result<()>, C: Fn(&mut S, &S)> Fixed<S, U, C> {
    pub(super) fn new(source: Source, update: U, combine: C) -> Self {
        Self { source, update, combine, state: PhantomData }
    }
}

impl<S, U, C> State for Fixed<S, U, C>
where
    S: Pod,
    U: Fn(Targets<'_, S>, &[ArrayRef]) -> Result<()> + Send + Sync,
    C: Fn(&mut S, &S) + Send + Sync,
{
    fn field(&self) -> FieldRef {
        field_for::<S>()
    }

    fn empty(&self) -> ArrayRef {
        as_array(&[S::zeroed()])
    }

    fn update(&self, buffer: &mut RowBuffer, column: usize, inputs: &Inputs<'_>) -> Result<()> {
        let mut arrays: Vec<_> = self.source.arguments.iter().map(|&argument| inputs.array(argument).clone()).collect();
        let mut groups = Cow::Borrowed(inputs.groups);
        if let Some(tag) = self.source.tag {
            let Some(rows) = inputs.by_tag.get(usize::from(tag)).filter(|rows| !rows.is_empty()) else { return Ok(()) };
            arrays = arrays.iter().map(|array| take(array, rows, None)).collect::<Result<_, _>>()?;
            groups = rows.values().iter().map(|&row| inputs.groups[row as usize]).collect();
        }
        let groups = without_nulls(&groups, if self.source.skips_nulls { &arrays } else { &[] });
        (self.update)(Targets::new(buffer, column, &groups), &arrays)
    }

    fn combine(&self, buffer: &mut RowBuffer, column: usize, others: Rows<'_>, targets: &[u32]) {
        Targets::new(buffer, column, targets)
            .fold(states_of(others, column), |state, other| (self.combine)(state, &other));
    }
}

pub(super) fn field_for<S>() -> FieldRef {
    Arc::new(Field::new("state", DataType::FixedSizeBinary(size_of::<S>() as i32), false))
}

pub(super) fn as_array<S: Pod>(states: &[S]) -> ArrayRef {
    Arc::new(FixedSizeBinaryArray::new(
        size_of::<S>() as i32,
        Buffer::from(bytemuck::cast_slice::<S, u8>(states)),
        None,
    ))
}

/// The [`Fixed`] state in `field` of each group.
pub(super) fn states_of<S: Pod>(groups: Rows<'_>, field: usize) -> impl ExactSizeIterator<Item = S> {
    let offset = groups.layout().columns()[field].offset;
    groups.iter().map(move |group| group.value(offset))
}
