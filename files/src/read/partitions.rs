//! The columns that are in the files' paths, and their types.

use std::path::{Path, PathBuf};

use pagestore_rows::arrow::array::{Array, StringArray};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Field, TimeUnit};

use crate::hive;
use crate::labels::UNORDERED;
use crate::problem::{Problem, Setting, Wording};
use crate::spelling::is_like_a_value;

/// The columns in one file's path, and their values.
pub(super) type PathValues = Vec<(String, Option<String>)>;

/// The folder that all `inputs` are in. The folders above it tell no row from another, and are no columns.
pub(super) fn common_folder<'a>(mut inputs: impl Iterator<Item = &'a Path>) -> PathBuf {
    let first = inputs.next().unwrap_or(Path::new("")).to_owned();
    inputs.fold(first, |common, input| {
        common.components().zip(input.components()).take_while(|(a, b)| a == b).map(|(same, _)| same).collect()
    })
}

pub(super) fn values_in(file: &Path, common_folder: &Path) -> PathValues {
    let folders = file.strip_prefix(common_folder).ok().and_then(Path::parent).into_iter().flatten();
    folders.filter_map(|folder| hive::parse(&folder.to_string_lossy())).collect()
}

/// The column `name` with these `values`. It has the `declared` type if they fit that.
pub(super) fn field_for(name: &str, values: &[&str], declared: Option<&str>, wording: Wording) -> Field {
    let unordered = |cause: &str| {
        let mut field = Field::new(name, DataType::Utf8, true);
        let reason = Problem::new(format!("column {name:?} is in folders' names, {cause}"));
        UNORDERED.set(&mut field, wording.text(reason.remedy("give it a type with {}", [Setting::ColumnType])));
        field
    };
    let ordered = declared.and_then(|declared| declared.strip_prefix(hive::ORDERED));
    let declared = ordered.or(declared).and_then(|declared| declared.parse::<DataType>().ok());
    if ordered.is_some() && declared.as_ref().is_some_and(DataType::is_string) {
        return unordered("which do not keep the order of its categories");
    }

    let values = StringArray::from_iter_values(values.iter().filter(|value| !value.is_empty()));
    let parsed = |data_type: &DataType| cast(&values, data_type).ok().filter(|parsed| parsed.null_count() == 0);
    // `007` is no number, because it would not come back.
    let comes_back = |data_type: &DataType| {
        let written = parsed(data_type).and_then(|parsed| cast(&parsed, &DataType::Utf8).ok());
        !values.is_empty() && written.is_some_and(|written| *written == values)
    };
    let has_times = |data_type: &DataType| {
        !values.is_empty()
            && values.iter().flatten().all(|value| value.ends_with(|last: char| last.is_ascii_digit()))
            && values.iter().flatten().all(|value| value.get(10..).is_some_and(|time| !time.contains(['+', '-'])))
            && parsed(data_type).is_some()
    };
    let data_type = declared
        .filter(|declared| parsed(declared).is_some())
        .or_else(|| {
            [DataType::Int64, DataType::Float64, DataType::Date32, DataType::Boolean].into_iter().find(comes_back)
        })
        .or_else(|| Some(DataType::Timestamp(TimeUnit::Microsecond, None)).filter(has_times));
    if let Some(data_type) = data_type {
        return Field::new(name, data_type, true);
    }

    let numbers: Vec<&str> = values.iter().flatten().filter(|value| is_like_a_value(value)).collect();
    if 2 * numbers.len() >= values.len() && numbers.iter().any(|number| number.len() != numbers[0].len()) {
        return unordered("as numbers and other text");
    }
    Field::new(name, DataType::Utf8, true)
}
