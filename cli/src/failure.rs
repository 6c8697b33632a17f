//! How a failure is worded for the command line, and which exit status it gets.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use bytesize::ByteSize;
use pagestore_files::Unforeseen;
use pagestore_query::is_closed_pipe;
use pagestore_rows::pagestore::Error as MemoryError;
use pagestore_rows::{Error, Result};

use crate::preview::tell;

pub enum Failure {
    /// The command makes no sense as it was given.
    WrongCall(String),
    /// The job could not be done.
    Job(String),
    /// The job could not be done with the types that the first rows of some text suggest.
    Unforeseen(String),
    /// Whoever reads the output has seen enough.
    ClosedPipe,
}

impl Failure {
    pub fn report(&self) -> ExitCode {
        let status = match self {
            Self::WrongCall(_) => 2,
            Self::Job(_) | Self::Unforeseen(_) => 1,
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        tell(&format!("error: {}", self.message()));
        ExitCode::from(status)
    }

    pub fn message(&self) -> &str {
        match self {
            Self::WrongCall(message) | Self::Job(message) | Self::Unforeseen(message) => message,
            Self::ClosedPipe => "the output was closed",
        }
    }

    /// For an error that came up before any row was read.
    pub fn while_planning(error: Error) -> Self {
        match error {
            Error::UnknownColumn { .. } | Error::UnsupportedType { .. } | Error::Invalid(_) => {
                Self::WrongCall(error.to_string())
            }
            other => other.into(),
        }
    }
}

impl From<MemoryError> for Failure {
    fn from(error: MemoryError) -> Self {
        Error::from(error).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Job(match error {
            _ if is_closed_pipe(&error) => return Self::ClosedPipe,
            Error::Read { ref source, .. } if source.is::<Unforeseen>() => return Self::Unforeseen(error.to_string()),
            Error::Memory(MemoryError::BudgetTooSmall { budget, needed, .. }) => too_small(budget, needed),
            Error::Memory(MemoryError::SpillLimit { limit, .. }) => {
                format!("the job needs to spill more than {}: raise --max-spill or --memory", ByteSize(limit))
            }
            Error::Memory(MemoryError::Spill { place, source, .. }) => {
                format!(
                    "cannot spill to {place}: {source}. Make room there, or use another --spill-dir or more --memory"
                )
            }
            other => other.to_string(),
        })
    }
}

pub fn too_small(budget: usize, needed: usize) -> String {
    format!(
        "the budget of {} is too small for this job: use --memory {}MiB or more",
        ByteSize(budget as u64),
        needed.div_ceil(1 << 20)
    )
}

pub fn catching_panics(command: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    let bug =
        || Failure::Job("this is a bug in pagestore: please report the command, with RUST_BACKTRACE=1 set".into());
    catch_unwind(AssertUnwindSafe(command)).unwrap_or_else(|_| Err(bug()))
}
