//! Opens a job's inputs as the options say.

use std::cell::RefCell;
use std::sync::Arc;

use pagestore_files::internal::{JobInput, s3_url};
use pagestore_files::{Location, OpenInput, Output};
use pagestore_rows::arrow::datatypes::Schema;
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{Batches, BufferManager, Error, Result};

use crate::args::Common;
use crate::failure::Failure;
use crate::file_args::Reading;
use crate::syntax;

/// Of the 32 MiB that the process may take beyond its budget, code and allocator leave this to the file readers.
const READERS_OUTSIDE_BUDGET: usize = 12 << 20;

/// What an operator is planned with.
pub struct Inputs<'a> {
    pub pages: &'a BufferManager,
    pub victims: Arc<dyn VictimPolicy>,
    /// The output, if the rows are written to one.
    pub output: Option<&'a Output>,
    pub warnings: RefCell<Vec<String>>,
    common: &'a Common,
    count: &'a dyn Fn(Batches) -> Batches,
    /// How each input of text was understood.
    descriptions: RefCell<Vec<String>>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        pages: &'a BufferManager,
        common: &'a Common,
        victims: Arc<dyn VictimPolicy>,
        count: &'a dyn Fn(Batches) -> Batches,
    ) -> Self {
        Self {
            pages,
            victims,
            output: None,
            warnings: RefCell::default(),
            common,
            count,
            descriptions: RefCell::default(),
        }
    }

    pub fn writing_to(self, output: Option<&'a Output>) -> Self {
        Self { output, ..self }
    }

    /// One input for each of `sides`.
    pub fn open<const N: usize>(&self, sides: [&[Location]; N]) -> Result<[OpenInput; N]> {
        let (reading, mut opened) = (&self.common.reading, Vec::new());
        let format = self.output.map_or(Ok(pagestore_files::Format::Csv), Output::chosen_format)?;
        for locations in sides {
            let local_dir = self.common.spill_dir.iter().filter(|dir| s3_url(dir).is_none());
            let input = local_dir.fold(reading.input(locations), |input, dir| input.temporary_dir(dir));
            let input =
                if reading.full_scan { input.scan(self.pages, &self.common.driver())? } else { input.open()? };
            self.descriptions.borrow_mut().extend(input.description());
            opened.push(input.compact_types().outside_budget(READERS_OUTSIDE_BUDGET));
        }
        let mut typed = with_types(opened, reading)?.into_iter();
        Ok(sides.map(|_| typed.next().expect("each side was opened").for_output(format)))
    }

    pub fn read(&self, input: OpenInput) -> Result<Batches> {
        self.warnings.borrow_mut().extend(input.warnings());
        Ok((self.count)(input.read(self.pages)?))
    }

    /// Words an error of planning. With text, the cause may be in how it was read.
    pub fn explain(&self, error: Error) -> Failure {
        let descriptions = self.descriptions.borrow().join(", and ");
        match error {
            Error::UnknownColumn { .. } if !descriptions.is_empty() => {
                Failure::WrongCall(format!("{error} ({descriptions}; --no-header, --skip and --separator change that)"))
            }
            Error::UnsupportedType { .. } if !descriptions.is_empty() => {
                Failure::WrongCall(format!("{error} (--types gives a column of text another type)"))
            }
            other => Failure::while_planning(other),
        }
    }
}

/// Applies `--types` to each input of text that has the column.
pub fn with_types(inputs: Vec<OpenInput>, reading: &Reading) -> Result<Vec<OpenInput>> {
    let Some(text) = &reading.types else { return Ok(inputs) };
    let schemas: Vec<_> = inputs.iter().filter(|input| input.is_text()).map(OpenInput::schema).collect();
    if schemas.is_empty() {
        return Err(Error::Invalid(
            "--types is for CSV, TSV and JSON Lines: these files have types of their own".into(),
        ));
    }
    let mut fields: Vec<_> = schemas.iter().flat_map(|schema| schema.fields().iter().cloned()).collect();
    fields.sort_by(|a, b| a.name().cmp(b.name()));
    fields.dedup_by(|a, b| a.name() == b.name());
    let types = syntax::types(text, &Schema::new(fields))?;
    let typed = |input: OpenInput| {
        let (schema, is_text) = (input.schema(), input.is_text());
        let mut own = types.iter().filter(|(name, _)| is_text && schema.index_of(name).is_ok());
        own.try_fold(input, |input, (name, data_type)| input.column_type(name, data_type.clone()))
    };
    inputs.into_iter().map(typed).collect()
}
