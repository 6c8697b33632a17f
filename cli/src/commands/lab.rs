//! The `lab` commands.

use std::fs::File;
use std::path::Path;

use bytesize::ByteSize;
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use pagestore_files::Input;
use pagestore_files::internal::Target;
use pagestore_lab::export;
use pagestore_lab::inspect::Inspection;
use pagestore_lab::replay::{BELADY, replay};
use pagestore_lab::sweep::{Answer, Sweep};
use pagestore_query::budget_or_default;
use pagestore_query::plan::Promise;
use pagestore_query::{flag_for, syntax};
use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::pagestore::trace::Trace;
use pagestore_rows::pagestore::{Error as MemoryError, eviction};
use pagestore_rows::{BufferManager, Driver, Error};
use pagestore_sort::SortKey;

use super::job;
use super::manager;
use super::operation::{inputs, operation_of};
use crate::args::Cli;
use crate::args::lab::{ExportArgs, ExportFormat, InspectArgs, Lab, ReplayArgs, SweepArgs};
use crate::terminal::print;
use pagestore_query::{Failure, too_small};

pub fn run(command: &Lab) -> Result<(), Failure> {
    match command {
        Lab::Sweep(args) => sweep(args),
        Lab::Replay(args) => replay_all(args),
        Lab::Export(args) => export(args),
        Lab::Inspect(args) => inspect(args),
    }
}

