//! `lab sweep`: the job's command line is parsed once for each combination of the further axes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use pagestore_lab::sweep::{Answer, Point, Sweep};
use pagestore_query::plan::Promise;
use pagestore_query::{Failure, too_small};
use pagestore_rows::Error;
use pagestore_rows::pagestore::Error as MemoryError;

use crate::allocator::ALLOCATOR;
use crate::args::lab::SweepArgs;
use crate::args::{Cli, Command};
use crate::commands::job;
use crate::commands::operation::Operation;
use crate::terminal::print;

/// The options that a sweep has itself.
const SWEPT: [&str; 4] = ["memory", "eviction", "victim", "threads"];

/// Those that mean nothing where no output is kept.
const UNUSED: [&str; 6] = ["output", "discard", "stats", "trace", "quiet", "help"];

struct Axis {
    option: Arg,
    values: Vec<String>,
}

/// By their values on the axes.
struct Jobs(HashMap<Vec<String>, Command>);

pub fn run(args: &SweepArgs) -> Result<(), Failure> {
    let grammar = args.job.first().and_then(|name| Cli::command().find_subcommand(name).cloned());
    let grammar = grammar.filter(|job| job.get_arguments().any(|option| option.get_id() == "eviction"));
    let grammar =
        grammar.ok_or_else(|| wrong_call("a sweep runs sort, aggregate, join, window, estimate or workload"))?;
    let axes: Vec<_> = args.axis.iter().map(|text| Axis::parse(text, &grammar)).try_collect()?;
    let first_values = axes.iter().map(|axis| axis.values[0].clone()).collect_vec();
    let (jobs, matches) = (Rc::new(Jobs::parse(&args.job, &axes)?), matches_of(&args.job, &axes, &first_values));
    // A mistake in a job is found before the folder is touched.
    let least = jobs.all().map(|job| job::min_budget(&job, 0)).fold_ok(0, usize::max)?;

    let common = operation(&jobs.0[&first_values]).common;
    let or = |swept: &[String], own: &String| if swept.is_empty() { vec![own.clone()] } else { swept.to_vec() };
    let threads = if args.threads.is_empty() { common.limits.threads.as_slice() } else { &args.threads };
    let style =
        ProgressStyle::with_template("{bar:24} {pos}/{len} {eta:>3} {wide_msg}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let (shown, configured) = (bar.clone(), jobs.clone());
    let sweep = Sweep::over(args.memory.iter().map(|size| size.0 as usize))
        .built_in(&or(&args.eviction, &common.lab.eviction), &or(&args.victim, &common.lab.victim))?
        .threads(threads.iter().map(|threads| threads.get()))
        .repeats(args.repeats.get())
        .device(args.model.device())
        .record("device", &args.model.device)
        .record("version", env!("CARGO_PKG_VERSION"))
        .manager_for(move |builder, point| {
            let common = configured.at(point).common;
            common.lab.repeatable().configure(builder, &common.limits)
        })
        .on_progress(move |finished, all, point| {
            shown.set_length(all as u64);
            shown.set_position(finished as u64);
            shown.set_message(point.to_string());
        });
    let outcome = with_settings(sweep, &grammar, &axes, &matches).run(&args.out, |run| {
        ALLOCATOR.keep_while_roomy(run.pages());
        let (job, own) = (jobs.at(run.point()), run.clone());
        let count = Arc::new(move |input| own.counted(input));
        let planned = job.query.plan(&job.inputs(run.pages(), run.victim_policy(), count))?;
        let Promise { ordered, rounded, arbitrary } = planned.promise;
        Ok(Answer::from(planned.batches).ordered(ordered).rounded(rounded).arbitrary(arbitrary))
    });
    bar.finish_and_clear();
    let kept = format!("The finished points are in {}", args.out.join("results.csv").display());
    match outcome {
        Ok(_) => Ok(print(&format!(
            "All answers agree. {} has results.csv, time.svg, spill.svg, reads.svg, device.svg and timeline.svg.\n",
            args.out.display()
        ))?),
        Err(Error::Memory(MemoryError::BudgetTooSmall { budget, needed, .. })) => {
            Err(Failure::Job(format!("{}. {kept}", too_small(budget, needed.max(least)))))
        }
        Err(error @ Error::Write { .. }) => Err(error.into()),
        Err(error) => Err(Failure::Job(format!("{}. {kept}", Failure::from(error).message()))),
    }
}

/// Adds the axes, and records each other option of the job with its value or its default.
fn with_settings(mut sweep: Sweep, grammar: &clap::Command, axes: &[Axis], matches: &ArgMatches) -> Sweep {
    for Axis { option, values } in axes {
        let keeps_answer = option.get_help_heading() == Some("Experiments") || option.get_id() == "spill_dir";
        let name = column_of(option);
        sweep = if keeps_answer { sweep.axis(&name, values) } else { sweep.input_axis(&name, values) };
    }
    let (job, matches) = matches.subcommand().expect("the job has been found");
    let is_constant = |option: &&Arg| {
        !option.is_hide_set()
            && !SWEPT.iter().chain(&UNUSED).any(|id| option.get_id() == id)
            && axes.iter().all(|axis| axis.option.get_id() != option.get_id())
    };
    grammar.get_arguments().filter(is_constant).fold(sweep.record("job", job), |sweep, option| {
        let values = matches.get_raw(option.get_id().as_str()).into_iter().flatten();
        sweep.record(&column_of(option), values.map(|value| value.to_string_lossy()).join(" "))
    })
}

fn column_of(option: &Arg) -> String {
    option.get_long().unwrap_or(option.get_id().as_str()).replace('-', "_")
}

impl Axis {
    fn parse(text: &str, grammar: &clap::Command) -> Result<Self, Failure> {
        let form =
            || wrong_call(&format!("--axis {text:?} should be an option and its values, as in batch-pages=4,32"));
        let (name, values) = text.split_once('=').ok_or_else(form)?;
        let name = name.trim_start_matches('-').replace('_', "-");
        if SWEPT.contains(&name.as_str()) {
            return Err(wrong_call(&format!("the sweep has that axis itself: use --{name} {values}")));
        }
        let option = grammar.get_arguments().find(|option| option.get_long() == Some(&name));
        let option = option.ok_or_else(|| wrong_call(&format!("{} has no option --{name}", grammar.get_name())))?;
        let mut lines = csv::ReaderBuilder::new().has_headers(false).from_reader(values.as_bytes()).into_records();
        let values =
            lines.next().and_then(Result::ok).ok_or_else(form)?.iter().map(String::from).unique().collect_vec();
        if !option.get_action().takes_values() && values.iter().any(|value| value.parse::<bool>().is_err()) {
            return Err(wrong_call(&format!("--{name} is off or on: use --axis {name}=false,true")));
        }
        Ok(Self { option: option.clone(), values })
    }

    fn argument(&self, value: &str) -> Option<OsString> {
        let name = self.option.get_long()?;
        if self.option.get_action().takes_values() {
            Some(format!("--{name}={value}").into())
        } else {
            (value == "true").then(|| format!("--{name}").into())
        }
    }
}

/// Exits with the parser's message if the line is wrong.
fn matches_of(job: &[OsString], axes: &[Axis], values: &[String]) -> ArgMatches {
    let further = axes.iter().zip(values).filter_map(|(axis, value)| axis.argument(value));
    Cli::command().get_matches_from(["pagestore".into()].into_iter().chain(job.iter().cloned()).chain(further))
}

impl Jobs {
    fn parse(job: &[OsString], axes: &[Axis]) -> Result<Self, Failure> {
        let combinations = axes.iter().map(|axis| axis.values.iter().cloned()).multi_cartesian_product();
        let parse = |values: Vec<String>| {
            let cli = Cli::from_arg_matches(&matches_of(job, axes, &values)).unwrap_or_else(|error| error.exit());
            (values, cli.command)
        };
        let jobs = Self(combinations.map(parse).collect());
        let sets_too_much = jobs.all().map(|job| job.common).any(|common| {
            common.output.is_some()
                || common.stats.is_some()
                || common.lab.trace.is_some()
                || common.limits.memory.is_some()
        });
        if sets_too_much {
            return Err(wrong_call(
                "a sweep sets the budget and keeps no output: leave out the job's -o, --stats, --trace and --memory",
            ));
        }
        Ok(jobs)
    }

    fn all(&self) -> impl Iterator<Item = Operation<'_>> {
        self.0.values().map(operation)
    }

    fn at(&self, point: &Point) -> Operation<'_> {
        operation(&self.0[&point.settings.iter().map(|(_, value)| value.clone()).collect_vec()])
    }
}

fn operation(command: &Command) -> Operation<'_> {
    Operation::of(command).expect("only operations have a policy to choose")
}

fn wrong_call(message: &str) -> Failure {
    Failure::WrongCall(message.into())
}
