//! The `pagestore` command.

mod args;
mod commands;
mod terminal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::Parser;
use pagestore_query::Failure;

use crate::args::Cli;

pagestore_query::use_jemalloc!();

fn main() -> ExitCode {
    // A panic in a worker or in a file's decoder comes back as an error, which is printed once, below.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let command = Cli::parse().command;
    let bug =
        || Failure::Job("this is a bug in pagestore: please report the command, with RUST_BACKTRACE=1 set".into());
    match catch_unwind(AssertUnwindSafe(|| commands::run(&command))).unwrap_or_else(|_| Err(bug())) {
        Ok(()) | Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::tell(&format!("error: {}", failure.message()));
            ExitCode::from(failure.status())
        }
    }
}
