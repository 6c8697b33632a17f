//! Hive's way to keep a column in the names of folders, as in `year=2023/part-0.parquet`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// A key in a file's metadata: the types of the columns that are in its path, as a JSON object.
pub(crate) const TYPES_KEY: &str = "pagestore:partition_types";

/// What stands before the type of a column with ordered categories there.
pub(crate) const ORDERED: &str = "ordered ";

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// DuckDB has written this one.
const OTHER_NULL: &str = "NULL";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The column and the value that a folder's name stands for.
pub(crate) fn parse(folder: &str) -> Option<(String, Option<String>)> {
    // A stray percent sign stands for itself.
    let unescape = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.into(), String::from);
    let (column, value) = folder.split_once('=').filter(|(column, _)| !column.is_empty())?;
    Some((unescape(column), (value != NULL && value != OTHER_NULL).then(|| unescape(value))))
}

pub(crate) fn folder_name(column: &str, value: Option<&str>) -> String {
    // Escaping the first character keeps a folder from being hidden, and a text from meaning NULL.
    let escape = |text: &str, is_special: bool| {
        if is_special {
            format!("%{:02X}{}", text.as_bytes()[0], utf8_percent_encode(&text[1..], ESCAPED))
        } else {
            utf8_percent_encode(text, ESCAPED).to_string()
        }
    };
    let value =
        value.map_or(NULL.into(), |value| escape(value, value == NULL || value.eq_ignore_ascii_case(OTHER_NULL)));
    format!("{}={value}", escape(column, column.starts_with('.')))
}
