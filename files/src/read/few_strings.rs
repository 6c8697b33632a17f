//! The strings of a column that has few, as its dictionaries list them.

use std::collections::BTreeSet;

use pagestore_rows::Facts;

use super::member::Member;

/// Of one column. Longer lists would give no codes.
const MAX_STRINGS: usize = 1023;
const MAX_BYTES: usize = 16 << 10;

/// The lists are outside the budget. So many take about 2 MiB at most.
const MAX_COLUMNS: usize = 32;

/// Those that have been seen so far.
#[derive(Default)]
pub(super) struct FewStrings {
    strings: BTreeSet<String>,
    bytes: usize,
}

impl FewStrings {
    /// `None` if they are no longer few.
    pub(super) fn with(mut self, string: &str) -> Option<Self> {
        if !self.strings.contains(string) {
            self.bytes += string.len();
            self.strings.insert(string.into());
        }
        (self.strings.len() <= MAX_STRINGS && self.bytes <= MAX_BYTES).then_some(self)
    }
}

/// Those of the table's `columns` whose strings all files list, each with that fact.
pub(super) fn list(members: &[Member], columns: &[usize]) -> Vec<(usize, Facts)> {
    let may_be_few = |&&column: &&usize| members.iter().all(|member| member.facts(column).has_small_dictionaries);
    let columns = columns.iter().filter(may_be_few).take(MAX_COLUMNS).map(|&column| (column, FewStrings::default()));
    let listed =
        members.iter().fold(
            columns.collect(),
            |columns: Vec<_>, member| {
                if columns.is_empty() { columns } else { member.add_strings(columns) }
            },
        );
    listed.into_iter().map(|(column, few)| (column, Facts::default().with_strings(few.strings))).collect()
}
