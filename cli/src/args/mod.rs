//! The command line's grammar and help.

pub mod lab;

use std::path::PathBuf;

use clap::{Arg, Args, Parser, Subcommand, ValueHint};
use pagestore_files::Location;
use pagestore_query::plan::{AggregateQuery, EstimateQuery, JoinQuery, SortQuery, WindowQuery};
use pagestore_query::{Experiments, Limits, Reading, Writing, location};

use self::lab::{Lab, WorkloadArgs};

const EXAMPLES: &str = "Examples:
  pagestore schema sales.csv
  pagestore sort sales.csv --by 'region, price desc' -o sorted.csv
  pagestore aggregate sales.csv --by region --agg 'sum(price), count(*)'
  pagestore join sales.csv shops.parquet --on 'shop = id' -o joined.parquet

Formats: Parquet, CSV, TSV, JSON Lines and Arrow IPC. Text may be compressed with gzip or zstd.";

const SORT_EXAMPLES: &str = "Examples:
  pagestore sort sales.csv --by 'region, price desc' -o sorted.parquet
  pagestore sort exports/ --by 'price desc' --select 'shop, price' --limit 10
  pagestore sort changes.parquet --by 'updated desc' --limit 1 --per id -o latest.parquet
  xzcat log.xz | pagestore sort - --no-header --by column2 -o log.tsv.zst";

const AGGREGATE_EXAMPLES: &str = "Examples:
  pagestore aggregate sales.csv --by region --agg 'sum(price), count(*)'
  pagestore aggregate log.jsonl.gz --by day --agg 'count(distinct user) as n'
  pagestore aggregate a.csv b.csv --by email -o unique.csv";

const JOIN_EXAMPLES: &str = "Examples:
  pagestore join sales.csv shops.parquet --on 'shop = id' --how left -o all.csv
  pagestore join customers.csv bounced.csv --on email --how anti -o rest.csv";

const WINDOW_EXAMPLES: &str = "Examples:
  pagestore window log.csv --per user --by time --compute 'row_number() as n, lag(time) as before'
  pagestore window sales.parquet --per shop --by day --compute 'sum(price) as so_far, sum(price) over group as total'";

const ESTIMATE_EXAMPLES: &str = "Examples:
  pagestore estimate sales.parquet shops.parquet --on 'shop = id' --agg 'sum(price)' --within 1%
  pagestore estimate sales.parquet shops.parquet --on 'shop = id' --agg 'avg(price), count(*)' --by city";

const COMPLETIONS_EXAMPLES: &str = "Examples:
  source <(pagestore completions bash)
  pagestore completions fish > ~/.config/fish/completions/pagestore.fish";

/// Sorts, groups and joins files that are larger than memory.
#[derive(Parser)]
#[command(name = "pagestore", version, after_help = EXAMPLES, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Sort rows
    #[command(after_help = SORT_EXAMPLES)]
    Sort(SortArgs),
    /// Group rows, and compute sums, counts and more for each group
    #[command(after_help = AGGREGATE_EXAMPLES)]
    Aggregate(AggregateArgs),
    /// Join two files on equal keys
    #[command(after_help = JOIN_EXAMPLES)]
    Join(JoinArgs),
    /// Add ranks, running totals or the values of nearby rows to each row
    #[command(after_help = WINDOW_EXAMPLES)]
    Window(WindowArgs),
    /// Sum, count or average over a join: with error bars at once, and exactly at the end
    #[command(after_help = ESTIMATE_EXAMPLES)]
    Estimate(EstimateArgs),
    /// Run a built-in job on which eviction policies differ, to sweep it or to record its trace
    #[command(after_help = "Example:\n  pagestore workload index --memory 32MiB --eviction lru --trace index.trace")]
    #[command(mut_args(hide_reading))]
    Workload(WorkloadArgs),
    /// Show the columns of a file, and their types
    #[command(after_help = "Example:\n  pagestore schema sales.csv --full-scan")]
    Schema(SchemaArgs),
    /// Generate TPC-H data, run a sort, a grouping and a join far over budget, and check the answers
    Demo,
    /// Measure spill policies, replay traces and look at pages
    #[command(subcommand)]
    Lab(Lab),
    /// Print a script that lets a shell complete commands and options
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// For a job that reads no file.
fn hide_reading(option: Arg) -> Arg {
    if option.get_help_heading() == Some("Reading") { option.hide(true) } else { option }
}

#[derive(Args)]
pub struct SchemaArgs {
    /// Files or folders, which are read as one table, or - for standard input
    #[arg(required = true, value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub input: Vec<Location>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct SortArgs {
    /// Files or folders, which are read as one table, or - for standard input
    #[arg(required = true, value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub input: Vec<Location>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub query: SortQuery,
}

#[derive(Args)]
pub struct AggregateArgs {
    /// Files or folders, which are read as one table, or - for standard input
    #[arg(required = true, value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub input: Vec<Location>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub query: AggregateQuery,
}

#[derive(Args)]
pub struct JoinArgs {
    /// A file, a folder, or - for standard input
    #[arg(value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub left: Location,
    /// The same for the right side
    #[arg(value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub right: Location,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub query: JoinQuery,
}

#[derive(Args)]
pub struct WindowArgs {
    /// Files or folders, which are read as one table, or - for standard input
    #[arg(required = true, value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub input: Vec<Location>,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub query: WindowQuery,
}

#[derive(Args)]
pub struct EstimateArgs {
    /// A file, a folder, or - for standard input; only Parquet can be sampled
    #[arg(value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub left: Location,
    /// The same for the right side
    #[arg(value_parser = location(), value_hint = ValueHint::AnyPath)]
    pub right: Location,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub query: EstimateQuery,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Output and limits")]
pub struct Common {
    /// Write to FILE, whole or not at all; its extension picks the format: .parquet, .csv, .tsv,
    /// .jsonl, .arrow, and for text also .gz or .zst [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Compute every row, and write none
    #[arg(long, conflicts_with = "output")]
    pub discard: bool,
    #[command(flatten)]
    pub limits: Limits,
    /// Write rows, time, memory and spill to FILE, as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Show no progress, summary or warnings
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub writing: Writing,
    #[command(flatten)]
    pub lab: Experiments,
}
