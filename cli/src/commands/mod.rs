//! From each command's arguments to the library's operators.

mod aggregate;
mod join;
mod sort;

use std::sync::Arc;

use pagestore_files::Location;
use pagestore_files::internal::HIDDEN;
use pagestore_lab::sweep::Answer;
use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::compute::kernels::zip::zip;
use pagestore_rows::arrow::compute::{SortOptions, is_not_null};
use pagestore_rows::arrow::datatypes::{Field, Schema, SchemaRef};
use pagestore_rows::internal::batch_of;
use pagestore_rows::{Batches, Result};

use crate::args::{Command, Common};
use crate::inputs::Inputs;

/// A job that is ready to run.
pub struct Planned {
    pub batches: Batches,
    /// The output's schema by the inputs' declared types. The batches have quicker ones.
    pub declared: SchemaRef,
    /// The columns that the rows are in the order of.
    pub order: Vec<(String, SortOptions)>,
    /// As many rows come out as go in.
    pub keeps_rows: bool,
    promise: Promise,
}

/// The positions of the columns that are not simply the same in every run.
#[derive(Default)]
struct Promise {
    ordered: Vec<usize>,
    rounded: Vec<usize>,
    arbitrary: Vec<usize>,
}

impl Planned {
    fn new(batches: Batches, declared: SchemaRef, promise: Promise) -> Self {
        Self { batches, declared, order: Vec::new(), keeps_rows: false, promise }
    }

    pub fn into_answer(self) -> Answer {
        let Promise { ordered, rounded, arbitrary } = self.promise;
        Answer::from(self.batches).ordered(ordered).rounded(rounded).arbitrary(arbitrary)
    }
}

impl Command {
    pub fn operation(&self) -> Option<&dyn Operation> {
        match self {
            Command::Sort(sort) => Some(sort),
            Command::Aggregate(aggregate) => Some(aggregate),
            Command::Join(join) => Some(join),
            _ => None,
        }
    }
}

pub trait Operation {
    fn common(&self) -> &Common;

    fn locations(&self) -> Vec<&Location>;

    fn plan(&self, inputs: &Inputs<'_>) -> Result<Planned>;

    fn is_repeatable(&self) -> bool {
        self.locations().into_iter().all(Location::is_repeatable)
    }
}

/// The columns that a user knows of.
fn visible(schema: &Schema) -> Schema {
    Schema::new(schema.fields().iter().filter(|field| !HIDDEN.is_on(field)).cloned().collect::<Vec<_>>())
}

fn names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}

/// Makes each column from the first of its `sources` that has a value.
fn assemble(batches: Batches, sources: Vec<Vec<usize>>) -> Batches {
    let given = batches.schema();
    let fields: Vec<Field> = sources.iter().map(|columns| given.field(columns[0]).clone()).collect();
    let schema = Arc::new(Schema::new(fields));
    batches.map_batches(schema.clone(), move |batch: RecordBatch| {
        let column = |columns: &Vec<usize>| {
            let fill = |first: ArrayRef, &next: &usize| Ok(zip(&is_not_null(&first)?, &first, batch.column(next))?);
            columns[1..].iter().try_fold(batch.column(columns[0]).clone(), fill)
        };
        batch_of(&schema, sources.iter().map(column).collect::<Result<_>>()?, batch.num_rows())
    })
}
