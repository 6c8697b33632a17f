//! The `pagestore-sql` command: SQL over files, on one machine or on several.

mod args;
mod arithmetic;
mod channels;
mod cluster;
mod columns;
mod dialect;
mod failure;
mod names;
mod ordering;
mod output;
mod query;
mod resources;
mod scan;
mod secret;
mod sent_windows;
mod shipping;
mod start;
mod tables;
mod windows;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use pagestore_rows::internal::printable;

use crate::args::{Cli, Command};
use crate::resources::Resources;

pagestore_query::use_jemalloc!();

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match &cli.command {
        Some(Command::Worker(worker)) => {
            Resources::new(&worker.limits).and_then(|resources| cluster::serve(worker, &resources))
        }
        None => Resources::new(&cli.limits).and_then(|resources| query::run(&cli.query, &resources)),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let (message, status) = failure::explain(&*error);
    if status != 0 {
        let lines: Vec<_> = message.lines().map(printable).collect();
        let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
    }
    ExitCode::from(status)
}
