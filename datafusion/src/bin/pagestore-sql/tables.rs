//! Opens the tables as `pagestore` does, and makes them known to DataFusion.
//!
//! Our readers stream all tables, within the budget. With `--stock`, DataFusion's reader gets the Parquet files in which
//! it would find just the same columns.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, TableReference};
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::prelude::SessionContext;
use pagestore_files::OpenInput;
use pagestore_files::internal::JobInput;
use pagestore_query::{location_of, typed};
use pagestore_rows::Error;
use url::Url;

use crate::Result;
use crate::args::Query;
use crate::columns::Columns;
use crate::names::Names;
use crate::resources::Resources;
use crate::scan::{Origin, StreamedTable, TableScan};

/// A longer table of Parquet does not keep its order, for which every sort would pay 8 bytes a row.
const MAX_ORDERED_ROWS: u64 = 1 << 20;

pub struct Tables {
    scans: Vec<TableScan>,
    pub columns: Arc<Columns>,
}

impl Tables {
    /// With `full_scan`, the types of all tables that can be read twice are found from all their rows.
    pub fn open(query: &Query, full_scan: bool, resources: &Resources) -> Result<Self> {
        let Resources { pages, local_dir, .. } = resources;
        let driver = &resources.driver();
        let (mut inputs, mut origins) = (Vec::new(), Vec::new());
        for (_, path) in &query.tables {
            let path = if query.workers.is_empty() { path.clone() } else { for_workers(path)? };
            let (location, mut reading) = (location_of(&path), query.reading.clone());
            reading.full_scan |= full_scan && location.is_repeatable();
            inputs.push(reading.open(&reading.input(&[location], local_dir.as_deref(), false), pages, driver)?);
            origins.push((path, reading));
        }
        let (mut scans, mut columns, types) = (Vec::new(), Columns::default(), query.reading.types_for(&inputs)?);
        for ((input, (path, reading)), types) in inputs.into_iter().zip(origins).zip(types) {
            let input = typed(input, &types)?;
            let schema = columns.add(&input, pages)?;
            let num_rows = input.row_count_hint().map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize));
            let statistics = Statistics { num_rows, ..Statistics::new_unknown(&schema) };
            scans.push(TableScan { schema, statistics, input, origin: Origin { path, reading, types } });
        }
        Ok(Self { scans, columns: Arc::new(columns) })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &OpenInput> {
        self.scans.iter().map(|scan| &scan.input)
    }

    pub fn register(
        &self,
        query: &Query,
        context: &SessionContext,
        resources: &Resources,
        names: &mut Names,
    ) -> Result<()> {
        for ((name, _), scan) in query.tables.iter().zip(&self.scans) {
            let urls = scan.input.plain_parquet_files().and_then(|files| urls_of(&files));
            let listed = urls.map(|urls| parquet_table(urls, scan.schema.clone(), context)).transpose()?;
            let listed = listed.map(|listed| Arc::new(listed) as Arc<dyn TableProvider>);
            // Above a scan with one partition, the planner would leave out the exchanges between the workers' shares.
            let is_large = listed.is_some() && scan.input.row_count_hint() > Some(MAX_ORDERED_ROWS);
            let partitions = if is_large || !query.workers.is_empty() { resources.threads.max(2) } else { 1 };
            let table = match listed {
                Some(listed) if query.stock => listed,
                listed => Arc::new(StreamedTable {
                    all_columns: scan.clone(),
                    pages: resources.pages.clone(),
                    partitions,
                    listed,
                }),
            };
            // A name is what SQL would make of it, so that `--table Sales=...` can be written as `Sales`.
            let name = TableReference::from(name);
            if context.table_exist(name.clone())? {
                return Err(Error::Invalid(format!("two tables are called {name}: give each its own name")).into());
            }
            context.register_table(name.clone(), names.lower(&name, table)?)?;
        }
        Ok(())
    }
}

fn for_workers(path: &Path) -> Result<PathBuf> {
    if path.as_os_str() == "-" || !location_of(path).is_repeatable() {
        return Err(Error::Invalid("workers cannot read a stream: save it in a file that they all see".into()).into());
    }
    Ok(std::path::absolute(path)?)
}

/// As a URL, a name with `*` or `[` in it is not taken for a pattern. Some names make no URL.
fn urls_of(files: &[PathBuf]) -> Option<Vec<ListingTableUrl>> {
    let url =
        |file: &PathBuf| ListingTableUrl::try_new(Url::from_file_path(file.canonicalize().ok()?).ok()?, None).ok();
    files.iter().map(url).collect()
}

fn parquet_table(urls: Vec<ListingTableUrl>, schema: SchemaRef, context: &SessionContext) -> Result<ListingTable> {
    let format = ParquetFormat::new().with_options(context.copied_table_options().parquet);
    let options = ListingOptions::new(Arc::new(format)).with_file_extension("");
    let config = ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options).with_schema(schema);
    Ok(ListingTable::try_new(config)?.with_cache(context.runtime_env().cache_manager.get_file_statistic_cache()))
}
