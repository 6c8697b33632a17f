//! Which columns of two files are the same column.

use std::collections::{HashMap, HashSet};

/// For each of `wanted`, its place among `own`. Letter case is ignored where no name is the same.
pub(crate) fn places(wanted: &[&str], own: &[&str]) -> Vec<Option<usize>> {
    if wanted == own {
        return (0..own.len()).map(Some).collect();
    }
    let mut free: HashMap<&str, usize> = own.iter().copied().zip(0..).collect();
    let exact: Vec<_> = wanted.iter().map(|name| free.remove(name)).collect();
    // Of several that are alike, the first is matched.
    let mut free = Vec::from_iter(free);
    free.sort_unstable_by_key(|&(_, place)| std::cmp::Reverse(place));
    let mut free: HashMap<String, usize> = free.into_iter().map(|(name, place)| (name.to_lowercase(), place)).collect();
    exact.into_iter().zip(wanted).map(|(place, name)| place.or_else(|| free.remove(&name.to_lowercase()))).collect()
}

/// An empty name becomes `column3`, and a repeated one gets a number, as in `v_1`.
pub(crate) fn unique(names: &[&str]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|&name| name.into()).collect();
    let (mut seen, mut numbers) = (HashSet::new(), HashMap::new());
    let mut unique = Vec::new();
    for (column, &name) in names.iter().enumerate() {
        if !name.is_empty() && seen.insert(name) {
            unique.push(name.to_owned());
            continue;
        }
        let base = if name.is_empty() { format!("column{column}") } else { name.to_owned() };
        let number = numbers.entry(base.clone()).or_insert(0);
        let mut name = base.clone();
        while !taken.insert(name.clone()) {
            *number += 1;
            name = format!("{base}_{number}");
        }
        unique.push(name);
    }
    unique
}

/// The names, borrowed.
pub(crate) fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

pub(crate) fn names_of<F: AsRef<pagestore_rows::arrow::datatypes::Field>>(fields: &[F]) -> Vec<&str> {
    fields.iter().map(|field| field.as_ref().name().as_str()).collect()
}
