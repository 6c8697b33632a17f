//! Counts, sums and means.
//!
//! An exact total adds each 64-bit limb of its values in 128 bits, and carries only at the end. So
//! no order of the rows can overflow on the way to a total that fits.

use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, PrimitiveArray, RecordBatch};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Float64Type, Int64Type,
    UInt64Type, i256,
};
use pagestore_rows::row::Rows;
use pagestore_rows::types::value_type;
use pagestore_rows::{Error, Result};

use super::state::{Binder, Finisher, Fixed, expect_number, states_of};

/// The total of each group: its limbs, the lowest first, carried so that only the last has a sign.
type Totals = Box<dyn Fn(Rows<'_>, &mut dyn FnMut(&[i128])) + Send + Sync>;

type FloatTotals = Box<dyn Fn(Rows<'_>) -> Vec<f64> + Send + Sync>;

pub(super) fn count(binder: &mut Binder<'_>, column: Option<usize>) -> (DataType, Finisher) {
    let state = count_state(binder, column);
    (DataType::Int64, Box::new(move |groups| Ok(Arc::new(Int64Array::from_iter_values(states_of(groups, state))))))
}

pub(super) fn sum(binder: &mut Binder<'_>, column: usize, name: &str) -> Result<(DataType, Finisher)> {
    let field = binder.input.field(column);
    expect_number(field, "sum")?;
    let count = binder.may_lack(column).then(|| count_state(binder, Some(column)));
    let mut exact = Exact { binder, column, count, name };
    Ok(match *value_type(field.data_type()) {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            let fit =
                |total: i256| total.to_i128().filter(|&total| Decimal128Type::is_valid_decimal_precision(total, 38));
            exact.sum::<Decimal128Type>(DataType::Decimal128(38, scale), fit)
        }
        DataType::Decimal256(_, scale) => {
            let fit = |total| Decimal256Type::is_valid_decimal_precision(total, 76).then_some(total);
            exact.sum::<Decimal256Type>(DataType::Decimal256(76, scale), fit)
        }
        ref float if float.is_floating() => {
            let lift =
                move |batch: &RecordBatch| lift::<Float64Type, _>(batch.column(column), &DataType::Float64, |x| x);
            let state =
                binder.share("float total", Some(column), Fixed::new(lift, |total: &mut f64, other| *total += other));
            let finish =
                move |groups: Rows<'_>| Float64Array::new(states_of(groups, state).collect(), nulls(groups, count));
            (DataType::Float64, Box::new(move |groups| Ok(Arc::new(finish(groups)))))
        }
        ref unsigned if unsigned.is_unsigned_integer() => {
            exact.sum::<UInt64Type>(DataType::UInt64, |total| total.to_i128()?.try_into().ok())
        }
        _ => exact.sum::<Int64Type>(DataType::Int64, |total| total.to_i128()?.try_into().ok()),
    })
}

pub(super) fn avg(binder: &mut Binder<'_>, column: usize) -> Result<(DataType, Finisher)> {
    let field = binder.input.field(column);
    expect_number(field, "avg")?;
    let count = count_state(binder, Some(column));
    let (totals, unit): (FloatTotals, _) = match *value_type(field.data_type()) {
        ref float if float.is_floating() => (Box::new(compensated_total(binder, column)), 1.0),
        ref exact => {
            let totals = exact_totals(binder, column);
            let as_floats = move |groups: Rows<'_>| {
                let mut floats = Vec::with_capacity(groups.len());
                totals(groups, &mut |limbs| floats.push(as_float(limbs)));
                floats
            };
            (Box::new(as_floats), 10_f64.powi(scale_of(exact).into()))
        }
    };
    let finish = move |groups: Rows<'_>| {
        let means =
            totals(groups).into_iter().zip(states_of::<i64>(groups, count)).map(|(total, n)| total / (n as f64 * unit));
        Ok(Arc::new(Float64Array::new(means.collect(), nulls(groups, Some(count)))) as ArrayRef)
    };
    Ok((DataType::Float64, Box::new(finish)))
}

/// Counts the values of a column, or rows.
fn count_state(binder: &mut Binder<'_>, column: Option<usize>) -> usize {
    let column = column.filter(|&column| binder.has_nulls(column));
    let lift = move |batch: &RecordBatch| match column.and_then(|column| batch.column(column).logical_nulls()) {
        Some(nulls) => Ok(nulls.iter().map(i64::from).collect()),
        None => Ok(vec![1; batch.num_rows()]),
    };
    binder.share("count", column, Fixed::new(lift, |count: &mut i64, other| *count += other))
}

fn nulls(groups: Rows<'_>, count: Option<usize>) -> Option<NullBuffer> {
    let nulls: NullBuffer = states_of::<i64>(groups, count?).map(|count| count > 0).collect();
    Some(nulls).filter(|nulls| nulls.null_count() > 0)
}

struct Exact<'a, 'input> {
    binder: &'a mut Binder<'input>,
    column: usize,
    count: Option<usize>,
    name: &'a str,
}

