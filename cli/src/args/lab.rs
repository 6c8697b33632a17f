//! The grammar and help of the experiments.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::PossibleValuesParser as OneOf;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use pagestore_lab::replay::BELADY;
use pagestore_rows::pagestore::eviction;
use pagestore_rows::victim;

#[derive(Subcommand)]
pub enum Lab {
    /// Run a job under each budget and policy, check that the answers agree, and plot time and spill
    #[command(
        after_help = "Example:\n  pagestore lab sweep --memory 32MiB,64MiB --eviction planned,lru --out results -- sort in.parquet --by k"
    )]
    Sweep(SweepArgs),
    /// Count the pages that each eviction policy would read and write for a trace
    #[command(
        after_help = "Example:\n  pagestore sort in.parquet --by k --memory 32MiB --discard --trace sort.trace\n  pagestore lab replay sort.trace"
    )]
    Replay(ReplayArgs),
    /// Convert a trace for another tool
    #[command(after_help = "Example:\n  pagestore lab export sort.trace --to perfetto -o sort.json")]
    Export(ExportArgs),
    /// Show a file's first rows as bytes on a page, before eviction and after reloading
    #[command(after_help = "Example:\n  pagestore lab inspect users.parquet -o page.svg")]
    Inspect(InspectArgs),
}

#[derive(Args)]
pub struct SweepArgs {
    /// The budgets, as in 32MiB,64MiB
    #[arg(long, required = true, value_delimiter = ',', value_name = "SIZES")]
    pub memory: Vec<ByteSize>,
    /// The eviction policies [default: planned]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = OneOf::new(eviction::NAMES))]
    pub eviction: Vec<String>,
    /// The victim policies [default: most-spilled]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = OneOf::new(victim::NAMES))]
    pub victim: Vec<String>,
    /// The numbers of threads [default: all cores]
    #[arg(long, value_delimiter = ',', value_name = "NUMBERS")]
    pub threads: Vec<NonZero<usize>>,
    /// How often each point is timed, after a run that checks its answer
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeats: NonZero<usize>,
    /// The folder for the CSV files and plots
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// A sort, aggregate or join command
    #[arg(last = true, required = true)]
    pub job: Vec<OsString>,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A file that --trace wrote
    pub trace: PathBuf,
    /// The budgets [default: the recorded one]
    #[arg(long, value_delimiter = ',', value_name = "SIZES")]
    pub memory: Vec<ByteSize>,
    /// The policies [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = OneOf::new(eviction::NAMES.iter().chain([&BELADY])))]
    pub eviction: Vec<String>,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A file that --trace wrote
    pub trace: PathBuf,
    /// The tool
    #[arg(long, value_enum)]
    pub to: ExportFormat,
    /// Write to FILE [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct InspectArgs {
    /// A table
    pub input: PathBuf,
    /// The keys to normalize, as for sort [default: the first column]
    #[arg(long, value_name = "KEYS")]
    pub by: Option<String>,
    /// The columns to put on the page [default: all]
    #[arg(long, value_name = "COLUMNS")]
    pub select: Option<String>,
    /// Show the narrow rows that a sort makes of a large file, with codes in place of values
    #[arg(long)]
    pub narrow: bool,
    /// How many rows to show
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=16))]
    pub rows: u8,
    /// Draw it in FILE, as SVG [default: text on standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// Choices that change what the engine does, and never its answer.
#[derive(Args, Clone)]
#[command(next_help_heading = "Experiments")]
pub struct Experiments {
    /// Which pages leave memory
    #[arg(long, value_name = "NAME", default_value = eviction::NAMES[0], value_parser = OneOf::new(eviction::NAMES))]
    pub eviction: String,
    /// Which partitions are given up
    #[arg(long, value_name = "NAME", default_value = victim::NAMES[0], value_parser = OneOf::new(victim::NAMES))]
    pub victim: String,
    /// How rows find their long strings
    #[arg(long, value_enum, value_name = "MODE", default_value_t)]
    pub swizzle: SwizzleName,
    /// How spilled pages are kept: in a file with direct, buffered or mapped I/O, or in memory beyond the budget
    #[arg(long, value_enum, value_name = "NAME", default_value_t)]
    pub spill_store: StoreName,
    /// Compress spilled pages with LZ4
    #[arg(long)]
    pub compress_spill: bool,
    /// Write up to N pages in one call
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(1..=1024))]
    pub batch_pages: u16,
    /// Make each call to the spill store take so many microseconds longer
    #[arg(long, value_name = "MICROSECONDS")]
    pub spill_latency: Option<u32>,
    /// Let the spill store move at most SIZE a second
    #[arg(long, value_name = "SIZE")]
    pub spill_bandwidth: Option<ByteSize>,
    /// Record what the buffer manager does in FILE, for 'lab replay' and 'lab export'
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum SwizzleName {
    #[default]
    Lazy,
    Eager,
    Offsets,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum StoreName {
    #[default]
    Direct,
    Buffered,
    Mapped,
    Memory,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    Perfetto,
    Libcachesim,
}
