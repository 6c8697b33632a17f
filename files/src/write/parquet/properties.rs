//! The settings of a Parquet file's encoders, and what its footer promises.

use pagestore_rows::arrow::compute::SortOptions;
use pagestore_rows::arrow::datatypes::Schema;
use parquet::basic::{Compression as Codec, ConvertedType, LogicalType, Type};
use parquet::file::metadata::{KeyValue, SortingColumn};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use crate::Compression;

/// The codec, and what it keeps for each column between pages.
pub(super) fn codec(compression: Compression) -> (Codec, usize) {
    match compression {
        Compression::None => (Codec::UNCOMPRESSED, 0),
        Compression::Snappy => (Codec::SNAPPY, 0),
        Compression::Lz4 => (Codec::LZ4_RAW, 0),
        Compression::Gzip => (Codec::GZIP(Default::default()), 0),
        Compression::Brotli => (Codec::BROTLI(Default::default()), 0),
        Compression::Zstd => (Codec::ZSTD(Default::default()), 768 << 10),
    }
}

/// `are_ranks` says which of the `stored` columns have ordered categories.
pub(super) fn properties(
    schema: &Schema,
    stored: &SchemaDescriptor,
    are_ranks: &[bool],
    codec: Codec,
    order: &[(String, SortOptions)],
) -> WriterProperties {
    let mut pairs: Vec<_> =
        schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
    pairs.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let mut properties = WriterProperties::builder()
        .set_compression(codec)
        .set_key_value_metadata(Some(pairs))
        .set_sorting_columns(sorting_columns(stored, are_ranks, order))
        // Indexes of pages would stay in memory until the footer is written.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for (column, &is_ranks) in stored.columns().iter().zip(are_ranks) {
        let path = || column.path().clone();
        if is_ranks {
            properties = properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_compression(path(), Codec::UNCOMPRESSED);
        } else if has_no_order(column) {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    properties.build()
}

pub(super) fn with_page_bytes(properties: WriterProperties, page_bytes: usize) -> WriterProperties {
    properties
        .into_builder()
        .set_data_page_size_limit(page_bytes)
        .set_dictionary_page_size_limit(page_bytes)
        .set_data_page_row_count_limit(page_bytes / size_of::<u64>())
        .build()
}

/// The keys up to the first that is not a plain column of the file, or whose order is not the one that Parquet defines.
fn sorting_columns(
    stored: &SchemaDescriptor,
    are_ranks: &[bool],
    order: &[(String, SortOptions)],
) -> Option<Vec<SortingColumn>> {
    let column = |(name, options): &(String, SortOptions)| {
        let leaf = stored.columns().iter().position(|leaf| leaf.path().parts() == std::slice::from_ref(name))?;
        let column = stored.column(leaf);
        // Parquet gives NaN no place, and readers differ on whether -0.0 comes before 0.0.
        let is_float = matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE)
            || column.logical_type_ref() == Some(&LogicalType::Float16);
        let key =
            SortingColumn { column_idx: leaf as i32, descending: options.descending, nulls_first: options.nulls_first };
        (!is_float && !are_ranks[leaf] && !has_no_order(&column)).then_some(key)
    };
    Some(order.iter().map_while(column).collect::<Vec<_>>()).filter(|columns| !columns.is_empty())
}

fn has_no_order(column: &ColumnDescriptor) -> bool {
    column.converted_type() == ConvertedType::INTERVAL
        || matches!(column.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_)))
}
