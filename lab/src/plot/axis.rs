//! An axis: its range, its ticks and their labels.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};

const MAX_TICKS: usize = 8;

/// How values are spread along an axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    /// Evenly, from zero.
    #[default]
    Linear,
    /// Evenly, from the least value.
    Close,
    /// By their logarithms, with ticks at powers of ten.
    Log,
    /// By their logarithms, with a tick at each value.
    Steps,
}

#[derive(Clone)]
pub(super) struct Axis {
    range: Range<f64>,
    is_log: bool,
    ticks: Vec<f64>,
}

impl Axis {
    pub(super) fn new(scale: Scale, values: impl Iterator<Item = f64>) -> Self {
        let is_log = matches!(scale, Scale::Log | Scale::Steps);
        let mut values: Vec<f64> = values.filter(|&value| value.is_finite() && (value > 0.0 || !is_log)).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        let (least, most) = (*values.first().unwrap_or(&1.0), *values.last().unwrap_or(&1.0));
        if !is_log {
            return Self::linear(if scale == Scale::Close { least } else { least.min(0.0) }, most);
        }
        let margin = (most / least).powf(0.05).max(1.1);
        let range = least / margin..most * margin;
        let round = |digits: &[f64]| {
            let all = (-12..15).flat_map(|power| digits.iter().map(move |digit| digit * 10_f64.powi(power)));
            all.filter(|tick| range.contains(tick)).collect::<Vec<_>>()
        };
        let ticks = match most / least {
            _ if scale == Scale::Steps => values,
            ..3.0 => Self::linear(least, most).ticks.into_iter().filter(|tick| range.contains(tick)).collect(),
            ..300.0 => round(&[1.0, 2.0, 5.0]),
            _ => round(&[1.0]),
        };
        Self { is_log, ticks: ticks.iter().copied().step_by(ticks.len().div_ceil(MAX_TICKS).max(1)).collect(), range }
    }

    fn linear(least: f64, most: f64) -> Self {
        let span = if most > least { most - least } else { 1.0 };
        let power = 10_f64.powf((span / 6.0).log10().floor());
        let step = [1.0, 2.0, 5.0, 10.0].map(|digit| digit * power).into_iter().find(|step| span / step <= 6.0);
        let step = step.unwrap_or(power);
        let range = if least == 0.0 { 0.0 } else { least - span / 30.0 }..least + span * 1.04;
        let ticks = ((range.start / step).ceil() as i64..=(range.end / step) as i64).map(|tick| tick as f64 * step);
        Self { ticks: ticks.collect(), range, is_log: false }
    }

    /// Places at 0, 1, 2 and so on.
    pub(super) fn categories(count: usize) -> Self {
        Self { range: -0.5..count as f64 - 0.5, is_log: false, ticks: (0..count).map(|at| at as f64).collect() }
    }

    pub(super) fn shows(&self, value: f64) -> bool {
        (self.range.start..=self.range.end).contains(&value)
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (first, last): (i32, i32)) -> i32 {
        let [value, start, end] =
            [value, self.range.start, self.range.end].map(|at| if self.is_log { at.ln() } else { at });
        first + ((value - start) / (end - start) * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// At most four significant digits, with k, M or G where that loses nothing.
pub(super) fn label(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|&(unit, _)| value >= unit && value % (unit / 10.0) == 0.0) {
        Some((unit, suffix)) => format!("{}{suffix}", value / unit),
        None if value >= 1e3 => format!("{value:.0}"),
        None => rounded.to_string(),
    }
}
