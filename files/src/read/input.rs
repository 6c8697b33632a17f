//! Which files to read, and finding out what they are.

use std::path::PathBuf;
use std::sync::Arc;

use pagestore_rows::{BufferManager, Driver, Error, Result};

use super::contents::Contents;
use super::ipc::IpcFile;
use super::parquet::{ParquetFile, Summaries};
use super::partitions::{common_folder, values_in};
use super::table::TableBuilder;
use super::{Depth, Location, OpenInput, TextOptions, failure, folder};
use crate::Format;
use crate::problem::{Setting, Wording};

/// Which files to read, and how.
///
/// A file's format is known by its first bytes, or else by its name. Any format may be compressed with gzip or zstd.
#[derive(Clone, Debug)]
#[must_use]
pub struct Input {
    locations: Vec<Location>,
    format: Option<Format>,
    text: TextOptions,
    temporary_dir: Option<PathBuf>,
    filename_column: Option<String>,
    wording: Wording,
}

impl Input {
    /// One file, stream or folder. A folder stands for the files under it. A folder inside it with a name such as
    /// `year=2023` gives their rows a column.
    pub fn file(location: impl Into<Location>) -> Self {
        Self::files([location])
    }

    /// Files, streams or folders as one table, one after the other.
    ///
    /// Columns are matched by name, and are NULL where a file lacks them. Their types are widened to hold all values.
    pub fn files(locations: impl IntoIterator<Item = impl Into<Location>>) -> Self {
        let locations = locations.into_iter().map(Into::into).collect();
        Self {
            locations,
            format: None,
            text: TextOptions::default(),
            temporary_dir: None,
            filename_column: None,
            wording: Wording::default(),
        }
    }

    /// Says the format, whatever the names and the first bytes.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Says how to read text.
    pub fn text(self, options: TextOptions) -> Self {
        Self { text: options, ..self }
    }

    /// Where a Parquet or Arrow file is copied to if it is compressed or comes as a stream. The default is the
    /// system's temporary folder.
    pub fn temporary_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { temporary_dir: Some(dir.into()), ..self }
    }

    /// Adds a last column called `name`, with the path of each row's file.
    pub fn filename_column(self, name: impl Into<String>) -> Self {
        Self { filename_column: Some(name.into()), ..self }
    }

    /// Says how errors and warnings name the settings in their remedies. A program with options of its own gives their
    /// names here. By default they are named as the calls of this crate.
    pub fn wording(self, name_of: fn(Setting) -> String) -> Self {
        Self { wording: Wording(name_of), ..self }
    }

    /// Looks into each file, to find the schema. The types of text are those that fit its first MiB, and the unit of
    /// Parquet's INT96 timestamps is one that fits the first of them. A later value that does not fit is an error whose
    /// source is [`Unforeseen`](crate::Unforeseen).
    ///
    /// # Errors
    /// If a file cannot be read, or if no type holds a column of all files.
    pub fn open(&self) -> Result<OpenInput> {
        let opened = self.find(Depth::FirstRows).and_then(|table| table.finish(self.filename_column.as_deref()));
        opened.map_err(|error| self.wording.apply(error))
    }

    /// Like [`open`](Self::open), but reads all of the text, so that the types fit every value.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if some text is a long stream.
    pub fn scan(&self, pages: &BufferManager, driver: &Driver) -> Result<OpenInput> {
        let opened = self.find(Depth::AllRows).and_then(|mut table| {
            table.text.scan(pages, driver)?;
            table.finish(self.filename_column.as_deref())
        });
        opened.map_err(|error| self.wording.apply(error))
    }

    fn find(&self, depth: Depth) -> Result<TableBuilder> {
        let mut files = Vec::new();
        for location in &self.locations {
            if location.is_folder() {
                files.extend(
                    folder::files_under(location.name(), self.format.is_some())?.into_iter().map(Location::from),
                );
            } else {
                files.push(location.clone());
            }
        }
        let first = files.first().ok_or_else(|| Error::Invalid("there is no input file".into()))?;
        let mut table = TableBuilder::new(first.name(), &self.text);
        table.text.wording = self.wording;
        let common_folder = common_folder(self.locations.iter().map(Location::name));
        let mut summaries = Summaries::default();
        for file in &files {
            let (contents, format) = self.look_into(file).map_err(|error| failure(file.name(), error))?;
            let (location, path_values) = (contents.location.clone(), values_in(file.name(), &common_folder));
            match format {
                Some(Format::Parquet) => table.add_typed(
                    ParquetFile::open(location.clone(), depth, &mut summaries)?,
                    location,
                    path_values,
                )?,
                Some(Format::Arrow) => table.add_typed(IpcFile::open_file(contents)?, location, path_values)?,
                Some(Format::ArrowStream) => table.add_typed(IpcFile::open_stream(contents)?, location, path_values)?,
                _ => {
                    if let Some(text) = table.text.open(contents, format, files.len())? {
                        table.add_text(Arc::new(text), location, path_values);
                    }
                }
            }
        }
        Ok(table)
    }

    fn look_into(&self, file: &Location) -> std::io::Result<(Contents, Option<Format>)> {
        let location = file.as_it_is_now()?;
        let contents = Contents::of(location.clone())?;
        let format = self.format.map_or_else(|| contents.format(), |format| Ok(Some(format)))?;
        let is_read_from_its_end = matches!(format, Some(Format::Parquet | Format::Arrow));
        if is_read_from_its_end && (contents.is_compressed() || !location.is_repeatable()) {
            location.copy(contents.consume()?, &self.temporary_dir.clone().unwrap_or_else(std::env::temp_dir))?;
            return Ok((Contents::of(location)?, format));
        }
        Ok((contents, format))
    }
}
