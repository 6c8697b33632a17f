//! `distinct` and `median` need all of a group's values. Those spill like anything else once they
//! are keys, so such a grouping becomes a chain of plain ones:
//!
//! ```text
//! expand   each row gives one copy with tag 0 for the plain functions, and one with tag i for the
//!          i-th holistic column. What a copy is not for is NULL in it.
//! group    by keys, tag and values. Tag 0 now has the plain results; the others, distinct values.
//! rank     only for medians: sort the same way, and count along each group to its middle.
//! group    by keys: the distinct functions over the values, and any_value of what is finished.
//! ```

mod expand;
mod pick;

use expand::Expansion;
use pagestore_rows::arrow::array::AsArray;
use pagestore_rows::arrow::datatypes::{Int64Type, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::types::find_column;
use pagestore_rows::{Batches, BufferManager, Result};
use pagestore_sort::{Sort, SortKey};
use pick::{Median, pick_results};

use crate::aggregate::{Aggregate, GroupKey};
use crate::functions::{Function, Kind, expect_number};
use crate::plan::Plan;

// The columns in between have names of their own. A user's columns get a suffix, so that none can clash.
const TAG: &str = "tag";
const WEIGHT: &str = "weight";

fn name(role: &str, number: usize) -> String {
    format!("{role} {number}")
}

/// A plain grouping with the same output schema.
pub(crate) fn stand_in(aggregate: &Aggregate, input: &Schema) -> Result<Aggregate> {
    let mut plain = aggregate.clone();
    for function in &mut plain.functions {
        function.is_distinct = false;
        if let Kind::Median = function.kind {
            expect_number(input.field(find_column(input, &function.inputs[0])?), "median")?;
            function.kind = Kind::Avg;
        }
    }
    Ok(plain)
}

pub(crate) fn run(aggregate: &Aggregate, pages: &BufferManager, input: Batches) -> Result<Batches> {
    let schema = input.schema();
    let plain = Plan::new(&stand_in(aggregate, &schema)?, &schema)?;
    let mut expansion = Expansion::default();
    let mut first = Aggregate { keys: Vec::new(), functions: Vec::new(), ..aggregate.clone() };
    let mut final_keys = Vec::new();
    for (number, key) in aggregate.keys.iter().enumerate() {
        let column = expansion.add(&schema, &key.column, None)?;
        first.keys.push(GroupKey { column, name: name("key", number), substring: key.substring });
        final_keys.push(GroupKey::column(name("key", number)).named(&key.name));
    }
    first.keys.push(TAG.into());

    let mut last = Vec::new();
    let mut results = Vec::new();
    let mut medians = Vec::new();
    let mut kept_tags = vec![0];
    for (number, function) in aggregate.functions.iter().enumerate() {
        let finished = Function::any_value(name("result", number)).named(&function.name);
        if !function.is_holistic() {
            let inputs =
                function.inputs.iter().map(|input| expansion.add(&schema, input, Some(0))).collect::<Result<_>>()?;
            let known_as = Some(function.name.clone());
            first.functions.push(Function { inputs, name: name("result", number), known_as, ..function.clone() });
            results.push(name("result", number));
            last.push(finished);
            continue;
        }
        let (tag, values) = expansion.add_values(&schema, &function.inputs[0])?;
        if !first.keys.iter().any(|key| key.name == values) {
            first.keys.push(values.as_str().into());
        }
        if function.is_distinct {
            kept_tags.push(tag);
            last.push(Function { inputs: vec![values], is_distinct: false, ..function.clone() });
        } else {
            let counted = expansion.add(&schema, &function.inputs[0], Some(0))?;
            first.functions.push(Function::count(counted).named(name("count", number)));
            medians.push(Median::new(tag, values, number));
            last.push(finished);
        }
    }

    let has_plain_copy = !first.functions.is_empty();
    if !medians.is_empty() {
        first.functions.push(Function::count_rows().named(WEIGHT));
    }
    let mut grouped = first.run(pages, expansion.apply(input, u16::from(!has_plain_copy)))?;
    if !medians.is_empty() {
        grouped = Sort::by(first.keys.iter().map(|key| SortKey::ascending(&key.name))).run(pages, grouped)?;
    }
    if final_keys.is_empty() {
        last.push(Function::count_rows().named("\0rows"));
    }
    let last = Aggregate { keys: final_keys, functions: last, ..aggregate.clone() };
    Ok(conclude(plain, last.run(pages, pick_results(grouped, results, medians, kept_tags))?))
}

/// Gives the last grouping's output the promised schema. Without keys, its last column counts its rows.
fn conclude(plain: Plan, last: Batches) -> Batches {
    last.relay(plain.output.clone(), move |batch, _, outlet| {
        let (results, rows) = batch.columns().split_at(plain.output.fields().len());
        match rows.first().map(|rows| rows.as_primitive::<Int64Type>().value(0)) {
            // No row had tag 0, so the plain functions have not given their values for no rows.
            Some(0) => plain.write_empty_group(outlet),
            _ => outlet.write(batch_of(&plain.output, results.to_vec(), batch.num_rows())?),
        }
    })
}
