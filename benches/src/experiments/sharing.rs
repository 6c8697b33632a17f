//! How should jobs share a budget that is too small for all? A second job arrives while a join is probing.

use std::sync::mpsc;

use pagestore_aggregate::{Aggregate, Function};
use pagestore_join::{Join, JoinKey, Side};
use pagestore_lab::internal::{Figure, Panel, median, mib};
use pagestore_rows::pagestore::sharing;
use pagestore_rows::{Batches, BufferManager, Result};
use pagestore_sort::Sort;

use crate::Settings;
use crate::digest::Digest;
use crate::generator::{Shape, Table};
use crate::report::Report;
use crate::timing::timed;

const BUDGET: usize = 128 << 20;

type Job<'a> = &'a (dyn Fn(&BufferManager) -> Result<Batches> + Sync);

pub(super) fn run(settings: &Settings) -> Result<()> {
    let mut report = Report::new(settings, "sharing", "late_job,policy,seconds_first,seconds_late,mib_written")?;
    let table = Shape { cardinality: None, ..settings.shape(Shape::of(24_000_000)) }.generate();
    let [small, large] = [10, 3].map(|part| Table(table.0[..table.0.len().div_ceil(part)].to_vec()));
    let join = Join::on([JoinKey::using("k")]).select(["k", "v_right"]).build_side(Side::Right);
    let late_jobs: [(&str, Digest, Job<'_>); 3] = [
        ("join", Digest::of(small.rows()), &|pages| join.run(pages, table.stream(), small.stream())),
        ("aggregate", Digest::of_groups(table.rows()), &|pages| {
            Aggregate::by(["k"]).compute([Function::sum("v")]).run(pages, table.stream())
        }),
        ("sort", Digest::of(table.rows()), &|pages| Sort::by(["k"]).run(pages, table.stream())),
    ];
    let first_answer = Digest::of(large.rows());

    let [mut time, mut spill] =
        ["seconds of both jobs together", "MiB written"].map(|y| Panel::new(y, "the late job", y));
    for (late_name, late_answer, late_job) in late_jobs {
        for &policy in sharing::NAMES {
            let run_both = |_| -> Result<[f64; 3]> {
                let chosen = sharing::by_name(policy).expect("it is one of the names");
                let pages = &BufferManager::builder().memory(BUDGET).sharing_policy(chosen).build()?;
                let time = |job: Batches, answer| {
                    let (digest, seconds) = timed(|| Digest::of_stream(job, &settings.driver()));
                    digest?.check(answer).map(|()| seconds)
                };
                let (is_probing, has_begun) = mpsc::channel();
                let probes = table.stream().map_batches(table.0[0].schema(), move |batch| {
                    let _ = is_probing.send(());
                    Ok(batch)
                });
                let (first, late) = (join.run(pages, probes, large.stream())?, late_job(pages)?);
                std::thread::scope(|scope| {
                    let first = scope.spawn(|| time(first, first_answer));
                    let _ = has_begun.recv();
                    let late = time(late, late_answer)?;
                    Ok([first.join().expect("a job catches its panics")?, late, mib(pages.stats().spill_bytes_written)])
                })
            };
            let runs = (0..settings.repeats()).map(run_both).collect::<Result<Vec<_>>>()?;
            let measures = [0, 1, 2].map(|at| median(runs.iter().map(|run| run[at]).collect::<Vec<_>>()));
            report.add(&[&late_name, &policy], &measures)?;
            time.bar(policy, late_name, measures[0] + measures[1]);
            spill.bar(policy, late_name, measures[2]);
        }
    }
    report.finish(Figure::new("Sharing 128 MiB with a job that comes late", [time, spill]))
}
