//! States that are one of the group's values. Such a state is an ordinary field, so a string spills with its row.

use std::cmp::Ordering;
use std::sync::Arc;

use bytemuck::Pod;
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use pagestore_rows::arrow::compute::{cast, take};
use pagestore_rows::arrow::datatypes::{ArrowNativeType, DataType, FieldRef};
use pagestore_rows::row::{Column, ColumnKind, Row, Rows};
use pagestore_rows::store::RowBuffer;
use pagestore_rows::types::{StandIn, canonical_floats, value_type};

use super::binder::{Binder, Finisher};
use super::numbers::rank_of;
use super::state::{Inputs, NO_GROUP, State, are_clustered, without_nulls};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extreme {
    Least,
    Greatest,
    Any,
}

/// The best value so far, or NULL.
struct Best {
    extreme: Extreme,
    field: FieldRef,
    argument: usize,
    /// It is a plain number, which is compared straight from its array.
    is_number: bool,
    /// How many fields a better row replaces. A second is [`Carried`].
    fields: usize,
}

/// The value that stood beside the best, in the field before it.
struct Carried(FieldRef);

/// The least or the greatest value of `by`, or what the `carried` column has in the same row.
pub(super) fn bind(binder: &mut Binder<'_>, extreme: Extreme, by: usize, carried: Option<usize>) -> Finisher {
    let field = Arc::new(binder.input.field(by).clone().with_nullable(true));
    if carried.is_none() && is_plain_number(field.data_type()) {
        let argument = binder.values(by);
        let state = binder.add(Best { extreme, field, argument, is_number: true, fields: 1 });
        return Box::new(move |groups| groups.to_array(state));
    }

    let (argument, field, mut stand_in) = row_argument(binder, by, move |values, batch| {
        // Floats inside an encoded value are compared as its bytes.
        let is_compared_as_it_is =
            extreme == Extreme::Any || value_type(values.data_type()).primitive_width() >= Some(4);
        let values = if is_compared_as_it_is { values } else { canonical_floats(&values)? };
        carried.map_or(Ok(values.clone()), |carried| null_where_null(&values, batch.column(carried)))
    });
    let mut state =
        binder.add(Best { extreme, field, argument, is_number: false, fields: 1 + usize::from(carried.is_some()) });
    if let Some(carried) = carried {
        let field;
        (_, field, stand_in) =
            row_argument(binder, carried, move |values, batch| null_where_null(&values, batch.column(by)));
        state = binder.add(Carried(field));
    }
    Box::new(move |groups| match &stand_in {
        Some(stand_in) => stand_in.decode(&groups.to_array(state)?),
        None => groups.to_array(state),
    })
}

/// A row counts only if it has both the value to compare and the value to carry.
fn null_where_null(values: &ArrayRef, other: &ArrayRef) -> Result<ArrayRef> {
    let Some(nulls) = other.logical_nulls() else { return Ok(values.clone()) };
    // Arrow's `take` makes no NULLs in runs.
    let plain = match values.data_type() {
        DataType::RunEndEncoded(_, plain) => cast(values, plain.data_type())?,
        _ => values.clone(),
    };
    let taken = take(&plain, &UInt32Array::new((0..values.len() as u32).collect(), Some(nulls)), None)?;
    Ok(cast(&taken, values.data_type())?)
}

fn is_plain_number(data_type: &DataType) -> bool {
    data_type.is_primitive()
        && !matches!(data_type, DataType::Float16 | DataType::Decimal256(..) | DataType::Interval(_))
}

/// Adds an argument that is read from rows. Values are compared in the form that stands in for them, such as ranks.
fn row_argument(
    binder: &mut Binder<'_>,
    column: usize,
    adjust: impl Fn(ArrayRef, &RecordBatch) -> Result<ArrayRef> + Send + Sync + 'static,
) -> (usize, FieldRef, Option<Arc<StandIn>>) {
    let field = Arc::new(binder.input.field(column).clone().with_nullable(true));
    let stand_in = StandIn::of(&field).map(Arc::new);
    let field = stand_in.as_ref().map_or(field, |stand_in| stand_in.field().clone());
    let encoder = stand_in.clone();
    let prepare = move |batch: &RecordBatch| match &encoder {
        Some(stand_in) => adjust(stand_in.encode(batch.column(column))?, batch),
        None => adjust(batch.column(column).clone(), batch),
    };
    (binder.own_argument(field.clone(), false, Box::new(prepare)), field, stand_in)
}

