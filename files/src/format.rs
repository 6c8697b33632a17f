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
    /// One JSON object on each line.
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
        let name = if Compression::of_path(path).is_some() { Path::new(path.file_stem()?) } else { path };
        match name.extension()?.to_ascii_lowercase().to_str()? {
            "parquet" | "pq" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "arrow" | "feather" | "ipc" => Some(Self::Arrow),
            "arrows" => Some(Self::ArrowStream),
            _ => None,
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
