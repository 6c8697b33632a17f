//! The `pagestore` command.

mod args;
mod commands;
mod demo;
mod destination;
mod failure;
mod inputs;
mod job;
mod lab;
mod lab_args;
mod manager;
mod preview;
mod progress;
mod schema;
mod tmpfs;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    // A panic in a worker or in a file's decoder comes back as an error, which is printed once, below.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let command = Cli::parse().command;
    let outcome = failure::catching_panics(|| match &command {
        Command::Sort(sort) => job::run(sort),
        Command::Aggregate(aggregate) => job::run(aggregate),
        Command::Join(join) => job::run(join),
        Command::Schema(args) => schema::run(args),
        Command::Completions { shell } => complete(*shell),
        Command::Demo => demo::run(),
        Command::Lab(command) => lab::run(command),
    });
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn complete(shell: clap_complete::Shell) -> Result<(), failure::Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pagestore", &mut script);
    Ok(preview::print(&String::from_utf8_lossy(&script))?)
}