impl Exact<'_, '_> {
    fn sum<T: ArrowPrimitiveType>(
        &mut self,
        data_type: DataType,
        fit: fn(i256) -> Option<T::Native>,
    ) -> (DataType, Finisher) {
        let (totals, count, name) = (exact_totals(self.binder, self.column), self.count, self.name.to_owned());
        let result_type = data_type.clone();
        let finish = move |groups: Rows<'_>| {
            let mut sums = Vec::with_capacity(groups.len());
            totals(groups, &mut |limbs| sums.extend(as_integer(limbs).and_then(fit)));
            if sums.len() < groups.len() {
                return Err(Error::Overflow { column: name.clone(), data_type: data_type.clone() });
            }
            Ok(Arc::new(PrimitiveArray::<T>::new(sums.into(), nulls(groups, count)).with_data_type(data_type.clone()))
                as ArrayRef)
        };
        (result_type, Box::new(finish))
    }
}

fn exact_totals(binder: &mut Binder<'_>, column: usize) -> Totals {
    let halves = |x: i128| [i128::from(x as u64), x >> 64];
    match value_type(binder.input.field(column).data_type()).clone() {
        DataType::Decimal32(_, scale) => {
            limbs::<Decimal64Type, 1>(binder, column, DataType::Decimal64(18, scale), |x| [x.into()])
        }
        short @ DataType::Decimal64(..) => limbs::<Decimal64Type, 1>(binder, column, short, |x| [x.into()]),
        short @ DataType::Decimal128(..=18, _) => limbs::<Decimal128Type, 1>(binder, column, short, |x| [x]),
        long @ DataType::Decimal128(..) => limbs::<Decimal128Type, 2>(binder, column, long, halves),
        longest @ DataType::Decimal256(..) => limbs::<Decimal256Type, 4>(binder, column, longest, move |x| {
            let (low, high) = x.to_parts();
            [i128::from(low as u64), (low >> 64) as i128, halves(high)[0], halves(high)[1]]
        }),
        DataType::UInt64 => limbs::<UInt64Type, 1>(binder, column, DataType::UInt64, |x| [x.into()]),
        _ => limbs::<Int64Type, 1>(binder, column, DataType::Int64, |x| [x.into()]),
    }
}

fn limbs<T: ArrowPrimitiveType, const N: usize>(
    binder: &mut Binder<'_>,
    column: usize,
    read_as: DataType,
    split: impl Fn(T::Native) -> [i128; N] + Send + Sync + 'static,
) -> Totals {
    let lift = move |batch: &RecordBatch| lift::<T, _>(batch.column(column), &read_as, &split);
    let add = |total: &mut [i128; N], other: &[i128; N]| {
        (0..N).for_each(|limb| total[limb] = total[limb].wrapping_add(other[limb]))
    };
    let state = binder.share("exact total", Some(column), Fixed::new(lift, add));
    Box::new(move |groups, each| {
        for mut limbs in states_of::<[i128; N]>(groups, state) {
            for limb in 1..N {
                limbs[limb] += limbs[limb - 1] >> 64;
                limbs[limb - 1] &= i128::from(u64::MAX);
            }
            each(&limbs);
        }
    })
}

fn as_integer(limbs: &[i128]) -> Option<i256> {
    let (&top, lower) = limbs.split_last()?;
    let shift_in =
        |total: i256, &limb: &i128| total.checked_mul(i256::from_i128(1 << 64))?.checked_add(i256::from_i128(limb));
    lower.iter().rev().try_fold(i256::from_i128(top), shift_in)
}

fn as_float(limbs: &[i128]) -> f64 {
    // Limbs of opposite signs would cancel, so a total is put together exactly wherever it can be.
    let small = as_integer(limbs).and_then(i256::to_i128);
    small.map_or_else(|| as_float(&limbs[1..]) * 2_f64.powi(64) + limbs[0] as f64, |total| total as f64)
}

/// A float total that keeps what each addition rounds away (Knuth's two-sum).
fn compensated_total(binder: &mut Binder<'_>, column: usize) -> impl Fn(Rows<'_>) -> Vec<f64> + use<> {
    let lift =
        move |batch: &RecordBatch| lift::<Float64Type, _>(batch.column(column), &DataType::Float64, |x| [x, 0.0]);
    let add = |[total, lost]: &mut [f64; 2], &[other, other_lost]: &[f64; 2]| {
        let sum = *total + other;
        let added = sum - *total;
        *lost += other_lost + ((*total - (sum - added)) + (other - added));
        *total = sum;
    };
    let state = binder.share("compensated total", Some(column), Fixed::new(lift, add));
    move |groups| {
        states_of(groups, state)
            .map(|[total, lost]: [f64; 2]| if total.is_finite() { total + lost } else { total })
            .collect()
    }
}

/// The state of each value, and zeros for each NULL.
fn lift<T: ArrowPrimitiveType, S: bytemuck::Pod>(
    array: &ArrayRef,
    read_as: &DataType,
    state: impl Fn(T::Native) -> S,
) -> Result<Vec<S>> {
    let array = cast(array, read_as)?;
    let mut states: Vec<S> = array.as_primitive::<T>().values().iter().map(|&value| state(value)).collect();
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|index| states[index] = S::zeroed());
    }
    Ok(states)
}

fn scale_of(data_type: &DataType) -> i8 {
    use DataType::*;
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => scale,
        _ => 0,
    }
}
