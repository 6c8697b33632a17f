//! The options about file formats.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use pagestore_files::internal::JobInput;
use pagestore_files::{Compression, DateOrder, DecimalMark, Format, Input, Location, OpenInput, Output, TextOptions};
use pagestore_rows::arrow::datatypes::{DataType, Schema};
use pagestore_rows::{BufferManager, Driver, Result};
use serde::{Deserialize, Serialize};

use crate::flags::flag_for;
use crate::spill::s3_url;
use crate::syntax;

/// Of the 32 MiB that the process may take beyond its budget, code and allocator leave this to the file readers.
pub const READERS_OUTSIDE_BUDGET: usize = 12 << 20;

pub type ColumnTypes = Vec<(String, DataType)>;

#[derive(Args, Clone, Debug, Deserialize, Serialize)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Add a column with the path of each row's file
    #[arg(long, value_name = "COLUMN")]
    filename: Option<String>,
    /// Column types, as in 'zip=text, price=float'
    ///
    /// The types are text, int, float, decimal(digits, decimals), bool, date, time, timestamp and timestamptz.
    #[arg(long, value_name = "TYPES")]
    pub types: Option<String>,
    /// Find the types from all rows first, rather than from the first MiB
    #[arg(long)]
    pub full_scan: bool,
    /// The character between cells, or 'tab' [default: comma, semicolon, tab or bar, as found]
    #[arg(long, alias = "delimiter", value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// The first row is data; the columns are called column0, column1, ...
    #[arg(long)]
    no_header: bool,
    /// The first row names the columns, even if it looks like data
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The header has no cell for the first column, as R writes it
    #[arg(long, conflicts_with = "no_header")]
    row_names: bool,
    /// A row may end early; the cells that it lacks are NULL
    #[arg(long)]
    short_rows: bool,
    /// The table starts after exactly N lines [default: titles are found]
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Leave out the last line of each file, or the last N; 0 keeps a row that looks like totals
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1", value_parser = last_lines)]
    skip_last: Option<usize>,
    /// The encoding, as in windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// A cell with this text is NULL, as an empty one is
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Option<String>,
    /// The decimal mark, which says what 1,234 means
    #[arg(long, value_name = "MARK")]
    decimal: Option<MarkName>,
    /// Says what 01/02/2024 means
    #[arg(long, value_name = "ORDER")]
    dates: Option<OrderName>,
    /// A double quote is a character like any other
    #[arg(long)]
    no_quotes: bool,
    /// Inside quotes, \" is a quote, as Spark and MySQL write it
    #[arg(long, conflicts_with = "no_quotes")]
    backslash_escapes: bool,
    /// A row without values is a row of NULLs [default: it is skipped]
    #[arg(long)]
    keep_empty_rows: bool,
    /// The format of the input [default: by its first bytes and its name]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<FormatName>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    /// Write a folder with one inside for each value of these columns, as in year=2023/part-0.parquet
    #[arg(long, value_name = "COLUMNS", requires = "output")]
    partition_by: Option<String>,
    /// The format of the output [default: by its name, or csv]
    #[arg(long, value_name = "FORMAT")]
    format: Option<FormatName>,
    /// How to compress it [default: snappy for Parquet, by its name for text]
    #[arg(long, value_name = "CODEC")]
    compression: Option<CompressionName>,
    /// The character between the cells of CSV [default: comma]
    #[arg(long, value_name = "CHAR", value_parser = separator)]
    output_separator: Option<u8>,
    /// Write CSV and TSV without a header
    #[arg(long)]
    no_output_header: bool,
    /// Put an apostrophe before cells that a spreadsheet would run as formulas
    #[arg(long)]
    escape_formulas: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
