//! Should spilled pairs be finished by hashing, by sort-merge on keys, or by sort-merge on hashes?
//!
//! The budgets are tiny. With more, each pair fits after the first split, and the choice never arises.

use std::collections::HashMap;

use pagestore_join::{Join, JoinKey, JoinStrategy};
use pagestore_lab::internal::{Figure, Panel, Scale};
use pagestore_rows::Result;

use crate::Settings;
use crate::digest::Digest;
use crate::generator::{KeyType, Shape};
use crate::report::Report;
use crate::timing::Expected;

const STRATEGIES: [(&str, JoinStrategy); 3] = [
    ("rehash (default)", JoinStrategy::Rehash),
    ("merge on keys", JoinStrategy::MergeKeys),
    ("merge on hashes", JoinStrategy::MergeHashes),
];

pub(super) fn run(settings: &Settings) -> Result<()> {
    let mut report = Report::new(settings, "spilled-join", "key,budget_mib,strategy,seconds,mib_written")?;
    let mut panels = Vec::new();
    for (key, rows) in [(KeyType::Int, 8_000_000), (KeyType::Url, 2_000_000)] {
        let shape = Shape { key, ..settings.shape(Shape::of(rows)) };
        let right = Shape { cardinality: None, ..shape }.generate();
        let left = Shape { cardinality: shape.cardinality.or(Some(shape.rows)), ..shape }.generate();
        let numbers: HashMap<_, _> = right.rows().collect();
        let expected =
            Expected::InAnyOrder(Digest::of(left.rows().filter_map(|(key, _)| Some((key, *numbers.get(&key)?)))));
        let mut columns = vec!["k", "v_right", "v"];
        columns.extend((shape.width > 0).then_some("payload"));

        let panel = |y| {
            Panel::new(format!("{key:?} keys, {} rows a side", shape.rows), "budget (MiB)", y)
                .scales(Scale::Steps, Scale::Linear)
        };
        let (mut time, mut spill) = (panel("seconds"), panel("MiB written"));
        for budget in [4, 8, 16, 64] {
            for (name, strategy) in STRATEGIES {
                let join = Join::on([JoinKey::using("k")]).select(columns.clone()).strategy(strategy);
                let timing = settings
                    .time_job(budget << 20, expected, |pages| join.run(pages, left.stream(), right.stream()))?;
                report.add(&[&format!("{key:?}"), &budget, &name], &[timing.seconds, timing.mib_written])?;
                time.point(name, budget as f64, timing.seconds);
                spill.point(name, budget as f64, timing.mib_written);
            }
        }
        panels.extend([time, spill]);
    }
    report.finish(Figure::new("Finishing spilled pairs", panels))
}
