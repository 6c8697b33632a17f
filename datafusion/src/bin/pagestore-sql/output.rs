//! Where a query's rows go: nowhere, to a table on the terminal, or to a file or a pipe.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use pagestore_files::Output;
use pagestore_files::internal::{formatter, is_stream};
use pagestore_query::remove_on_signal;
use pagestore_rows::convert::batch_of;
use pagestore_rows::internal::printable;
use pagestore_rows::{Batches, Discard, Error, Result};

use crate::args::Query;
use crate::resources::Resources;

const TERMINAL_ROWS: usize = 40;

/// Whether rows go out as they come, and cannot be taken back.
pub fn is_streamed(query: &Query) -> bool {
    file(query).map_or_else(|| !query.discard && !io::stdout().is_terminal(), is_stream)
}

fn file(query: &Query) -> Option<&Path> {
    query.output.as_deref().filter(|path| path.as_os_str() != "-")
}

pub fn write(batches: Batches, declared: SchemaRef, query: &Query, resources: &Resources) -> Result<()> {
    let pages = &resources.pages;
    let driver = &resources.driver();
    let output = match file(query) {
        Some(path) => Output::file(path),
        None if query.discard => return batches.drain(driver, &mut Discard),
        None if io::stdout().is_terminal() => return show(batches.driven_by(driver.clone())),
        None => Output::stream("standard output", io::stdout()),
    };
    let output = query.writing.configure(output).partition_by(query.writing.partition_columns(&declared)?);
    let output = output.open(pages, declared)?;
    remove_on_signal(&output);
    output.write(driver, batches)
}

fn show(batches: Batches) -> Result<()> {
    let names = batches
        .schema()
        .fields()
        .iter()
        .map(|field| Field::new(field.name(), DataType::Utf8, false))
        .collect::<Vec<_>>();
    let (schema, mut head, mut rows) = (Arc::new(Schema::new(names)), Vec::new(), 0);
    for batch in batches {
        let batch = batch?;
        if rows < TERMINAL_ROWS {
            head.push(as_text(&batch.slice(0, batch.num_rows().min(TERMINAL_ROWS - rows)), &schema)?);
        }
        rows += batch.num_rows();
    }
    let table = pretty_format_batches_with_schema(schema, &head)?.to_string();
    let mut lines: Vec<_> = table.split('\n').map(printable).collect();
    if rows > TERMINAL_ROWS {
        lines
            .push(format!("The first {TERMINAL_ROWS} of {rows} rows. Write them all with -o FILE, or through a pipe."));
    }
    writeln!(io::stdout(), "{}", lines.join("\n"))
        .map_err(|error| Error::Write { path: "standard output".into(), source: error.into() })
}

fn as_text(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let formatter = formatter(field, array)?;
        let cells = (0..array.len()).map(|row| formatter.value(row).try_to_string());
        columns.push(Arc::new(StringArray::from(cells.collect::<Result<Vec<_>, _>>()?)));
    }
    batch_of(schema, columns, batch.num_rows())
}
