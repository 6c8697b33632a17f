//! The options about file formats.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use pagestore_files::{Compression, DateOrder, DecimalMark, Format, Input, Location, Output, TextOptions};

#[derive(Args, Clone)]
#[command(next_help_heading = "Reading text (only where a file is ambiguous)")]
pub struct Reading {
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
    /// The table starts after exactly N lines [default: titles are found]
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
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

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    Parquet,
    Csv,
    Tsv,
    #[value(alias = "ndjson")]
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

#[derive(Clone, Copy, ValueEnum)]
enum MarkName {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

#[derive(Clone, Copy, ValueEnum)]
enum OrderName {
    #[value(alias = "dmy")]
    DayFirst,
    #[value(alias = "mdy")]
    MonthFirst,
}

impl Reading {
    pub fn input(&self, locations: &[Location]) -> Input {
        let mut text = TextOptions::default();
        text = self.separator.into_iter().fold(text, TextOptions::separator);
        text = self.skip.into_iter().fold(text, TextOptions::skip);
        text = self.encoding.iter().fold(text, TextOptions::encoding);
        text = self.null.iter().fold(text, TextOptions::null);
        text = if self.no_header { text.no_header() } else { text };
        text = if self.no_quotes { text.no_quotes() } else { text };
        text = if self.keep_empty_rows { text.keep_empty_rows() } else { text };
        text = match self.decimal {
            Some(MarkName::Point) => text.decimal(DecimalMark::Point),
            Some(MarkName::Comma) => text.decimal(DecimalMark::Comma),
            None => text,
        };
        text = match self.dates {
            Some(OrderName::DayFirst) => text.date_order(DateOrder::DayFirst),
            Some(OrderName::MonthFirst) => text.date_order(DateOrder::MonthFirst),
            None => text,
        };
        self.input_format.map(Format::from).into_iter().fold(Input::files(locations.to_vec()).text(text), Input::format)
    }
}

impl Writing {
    pub fn configure(&self, mut output: Output) -> Output {
        output = self.format.map(Format::from).into_iter().fold(output, Output::format);
        output = self.compression.map(Compression::from).into_iter().fold(output, Output::compression);
        output = self.output_separator.into_iter().fold(output, Output::separator);
        output = if self.no_output_header { output.no_header() } else { output };
        if self.escape_formulas { output.escape_formulas() } else { output }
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
    PathBufValueParser::new().map(|path: PathBuf| if path.as_os_str() == "-" { Location::stdin() } else { path.into() })
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be 'tab', or one ASCII character other than a quote or a line end"),
    }
}
