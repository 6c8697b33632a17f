//! Counts, sums and means.
//!
//! An exact total adds each 64-bit limb of its values in 128 bits, and carries only at the end. So
//! no order of the rows can overflow on the way to a total that fits.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, PrimitiveArray};
use pagestore_rows::arrow::buffer::NullBuffer;
use pagestore_rows::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, DecimalType, Int32Type, Int64Type, UInt64Type, i256,
};
use pagestore_rows::row::Rows;
use pagestore_rows::types::value_type;
use pagestore_rows::{Error, Result};

use super::binder::{Binder, Finisher};
use super::numbers::{expect_number, floats, integers};
use super::state::{Fixed, Targets, states_of};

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
    let argument = binder.values(column);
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
            let update = |targets: Targets<'_, f64>, arrays: &[ArrayRef]| {
                targets.fold(floats(&arrays[0])?.iter(), |total, value| *total += value);
                Ok(())
            };
            let source = binder.source([argument]);
            let state = binder
                .share("float total", source, |source| Fixed::new(source, update, |total, other| *total += other));
            let finish =
                move |groups: Rows<'_>| Float64Array::new(states_of(groups, state).collect(), nulls(groups, count));
            (DataType::Float64, Box::new(move |groups| Ok(Arc::new(finish(groups)))))
        }
        ref unsigned if unsigned.is_unsigned_integer() => {
            exact.sum::<UInt64Type>(DataType::UInt64, |total| total.to_i128()?.try_into().ok())
        }
        DataType::Boolean | DataType::Int8 | DataType::Int16 | DataType::Int32 => {
            short_sum(binder, argument, count, name)
        }
        _ => exact.sum::<Int64Type>(DataType::Int64, |total| total.to_i128()?.try_into().ok()),
    })
}

/// A sum of integers of up to 32 bits, in half the bytes of an exact total. Only over 4 billion can overflow on the way.
fn short_sum(binder: &mut Binder<'_>, argument: usize, count: Option<usize>, name: &str) -> (DataType, Finisher) {
    const OVERFLOWED: i64 = i64::MIN;
    #[inline(always)]
    fn add(total: &mut i64, value: i64) {
        match total.checked_add(value) {
            Some(sum) if *total != OVERFLOWED => *total = sum,
            _ => {
                std::hint::cold_path();
                *total = OVERFLOWED;
            }
        }
    }
    let update = |targets: Targets<'_, i64>, arrays: &[ArrayRef]| {
        match arrays[0].as_primitive_opt::<Int32Type>() {
            Some(values) => targets.fold(values.values().iter().map(|&value| value.into()), add),
            None => targets.fold(integers(&arrays[0]).iter().copied(), add),
        }
        Ok(())
    };
    let combine = |total: &mut i64, &other: &i64| if other == OVERFLOWED { *total = other } else { add(total, other) };
    let state = binder.share("short total", binder.source([argument]), |source| Fixed::new(source, update, combine));
    let name = name.to_owned();
    let finish = move |groups: Rows<'_>| {
        let sums = Int64Array::new(states_of(groups, state).collect(), nulls(groups, count));
        if sums.values().contains(&OVERFLOWED) {
            return Err(Error::Overflow { column: name.clone(), data_type: DataType::Int64 });
        }
        Ok(Arc::new(sums) as ArrayRef)
    };
    (DataType::Int64, Box::new(finish))
}

pub(super) fn avg(binder: &mut Binder<'_>, column: usize) -> Result<(DataType, Finisher)> {
    let field = binder.input.field(column);
    expect_number(field, "avg")?;
    // The count finds its NULLs in the same argument.
    binder.values(column);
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
    let argument = column.and_then(|column| binder.presence(column));
    let update = |targets: Targets<'_, i64>, _: &[ArrayRef]| {
        targets.fold(0_usize.., |count, _| *count += 1);
        Ok(())
    };
    binder.share("count", binder.source(argument), |source| Fixed::new(source, update, |count, other| *count += other))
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
    match value_type(binder.input.field(column).data_type()) {
        DataType::Int32 => limbs(binder, column, |targets, array| add::<Int32Type, _>(targets, array, |x| [x.into()])),
        DataType::UInt64 => {
            limbs(binder, column, |targets, array| add::<UInt64Type, _>(targets, array, |x| [x.into()]))
        }
        DataType::Decimal128(..=18, _) => {
            limbs(binder, column, |targets, array| add::<Decimal128Type, _>(targets, array, |x| [x]))
        }
        DataType::Decimal128(..) => {
            limbs(binder, column, move |targets, array| add::<Decimal128Type, _>(targets, array, halves))
        }
        DataType::Decimal256(..) => limbs(binder, column, move |targets, array| {
            add::<Decimal256Type, _>(targets, array, |x| {
                let (low, high) = x.to_parts();
                [i128::from(low as u64), (low >> 64) as i128, halves(high)[0], halves(high)[1]]
            });
        }),
        _ => limbs(binder, column, |targets, array| {
            targets.fold(integers(array).iter(), |total, &x| add_limbs(total, &[x.into()]));
        }),
    }
}

#[inline(always)]
fn add<T: ArrowPrimitiveType, const N: usize>(
    targets: Targets<'_, [i128; N]>,
    array: &ArrayRef,
    split: impl Fn(T::Native) -> [i128; N],
) {
    targets.fold(array.as_primitive::<T>().values().iter(), |total, &x| add_limbs(total, &split(x)));
}

#[inline(always)]
fn add_limbs<const N: usize>(total: &mut [i128; N], other: &[i128; N]) {
    (0..N).for_each(|limb| total[limb] = total[limb].wrapping_add(other[limb]));
}

fn limbs<const N: usize>(
    binder: &mut Binder<'_>,
    column: usize,
    add: impl Fn(Targets<'_, [i128; N]>, &ArrayRef) + Send + Sync + 'static,
) -> Totals {
    let update = move |targets: Targets<'_, [i128; N]>, arrays: &[ArrayRef]| {
        add(targets, &arrays[0]);
        Ok(())
    };
    let argument = binder.values(column);
    let state = binder.share("exact total", binder.source([argument]), |source| Fixed::new(source, update, add_limbs));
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

#[inline]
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
    #[inline(always)]
    fn add([total, lost]: &mut [f64; 2], value: f64) {
        let sum = *total + value;
        let added = sum - *total;
        *lost += (*total - (sum - added)) + (value - added);
        *total = sum;
    }
    let update = |targets: Targets<'_, [f64; 2]>, arrays: &[ArrayRef]| {
        targets.fold(floats(&arrays[0])?.iter().copied(), add);
        Ok(())
    };
    let combine = |state: &mut [f64; 2], &[total, lost]: &[f64; 2]| {
        add(state, total);
        state[1] += lost;
    };
    let argument = binder.values(column);
    let state =
        binder.share("compensated total", binder.source([argument]), |source| Fixed::new(source, update, combine));
    move |groups| {
        states_of(groups, state)
            .map(|[total, lost]: [f64; 2]| if total.is_finite() { total + lost } else { total })
            .collect()
    }
}

fn scale_of(data_type: &DataType) -> i8 {
    use DataType::*;
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => scale,
        _ => 0,
    }
}
