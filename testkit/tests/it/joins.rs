//! Every kind of join, by its definition.

use crate::*;

pub const KINDS: [JoinKind; 11] = {
    use JoinKind::*;
    [Inner, Left, Right, Full, Semi, Anti, RightSemi, RightAnti, Mark, RightMark, NotIn]
};

/// On the first `key_count` columns of both sides, which keep their own columns. A NULL matches nothing.
pub fn join_of(kind: JoinKind, table: &RecordBatch, key_count: usize) -> Join {
    let keys = table.schema_ref().fields().iter().take(key_count).map(|key| JoinKey::new(key.name(), key.name()));
    Join::on(keys).kind(kind)
}

/// What [`join_of`] must give, sorted.
pub fn naive_join(kind: JoinKind, left: &RecordBatch, right: &RecordBatch, key_count: usize) -> Vec<Row> {
    let nulls = vec![Value::Null; left.num_columns()];
    let (left, right) = (rows_of(left), rows_of(right));
    let key = |row: &Row| {
        Some(row[..key_count].iter().map(Value::canonical).collect::<Row>()).filter(|key| !key.contains(&Value::Null))
    };
    let with_matches = |rows: &[Row], others: &[Row]| {
        let mut by_key: BTreeMap<Row, Vec<Row>> = BTreeMap::new();
        for (key, other) in others.iter().filter_map(|other| Some((key(other)?, other))) {
            by_key.entry(key).or_default().push(other.clone());
        }
        let matches = |row: &Row| key(row).and_then(|key| by_key.get(&key).cloned()).unwrap_or_default();
        rows.iter().map(|row| (row.clone(), matches(row))).collect::<Vec<_>>()
    };

    use JoinKind::*;
    let mut answer = Vec::new();
    let right_has_null = right.iter().any(|row| key(row).is_none());
    for (row, matches) in with_matches(&left, &right) {
        match kind {
            Left | Full if matches.is_empty() => answer.push([row, nulls.clone()].concat()),
            Inner | Left | Right | Full => {
                answer.extend(matches.into_iter().map(|other| [row.clone(), other].concat()))
            }
            Semi if !matches.is_empty() => answer.push(row),
            Anti if matches.is_empty() => answer.push(row),
            NotIn if right.is_empty() || matches.is_empty() && key(&row).is_some() && !right_has_null => {
                answer.push(row)
            }
            Mark => answer.push([row, vec![Value::from(i64::from(!matches.is_empty()))]].concat()),
            _ => {}
        }
    }
    // Only whether a right row has a match matters here, so one left row stands for each key.
    let left: Vec<Row> =
        left.iter().map(|row| (key(row), row.clone())).collect::<BTreeMap<_, _>>().into_values().collect();
    for (row, matches) in with_matches(&right, &left) {
        match kind {
            Right | Full if matches.is_empty() => answer.push([nulls.clone(), row].concat()),
            RightSemi if !matches.is_empty() => answer.push(row),
            RightAnti if matches.is_empty() => answer.push(row),
            RightMark => answer.push([row, vec![Value::from(i64::from(!matches.is_empty()))]].concat()),
            _ => {}
        }
    }
    sorted(answer)
}
