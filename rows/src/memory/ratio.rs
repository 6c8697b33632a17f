//! Parts of a size, and those that all operators have in common.

/// Of the spare budget, for an operator's last phase. The rest is for reading ahead and for the next operator.
pub const FINISHING: Ratio = Ratio::percent(70);

/// Of the spare budget, for the batches that a sink holds while they wait for their turn. More would only let
/// workers run further ahead.
pub const OUTPUT_BUFFERS: Ratio = Ratio::percent(20);

/// Of the spare budget, for the minimums of the workers that open the next sink. That sink then takes its own part,
/// and the phase gets what is left.
pub(super) const WORKERS: Ratio = Ratio::new(1, 3);

/// Of the budget, for the partitions that are read before their turn. More would be evicted again before it is used.
pub(crate) const READ_AHEAD: Ratio = Ratio::new(1, 8);

/// So much keeps any device busy.
pub(crate) const MAX_READ_AHEAD: usize = 64 << 20;

/// Of the budget, for the front of one list. Each worker may be reading one.
pub(crate) const LIST_READ_AHEAD: Ratio = Ratio::new(1, 32);
pub(crate) const MAX_LIST_READ_AHEAD: usize = 8 << 20;

/// Of the budget, for the partitions that a victim policy keeps. The rest is for pages in transit, and for rows that
/// workers have not reported yet.
pub(crate) const KEPT_PARTITIONS: Ratio = Ratio::new(7, 8);

/// A part of a whole. Give each a name, and its reason beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ratio {
    numerator: usize,
    denominator: usize,
}

impl Ratio {
    /// `numerator` parts in `denominator`.
    ///
    /// # Panics
    /// Unless that is more than nothing, and at most the whole.
    pub const fn new(numerator: usize, denominator: usize) -> Self {
        assert!(0 < numerator && numerator <= denominator, "a ratio is a part of the whole");
        Self { numerator, denominator }
    }

    /// So many parts in a hundred, from 1 to 100.
    pub const fn percent(percent: usize) -> Self {
        Self::new(percent, 100)
    }

    /// This part of `whole`, rounded down.
    pub const fn of(self, whole: usize) -> usize {
        (whole as u128 * self.numerator as u128 / self.denominator as u128) as usize
    }

    /// What this part leaves of the whole.
    ///
    /// # Panics
    /// If that is nothing.
    pub const fn rest(self) -> Self {
        Self::new(self.denominator - self.numerator, self.denominator)
    }

    /// The smallest whole of which this part is at least `part`.
    pub const fn whole_for(self, part: usize) -> usize {
        part.saturating_mul(self.denominator).div_ceil(self.numerator)
    }
}
