//! Runs the parts of input files on as many workers as the budget allows.

use std::ops::Range;
use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, AsArray, RecordBatch};
use pagestore_rows::arrow::compute::{CastOptions, cast_with_options};
use pagestore_rows::arrow::datatypes::{FieldRef, SchemaRef};
use pagestore_rows::internal::{batch_of, for_each_cut};
use pagestore_rows::pagestore::Grant;
use pagestore_rows::{Driver, Result, Sink, Source};

use super::{Needs, Parts, Request, TableFile};

pub(super) struct FileSource {
    files: Vec<Box<dyn TableFile>>,
    request: Arc<Request>,
    needs: Needs,
    outside_budget: usize,
    grant: Grant,
}

impl FileSource {
    pub(super) fn new(files: Vec<Box<dyn TableFile>>, request: Request, outside_budget: usize) -> Result<Self> {
        let mut needs = Needs::default();
        for file in &files {
            let Needs { shared, each_worker } = file.memory(&request)?;
            needs = Needs { shared: needs.shared.max(shared), each_worker: needs.each_worker.max(each_worker) };
        }
        let grant = request.room.pages().grant((needs.shared + needs.each_worker).saturating_sub(outside_budget))?;
        Ok(Self { files, request: Arc::new(request), needs, outside_budget, grant })
    }
}

impl Source for FileSource {
    fn schema(&self) -> SchemaRef {
        self.request.schema.clone()
    }

    fn row_count_hint(&self) -> Option<u64> {
        self.files.iter().map(|file| file.row_count_hint()).sum()
    }

    fn drain(self: Box<Self>, driver: &Driver, sink: &mut dyn Sink) -> Result<()> {
        let Self { files, request, needs, outside_budget, mut grant } = *self;
        let (pages, schema) = (request.room.pages(), &request.schema);
        let bytes_for = |workers: usize| (needs.shared + workers * needs.each_worker).saturating_sub(outside_budget);
        // Most of the budget is left to the operator that holds the rows.
        let granted = grant.extend(bytes_for(driver.threads()).min(grant.bytes() + pages.spare() / 3));
        let affordable = (1..=driver.threads()).take_while(|&workers| bytes_for(workers) <= granted).count();
        grant.shrink(bytes_for(affordable));
        let mut outlets = driver.open(sink, affordable)?;
        grant.shrink(bytes_for(outlets.len()));
        grant.set_aside(grant.bytes())?;

        let parts_of = |file: Box<dyn TableFile>| -> Parts {
            file.into_parts(&request).unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
        };
        // A stream that has failed must not be read on, or a later error could be reported instead.
        let mut is_sound = true;
        let parts =
            files.into_iter().flat_map(parts_of).take_while(|part| std::mem::replace(&mut is_sound, part.is_ok()));
        driver.share(&mut outlets, parts.zip(0..), |outlet, (part, number)| {
            outlet.part(number, |outlet| {
                part?(&mut |batch| convert_in_pieces(&batch, schema, |piece| outlet.write(piece)))
            })
        })?;
        drop(grant);
        driver.finish(outlets)
    }
}

/// Views that become strings of their own are converted a few at a time.
pub(crate) fn convert_in_pieces(
    batch: &RecordBatch,
    schema: &SchemaRef,
    mut each: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let copied =
        batch.columns().iter().zip(schema.fields()).filter(|(array, field)| array.data_type() != field.data_type());
    let views = copied.filter_map(|(array, _)| {
        array
            .as_string_view_opt()
            .map(|strings| strings.views())
            .or(array.as_binary_view_opt().map(|bytes| bytes.views()))
    });
    let bytes = |rows: Range<usize>| {
        views.clone().flat_map(|views| &views[rows.clone()]).map(|&view| view as u32 as usize).sum()
    };
    for_each_cut(0..batch.num_rows(), &bytes, &mut |rows, _| {
        each(convert(batch.slice(rows.start, rows.len()), schema)?)
    })
}

/// `batch` in the types of `schema`. A value that does not fit is an error.
pub(crate) fn convert(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let exact = CastOptions { safe: false, ..CastOptions::default() };
    let column = |(array, field): (&ArrayRef, &FieldRef)| match array.data_type() == field.data_type() {
        true => Ok(array.clone()),
        false => Ok(cast_with_options(array, field.data_type(), &exact)?),
    };
    batch_of(schema, batch.columns().iter().zip(schema.fields()).map(column).collect::<Result<_>>()?, batch.num_rows())
}
