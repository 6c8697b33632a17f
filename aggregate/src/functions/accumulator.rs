//! Aggregates that users define.

use std::sync::Arc;

use bytemuck::Pod;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::datatypes::{DataType, FieldRef};
use pagestore_rows::{Error, Result};

use super::binder::{Binder, Finisher};
use super::state::{Fixed, Source, Targets, as_array, field_for, states_of};

/// An aggregate function whose state has a fixed size, of 1 to 1,024 bytes.
///
/// States are combined in any order and grouping, and spill as plain bytes. All zeros must be the
/// state of no rows.
///
/// ```
/// use std::sync::Arc;
///
/// use pagestore_aggregate::{Accumulator, Aggregate, Function};
/// use pagestore_rows::arrow::array::{ArrayRef, AsArray, UInt32Array, record_batch};
/// use pagestore_rows::arrow::datatypes::{DataType, FieldRef, UInt32Type};
/// use pagestore_rows::{Batches, BufferManager, Error, Result};
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
///
/// struct BitOr;
///
/// impl Accumulator for BitOr {
///     type State = u32;
///
///     fn output_type(&self, inputs: &[FieldRef]) -> Result<DataType> {
///         match inputs {
///             [flags] if *flags.data_type() == DataType::UInt32 => Ok(DataType::UInt32),
///             _ => Err(Error::Invalid("bit_or takes one column of UInt32".into())),
///         }
///     }
///
///     fn lift(&self, inputs: &[ArrayRef]) -> Result<Vec<u32>> {
///         Ok(inputs[0].as_primitive::<UInt32Type>().iter().map(Option::unwrap_or_default).collect())
///     }
///
///     fn combine(&self, state: &mut u32, other: &u32) {
///         *state |= other;
///     }
///
///     fn finish(&self, states: &[u32]) -> Result<ArrayRef> {
///         Ok(Arc::new(UInt32Array::from(states.to_vec())))
///     }
/// }
///
/// let pages = BufferManager::builder().memory(16 << 20).build()?;
/// let input = record_batch!(("flags", UInt32, [1, 4, 5, 8]))?;
/// let job = Aggregate::all().compute([Function::custom("bit_or", BitOr, ["flags"])]);
/// let result = job.run(&pages, Batches::from_batch(input))?.concat()?;
/// assert_eq!(result["bit_or(flags)"].as_primitive::<UInt32Type>().value(0), 13);
/// # Ok::<(), Error>(())
/// ```
pub trait Accumulator: Send + Sync + 'static {
    /// What is kept for each group.
    type State: Pod + Send + Sync;

    /// The type of the result.
    ///
    /// # Errors
    /// If the function cannot take these inputs.
    fn output_type(&self, inputs: &[FieldRef]) -> Result<DataType>;

    /// For each row of `inputs`, the state of a group of just that row. Any value may be NULL.
    ///
    /// # Errors
    /// Any error ends the job.
    fn lift(&self, inputs: &[ArrayRef]) -> Result<Vec<Self::State>>;

    /// Makes `state` the state of its own rows and those of `other`.
    fn combine(&self, state: &mut Self::State, other: &Self::State);

    /// The result for each of `states`.
    ///
    /// # Errors
    /// Any error ends the job.
    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef>;
}

/// An [`Accumulator`] without its state's type.
pub(crate) trait Bind: Send + Sync {
    fn bind(self: Arc<Self>, binder: &mut Binder<'_>, columns: Vec<usize>) -> Result<(DataType, Finisher)>;
}

impl<A: Accumulator> Bind for A {
    fn bind(self: Arc<Self>, binder: &mut Binder<'_>, columns: Vec<usize>) -> Result<(DataType, Finisher)> {
        if columns.is_empty() || !(1..=1024).contains(&size_of::<A::State>()) {
            return Err(Error::Invalid("an accumulator needs an input column, and a state of 1 to 1,024 bytes".into()));
        }
        let fields: Vec<_> = columns.iter().map(|&column| binder.input.fields()[column].clone()).collect();
        let data_type = self.output_type(&fields)?;
        let lifter = self.clone();
        let lift = move |inputs: &[ArrayRef]| match lifter.lift(inputs)? {
            states if states.len() == inputs[0].len() => Ok(states),
            _ => Err(Error::Invalid("an accumulator must lift one state for each row".into())),
        };
        // A row that is spilled has either the inputs or their state, whichever is smaller.
        let widths = fields.iter().map(|field| field.data_type().primitive_width().filter(|&width| width >= 4));
        let keeps_inputs = widths.sum::<Option<usize>>().is_some_and(|bytes| bytes < size_of::<A::State>());
        let arguments = if keeps_inputs {
            columns.iter().map(|&column| binder.values(column)).collect()
        } else {
            let lift = lift.clone();
            let prepare = move |batch: &RecordBatch| {
                Ok(as_array(&lift(&columns.iter().map(|&column| batch.column(column).clone()).collect::<Vec<_>>())?))
            };
            vec![binder.own_argument(field_for::<A::State>(), true, Box::new(prepare))]
        };

        let combiner = self.clone();
        let combine = move |state: &mut A::State, other: &A::State| combiner.combine(state, other);
        let add = combine.clone();
        let update = move |targets: Targets<'_, A::State>, arrays: &[ArrayRef]| {
            if keeps_inputs {
                targets.fold(lift(arrays)?.iter(), &add);
            } else {
                let lifted = arrays[0].as_fixed_size_binary().value_data().chunks_exact(size_of::<A::State>());
                targets.fold(lifted, |state, other| add(state, &bytemuck::pod_read_unaligned(other)));
            }
            Ok(())
        };
        let state = binder.add(Fixed::new(Source { arguments, skips_nulls: false, tag: None }, update, combine));
        Ok((data_type, Box::new(move |groups| self.finish(&states_of(groups, state).collect::<Vec<_>>()))))
    }
}
