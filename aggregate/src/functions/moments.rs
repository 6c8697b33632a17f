//! Variance and correlation, by Welford's update for a row, and that of Chan, Golub and LeVeque for another group.
//!
//! A mean is kept as its distance from one of the group's own values. Values that are large and
//! close together then lose no digits, and a constant column has a variance of exactly zero.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, Float64Array};
use pagestore_rows::arrow::datatypes::DataType;

use super::binder::{Binder, Finisher};
use super::numbers::{expect_number, floats};
use super::state::{Fixed, Targets, states_of};

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Moments {
    count: f64,
    origin: f64,
    mean_from_origin: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct CoMoments {
    y: Moments,
    x: Moments,
    products: f64,
}

static_assertions::assert_eq_size!(Moments, [u8; 32]);
static_assertions::assert_eq_size!(CoMoments, [u8; 72]);

#[derive(Clone, Copy)]
pub(crate) enum Spread {
    PopulationVariance,
    SampleVariance,
    PopulationDeviation,
    SampleDeviation,
}

impl Moments {
    /// Adds `value`, which is this `share` of all values. Returns its distances from the old mean and from the new one.
    #[inline(always)]
    fn add(&mut self, value: f64, share: f64) -> (f64, f64) {
        if self.count == 0.0 {
            self.origin = value;
        }
        self.count += 1.0;
        let before = (value - self.origin) - self.mean_from_origin;
        self.mean_from_origin += before * share;
        let after = (value - self.origin) - self.mean_from_origin;
        self.squares += before * after;
        (before, after)
    }

    /// Returns the distance between the two means, and the weight of its square.
    fn absorb(&mut self, other: &Self) -> (f64, f64) {
        if self.count == 0.0 || other.count == 0.0 {
            *self = if self.count == 0.0 { *other } else { *self };
            return (0.0, 0.0);
        }
        let distance = (other.origin - self.origin) + (other.mean_from_origin - self.mean_from_origin);
        let share = other.count / (self.count + other.count);
        let weight = self.count * share;
        self.count += other.count;
        self.mean_from_origin += distance * share;
        self.squares += other.squares + distance * distance * weight;
        (distance, weight)
    }
}

pub(super) fn spread(binder: &mut Binder<'_>, spread: Spread, column: usize) -> Result<(DataType, Finisher)> {
    expect_number(binder.input.field(column), "a variance or deviation")?;
    let update = |targets: Targets<'_, Moments>, arrays: &[ArrayRef]| {
        targets.fold(floats(&arrays[0])?.iter(), |state, &value| _ = state.add(value, 1.0 / (state.count + 1.0)));
        Ok(())
    };
    let argument = binder.values(column);
    let source = binder.source([argument]);
    let state =
        binder.share("moments", source, |source| Fixed::new(source, update, |state, other| _ = state.absorb(other)));

    let variance = |state: Moments, lost: f64| (state.count > lost).then(|| state.squares / (state.count - lost));
    let result = move |state| match spread {
        Spread::PopulationVariance => variance(state, 0.0),
        Spread::SampleVariance => variance(state, 1.0),
        Spread::PopulationDeviation => variance(state, 0.0).map(f64::sqrt),
        Spread::SampleDeviation => variance(state, 1.0).map(f64::sqrt),
    };
    Ok((
        DataType::Float64,
        Box::new(move |groups| Ok(Arc::new(Float64Array::from_iter(states_of(groups, state).map(result))))),
    ))
}

pub(super) fn correlation(binder: &mut Binder<'_>, y: usize, x: usize) -> Result<(DataType, Finisher)> {
    [y, x].into_iter().try_for_each(|column| expect_number(binder.input.field(column), "corr"))?;
    let update = |targets: Targets<'_, CoMoments>, arrays: &[ArrayRef]| {
        let (ys, xs) = (floats(&arrays[0])?, floats(&arrays[1])?);
        targets.fold(ys.iter().zip(&xs), |state, (&y, &x)| {
            let share = 1.0 / (state.y.count + 1.0);
            state.products += state.y.add(y, share).0 * state.x.add(x, share).1;
        });
        Ok(())
    };
    let combine = |state: &mut CoMoments, other: &CoMoments| {
        let (y_distance, weight) = state.y.absorb(&other.y);
        let (x_distance, _) = state.x.absorb(&other.x);
        state.products += other.products + y_distance * x_distance * weight;
    };
    let arguments = [y, x].map(|column| binder.values(column));
    let state = binder.add(Fixed::new(binder.source(arguments), update, combine));

    let result = |CoMoments { y, x, products }| {
        (y.count > 0.0).then(|| (products / (y.squares.sqrt() * x.squares.sqrt())).clamp(-1.0, 1.0))
    };
    Ok((
        DataType::Float64,
        Box::new(move |groups| Ok(Arc::new(Float64Array::from_iter(states_of(groups, state).map(result))))),
    ))
}
