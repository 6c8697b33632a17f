//! Some whole rows of a file, which one worker surveys or turns into batches.

use std::sync::Arc;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::arrow::datatypes::{Field, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::{Error, Result};

use super::cells::{Cells, Fault};
use super::columns::Batch;
use super::csv::Splitter;
use super::json::{self, Keys};
use super::survey::{Sighting, Survey, excerpt};
use super::{MAX_COLUMNS, TextFile, Unforeseen};
use crate::problem::{Problem, Setting};
use crate::read::{Request, failure};

#[derive(Clone, Copy)]
pub(super) struct Passage<'f, 'a> {
    pub(super) file: &'f TextFile,
    pub(super) bytes: &'a [u8],
    pub(super) first_line: u64,
}

impl<'a> Passage<'_, 'a> {
    /// Passes on the requested columns. `places` has the place in a row of each column of the table.
    pub(super) fn read(
        self,
        request: &Request,
        keys: &Keys,
        places: &[Option<usize>],
        each: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.for_each_batch(keys, |cells| {
            let batch = Batch { cells, dialect: self.file.dialect, places };
            let (mut fields, mut columns) = (Vec::new(), Vec::new());
            for ((&position, form), field) in
                request.positions.iter().zip(&request.text.forms).zip(request.schema.fields())
            {
                let column =
                    batch.column(position, form, field.data_type()).map_err(|fault| self.error(keys.names(), fault))?;
                fields.push(if column.data_type() == field.data_type() {
                    field.clone()
                } else {
                    Arc::new(Field::new(field.name(), column.data_type().clone(), true))
                });
                columns.push(column);
            }
            each(batch_of(&Arc::new(Schema::new(fields)), columns, cells.rows.len())?)
        })
    }

    /// The name and the survey of each column.
    pub(super) fn survey(self) -> Result<Vec<(String, Survey)>> {
        let names = match self.file.dialect {
            Some(_) => self.file.names.to_vec(),
            None => json::keys_in(self.text()?, self.file.is_array).map_err(|fault| self.error(&[], fault))?,
        };
        if names.len() > MAX_COLUMNS {
            return Err(super::table::too_many_keys(&self.file.path));
        }
        let (mut surveys, is_json) = (vec![Survey::default(); names.len()], self.file.dialect.is_none());
        self.for_each_batch(&Keys::new(names.clone(), true), |cells| {
            for (place, survey) in surveys.iter_mut().enumerate() {
                survey.has_bare_json |= is_json && cells.column(place).any(|cell| !cell.is_null() && !cell.is_quoted());
                for (cell, row) in cells.column(place).zip(&cells.rows).filter(|(cell, _)| !cell.is_null()) {
                    if survey.is_settled() {
                        break;
                    }
                    let text = cells.text_of(cell);
                    survey.see(text, is_json && cell.is_quoted(), || Sighting {
                        path: self.file.path.clone(),
                        line: self.line_at(row.start as usize),
                        text: excerpt(text),
                    });
                }
            }
            Ok(())
        })?;
        Ok(names.into_iter().zip(surveys).collect())
    }

    fn for_each_batch(self, keys: &Keys, mut each: impl FnMut(&Cells<'_>) -> Result<()>) -> Result<()> {
        let text = self.text()?;
        let mut splitter = self.file.dialect.map(|dialect| Splitter::new(dialect, text, 0));
        let width = if splitter.is_some() { self.file.names.len() } else { keys.names().len() };
        let (mut cells, mut at) = (Cells::new(text, width), 0);
        loop {
            cells.clear();
            let outcome = match &mut splitter {
                Some(splitter) => splitter.fill(&mut cells),
                None => keys.fill(&mut cells, &mut at, self.file.is_array),
            };
            outcome.map_err(|fault| self.error(keys.names(), fault))?;
            if cells.rows.is_empty() {
                return Ok(());
            }
            self.file.options.null.iter().for_each(|null| cells.blank(null));
            each(&cells)?;
        }
    }

    pub(super) fn text(self) -> Result<&'a str> {
        simdutf8::compat::from_utf8(self.bytes).map_err(|error| {
            let at = error.valid_up_to();
            let byte = at - memchr::memrchr(self.file.line_end, &self.bytes[..at]).map_or(0, |end| end + 1) + 1;
            let problem = match self.file.encoding.name() {
                "UTF-8" => Problem::new(format!("byte {byte} is not UTF-8"))
                    .remedy("name the file's encoding, as in {}", [Setting::Encoding(Some("windows-1252"))]),
                name => Problem::new(format!("it has bytes that are not {name}"))
                    .remedy("mend them, or name another encoding with {}", [Setting::Encoding(None)]),
            };
            self.error(&[], Fault::new(at, None, problem))
        })
    }

    pub(super) fn line_at(self, offset: usize) -> u64 {
        self.first_line + memchr::memchr_iter(self.file.line_end, &self.bytes[..offset]).count() as u64
    }

    /// `keys` are the columns of JSON.
    pub(super) fn error(self, keys: &[String], Fault { offset, column, problem, is_unforeseen }: Fault) -> Error {
        let place = match (column, self.file.dialect) {
            (None, _) => String::new(),
            (Some(at), None) => format!(", key {:?}", keys[at]),
            (Some(at), Some(_)) => {
                format!(
                    ", column {}{}",
                    at + 1,
                    self.file.names.get(at).map_or(String::new(), |name| format!(" ({name:?})"))
                )
            }
        };
        let problem = problem.after(format!("line {}{place}: ", self.line_at(offset)));
        if is_unforeseen { failure(&self.file.path, Unforeseen(problem)) } else { failure(&self.file.path, problem) }
    }
}
