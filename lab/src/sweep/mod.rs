//! Runs one job under every combination of budgets, policies and threads, and plots the results.
//!
//! `examples/custom_policy.rs` is a whole sweep.

mod answer;
mod report;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub use answer::Answer;
use pagestore_rows::pagestore::eviction::{self, EvictionPolicy};
use pagestore_rows::pagestore::{self, BufferManagerBuilder, Stats};
use pagestore_rows::victim::{self, VictimPolicy};
use pagestore_rows::{Batches, BufferManager, Discard, Driver, Error, Result};

use self::answer::Digest;
use self::report::{Progress, Report};
use crate::timeline::Timeline;

type Named<T> = (String, Box<dyn Fn() -> T>);
type Setup = dyn Fn(BufferManagerBuilder) -> Result<BufferManagerBuilder>;
type OnProgress = dyn Fn(usize, usize, &Point);
type Job<'a> = &'a dyn Fn(&Run) -> Result<Answer>;

/// The settings to combine. Where none is given, the default is the only one.
#[must_use]
pub struct Sweep {
    budgets: Vec<usize>,
    evictions: Vec<Named<Box<dyn EvictionPolicy>>>,
    victims: Vec<Named<Arc<dyn VictimPolicy>>>,
    threads: Vec<usize>,
    repeats: usize,
    setup: Box<Setup>,
    on_progress: Box<OnProgress>,
}

/// One combination.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Point {
    /// The budget.
    pub budget_bytes: usize,
    /// The name of the eviction policy.
    pub eviction: String,
    /// The name of the victim policy.
    pub victim: String,
    /// The most threads.
    pub threads: usize,
}

/// What a job must use in one run.
#[derive(Debug)]
pub struct Run {
    pages: BufferManager,
    victims: Arc<dyn VictimPolicy>,
    rows_in: Arc<AtomicU64>,
}

/// One timed run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// Its settings.
    pub point: Point,
    /// From planning to the last row.
    pub seconds: f64,
    /// How many rows it returned.
    pub rows_out: u64,
    /// Its memory and spill.
    pub stats: Stats,
}

impl Run {
    /// The manager, which has the point's budget and eviction policy.
    pub fn pages(&self) -> &BufferManager {
        &self.pages
    }

    /// The point's victim policy, to be given to the operator.
    pub fn victim_policy(&self) -> Arc<dyn VictimPolicy> {
        self.victims.clone()
    }

    /// `input`, with its rows counted for the timeline.
    pub fn counted(&self, input: Batches) -> Batches {
        input.counted(self.rows_in.clone())
    }
}

impl Sweep {
    /// A sweep over these budgets, in bytes.
    pub fn over(budgets: impl IntoIterator<Item = usize>) -> Self {
        let (evictions, victims, threads) = Default::default();
        let (budgets, on_progress) = (budgets.into_iter().collect(), Box::new(|_, _, _: &Point| {}));
        Self { budgets, evictions, victims, threads, repeats: 3, setup: Box::new(Ok), on_progress }
    }

    /// Adds an eviction policy. Each run gets a new one from `make`.
    pub fn eviction_policy(mut self, name: &str, make: impl Fn() -> Box<dyn EvictionPolicy> + 'static) -> Self {
        self.evictions.push((name.into(), Box::new(make)));
        self
    }

    /// Adds a victim policy. Each run gets a new one from `make`.
    pub fn victim_policy(mut self, name: &str, make: impl Fn() -> Arc<dyn VictimPolicy> + 'static) -> Self {
        self.victims.push((name.into(), Box::new(make)));
        self
    }

    /// Adds the built-in eviction policies and victim policies with these names.
    ///
    /// # Errors
    /// If a name is unknown.
    pub fn built_in(mut self, evictions: &[impl AsRef<str>], victims: &[impl AsRef<str>]) -> Result<Self> {
        for name in evictions {
            let name = known(name.as_ref(), eviction::NAMES)?;
            self = self.eviction_policy(name, move || eviction::by_name(name).expect("the name is known"));
        }
        for name in victims {
            let name = known(name.as_ref(), victim::NAMES)?;
            self = self.victim_policy(name, move || victim::by_name(name).expect("the name is known"));
        }
        Ok(self)
    }

    /// Adds numbers of threads.
    pub fn threads(mut self, threads: impl IntoIterator<Item = usize>) -> Self {
        self.threads.extend(threads);
        self
    }

