//! The kinds of join, each as a choice of which rows come out.

use crate::side::Sides;

/// Which rows a join returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinKind {
    /// Every pair of rows that match.
    #[default]
    Inner,
    /// The pairs, and each left row without a match, with NULLs for the right.
    Left,
    /// The pairs, and each right row without a match, with NULLs for the left.
    Right,
    /// The pairs, and each row of either side without a match.
    Full,
    /// Each left row that has a match, once.
    Semi,
    /// Each left row without a match.
    Anti,
    /// Each right row that has a match, once.
    RightSemi,
    /// Each right row without a match.
    RightAnti,
    /// Each left row, with a Boolean column `mark` that says whether it has a match.
    Mark,
    /// Each right row, with a Boolean column `mark` that says whether it has a match.
    RightMark,
    /// SQL's `NOT IN`, on one key: like `Anti`, but a NULL on the right leaves nothing, and a NULL
    /// on the left stays only if the right is empty.
    NotIn,
}

/// Which of one side's rows come out by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unpaired {
    None,
    Unmatched,
    Matched,
    All,
}

impl JoinKind {
    pub(crate) fn has_pairs(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Right | Self::Full)
    }

    pub(crate) fn unpaired(self) -> Sides<Unpaired> {
        use Unpaired::*;
        Sides(match self {
            Self::Inner => [None, None],
            Self::Left | Self::Anti | Self::NotIn => [Unmatched, None],
            Self::Right | Self::RightAnti => [None, Unmatched],
            Self::Full => [Unmatched, Unmatched],
            Self::Semi => [Matched, None],
            Self::RightSemi => [None, Matched],
            Self::Mark => [All, None],
            Self::RightMark => [None, All],
        })
    }
}

impl Unpaired {
    pub(crate) fn include(self, is_matched: bool) -> bool {
        self == Self::All || self == if is_matched { Self::Matched } else { Self::Unmatched }
    }
}
