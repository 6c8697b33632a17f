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

use std::sync::Arc;

use pagestore_rows::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, UInt16Array, new_null_array,
};
use pagestore_rows::arrow::buffer::BooleanBuffer;
use pagestore_rows::arrow::compute::kernels::cmp::neq;
use pagestore_rows::arrow::compute::{cast, filter_record_batch, nullif};
use pagestore_rows::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, UInt16Type};
use pagestore_rows::internal::{batch_of, find_column, relay};
use pagestore_rows::{Batches, BufferManager, Result};
use pagestore_sort::{Sort, SortKey};
use parking_lot::Mutex;

use crate::function::Kind;
use crate::plan::Plan;
use crate::states::expect_number;
use crate::{Aggregate, Function, GroupKey};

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
    let (mut first, mut last) =
        (Aggregate { keys: Vec::new(), functions: Vec::new(), ..aggregate.clone() }, Vec::new());
    let mut final_keys = Vec::new();
    for (number, key) in aggregate.keys.iter().enumerate() {
        let column = expansion.add(&schema, &key.column, None)?;
        first.keys.push(GroupKey { column, name: name("key", number), substring: key.substring });
        final_keys.push(GroupKey::column(name("key", number)).named(&key.name));
    }
    first.keys.push(TAG.into());

    let (mut medians, mut kept_tags) = (Vec::new(), vec![0]);
    for (number, function) in aggregate.functions.iter().enumerate() {
        let finished = Function::any_value(name("result", number)).named(&function.name);
        if !function.is_holistic() {
            let inputs =
                function.inputs.iter().map(|input| expansion.add(&schema, input, Some(0))).collect::<Result<_>>()?;
            let known_as = Some(function.name.clone());
            first.functions.push(Function { inputs, name: name("result", number), known_as, ..function.clone() });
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
            medians.push(Median { tag, values, number, count: 0, seen: 0, lower: 0.0 });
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
    Ok(conclude(plain, last.run(pages, pick_results(grouped, medians, kept_tags))?))
}

/// The columns of the expanded rows: where each comes from, and the one tag that has it, if not all do.
#[derive(Default)]
struct Expansion {
    columns: Vec<(usize, Option<u16>)>,
    last_tag: u16,
}

impl Expansion {
    fn add(&mut self, schema: &Schema, column: &str, tag: Option<u16>) -> Result<String> {
        let entry = (find_column(schema, column)?, tag);
        if !self.columns.contains(&entry) {
            self.columns.push(entry);
        }
        Ok(Self::name(schema, entry))
    }

    fn add_values(&mut self, schema: &Schema, column: &str) -> Result<(u16, String)> {
        let position = find_column(schema, column)?;
        let known = self.columns.iter().find_map(|&(other, tag)| tag.filter(|&tag| tag > 0 && other == position));
        let tag = known.unwrap_or(self.last_tag + 1);
        self.last_tag = self.last_tag.max(tag);
        Ok((tag, self.add(schema, column, Some(tag))?))
    }

    fn name(schema: &Schema, (column, tag): (usize, Option<u16>)) -> String {
        format!("{} ({tag:?})", schema.field(column).name())
    }

    fn apply(self, input: Batches, first_tag: u16) -> Batches {
        let schema = input.schema();
        let fields = self.columns.iter().map(|&(column, tag)| {
            let field = schema.field(column);
            field
                .clone()
                .with_name(Self::name(&schema, (column, tag)))
                .with_nullable(field.is_nullable() || tag.is_some())
        });
        let expanded =
            Arc::new(Schema::new(fields.chain([Field::new(TAG, DataType::UInt16, false)]).collect::<Vec<_>>()));
        relay(input, expanded.clone(), move |batch, _, outlet| {
            let len = batch.num_rows();
            (first_tag..=self.last_tag).try_for_each(|copy| {
                let columns = self.columns.iter().map(|&(column, tag)| match tag {
                    Some(tag) if tag != copy => new_null_array(batch.column(column).data_type(), len),
                    _ => batch.column(column).clone(),
                });
                let tags: ArrayRef = Arc::new(UInt16Array::from_value(copy, len));
                outlet.write(batch_of(&expanded, columns.chain([tags]).collect(), len)?)
            })
        })
    }
}

/// The walk through one median's values, which arrive in order after their group's row with tag 0.
struct Median {
    tag: u16,
    values: String,
    number: usize,
    count: i64,
    seen: i64,
    lower: f64,
}

impl Median {
    /// The median on the row where the walk passes the middle, and NULL on all others.
    fn walk(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (tags, weights) = (batch[TAG].as_primitive::<UInt16Type>(), batch[WEIGHT].as_primitive::<Int64Type>());
        let counts = batch[&name("count", self.number)].as_primitive::<Int64Type>();
        let values = cast(&batch[&self.values], &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>();
        let step = |row: usize| {
            if tags.value(row) == 0 {
                (self.count, self.seen) = (counts.value(row), 0);
            }
            if tags.value(row) != self.tag || values.is_null(row) {
                return None;
            }
            let ranks = self.seen..self.seen + weights.value(row);
            self.seen = ranks.end;
            if ranks.contains(&((self.count - 1) / 2)) {
                self.lower = values.value(row);
            }
            ranks.contains(&(self.count / 2)).then(|| self.lower.midpoint(values.value(row)))
        };
        Ok(Arc::new((0..batch.num_rows()).map(step).collect::<Float64Array>()))
    }
}

/// Leaves each finished result on one row of its group, and NULL on the others. Rows that only
/// a median has needed are dropped.
fn pick_results(grouped: Batches, medians: Vec<Median>, kept_tags: Vec<u16>) -> Batches {
    let is_result =
        |field: &Field| field.name().strip_prefix("result ").is_some_and(|number| number.parse::<usize>().is_ok());
    let schema = grouped.schema();
    let fields =
        schema.fields().iter().map(|field| (**field).clone().with_nullable(field.is_nullable() || is_result(field)));
    let added = medians.iter().map(|median| Field::new(name("result", median.number), DataType::Float64, true));
    let picked = Arc::new(Schema::new(fields.chain(added).collect::<Vec<_>>()));
    let medians = Mutex::new(medians);
    relay(grouped, picked.clone(), move |batch, turn, outlet| {
        let holds_values = neq(&batch[TAG], &UInt16Array::new_scalar(0))?;
        let keep = |(field, column): (&Arc<Field>, &ArrayRef)| match is_result(field) {
            true => Ok(nullif(column, &holds_values)?),
            false => Ok(column.clone()),
        };
        let mut columns: Vec<ArrayRef> =
            schema.fields().iter().zip(batch.columns()).map(keep).collect::<Result<_>>()?;
        turn.wait()?;
        for median in medians.lock().iter_mut() {
            columns.push(median.walk(&batch)?);
        }
        let (tags, medians) = (batch[TAG].as_primitive::<UInt16Type>().values(), &columns[batch.num_columns()..]);
        let is_kept = |row: usize| kept_tags.contains(&tags[row]) || medians.iter().any(|median| median.is_valid(row));
        let is_kept = BooleanArray::new(BooleanBuffer::collect_bool(batch.num_rows(), is_kept), None);
        outlet.write(filter_record_batch(&batch_of(&picked, columns, batch.num_rows())?, &is_kept)?)
    })
}

/// Gives the last grouping's output the promised schema. Without keys, its last column counts its rows.
fn conclude(plain: Plan, last: Batches) -> Batches {
    relay(last, plain.output.clone(), move |batch, _, outlet| {
        let (results, rows) = batch.columns().split_at(plain.output.fields().len());
        match rows.first().map(|rows| rows.as_primitive::<Int64Type>().value(0)) {
            // No row had tag 0, so the plain functions have not given their values for no rows.
            Some(0) => plain.write_empty_group(outlet),
            _ => outlet.write(batch_of(&plain.output, results.to_vec(), batch.num_rows())?),
        }
    })
}
