//! Where one file has each of its table's columns.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use crate::types::pandas::RangeIndex;

#[derive(Clone)]
pub(super) enum Origin {
    /// The file's column at this place. Text goes by the table's places.
    Stored(usize),
    Absent,
    /// One value for all rows.
    Path(Option<String>),
    Index(RangeIndex),
}

/// Any column beyond these is absent.
#[derive(Clone, Default)]
pub(super) struct Origins {
    /// Each is stored or absent. Files that agree in that share them.
    stored: Arc<[Origin]>,
    others: Vec<(usize, Origin)>,
}

/// The ways in which the files so far store the columns.
pub(super) type Arrangements = HashMap<Vec<Option<usize>>, Arc<[Origin]>>;

impl Origin {
    pub(super) fn place(&self) -> Option<usize> {
        if let Self::Stored(place) = self { Some(*place) } else { None }
    }

    pub(super) fn path_value(&self) -> Option<&str> {
        if let Self::Path(value) = self { value.as_deref() } else { None }
    }
}

impl Origins {
    pub(super) fn new(mut all: Vec<Origin>, known: &mut Arrangements) -> Self {
        let is_other = |(_, origin): &(usize, &mut Origin)| !matches!(origin, Origin::Stored(_) | Origin::Absent);
        let others = all.iter_mut().enumerate().filter(is_other);
        let others = others.map(|(column, origin)| (column, std::mem::replace(origin, Origin::Absent))).collect();
        let stored = known.entry(all.iter().map(Origin::place).collect()).or_insert_with(|| all.into());
        Self { stored: stored.clone(), others }
    }

    /// `column` was absent.
    pub(super) fn set(&mut self, column: usize, origin: Origin) {
        self.others.reserve_exact(1);
        self.others.push((column, origin));
    }

    /// The table's column that the file has at `place`.
    pub(super) fn column_at(&self, place: usize) -> Option<usize> {
        self.stored.iter().position(|origin| origin.place() == Some(place))
    }
}

impl Index<usize> for Origins {
    type Output = Origin;

    fn index(&self, column: usize) -> &Origin {
        let other = self.others.iter().find(|(own, _)| *own == column).map(|(_, origin)| origin);
        other.or(self.stored.get(column)).unwrap_or(&Origin::Absent)
    }
}
