//! `distinct` needs all of a group's values. Those spill like anything else once they are keys, so such a grouping
//! becomes two plain ones:
//!
//! ```text
//! expand   each row gives one copy with tag 0 for the plain functions, and one with tag i for the i-th column
//!          whose distinct values are wanted
//! group    by keys, tag and value. Tag 0 now has the plain results; the others, distinct values
//! group    by keys: each distinct function over the rows with its tag, and any_value of what is finished
//! ```

mod expand;

use std::ops::Range;
use std::sync::Arc;

use expand::Expansion;
use pagestore_rows::arrow::array::{AsArray, UInt16Array};
use pagestore_rows::arrow::compute::kernels::cmp::neq;
use pagestore_rows::arrow::compute::nullif;
use pagestore_rows::arrow::datatypes::{Int64Type, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::{Batches, BufferManager, Result};

use crate::aggregate::{Aggregate, GroupKey};
use crate::functions::Function;
use crate::plan::Plan;

// The columns in between have names of their own. A user's columns get a suffix, so that none can clash.
const TAG: &str = "tag";

pub(crate) fn run(aggregate: &Aggregate, pages: &BufferManager, input: Batches) -> Result<Batches> {
    let schema = input.schema();
    let promised = Plan::new(aggregate, &schema)?;
    let key_facts = promised.key_facts(&input);
    let mut expansion = Expansion::new(&schema, aggregate.functions.iter().any(|function| !function.is_distinct));
    let mut first = Aggregate { keys: Vec::new(), functions: Vec::new(), ..aggregate.clone() };
    let mut last = first.clone();
    for (number, key) in aggregate.keys.iter().enumerate() {
        let name = format!("key {number}");
        last.keys.push(GroupKey::column(&name).named(&key.name));
        first.keys.push(GroupKey { column: expansion.add(&key.column, None)?, name, ..key.clone() });
    }
    for (number, function) in aggregate.functions.iter().enumerate() {
        if function.is_distinct {
            let (tag, values) = expansion.add_values(&function.inputs[0])?;
            if !first.keys.iter().any(|key| key.name == values) {
                first.keys.push(values.as_str().into());
            }
            last.functions.push(Function {
                inputs: vec![values],
                is_distinct: false,
                tag: Some(tag),
                ..function.clone()
            });
        } else {
            let inputs = function.inputs.iter().map(|input| expansion.add(input, Some(0))).collect::<Result<_>>()?;
            let name = format!("result {number}");
            last.functions.push(Function::any_value(&name).named(&function.name));
            first.functions.push(Function { inputs, name, known_as: Some(function.name.clone()), ..function.clone() });
        }
    }

    if expansion.copies() == 1 {
        last.functions.iter_mut().for_each(|function| function.tag = None);
    } else {
        // The first batch is one copy, whose values say nothing of the others'.
        first.keys[aggregate.keys.len()..]
            .iter_mut()
            .for_each(|values| values.may_narrow = !expansion.is_shared(&values.column));
        first.keys.push(TAG.into());
        last.tags = Some(TAG.into());
    }
    if last.keys.is_empty() {
        last.functions.push(Function::count_rows().named("\0rows"));
    }
    let results = first.keys.len()..first.keys.len() + first.functions.len();
    let grouped = only_on_plain_copies(first.run(pages, expansion.apply(input))?, results);
    let grouped = grouped.with_facts(move |column| key_facts.get(column).cloned().unwrap_or_default());
    Ok(conclude(promised, last.run(pages, grouped)?))
}

/// Makes the columns of `results` NULL where the tag is not 0.
fn only_on_plain_copies(grouped: Batches, results: Range<usize>) -> Batches {
    if results.is_empty() {
        return grouped;
    }
    let given = grouped.schema();
    let fields = given.fields().iter().enumerate();
    let fields =
        fields.map(|(column, field)| (**field).clone().with_nullable(field.is_nullable() || results.contains(&column)));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    grouped.map_batches(schema.clone(), move |batch| {
        let holds_values = neq(&batch[TAG], &UInt16Array::new_scalar(0))?;
        let mut columns = batch.columns().to_vec();
        for column in &mut columns[results.clone()] {
            *column = nullif(column, &holds_values)?;
        }
        batch_of(&schema, columns, batch.num_rows())
    })
}

/// Gives the last grouping's output the `promised` schema. Without keys, its last column counts its rows.
fn conclude(promised: Plan, last: Batches) -> Batches {
    last.relay(promised.output.clone(), move |batch, _, outlet| {
        let (results, rows) = batch.columns().split_at(promised.output.fields().len());
        match rows.first().map(|rows| rows.as_primitive::<Int64Type>().value(0)) {
            // No row had tag 0, so the plain functions have not given their values for no rows.
            Some(0) => promised.write_empty_group(outlet),
            _ => outlet.write(batch_of(&promised.output, results.to_vec(), batch.num_rows())?),
        }
    })
}
