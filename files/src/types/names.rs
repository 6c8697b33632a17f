//! What users call the types that text can spell.

use pagestore_rows::arrow::datatypes::{DataType, TimeUnit};

/// The first name of each is the one that is shown.
fn known() -> [(&'static [&'static str], DataType); 8] {
    [
        (&["text", "string", "str", "varchar", "utf8"], DataType::Utf8),
        (&["int", "integer", "bigint", "int64"], DataType::Int64),
        (&["float", "double", "float64"], DataType::Float64),
        (&["bool", "boolean"], DataType::Boolean),
        (&["date", "date32"], DataType::Date32),
        (&["time"], DataType::Time64(TimeUnit::Microsecond)),
        (&["timestamp", "datetime"], DataType::Timestamp(TimeUnit::Microsecond, None)),
        (&["timestamptz"], DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ]
}

/// The short name of a type, or else Arrow's.
pub fn type_name(data_type: &DataType) -> String {
    match (data_type, known().into_iter().find(|(_, known)| known == data_type)) {
        (_, Some((names, _))) => names[0].into(),
        (DataType::Decimal128(precision, scale), _) => format!("decimal({precision}, {scale})"),
        (other, _) => other.to_string(),
    }
}

/// The type with this name, in any letter case. Decimals take arguments, and are not among them.
pub fn named_type(name: &str) -> Option<DataType> {
    known().into_iter().find(|(names, _)| names.contains(&&*name.to_lowercase())).map(|(_, data_type)| data_type)
}
