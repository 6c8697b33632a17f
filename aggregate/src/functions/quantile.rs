//! Medians and other quantiles. They need all of a group's values at once, so their state only holds the result.

use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, ArrayRef, Float64Array};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::store::RowBuffer;
use pagestore_rows::{Error, Result};

use super::binder::{Binder, Finisher};
use super::numbers::{expect_number, float_of, floats, rank_of};
use super::state::{Fixed, states_of};

/// The rank of a NULL. No float has it.
pub(crate) const NO_VALUE: u64 = 0;

/// All that are wanted of one argument.
pub(crate) struct Quantiles {
    argument: usize,
    /// Each fraction, from the least to the greatest, with the field of its result in a group's row.
    wanted: Vec<(f64, usize)>,
}

pub(super) fn bind(binder: &mut Binder<'_>, column: usize, fraction: f64) -> Result<(DataType, Finisher)> {
    expect_number(binder.input.field(column), "a median or quantile")?;
    if !(0.0..=1.0).contains(&fraction) {
        return Err(Error::Invalid(format!(
            "a quantile takes a fraction from 0 to 1, such as 0.95, and not {fraction}"
        )));
    }
    let argument = binder.values(column);
    let state = binder.add(Fixed::new(binder.source([]), |_, _| Ok(()), |_: &mut u64, _| {}));
    if !binder.quantiles.iter().any(|known| known.argument == argument) {
        binder.quantiles.push(Quantiles { argument, wanted: Vec::new() });
    }
    for Quantiles { wanted, .. } in binder.quantiles.iter_mut().filter(|known| known.argument == argument) {
        wanted.insert(wanted.partition_point(|&(other, _)| other < fraction), (fraction, state));
    }
    let result = |rank: u64| (rank != NO_VALUE).then(|| float_of(rank));
    Ok((
        DataType::Float64,
        Box::new(move |groups| Ok(Arc::new(Float64Array::from_iter(states_of(groups, state).map(result))))),
    ))
}

impl Quantiles {
    /// Its own among the `arrays` of all arguments.
    pub(crate) fn values_in<'a>(&self, arrays: &'a [Option<ArrayRef>]) -> &'a ArrayRef {
        arrays[self.argument].as_ref().expect("it was bound as an array")
    }

    /// Fills `ranks` with a number for each of the argument's `values`, in their order.
    pub(crate) fn rank(values: &ArrayRef, ranks: &mut [u64]) -> Result<()> {
        ranks.iter_mut().zip(&floats(values)?).for_each(|(rank, &value)| *rank = rank_of(value + 0.0));
        if let Some(nulls) = values.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| ranks[row] = NO_VALUE);
        }
        Ok(())
    }

    /// The results for a group with `count` values, each with its field. `nth` gives the rank at a place of their
    /// order. It is asked for rising places, though it may be asked again for one of the last two.
    pub(crate) fn compute(
        &self,
        count: usize,
        mut nth: impl FnMut(usize) -> Result<u64>,
        mut each: impl FnMut(usize, u64),
    ) -> Result<()> {
        let Some(last) = count.checked_sub(1) else { return Ok(()) };
        for &(fraction, field) in &self.wanted {
            let place = fraction * last as f64;
            let low = float_of(nth(place as usize)?);
            let result = match place.fract() {
                0.0 => low,
                weight => between(low, float_of(nth(place as usize + 1)?), weight),
            };
            each(field, rank_of(result));
        }
        Ok(())
    }

    /// Stores a result of [`compute`](Self::compute).
    pub(crate) fn store(groups: &mut RowBuffer, group: usize, field: usize, result: u64) {
        let offset = groups.rows().layout().columns()[field].offset;
        if let Some(cell) = groups.cells(offset, size_of::<u64>()).get_mut(group) {
            cell.copy_from_slice(&result.to_ne_bytes());
        }
    }
}

fn between(low: f64, high: f64, weight: f64) -> f64 {
    if weight == 0.5 {
        low.midpoint(high)
    } else if (high - low).is_finite() {
        low + (high - low) * weight
    } else {
        low * (1.0 - weight) + high * weight
    }
}
