//! The functions that can be computed for a group.

use std::fmt;
use std::sync::Arc;

use super::accumulator::{Accumulator, Bind};
use super::extreme::Extreme;
use super::moments::Spread;

/// An aggregate function over named columns. All but [`count_rows`](Self::count_rows) skip NULLs,
/// and all but the counts give NULL for a group without values.
#[derive(Clone)]
#[must_use]
pub struct Function {
    pub(crate) kind: Kind,
    pub(crate) inputs: Vec<String>,
    pub(crate) name: String,
    pub(crate) is_distinct: bool,
    /// What errors call it, if `name` is not one that the user knows.
    pub(crate) known_as: Option<String>,
    /// Only rows with this tag count. That is for counts, sums and means.
    pub(crate) tag: Option<u16>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Count,
    Sum,
    Avg,
    Spread(Spread),
    Correlation,
    Quantile(f64),
    /// With two inputs, the first is carried along with the best of the second.
    Extreme(Extreme),
    Custom(Arc<dyn Bind>),
}

impl Function {
    fn new(kind: Kind, label: &str, inputs: Vec<String>) -> Self {
        Self {
            kind,
            name: format!("{label}({})", inputs.join(", ")),
            inputs,
            is_distinct: false,
            known_as: None,
            tag: None,
        }
    }

    fn of_distinct(kind: Kind, label: &str, column: String) -> Self {
        Self { name: format!("{label}(distinct {column})"), is_distinct: true, ..Self::new(kind, label, vec![column]) }
    }

    /// SQL's `count(*)`, as Int64.
    pub fn count_rows() -> Self {
        Self::new(Kind::Count, "count", Vec::new()).named("count(*)")
    }

    /// The number of values, as Int64.
    pub fn count(column: impl Into<String>) -> Self {
        Self::new(Kind::Count, "count", vec![column.into()])
    }

    /// The total. Integers give 64-bit integers, decimals give their greatest precision, and floats
    /// give Float64. Integers and decimals are exact in any order; a total that does not fit is an error.
    pub fn sum(column: impl Into<String>) -> Self {
        Self::new(Kind::Sum, "sum", vec![column.into()])
    }

    /// The mean, as Float64.
    pub fn avg(column: impl Into<String>) -> Self {
        Self::new(Kind::Avg, "avg", vec![column.into()])
    }

    /// The least value of any type, in the order of a sort.
    pub fn min(column: impl Into<String>) -> Self {
        Self::new(Kind::Extreme(Extreme::Least), "min", vec![column.into()])
    }

    /// The greatest value of any type, in the order of a sort.
    pub fn max(column: impl Into<String>) -> Self {
        Self::new(Kind::Extreme(Extreme::Greatest), "max", vec![column.into()])
    }

    /// One of the values, of any type. Which one may differ from run to run.
    pub fn any_value(column: impl Into<String>) -> Self {
        Self::new(Kind::Extreme(Extreme::Any), "any_value", vec![column.into()])
    }

    /// The exact middle value, or the mean of the middle two, as Float64.
    pub fn median(column: impl Into<String>) -> Self {
        Self::new(Kind::Quantile(0.5), "median", vec![column.into()])
    }

    /// The exact value at `fraction` of the way from the least to the greatest, as Float64. Between two values it is
    /// interpolated, as by SQL's `percentile_cont`. The fraction must be from 0 to 1.
    pub fn quantile(column: impl Into<String>, fraction: f64) -> Self {
        let column = column.into();
        let name = format!("quantile({column}, {fraction})");
        Self::new(Kind::Quantile(fraction), "quantile", vec![column]).named(name)
    }

    /// The `value` of a row with the least `by`, of the rows that have both. Each may have any type. Which of several
    /// such rows it is may differ from run to run.
    pub fn arg_min(value: impl Into<String>, by: impl Into<String>) -> Self {
        Self::new(Kind::Extreme(Extreme::Least), "arg_min", vec![value.into(), by.into()])
    }

    /// Like [`arg_min`](Self::arg_min), for the greatest.
    pub fn arg_max(value: impl Into<String>, by: impl Into<String>) -> Self {
        Self::new(Kind::Extreme(Extreme::Greatest), "arg_max", vec![value.into(), by.into()])
    }

    /// The variance of a population, as Float64.
    pub fn var_pop(column: impl Into<String>) -> Self {
        Self::new(Kind::Spread(Spread::PopulationVariance), "var_pop", vec![column.into()])
    }

    /// The variance of a sample, as Float64. It is NULL for one value.
    pub fn var_samp(column: impl Into<String>) -> Self {
        Self::new(Kind::Spread(Spread::SampleVariance), "var_samp", vec![column.into()])
    }

    /// The square root of [`var_pop`](Self::var_pop).
    pub fn stddev_pop(column: impl Into<String>) -> Self {
        Self::new(Kind::Spread(Spread::PopulationDeviation), "stddev_pop", vec![column.into()])
    }

    /// The square root of [`var_samp`](Self::var_samp).
    pub fn stddev_samp(column: impl Into<String>) -> Self {
        Self::new(Kind::Spread(Spread::SampleDeviation), "stddev_samp", vec![column.into()])
    }

    /// Pearson's correlation over the rows that have both values, as Float64. It is NaN if either is constant.
    pub fn corr(y: impl Into<String>, x: impl Into<String>) -> Self {
        Self::new(Kind::Correlation, "corr", vec![y.into(), x.into()])
    }

    /// The number of different values.
    pub fn count_distinct(column: impl Into<String>) -> Self {
        Self::of_distinct(Kind::Count, "count", column.into())
    }

    /// The [`sum`](Self::sum) of the different values.
    pub fn sum_distinct(column: impl Into<String>) -> Self {
        Self::of_distinct(Kind::Sum, "sum", column.into())
    }

    /// The [`avg`](Self::avg) of the different values.
    pub fn avg_distinct(column: impl Into<String>) -> Self {
        Self::of_distinct(Kind::Avg, "avg", column.into())
    }

    /// A function of your own over `columns`. Its result is called `label(columns)`.
    pub fn custom(
        label: &str,
        accumulator: impl Accumulator,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self::new(Kind::Custom(Arc::new(accumulator)), label, columns.into_iter().map(Into::into).collect())
    }

    /// Names the result in the output. The default is the call as SQL writes it.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name of its result.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("name", &self.name).field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