    /// How often each point is timed. The default is 3, and plots show the median.
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats: repeats.max(1), ..self }
    }

    /// Lets `setup` choose the rest of each run's manager, such as its spill store.
    pub fn manager(self, setup: impl Fn(BufferManagerBuilder) -> Result<BufferManagerBuilder> + 'static) -> Self {
        Self { setup: Box::new(setup), ..self }
    }

    /// Calls `report` before each point, with how many are finished and how many there are.
    pub fn on_progress(self, report: impl Fn(usize, usize, &Point) + 'static) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }

    /// Runs `job` at every point: once to check its answer, and then to time it.
    ///
    /// `folder` gets `results.csv`, `time.svg` and `spill.svg`, and for one more run of the first
    /// point `timeline.csv` and `timeline.svg`.
    ///
    /// # Errors
    /// If the job fails, or if two answers differ. A budget that is too small is passed over, and
    /// reported at the end. The files have all finished points in any case.
    pub fn run(mut self, folder: impl AsRef<Path>, job: impl Fn(&Run) -> Result<Answer>) -> Result<Vec<Measurement>> {
        let (evictions, victims) = (usize::from(self.evictions.is_empty()), usize::from(self.victims.is_empty()));
        self = self.built_in(&eviction::NAMES[..evictions], &victim::NAMES[..victims])?;
        if self.threads.is_empty() {
            self.threads.push(Driver::default().threads());
        }
        let mut report = Report::new(folder.as_ref())?;
        let outcome = self.measure_all(&job, &mut report);
        let measurements = report.finish();
        outcome.and(measurements)
    }

    fn measure_all(&self, job: Job<'_>, report: &mut Report) -> Result<()> {
        let (points, mut first, mut refusal) = (self.points(), None::<(Point, Digest)>, None);
        for (finished, (point, policies)) in points.iter().enumerate() {
            (self.on_progress)(finished, points.len(), point);
            let start = || self.start(point, *policies);
            let digest = match start().and_then(|run| job(&run)?.digest(Driver::new(point.threads))) {
                Err(error @ Error::Memory(pagestore::Error::BudgetTooSmall { .. })) => {
                    refusal.get_or_insert(error);
                    continue;
                }
                digest => digest?,
            };
            match &first {
                Some((_, expected)) if expected.agrees_with(&digest) => {}
                Some((other, _)) => {
                    return Err(Error::Invalid(format!("the answer with {point} differs from that with {other}")));
                }
                None => report.timeline(point, &watch(job, &start()?, point.threads)?)?,
            }
            for repeat in 1..=self.repeats {
                let (clock, run, rows_out) = (Instant::now(), start()?, Arc::new(AtomicU64::new(0)));
                job(&run)?.batches.counted(rows_out.clone()).drain(&Driver::new(point.threads), &mut Discard)?;
                let (seconds, stats) = (clock.elapsed().as_secs_f64(), run.pages.stats());
                report.add(
                    repeat,
                    Measurement { point: point.clone(), seconds, rows_out: rows_out.load(Relaxed), stats },
                )?;
            }
            first.get_or_insert((point.clone(), digest));
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Each with the positions of its two policies.
    fn points(&self) -> Vec<(Point, [usize; 2])> {
        let all = itertools::iproduct!(&self.budgets, 0..self.evictions.len(), 0..self.victims.len(), &self.threads);
        let point = |(&budget_bytes, eviction, victim, &threads): (&usize, usize, usize, &usize)| {
            let names = (self.evictions[eviction].0.clone(), self.victims[victim].0.clone());
            (Point { budget_bytes, eviction: names.0, victim: names.1, threads }, [eviction, victim])
        };
        all.map(point).collect()
    }

    fn start(&self, point: &Point, [eviction, victim]: [usize; 2]) -> Result<Run> {
        let builder = (self.setup)(BufferManager::builder())?;
        let pages = builder.memory(point.budget_bytes).eviction_policy(self.evictions[eviction].1()).build()?;
        Ok(Run { pages, victims: self.victims[victim].1(), rows_in: Arc::default() })
    }
}

fn watch(job: Job<'_>, run: &Run, threads: usize) -> Result<Timeline<Progress>> {
    let rows_out = Arc::new(AtomicU64::new(0));
    let batches = job(run)?.batches.counted(rows_out.clone());
    let probe =
        || Progress { rows_in: run.rows_in.load(Relaxed), rows_out: rows_out.load(Relaxed), stats: run.pages.stats() };
    let (outcome, timeline) = Timeline::record(probe, || batches.drain(&Driver::new(threads), &mut Discard));
    outcome.map(|()| timeline)
}

fn known(name: &str, names: &[&'static str]) -> Result<&'static str> {
    let unknown = || Error::Invalid(format!("there is no policy {name:?}: choose from {}", names.join(", ")));
    names.iter().copied().find(|known| *known == name).ok_or_else(unknown)
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget_bytes, eviction, victim, threads } = self;
        write!(
            f,
            "{}, eviction {eviction}, victim {victim}, threads {threads}",
            bytesize::ByteSize(*budget_bytes as u64)
        )
    }
}

impl fmt::Debug for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweep").field("budgets", &self.budgets).finish_non_exhaustive()
    }
}
