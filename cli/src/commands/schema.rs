//! `pagestore schema`: the columns of a file.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use pagestore_files::Output;
use pagestore_files::internal::{JobInput, type_name};
use pagestore_query::budget_or_default;
use pagestore_rows::arrow::array::{ArrayRef, RecordBatch, StringArray};
use pagestore_rows::internal::printable;
use pagestore_rows::{Batches, BufferManager, Driver, Error};

use crate::args::SchemaArgs;
use crate::terminal::{print, table, tell};
use pagestore_query::Failure;

const HEADER: [&str; 3] = ["column", "type", "nullable"];

pub fn run(args: &SchemaArgs) -> Result<(), Failure> {
    let (pages, driver) = (BufferManager::builder().memory(budget_or_default(None)).build()?, Driver::default());
    let opened = args.reading.open(&args.reading.input(&args.input, None, true), &pages, &driver);
    let input = opened.and_then(|input| args.reading.with_types(vec![input]));
    let input = input.map_err(Failure::while_planning)?.remove(0);
    input.warnings().iter().for_each(|warning| tell(&format!("warning: {warning}")));
    let schema = input.schema();
    let rows = schema
        .fields()
        .iter()
        .map(|field| [field.name().clone(), type_name(field.data_type()), field.is_nullable().to_string()]);

    if io::stdout().is_terminal() {
        let shown = table(HEADER, rows.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect());
        let note = input.description().or_else(|| input.row_count_hint().map(|rows| format!("About {rows} rows")));
        return Ok(print(&format!(
            "{}\n{}",
            shown.trim_fmt(),
            note.map_or(String::new(), |note| printable(&note) + ".\n")
        ))?);
    }
    let column =
        |at: usize| Arc::new(StringArray::from_iter_values(rows.clone().map(|row| row[at].clone()))) as ArrayRef;
    let batch = RecordBatch::try_from_iter(HEADER.into_iter().zip((0..).map(column))).map_err(Error::from)?;
    let output = Output::stream("standard output", io::stdout()).open(&pages, batch.schema())?;
    Ok(output.write(&driver, Batches::from_batch(batch))?)
}
