//! The grammar and help of the experiments.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::PossibleValuesParser as OneOf;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use pagestore_lab::device::Device;
use pagestore_lab::replay::BELADY;
use pagestore_lab::workload::Kind;
use pagestore_query::Reading;
use pagestore_rows::pagestore::eviction;
use pagestore_rows::victim;

use super::Common;

#[derive(Subcommand)]
pub enum Lab {
    /// Run a job under each budget and policy, check that the answers agree, and plot time and spill
    #[command(
        after_help = "Examples:\n  pagestore lab sweep --memory 32MiB,64MiB --eviction planned,lru,arc --out results -- workload mix\n  pagestore lab sweep --memory 32MiB --axis batch-pages=4,32 --out results -- sort in.parquet --by k"
    )]
    Sweep(SweepArgs),
    /// Count the pages that each eviction policy would read and write for a trace
    #[command(
        after_help = "Example:\n  pagestore sort in.parquet --by k --memory 32MiB --discard --trace sort.trace\n  pagestore lab replay sort.trace"
    )]
    Replay(ReplayArgs),
    /// Make a web page that plays a trace under two policies side by side
    #[command(after_help = "Example:\n  pagestore lab play sort.trace --eviction planned,lru -o play.html")]
    Play(PlayArgs),
    /// Make a trace of another cache's requests
    #[command(after_help = "Example:\n  pagestore lab import web.oracleGeneral.zst --from oracle-general -o web.trace")]
    Import(ImportArgs),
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
    /// Any other option of the job and its values, as in batch-pages=4,32 or compress-spill=false,true; a value with a
    /// comma goes in double quotes
    #[arg(long, value_name = "OPTION=VALUES")]
    pub axis: Vec<String>,
    #[command(flatten)]
    pub model: Model,
    /// How often each point is timed, after a run that checks its answer
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeats: NonZero<usize>,
    /// The folder for the CSV files and plots
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    /// A sort, aggregate, join, window, estimate or workload command
    #[arg(last = true, required = true)]
    pub job: Vec<OsString>,
}

#[derive(Args)]
pub struct Model {
    /// The device whose time is modelled
    #[arg(long, value_name = "NAME", default_value = Device::NAMES[0], value_parser = OneOf::new(Device::NAMES))]
    pub device: String,
}

impl Model {
    pub fn device(&self) -> Device {
        Device::by_name(&self.device).expect("the parser knows the names")
    }
}

#[derive(Args)]
pub struct WorkloadArgs {
    #[command(flatten)]
    pub query: WorkloadQuery,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct WorkloadQuery {
    /// A B+tree with skewed use; PageRank; a join, a sort and an index at once; or a sort and an index as the budget moves
    #[arg(value_parser = OneOf::new(Kind::NAMES))]
    pub workload: String,
    /// About how large its data is
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    pub size: ByteSize,
    /// Chooses the data and the order of its uses
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
}

#[derive(Args)]
pub struct ReplayArgs {
    /// A file that --trace or 'lab import' wrote
    pub trace: PathBuf,
    /// The budgets [default: the recorded one]
    #[arg(long, value_delimiter = ',', value_name = "SIZES")]
    pub memory: Vec<ByteSize>,
    /// Replay as textbooks do, in so many frames, with one page evicted at a time and nothing ahead of need [default
    /// for an imported trace: a tenth of its pages]
    #[arg(long, value_delimiter = ',', value_name = "NUMBERS", conflicts_with = "memory")]
    pub frames: Vec<NonZero<u32>>,
    /// The policies [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES", value_parser = replayed_policies())]
    pub eviction: Vec<String>,
    #[command(flatten)]
    pub model: Model,
    /// Draw miss-ratio curves in FILE, as SVG, with Belady's bound; without --memory or --frames, over a range of frames
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
}

#[derive(Args)]
pub struct PlayArgs {
    /// A file that --trace or 'lab import' wrote
    pub trace: PathBuf,
    /// One policy or two
    #[arg(long, value_delimiter = ',', value_name = "NAMES", default_value = "planned,lru", value_parser = replayed_policies())]
    pub eviction: Vec<String>,
    #[command(flatten)]
    pub room: Room,
    /// The HTML file, which needs no network
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct Room {
    /// The budget [default: the recorded one]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
    /// Play as textbooks do, in N frames [default for an imported trace: a tenth of its pages]
    #[arg(long, value_name = "N", conflicts_with = "memory")]
    pub frames: Option<NonZero<u32>>,
}

fn replayed_policies() -> OneOf {
    OneOf::new(eviction::NAMES.iter().chain([&BELADY]))
}

#[derive(Args)]
pub struct ImportArgs {
    /// The requests; a name that ends in .zst means zstd
    pub input: PathBuf,
    /// Their format
    #[arg(long, value_enum)]
    pub from: ImportFormat,
    /// The trace to write
    #[arg(short, long, value_name = "TRACE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A file that --trace or 'lab import' wrote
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
    #[command(flatten)]
    pub view: View,
    /// Draw it in FILE, as SVG [default: text on standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct View {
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
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    Perfetto,
    Libcachesim,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ImportFormat {
    /// The binary format of libCacheSim's public traces
    OracleGeneral,
    /// A column obj_id, and perhaps time in microseconds
    Csv,
}