fn sweep(args: &SweepArgs) -> Result<(), Failure> {
    let command = Cli::parse_from(["pagestore".into()].into_iter().chain(args.job.clone())).command;
    let wrong_call = |message: &str| Failure::WrongCall(message.into());
    let operation = operation_of(&command).ok_or_else(|| wrong_call("a sweep runs sort, aggregate or join"))?;
    let common = operation.common();
    if common.output.is_some() || common.stats.is_some() || common.lab.trace.is_some() || common.memory.is_some() {
        return Err(wrong_call(
            "a sweep sets the budget and keeps no output: leave out the job's -o, --stats, --trace and --memory",
        ));
    }
    let or = |swept: &[String], own: &String| if swept.is_empty() { vec![own.clone()] } else { swept.to_vec() };
    let threads = if args.threads.is_empty() { common.threads.as_slice() } else { &args.threads };
    let style =
        ProgressStyle::with_template("{bar:24} {pos}/{len} {eta:>3} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);

    let (shown, settings) = (bar.clone(), common.clone());
    let sweep = Sweep::over(args.memory.iter().map(|size| size.0 as usize))
        .built_in(&or(&args.eviction, &common.lab.eviction), &or(&args.victim, &common.lab.victim))?
        .threads(threads.iter().map(|threads| threads.get()))
        .repeats(args.repeats.get())
        .manager(move |builder| manager::configure(builder, &settings))
        .on_progress(move |finished, all, point| {
            shown.set_length(all as u64);
            shown.set_position(finished as u64);
            shown.set_message(point.to_string());
        });
    // A mistake in the job is found before the folder is touched.
    let least = job::min_budget(operation, operation.common(), 0)?;
    let outcome = sweep.run(&args.out, |run| {
        let count = |input| run.counted(input);
        let planned = operation.plan(&inputs(common, run.pages(), run.victim_policy(), &count))?;
        let Promise { ordered, rounded, arbitrary } = planned.promise;
        Ok(Answer::from(planned.batches).ordered(ordered).rounded(rounded).arbitrary(arbitrary))
    });
    bar.finish_and_clear();
    let kept = format!("The finished points are in {}", args.out.join("results.csv").display());
    match outcome {
        Ok(_) => Ok(print(&format!(
            "All answers agree. {} has results.csv, time.svg, spill.svg and timeline.svg.\n",
            args.out.display()
        ))?),
        Err(Error::Memory(MemoryError::BudgetTooSmall { budget, needed, .. })) => {
            Err(Failure::Job(format!("{}. {kept}", too_small(budget, needed.max(least)))))
        }
        Err(error @ Error::Write { .. }) => Err(error.into()),
        Err(error) => Err(Failure::Job(format!("{}. {kept}", Failure::from(error).message()))),
    }
}

fn replay_all(args: &ReplayArgs) -> Result<(), Failure> {
    let trace = read_trace(&args.trace)?;
    let budgets = if args.memory.is_empty() { &[ByteSize(trace.budget() as u64)] } else { &args.memory[..] };
    let all: Vec<String> = eviction::NAMES.iter().chain([&BELADY]).map(|&name| name.into()).collect();
    let mut table = String::from("budget_bytes,eviction,page_reads,page_writes\n");
    for &ByteSize(budget) in budgets {
        for policy in if args.eviction.is_empty() { &all } else { &args.eviction } {
            let transfers = replay(&trace, budget as usize, policy).map_err(|error| match error {
                Error::Memory(MemoryError::BudgetTooSmall { needed, .. }) => Failure::Job(format!(
                    "the recorded job pinned and reserved {} at once: use --memory {}MiB or more, or record it with less",
                    ByteSize(trace.peak_fixed_bytes() as u64),
                    needed.div_ceil(1 << 20)
                )),
                other => other.into(),
            })?;
            table += &format!("{budget},{policy},{},{}\n", transfers.page_reads, transfers.page_writes);
        }
    }
    Ok(print(&table)?)
}

fn export(args: &ExportArgs) -> Result<(), Failure> {
    let trace = read_trace(&args.trace)?;
    let mut file = match args.output.clone() {
        Some(path) => Target::file(path)?,
        None => Target::stream("standard output".into(), Box::new(std::io::stdout())),
    };
    let written = match args.to {
        ExportFormat::Perfetto => export::perfetto(&trace, &mut file),
        ExportFormat::Libcachesim => export::libcachesim(&trace, &mut file),
    };
    written.map_err(|error| Error::Write { path: file.path().into(), source: error.into() })?;
    Ok(file.commit()?)
}

fn read_trace(path: &Path) -> Result<Trace, Error> {
    let failure = |source| Error::Read { path: path.into(), source };
    Trace::read(File::open(path).map_err(|error| failure(error.into()))?).map_err(|error| match error {
        MemoryError::Trace { fault, .. } => failure(fault.into()),
        other => other.into(),
    })
}

fn inspect(args: &InspectArgs) -> Result<(), Failure> {
    if args
        .output
        .as_ref()
        .is_some_and(|path| !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg")))
    {
        return Err(Failure::WrongCall("the picture is SVG: end the name in .svg, or leave out -o for text".into()));
    }
    let mut input = Input::file(&args.input).wording(flag_for).open()?;
    if let Some(select) = &args.select {
        let columns = syntax::columns("--select", select, &input.schema()).map_err(Failure::while_planning)?;
        input = input.select(columns)?;
    }
    let schema = input.schema();
    let keys = match &args.by {
        Some(by) => syntax::sort_keys(by, &schema).map_err(Failure::while_planning)?,
        None => schema.fields().iter().take(1).map(|field| SortKey::ascending(field.name())).collect(),
    };
    let pages = BufferManager::builder().memory(budget_or_default(None)).build()?;
    let batches = input.read(&pages)?;
    let facts: Vec<_> =
        (0..schema.fields().len()).filter(|_| args.narrow).map(|column| batches.facts(column)).collect();
    let first = batches.driven_by(Driver::new(1)).next().transpose()?.unwrap_or_else(|| RecordBatch::new_empty(schema));
    let inspection = if args.narrow {
        Inspection::narrow(&first, &facts, &keys, args.rows.into())?
    } else {
        Inspection::new(&first, &keys, args.rows.into())?
    };
    match &args.output {
        Some(path) => Ok(Target::file(path.clone())?.commit_with(inspection.to_svg()?.as_bytes())?),
        None => Ok(print(&inspection.to_string())?),
    }
}
