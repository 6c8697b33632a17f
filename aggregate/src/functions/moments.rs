//! Variance and correlation, by the pairwise update of Chan, Golub and LeVeque.
//!
//! A mean is kept as its distance from one of the group's own values. Values that are large and
//! close together then lose no digits, and a constant column has a variance of exactly zero.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, Float64Array};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, FieldRef};

use super::Accumulator;
use super::state::expect_number;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Moments {
    count: f64,
    origin: f64,
    mean_from_origin: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CoMoments {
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

pub(crate) struct Correlation;

impl Moments {
    fn of(value: f64) -> Self {
        // The product is NaN for a value that is not finite, whose distance from itself is undefined.
        Self { count: 1.0, origin: value, mean_from_origin: 0.0, squares: (value * 0.0).abs() }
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

impl Accumulator for Spread {
    type State = Moments;

    fn output_type(&self, inputs: &[FieldRef]) -> Result<DataType> {
        expect_number(&inputs[0], "a variance or deviation").map(|()| DataType::Float64)
    }

    fn lift(&self, inputs: &[ArrayRef]) -> Result<Vec<Moments>> {
        Ok(floats(&inputs[0])?.iter().map(|value| value.map(Moments::of).unwrap_or_default()).collect())
    }

    fn combine(&self, state: &mut Moments, other: &Moments) {
        state.absorb(other);
    }

    fn finish(&self, states: &[Moments]) -> Result<ArrayRef> {
        let variance = |state: &Moments, lost: f64| (state.count > lost).then(|| state.squares / (state.count - lost));
        let spread = |state| match self {
            Self::PopulationVariance => variance(state, 0.0),
            Self::SampleVariance => variance(state, 1.0),
            Self::PopulationDeviation => variance(state, 0.0).map(f64::sqrt),
            Self::SampleDeviation => variance(state, 1.0).map(f64::sqrt),
        };
        Ok(Arc::new(states.iter().map(spread).collect::<Float64Array>()))
    }
}

impl Accumulator for Correlation {
    type State = CoMoments;

    fn output_type(&self, inputs: &[FieldRef]) -> Result<DataType> {
        inputs.iter().try_for_each(|input| expect_number(input, "corr")).map(|()| DataType::Float64)
    }

    fn lift(&self, inputs: &[ArrayRef]) -> Result<Vec<CoMoments>> {
        let state = |(y, x)| CoMoments { y: Moments::of(y), x: Moments::of(x), products: 0.0 };
        let (ys, xs) = (floats(&inputs[0])?, floats(&inputs[1])?);
        Ok(ys.iter().zip(&xs).map(|(y, x)| y.zip(x).map(state).unwrap_or_default()).collect())
    }

    fn combine(&self, state: &mut CoMoments, other: &CoMoments) {
        let ((y_distance, weight), (x_distance, _)) = (state.y.absorb(&other.y), state.x.absorb(&other.x));
        state.products += other.products + y_distance * x_distance * weight;
    }

    fn finish(&self, states: &[CoMoments]) -> Result<ArrayRef> {
        let correlation = |CoMoments { y, x, products }: &CoMoments| {
            (y.count > 0.0).then(|| (products / (y.squares.sqrt() * x.squares.sqrt())).clamp(-1.0, 1.0))
        };
        Ok(Arc::new(states.iter().map(correlation).collect::<Float64Array>()))
    }
}

fn floats(array: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(array, &DataType::Float64)?.as_primitive().clone())
}
