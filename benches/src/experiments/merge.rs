//! Cascade or k-way, with and without Merge Path, as the budget shrinks?

use pagestore_lab::internal::{Figure, Panel, Scale};
use pagestore_rows::Result;
use pagestore_sort::internal::{Technique, without};
use pagestore_sort::{Sort, SortKey, SortStrategy};

use crate::Settings;
use crate::digest::Digest;
use crate::generator::Shape;
use crate::report::Report;
use crate::timing::Expected;

pub(super) fn run(settings: &Settings) -> Result<()> {
    let table = settings.shape(Shape::of(16_000_000)).generate();
    let expected = Expected::Sorted(Digest::of(table.rows()));
    let sort = Sort::by([SortKey::ascending("k")]);
    let [k_way, cascade] =
        [SortStrategy::KWay, SortStrategy::Cascade].map(|merge| sort.clone().most_buckets(1).strategy(merge));
    let plans = [
        ("buckets (default)", sort),
        ("k-way", k_way.clone()),
        ("k-way, no Merge Path", without(k_way, Technique::MergePath)),
        ("cascade", cascade.clone()),
        ("cascade, no Merge Path", without(cascade, Technique::MergePath)),
    ];

    let mut report = Report::new(settings, "merge", "budget_mib,plan,seconds,mib_written")?;
    let panel = |title, y| Panel::new(title, "budget (MiB)", y).scales(Scale::Steps, Scale::Linear);
    let (mut time, mut spill) = (panel("Time", "seconds"), panel("Spill", "MiB written"));
    for budget in [8, 32, 128, 512] {
        for (name, plan) in &plans {
            let timing = settings.time_job(budget << 20, expected, |pages| plan.run(pages, table.stream()))?;
            report.add(&[&budget, name], &[timing.seconds, timing.mib_written])?;
            time.point(name, budget as f64, timing.seconds);
            spill.point(name, budget as f64, timing.mib_written);
        }
    }
    report.finish(Figure::new(format!("Sorting {} MiB", table.bytes() >> 20), [time, spill]))
}
