//! Merge Path: where in each run the first `n` rows of their merge end.
//!
//! ```text
//!            run 1
//!          +--+--+--+--+     Merging two runs walks a path through this grid, one step for each
//!          |__|  | /|  |     row. After n steps the path is on the n-th diagonal, and a binary
//!   run 0  |  |__|/ |  |     search finds where. So every thread can find its own share of the
//!          |  |  /__|__|     output without a look at the rest. With k runs the grid has k
//!          +--+-/+--+--+     dimensions, and each probe is ranked in every run.
//! ```
//!
//! Equal keys are ordered by run, so shares are equal even if all keys are.

use std::ops::Range;

use pagestore_rows::row::{Row, Rows};

use crate::key::Order;

/// The pinned rows of one run, by their position.
#[derive(Default)]
pub(crate) struct RunView<'a> {
    pages: Vec<(usize, Rows<'a>)>,
    len: usize,
}

impl<'a> RunView<'a> {
    pub(crate) fn new(pages: impl Iterator<Item = Rows<'a>>) -> Self {
        let mut view = Self::default();
        for rows in pages {
            view.pages.push((view.len, rows));
            view.len += rows.len();
        }
        view
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&self, position: usize) -> Row<'a> {
        let (start, rows) = self.pages[self.page_of(position)];
        rows.get(position - start)
    }

    pub(crate) fn slices(&self, range: Range<usize>) -> impl Iterator<Item = Rows<'a>> + Clone {
        let pages =
            if range.is_empty() { &[] } else { &self.pages[self.page_of(range.start)..=self.page_of(range.end - 1)] };
        pages
            .iter()
            .map(move |&(start, rows)| rows.slice(range.start.saturating_sub(start)..rows.len().min(range.end - start)))
    }

    fn page_of(&self, position: usize) -> usize {
        self.pages.partition_point(|&(start, _)| start <= position) - 1
    }
}

/// For each run, the position within `bounds` after the last row that is merged no later than `runs[run][position]`.
pub(crate) fn rank(
    order: &Order,
    runs: &[RunView<'_>],
    bounds: &[Range<usize>],
    run: usize,
    position: usize,
) -> Vec<usize> {
    let pivot = runs[run].get(position);
    let rank_in = |(other, bounds): (usize, &Range<usize>)| {
        if other == run {
            return position + 1;
        }
        let Range { mut start, mut end } = *bounds;
        while start < end {
            let middle = start.midpoint(end);
            if order.compare(runs[other].get(middle), pivot).then(other.cmp(&run)).is_lt() {
                start = middle + 1;
            } else {
                end = middle;
            }
        }
        start
    };
    bounds.iter().enumerate().map(rank_in).collect()
}

/// For each run, the position after the first `count` rows in the merge of the rows within `bounds`.
pub(crate) fn cut(order: &Order, runs: &[RunView<'_>], mut bounds: Vec<Range<usize>>, count: usize) -> Vec<usize> {
    let target = bounds.iter().map(|bounds| bounds.start).sum::<usize>() + count;
    for round in 1_u64.. {
        // The cut lies within `bounds` in every run. It is found when their starts or their ends add up to it.
        let low: usize = bounds.iter().map(|bounds| bounds.start).sum();
        let high: usize = bounds.iter().map(|bounds| bounds.end).sum();
        if low == target {
            break;
        }
        if high == target {
            return bounds.into_iter().map(|bounds| bounds.end).collect();
        }
        // Runs are picked in proportion to their open rows, as quickselect picks its pivots.
        let mut pick = (round.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 16) as usize % (high - low);
        let mut run = 0;
        while pick >= bounds[run].len() {
            pick -= bounds[run].len();
            run += 1;
        }
        let position = bounds[run].start.midpoint(bounds[run].end);

        // The pivot is on one side of the cut, and so in every run are all rows on that side of the pivot.
        let ranks = rank(order, runs, &bounds, run, position);
        if ranks.iter().sum::<usize>() <= target {
            bounds.iter_mut().zip(ranks).for_each(|(bounds, rank)| bounds.start = rank);
        } else {
            bounds.iter_mut().zip(ranks).for_each(|(bounds, rank)| bounds.end = rank);
            bounds[run].end = position;
        }
    }
    bounds.into_iter().map(|bounds| bounds.start).collect()
}
