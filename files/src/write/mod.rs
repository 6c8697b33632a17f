//! Output files. Workers encode at the same time, and take turns only to append.

mod csv;
mod ipc;
mod ipc_dictionary;
mod ipc_file;
mod json;
mod parquet;
mod target;
mod text;
mod tight_pages;

use std::io::Write;
use std::path::PathBuf;

use pagestore_rows::arrow::compute::SortOptions;
use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::{Batches, BufferManager, Driver, Error, Result, Sink};

use self::csv::CsvEncoder;
pub(crate) use self::csv::CsvStyle;
use self::ipc::IpcSink;
use self::json::JsonEncoder;
pub(crate) use self::json::push_json_string;
use self::parquet::ParquetSink;
pub use self::target::Target;
use self::text::TextSink;
use crate::{Compression, Format};

/// A sink that writes one format.
trait TableSink: Sink + Send {
    /// Writes what follows the last row.
    fn close(self: Box<Self>) -> Result<Target>;
}

/// Where to write, and how.
#[must_use]
pub struct Output {
    path: PathBuf,
    stream: Option<Box<dyn Write + Send>>,
    format: Option<Format>,
    compression: Option<Compression>,
    separator: Option<u8>,
    has_header: bool,
    escapes_formulas: bool,
    order: Vec<(String, SortOptions)>,
}

/// An output that has its memory. A file appears when [`write`](Self::write) succeeds, whole, and not otherwise.
#[must_use]
pub struct OpenOutput(Box<dyn TableSink>);

impl Output {
    /// A file, in the format that its extension stands for. Text is compressed if the name ends in `.gz` or `.zst`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self {
            format: Format::of_path(&path),
            compression: Compression::of_path(&path),
            path,
            stream: None,
            separator: None,
            has_header: true,
            escapes_formulas: false,
            order: Vec::new(),
        }
    }

    /// A stream, as CSV. Errors call it by `name`.
    pub fn stream(name: &str, stream: impl Write + Send + 'static) -> Self {
        Self { stream: Some(Box::new(stream)), compression: None, ..Self::file(name).format(Format::Csv) }
    }

    /// Chooses the format, whatever the name.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Chooses the compression. By default Parquet has Snappy, and the other formats have none.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Puts this ASCII character between the cells of CSV.
    pub fn separator(self, separator: u8) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// Leaves out the header of CSV and TSV.
    pub fn no_header(self) -> Self {
        Self { has_header: false, ..self }
    }

    /// Puts an apostrophe before each cell of CSV and TSV that a spreadsheet would run as a formula.
    pub fn escape_formulas(self) -> Self {
        Self { escapes_formulas: true, ..self }
    }

    /// Promises that the rows are in the order of these columns. Parquet records it.
    pub fn sorted_by(self, keys: impl IntoIterator<Item = (impl Into<String>, SortOptions)>) -> Self {
        Self { order: keys.into_iter().map(|(column, options)| (column.into(), options)).collect(), ..self }
    }

    /// The format that will be written.
    ///
    /// # Errors
    /// If none was chosen, and the name does not say.
    pub fn chosen_format(&self) -> Result<Format> {
        self.format.ok_or_else(|| {
            let endings = ".parquet, .csv, .tsv, .jsonl or .arrow";
            Error::Invalid(format!(
                "the name {} does not say which format to write: end it in {endings}",
                self.path.display()
            ))
        })
    }

    pub(crate) fn csv_style(&self) -> Option<CsvStyle> {
        let usual = match self.format? {
            Format::Csv => b',',
            Format::Tsv => b'\t',
            _ => return None,
        };
        Some(CsvStyle { separator: self.separator.unwrap_or(usual), escapes_formulas: self.escapes_formulas })
    }

    /// Prepares to write columns with the names and types of `schema`. Batches of other types are converted.
    ///
    /// # Errors
    /// If the format is unknown, has no such compression or cannot hold a column, if the file cannot be made, or
    /// if `pages` cannot grant what one writer needs.
    pub fn open(self, pages: &BufferManager, schema: SchemaRef) -> Result<OpenOutput> {
        let (format, style) = (self.chosen_format()?, self.csv_style());
        let refuse = |problem: &str| Err(Error::Invalid(format!("cannot write {}: {problem}", self.path.display())));
        if style.is_some_and(|style| !style.separator.is_ascii() || b"\"\r\n".contains(&style.separator)) {
            return refuse("the separator must be an ASCII character other than a quote or a line end");
        }
        match Compression::of_path(&self.path).filter(|_| self.stream.is_none()) {
            Some(_) if !format.is_text() => {
                return refuse("this format is compressed inside: leave out the last extension");
            }
            Some(named) if self.compression != Some(named) => return refuse("its name stands for another compression"),
            _ => {}
        }
        let target = match self.stream {
            Some(stream) => Target::stream(self.path, stream),
            None => Target::file(self.path)?,
        };
        let compression =
            self.compression.unwrap_or(if format == Format::Parquet { Compression::Snappy } else { Compression::None });
        Ok(OpenOutput(match (format, style) {
            (_, Some(style)) => {
                let header = if self.has_header { style.header(&schema) } else { Vec::new() };
                Box::new(TextSink::new(pages, target, header, CsvEncoder(style), compression)?)
            }
            (Format::JsonLines, _) => {
                Box::new(TextSink::new(pages, target, Vec::new(), JsonEncoder::new(schema)?, compression)?)
            }
            (Format::Parquet, _) => Box::new(ParquetSink::new(pages, target, schema, compression, &self.order)?),
            _ => Box::new(IpcSink::new(pages, target, schema, format, compression)?),
        }))
    }
}

impl OpenOutput {
    /// Runs the job behind `batches` and writes its rows, in their order if they have one.
    ///
    /// # Errors
    /// Those of the job, or if writing fails. An older file of the same name is then left as it was.
    pub fn write(mut self, driver: &Driver, batches: Batches) -> Result<()> {
        batches.drain(driver, &mut *self.0)?;
        self.0.close()?.commit()
    }
}
