//! The two sides of a join.

use std::ops::{Index, IndexMut};

/// One of a join's two inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The first input.
    Left,
    /// The second input.
    Right,
}

/// A value for each side.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sides<T>(pub(crate) [T; 2]);

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Left, Self::Right];

    pub(crate) fn other(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }
}

impl<T> Sides<T> {
    /// `ours` for `side`, and `theirs` for the other.
    pub(crate) fn with(side: Side, ours: T, theirs: T) -> Self {
        Self(if side == Side::Left { [ours, theirs] } else { [theirs, ours] })
    }

    /// The value for `side`, and the other.
    pub(crate) fn split(self, side: Side) -> (T, T) {
        let [left, right] = self.0;
        if side == Side::Left { (left, right) } else { (right, left) }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}