/// A number of one of the types that rows store as they are.
trait Number: Pod + ArrowNativeType {
    /// An integer in the order of a sort.
    type Rank: Ord;
    fn rank(self) -> Self::Rank;
}

macro_rules! ranked_as_they_are {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            type Rank = Self;
            fn rank(self) -> Self {
                self
            }
        }
    )*};
}
ranked_as_they_are!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

impl Number for f32 {
    type Rank = u64;
    fn rank(self) -> u64 {
        rank_of(self.into())
    }
}

impl Number for f64 {
    type Rank = u64;
    fn rank(self) -> u64 {
        rank_of(self)
    }
}

/// Calls `$visit::<T>` with the type in which `$column` is stored, or else evaluates `$otherwise`.
macro_rules! by_number_type {
    ($column:expr, $receiver:ident.$visit:ident($($argument:expr),*), $otherwise:expr) => {
        match ($column.kind, $column.width) {
            (ColumnKind::String | ColumnKind::Bytes, _) => $otherwise,
            (ColumnKind::Float, 4) => $receiver.$visit::<f32>($($argument),*),
            (ColumnKind::Float, _) => $receiver.$visit::<f64>($($argument),*),
            (ColumnKind::Unsigned, 1) => $receiver.$visit::<u8>($($argument),*),
            (ColumnKind::Unsigned, 2) => $receiver.$visit::<u16>($($argument),*),
            (ColumnKind::Unsigned, 4) => $receiver.$visit::<u32>($($argument),*),
            (ColumnKind::Unsigned, _) => $receiver.$visit::<u64>($($argument),*),
            (ColumnKind::Signed, 1) => $receiver.$visit::<i8>($($argument),*),
            (ColumnKind::Signed, 2) => $receiver.$visit::<i16>($($argument),*),
            (ColumnKind::Signed, 4) => $receiver.$visit::<i32>($($argument),*),
            (ColumnKind::Signed, 8) => $receiver.$visit::<i64>($($argument),*),
            (ColumnKind::Signed, _) => $receiver.$visit::<i128>($($argument),*),
        }
    };
}

impl State for Best {
    fn field(&self) -> FieldRef {
        self.field.clone()
    }

    fn empty(&self) -> ArrayRef {
        new_null_array(self.field.data_type(), 1)
    }

    fn update(&self, groups: &mut RowBuffer, column: usize, inputs: &Inputs<'_>) -> Result<()> {
        if let Some(rows) = inputs.rows.filter(|_| !self.is_number) {
            self.challenge(groups, column, (rows, rows.layout().key_count() + self.argument), inputs.groups);
            return Ok(());
        }
        let to = groups.rows().layout().columns()[column];
        let values = inputs.array(self.argument);
        let targets = without_nulls(inputs.groups, std::slice::from_ref(values));
        by_number_type!(to, self.update_numbers(groups, to, values, &targets), unreachable!("it is a number"));
        Ok(())
    }

    fn combine(&self, groups: &mut RowBuffer, column: usize, others: Rows<'_>, targets: &[u32]) {
        self.challenge(groups, column, (others, column), targets);
    }
}

impl Best {
    fn wanted(&self) -> Option<Ordering> {
        match self.extreme {
            Extreme::Least => Some(Ordering::Less),
            Extreme::Greatest => Some(Ordering::Greater),
            Extreme::Any => None,
        }
    }

