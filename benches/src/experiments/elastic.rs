//! Does memory follow a budget that is cut midway and later restored, and what does that cost?

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pagestore_aggregate::{Aggregate, Function};
use pagestore_join::{Join, JoinKey, Side};
use pagestore_lab::internal::{Figure, Panel, median, mib};
use pagestore_rows::{Batches, BufferManager, Discard, Result};
use pagestore_sort::Sort;

use crate::Settings;
use crate::digest::Digest;
use crate::generator::{Shape, Table};
use crate::report::Report;
use crate::timing::{Expected, manager, timed};

const LARGE: usize = 1 << 30;
const SMALL: usize = 64 << 20;

/// After these parts of the input, the budget is cut and restored.
const CUT: f64 = 0.5;
const RESTORED: f64 = 0.9;

/// Beyond the budget, for threads and their batches.
const ALLOWANCE_MIB: f64 = 8.0;

const SAMPLING: Duration = Duration::from_millis(5);

/// Takes a manager, and the input whose progress sets the budget.
type Job<'a> = &'a dyn Fn(&BufferManager, Batches) -> Result<Batches>;

pub(super) fn run(settings: &Settings) -> Result<()> {
    let columns =
        "operator,seconds_at_1_gib,seconds_at_64_mib,seconds_resized,mib_before_cut,mib_after_cut,seconds_to_fall";
    let mut report = Report::new(settings, "elastic", columns)?;
    let table = Shape { cardinality: None, ..settings.shape(Shape::of(40_000_000)) }.generate();
    let build = Table(table.0[..table.0.len().div_ceil(3)].to_vec());
    let join = Join::on([JoinKey::using("k")]).select(["k", "v_right"]).build_side(Side::Right);
    let all = Digest::of(table.rows());
    let jobs: [(&str, Expected, Job<'_>); 3] = [
        ("sort", Expected::Sorted(all), &|pages, input| Sort::by(["k"]).run(pages, input)),
        ("aggregate", Expected::InAnyOrder(Digest::of_groups(table.rows())), &|pages, input| {
            Aggregate::by(["k"]).compute([Function::sum("v")]).run(pages, input)
        }),
        ("join", Expected::InAnyOrder(Digest::of(build.rows())), &|pages, input| {
            join.run(pages, input, build.stream())
        }),
    ];

    let mut panels = Vec::new();
    for (name, expected, job) in jobs {
        let start =
            |pages: &_, is_resized| job(pages, if is_resized { resizing(pages, &table) } else { table.stream() });
        expected.check(start(&manager(LARGE)?, true)?.driven_by(settings.driver()))?;
        // The three take turns, so that a drift in the machine's speed touches all alike.
        let mut seconds = [(); 3].map(|()| Vec::new());
        for _ in 0..settings.repeats() {
            for ((budget, is_resized), own) in
                [(LARGE, false), (SMALL, false), (LARGE, true)].into_iter().zip(&mut seconds)
            {
                let pages = manager(budget)?;
                let (outcome, taken) = timed(|| start(&pages, is_resized)?.drain(&settings.driver(), &mut Discard));
                own.push(outcome.map(|()| taken)?);
            }
        }
        let [large, small, resized] = seconds.map(median);

        let pages = manager(LARGE)?;
        let samples =
            sample(&pages, || job(&pages, resizing(&pages, &table))?.drain(&settings.driver(), &mut Discard))?;
        let mut panel = Panel::new(name, "seconds", "MiB");
        for &[seconds, budget, resident] in &samples {
            panel.point("budget", seconds, budget);
            panel.point("resident, beyond the input", seconds, resident);
        }
        panels.push(panel);
        let cut: Vec<_> = samples.iter().filter(|[_, budget, _]| *budget < mib(LARGE as u64)).collect();
        let [cut_at, _, before] = cut.first().map_or([0.0; 3], |first| **first);
        let has_fallen = |[_, budget, resident]: &&&[f64; 3]| *resident <= budget + ALLOWANCE_MIB;
        let fallen = cut.iter().find(has_fallen).or(cut.last()).map_or(0.0, |sample| sample[0] - cut_at);
        let after =
            cut.iter().filter(|sample| sample[0] - cut_at >= fallen).map(|sample| sample[2]).fold(0.0, f64::max);
        report.add(&[&name], &[large, small, resized, before, after, fallen])?;
    }
    report.finish(Figure::new("A budget that is cut from 1 GiB to 64 MiB, and restored", panels))
}

/// The rows of `table`, which change the budget as they pass.
fn resizing(pages: &BufferManager, table: &Table) -> Batches {
    let (input, pages, passed) = (table.stream(), pages.clone(), Arc::new(AtomicUsize::new(0)));
    let [cut, restored] = [CUT, RESTORED].map(|part| (table.0.len() as f64 * part) as usize);
    let (schema, origins) = (input.schema(), (0..input.schema().fields().len()).map(Some).collect());
    input.map_columns(schema, origins, move |batch| {
        match passed.fetch_add(1, Relaxed) {
            number if number == cut => pages.resize(SMALL)?,
            number if number == restored => pages.resize(LARGE)?,
            _ => {}
        }
        Ok(batch)
    })
}

/// The seconds, the budget's MiB, and the MiB by which the process has grown, while `work` runs.
fn sample(pages: &BufferManager, work: impl FnOnce() -> Result<()>) -> Result<Vec<[f64; 3]>> {
    let (start, idle, is_done) = (Instant::now(), resident_mib(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut samples = Vec::new();
            while samples.is_empty() || !is_done.load(Relaxed) {
                samples.push([
                    start.elapsed().as_secs_f64(),
                    mib(pages.budget() as u64),
                    (resident_mib() - idle).max(0.0),
                ]);
                std::thread::sleep(SAMPLING);
            }
            samples
        });
        let outcome = work();
        is_done.store(true, Relaxed);
        outcome.map(|()| sampler.join().expect("it only reads"))
    })
}

/// As Linux counts it.
fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse().ok());
    kib.unwrap_or(0.0) / 1024.0
}
