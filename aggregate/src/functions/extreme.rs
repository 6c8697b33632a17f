//! States that are one of the group's values. Such a state is an ordinary field, so a string spills with its row.

use std::cmp::Ordering;
use std::sync::Arc;

use bytemuck::Pod;
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{
    ArrayRef, ArrowNativeTypeOp, RecordBatch, UInt32Array, downcast_primitive_array, make_comparator, new_null_array,
};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::compute::{SortOptions, take};
use pagestore_rows::arrow::datatypes::FieldRef;
use pagestore_rows::row::{Column, ColumnKind, Row, Rows};
use pagestore_rows::store::RowBuffer;
use pagestore_rows::types::{StandIn, canonical_floats, value_type};

use super::state::{Binder, Finisher, Pair, State};
use crate::codes::Codes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extreme {
    Least,
    Greatest,
    Any,
}

impl Extreme {
    fn wanted(self) -> Ordering {
        if self == Self::Least { Ordering::Less } else { Ordering::Greater }
    }
}

struct Kept {
    extreme: Extreme,
    column: usize,
    field: FieldRef,
    /// Values are compared before they are in rows, so they must have their ranks by then.
    stand_in: Option<Arc<StandIn>>,
}

pub(super) fn bind(binder: &mut Binder<'_>, extreme: Extreme, column: usize) -> Finisher {
    let field = Arc::new(binder.input.field(column).clone().with_nullable(binder.may_lack(column)));
    let stand_in = StandIn::of(&field).map(Arc::new);
    let field = stand_in.as_ref().map_or(field, |stand_in| stand_in.field().clone());
    let state = binder.add(Kept { extreme, column, field, stand_in: stand_in.clone() });
    Box::new(move |groups| match &stand_in {
        Some(stand_in) => stand_in.decode(&groups.to_array(state)?),
        None => groups.to_array(state),
    })
}

impl State for Kept {
    fn field(&self) -> FieldRef {
        self.field.clone()
    }

    fn lift(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let values = batch.column(self.column);
        let values = &self.stand_in.as_ref().map_or_else(|| Ok(values.clone()), |stand_in| stand_in.encode(values))?;
        // Floats inside an encoded value are compared as its bytes.
        let is_compared_as_it_is =
            self.extreme == Extreme::Any || value_type(values.data_type()).primitive_width() >= Some(4);
        if is_compared_as_it_is { Ok(values.clone()) } else { canonical_floats(values) }
    }

    fn reduce(&self, lifted: &ArrayRef, codes: &Codes, representatives: &[u32]) -> Result<ArrayRef> {
        let (values, wanted) = (canonical_floats(lifted)?, self.extreme.wanted());
        let (values, nulls) = (values.as_ref(), values.logical_nulls());
        let mut best = vec![0; codes.count];
        representatives.iter().for_each(|&row| best[codes.of_row[row as usize] as usize] = row);
        let rounds = Rounds { codes: &codes.of_row, nulls: nulls.as_ref(), best: &mut best };
        downcast_primitive_array! {
            values => {
                let values = &values.values()[..];
                rounds.run(|row, best| values[row].compare(values[best]) == wanted);
            }
            _ if self.extreme == Extreme::Any => rounds.run(|_, _| false),
            _ => {
                let compare = make_comparator(values, values, SortOptions { descending: false, nulls_first: false })?;
                rounds.run(|row, best| compare(row, best) == wanted);
            }
        }
        let winners = representatives.iter().map(|&row| best[codes.of_row[row as usize] as usize]);
        Ok(take(lifted, &UInt32Array::from_iter_values(winners), None)?)
    }

    fn empty(&self) -> ArrayRef {
        new_null_array(self.field.data_type(), 1)
    }

    fn combine(&self, groups: &mut RowBuffer, column: usize, sources: (Rows<'_>, usize), pairs: &[Pair]) {
        let (from, to) = (sources.0.layout().columns()[sources.1], groups.rows().layout().columns()[column]);
        let wanted = self.extreme.wanted();
        let update = Update { groups, column, sources, pairs, from, to, wanted };
        let nan_last = |x: f64| if x.is_nan() { f64::NAN.abs() } else { x };
        match (to.kind, to.width) {
            _ if self.extreme == Extreme::Any => update.run(|_, _| Ordering::Equal),
            (ColumnKind::String, _) => update.run(|a, b| a.string(&from).compare(b.string(&to))),
            (ColumnKind::Bytes, width) => {
                update.run(|a, b| a.bytes()[from.offset..][..width].cmp(&b.bytes()[to.offset..][..width]))
            }
            (ColumnKind::Float, 4) => update.values(|&a: &f32, &b| nan_last(a.into()).total_cmp(&nan_last(b.into()))),
            (ColumnKind::Float, _) => update.values(|&a: &f64, &b| nan_last(a).total_cmp(&nan_last(b))),
            (ColumnKind::Unsigned, 1) => update.values(u8::cmp),
            (ColumnKind::Unsigned, 2) => update.values(u16::cmp),
            (ColumnKind::Unsigned, 4) => update.values(u32::cmp),
            (ColumnKind::Unsigned, _) => update.values(u64::cmp),
            (ColumnKind::Signed, 1) => update.values(i8::cmp),
            (ColumnKind::Signed, 2) => update.values(i16::cmp),
            (ColumnKind::Signed, 4) => update.values(i32::cmp),
            (ColumnKind::Signed, 8) => update.values(i64::cmp),
            (ColumnKind::Signed, _) => update.values(i128::cmp),
        }
    }
}

/// The rows of a batch, which each challenge the best row so far with their code.
struct Rounds<'a> {
    codes: &'a [u32],
    nulls: Option<&'a NullBuffer>,
    best: &'a mut [u32],
}

impl Rounds<'_> {
    fn run(self, beats: impl Fn(usize, usize) -> bool) {
        let is_null = |row: usize| self.nulls.is_some_and(|nulls| nulls.is_null(row));
        for (row, &code) in self.codes.iter().enumerate().filter(|&(row, _)| !is_null(row)) {
            let best = &mut self.best[code as usize];
            if is_null(*best as usize) || beats(row, *best as usize) {
                *best = row as u32;
            }
        }
    }
}

/// Source rows that each challenge the value of their group.
struct Update<'a> {
    groups: &'a mut RowBuffer,
    column: usize,
    sources: (Rows<'a>, usize),
    pairs: &'a [Pair],
    from: Column,
    to: Column,
    wanted: Ordering,
}

impl Update<'_> {
    fn values<T: Pod>(self, compare: impl Fn(&T, &T) -> Ordering) {
        let (from, to) = (self.from.offset, self.to.offset);
        self.run(|a, b| compare(&a.value(from), &b.value(to)));
    }

    fn run(self, compare: impl Fn(Row<'_>, Row<'_>) -> Ordering) {
        let Self { groups, column, sources, pairs, from, to, wanted } = self;
        groups.replace_where(column, sources, pairs, |source, group| {
            (compare(source, group) == wanted || group.is_null(&to)) && !source.is_null(&from)
        });
    }
}