    fn update_numbers<T: Number>(&self, groups: &mut RowBuffer, to: Column, values: &ArrayRef, targets: &[u32]) {
        let data = values.to_data();
        let values = &data.buffer::<T>(0)[..data.len()];
        match self.extreme {
            Extreme::Least => keep_numbers(groups, to, values, targets, |value, best| value.rank() < best.rank()),
            Extreme::Greatest => keep_numbers(groups, to, values, targets, |value, best| value.rank() > best.rank()),
            Extreme::Any => keep_numbers(groups, to, values, targets, |_, _| false),
        }
    }

    /// Lets a field of each of the `sources` challenge the value of its group.
    fn challenge(&self, groups: &mut RowBuffer, column: usize, sources: (Rows<'_>, usize), targets: &[u32]) {
        let from = sources.0.layout().columns()[sources.1];
        let to = groups.rows().layout().columns()[column];
        let challenge = Challenge {
            groups,
            columns: column..column + self.fields,
            sources,
            targets,
            from,
            to,
            wanted: self.wanted(),
        };
        by_number_type!(to, challenge.of_numbers(), challenge.of_bytes());
    }
}

#[inline(always)]
fn keep_numbers<T: Pod>(
    groups: &mut RowBuffer,
    to: Column,
    values: &[T],
    targets: &[u32],
    beats: impl Fn(T, T) -> bool,
) {
    // The NULL bits come after all values.
    let nulls_at = to.null_byte - to.offset;
    let mut cells = groups.cells(to.offset, nulls_at + 1);
    let keep = |cell: &mut [u8], &value: &T| {
        let best: T = bytemuck::pod_read_unaligned(&cell[..size_of::<T>()]);
        let is_better = beats(value, best) | (cell[nulls_at] & to.null_mask != 0);
        let best = std::hint::select_unpredictable(is_better, value, best);
        cell[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&best));
        cell[nulls_at] &= !to.null_mask;
    };
    if !are_clustered(targets) {
        return cells.for_each(targets, values.iter(), keep);
    }
    // Only the best of each run meets the state.
    let (mut current, mut best) = (NO_GROUP, T::zeroed());
    for (&group, &value) in targets.iter().zip(values) {
        if group != current {
            cells.get_mut(current as usize).into_iter().for_each(|cell| keep(cell, &best));
            (current, best) = (group, value);
        }
        best = std::hint::select_unpredictable(beats(value, best), value, best);
    }
    cells.get_mut(current as usize).into_iter().for_each(|cell| keep(cell, &best));
}

struct Challenge<'a> {
    groups: &'a mut RowBuffer,
    columns: std::ops::Range<usize>,
    sources: (Rows<'a>, usize),
    targets: &'a [u32],
    from: Column,
    to: Column,
    wanted: Option<Ordering>,
}

impl Challenge<'_> {
    fn of_numbers<T: Number>(self) {
        let (from, to) = (self.from.offset, self.to.offset);
        self.run(|a, b| a.value::<T>(from).rank().cmp(&b.value::<T>(to).rank()));
    }

    fn of_bytes(self) {
        let Self { from, to, .. } = self;
        if to.kind == ColumnKind::String {
            self.run(|a, b| a.string(&from).compare(b.string(&to)));
        } else {
            self.run(|a, b| a.bytes()[from.offset..][..to.width].cmp(&b.bytes()[to.offset..][..to.width]));
        }
    }

    fn run(self, compare: impl Fn(Row<'_>, Row<'_>) -> Ordering) {
        let Self { groups, columns, sources, targets, from, to, wanted } = self;
        // A NULL replaces a NULL too, because that of an encoded value has bytes, which a new group lacks.
        groups.replace_where(columns, sources, targets, |source, group| {
            group.is_null(&to) || !source.is_null(&from) && Some(compare(source, group)) == wanted
        });
    }
}

impl State for Carried {
    fn field(&self) -> FieldRef {
        self.0.clone()
    }

    fn empty(&self) -> ArrayRef {
        new_null_array(self.0.data_type(), 1)
    }

    fn update(&self, _: &mut RowBuffer, _: usize, _: &Inputs<'_>) -> Result<()> {
        Ok(())
    }

    fn combine(&self, _: &mut RowBuffer, _: usize, _: Rows<'_>, _: &[u32]) {}
}
