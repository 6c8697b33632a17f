//! The kinds of file, and the names that stand for them.

use std::path::Path;

/// A way to store a table in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Text with commas between its cells. A reader also finds semicolons, tabs and bars.
    Csv,
    /// Text with tabs between its cells. A reader also finds the other separators.
    Tsv,
    /// One JSON object on each line. A reader also takes one array of objects.
    JsonLines,
    /// Arrow's IPC file format, also called Feather.
    Arrow,
    /// Arrow's IPC stream format.
    ArrowStream,
}

/// How output is compressed. Text takes gzip and zstd, Arrow takes zstd and LZ4, and Parquet takes all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// Snappy, which is Parquet's default.
    Snappy,
    /// Gzip.
    Gzip,
    /// Zstandard.
    Zstd,
    /// LZ4.
    Lz4,
    /// Brotli.
    Brotli,
}

impl Format {
    /// The format that the extension of `path` stands for, in any letter case, and before any `.gz` or `.zst`.
    pub fn of_path(path: &Path) -> Option<Self> {
        match &*extension_of(path)? {
            "parquet" | "pq" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "arrow" | "feather" | "ipc" => Some(Self::Arrow),
            "arrows" => Some(Self::ArrowStream),
            _ => None,
        }
    }

    /// Such a file is read as JSON. It is not written, because the name does not say whether as lines or as an array.
    pub(crate) fn is_named_json(path: &Path) -> bool {
        extension_of(path).is_some_and(|extension| extension == "json")
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::JsonLines => "jsonl",
            Self::Arrow => "arrow",
            Self::ArrowStream => "arrows",
        }
    }

    /// Whether its files are text, in which values have no types.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv | Self::JsonLines)
    }
}

impl Compression {
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// In lower case, and before any `.gz` or `.zst`.
fn extension_of(path: &Path) -> Option<String> {
    let name = if Compression::of_path(path).is_some() { Path::new(path.file_stem()?) } else { path };
    Some(name.extension()?.to_str()?.to_ascii_lowercase())
}