enum FormatName {
    Parquet,
    Csv,
    Tsv,
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
    Arrow,
    ArrowStream,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompressionName {
    #[value(alias = "uncompressed")]
    None,
    Snappy,
    Gzip,
    Zstd,
    Lz4,
    Brotli,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
enum MarkName {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
enum OrderName {
    #[value(alias = "dmy")]
    DayFirst,
    #[value(alias = "mdy")]
    MonthFirst,
}

impl Reading {
    /// One table. A job that adds nothing up may pass a row of totals on.
    pub fn input(&self, locations: &[Location], spill_dir: Option<&Path>, passes_totals: bool) -> Input {
        let text = self.text_options();
        let mut input = Input::files(locations.to_vec()).wording(flag_for).text(if passes_totals {
            text.pass_totals()
        } else {
            text
        });
        if let Some(format) = self.input_format {
            input = input.format(format.into());
        }
        if let Some(column) = &self.filename {
            input = input.filename_column(column);
        }
        match spill_dir.filter(|dir| s3_url(dir).is_none()) {
            Some(dir) => input.temporary_dir(dir),
            None => input,
        }
    }

    /// Opens `input`, after a look at all its rows if `--full-scan` asks for that.
    pub fn open(&self, input: &Input, pages: &BufferManager, driver: &Driver) -> Result<OpenInput> {
        if self.full_scan { input.scan(pages, driver) } else { input.open() }
    }

    /// Applies `--types`.
    pub fn with_types(&self, inputs: Vec<OpenInput>) -> Result<Vec<OpenInput>> {
        let types = self.types_for(&inputs)?;
        inputs.into_iter().zip(types).map(|(input, types)| typed(input, &types)).collect()
    }

    /// What `--types` says of each of `inputs`. A type is for those that have the column as text or in their paths, or for all that have
    /// it if none does.
    pub fn types_for(&self, inputs: &[OpenInput]) -> Result<Vec<ColumnTypes>> {
        let mut types = vec![Vec::new(); inputs.len()];
        let Some(text) = &self.types else { return Ok(types) };
        let mut fields: Vec<_> = inputs.iter().flat_map(|input| input.schema().fields().to_vec()).collect();
        fields.sort_by(|a, b| a.name().cmp(b.name()));
        fields.dedup_by(|a, b| a.name() == b.name());
        for (name, data_type) in syntax::types(text, &Schema::new(fields))? {
            let is_spelled = |input: &OpenInput| input.is_text_column(&name) || input.is_path_column(&name);
            let is_text = inputs.iter().any(is_spelled);
            for (input, own) in inputs.iter().zip(&mut types) {
                if input.schema().index_of(&name).is_ok() && is_spelled(input) == is_text {
                    own.push((name.clone(), data_type.clone()));
                }
            }
        }
        Ok(types)
    }

    fn text_options(&self) -> TextOptions {
        type Setter = fn(TextOptions) -> TextOptions;
        let flags: [(bool, Setter); 7] = [
            (self.no_header, TextOptions::no_header),
            (self.header, TextOptions::header),
            (self.row_names, TextOptions::row_names),
            (self.short_rows, TextOptions::short_rows),
            (self.no_quotes, TextOptions::no_quotes),
            (self.backslash_escapes, TextOptions::backslash_escapes),
            (self.keep_empty_rows, TextOptions::keep_empty_rows),
        ];
        let mut text = TextOptions::default();
        for (_, set) in flags.into_iter().filter(|&(is_given, _)| is_given) {
            text = set(text);
        }
        text = given(text, self.separator, TextOptions::separator);
        text = given(text, self.skip, TextOptions::skip);
        text = given(text, self.skip_last, TextOptions::skip_last);
        text = given(text, self.encoding.as_ref(), TextOptions::encoding);
        text = given(text, self.null.as_ref(), TextOptions::null);
        text = given(text, self.decimal.map(DecimalMark::from), TextOptions::decimal);
        given(text, self.dates.map(DateOrder::from), TextOptions::date_order)
    }
}

impl Writing {
    pub fn configure(&self, mut output: Output) -> Output {
        output = given(output, self.format.map(Format::from), Output::format);
        output = given(output, self.compression.map(Compression::from), Output::compression);
        output = given(output, self.output_separator, Output::separator);
        // The names are bound to columns later. That there are some settles the format.
        output = given(output, self.partition_by.as_ref().map(|columns| [columns]), Output::partition_by);
        output = if self.no_output_header { output.no_header() } else { output };
        if self.escape_formulas { output.escape_formulas() } else { output }
    }

    /// The columns of `--partition-by` in an output with `schema`.
    pub fn partition_columns(&self, schema: &Schema) -> Result<Vec<String>> {
        self.partition_by.as_deref().map_or(Ok(Vec::new()), |text| syntax::columns("--partition-by", text, schema))
    }
}

/// `input` with its columns in `types`.
pub fn typed(input: OpenInput, types: &ColumnTypes) -> Result<OpenInput> {
    types.iter().try_fold(input, |input, (name, data_type)| input.column_type(name, data_type.clone()))
}

/// `builder` with an option set, if it was given.
fn given<B, T>(builder: B, option: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match option {
        Some(value) => set(builder, value),
        None => builder,
    }
}

impl From<MarkName> for DecimalMark {
    fn from(name: MarkName) -> Self {
        match name {
            MarkName::Point => Self::Point,
            MarkName::Comma => Self::Comma,
        }
    }
}

impl From<OrderName> for DateOrder {
    fn from(name: OrderName) -> Self {
        match name {
            OrderName::DayFirst => Self::DayFirst,
            OrderName::MonthFirst => Self::MonthFirst,
        }
    }
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Parquet => Self::Parquet,
            FormatName::Csv => Self::Csv,
            FormatName::Tsv => Self::Tsv,
            FormatName::Jsonl => Self::JsonLines,
            FormatName::Arrow => Self::Arrow,
            FormatName::ArrowStream => Self::ArrowStream,
        }
    }
}

impl From<CompressionName> for Compression {
    fn from(name: CompressionName) -> Self {
        match name {
            CompressionName::None => Self::None,
            CompressionName::Snappy => Self::Snappy,
            CompressionName::Gzip => Self::Gzip,
            CompressionName::Zstd => Self::Zstd,
            CompressionName::Lz4 => Self::Lz4,
            CompressionName::Brotli => Self::Brotli,
        }
    }
}

pub fn location() -> impl TypedValueParser<Value = Location> {
    PathBufValueParser::new().map(|path: PathBuf| location_of(&path))
}

/// A dash stands for standard input.
pub fn location_of(path: &Path) -> Location {
    if path.as_os_str() == "-" { Location::stdin() } else { path.into() }
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be 'tab', or one ASCII character other than a quote or a line end"),
    }
}

/// Before the inputs, the bare flag takes the first of them for its number.
fn last_lines(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "it must be a number of lines: write --skip-last 1, or put --skip-last after the inputs")
}
