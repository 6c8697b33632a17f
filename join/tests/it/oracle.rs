use std::collections::BTreeMap;

use fastrand::Rng;
use pagestore_join::internal::with_hasher;
use pagestore_rows::arrow::array::{AsArray, BooleanArray, StringArray};
use pagestore_rows::arrow::datatypes::{DataType, Int64Type};
use pagestore_rows::hash::Hasher;
use pagestore_testkit::{all_types, random_table};

use crate::*;

pub(crate) const KINDS: [JoinKind; 10] = {
    use JoinKind::*;
    [Inner, Left, Right, Full, Semi, Anti, RightSemi, RightAnti, Mark, RightMark]
};

/// Two tables that start with `keys` keys and end with a row number.
pub(crate) struct Case {
    pub(crate) tables: [RecordBatch; 2],
    pub(crate) keys: usize,
    pub(crate) are_nulls_equal: bool,
    /// Pairs match only if their row numbers add up to a multiple of this.
    pub(crate) modulus: i64,
}

impl Case {
    /// Slices of one table, so that keys meet, and each side has some that the other lacks.
    pub(crate) fn new(random: &mut Rng, rows: [usize; 2], columns: &[(DataType, usize)], keys: usize) -> Self {
        let whole = random_table(random, rows[0] + rows[1], columns);
        let tables = [whole.slice(0, rows[0]), whole.slice(rows[0], rows[1])].map(|part| {
            let named = part
                .schema_ref()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
                .zip(part.columns().iter().cloned());
            table(named.chain([("row", array(Int64Array::from_iter_values(0..part.num_rows() as i64)))]))
        });
        Self { tables, keys, are_nulls_equal: false, modulus: 1 }
    }

    pub(crate) fn join(&self, kind: JoinKind) -> Join {
        let join = Join::on((0..self.keys).map(|key| JoinKey::new(format!("c{key}"), format!("c{key}")))).kind(kind);
        let (join, modulus) = (if self.are_nulls_equal { join.nulls_equal() } else { join }, self.modulus);
        let is_multiple = move |pairs: &RecordBatch| {
            let [left, right] = [0, 1].map(|side| pairs.column(side).as_primitive::<Int64Type>().values().iter());
            Ok(left.zip(right).map(|(left, right)| Some((left + right) % modulus == 0)).collect::<BooleanArray>())
        };
        if modulus > 1 { join.filter(["row", "row_right"], is_multiple) } else { join }
    }

    pub(crate) fn expected(&self, kind: JoinKind) -> Vec<Row> {
        use JoinKind::*;
        let rows = self.tables.each_ref().map(rows_of);
        let key_of = |row: &Row| {
            Some(row[..self.keys].iter().map(Value::canonical).collect::<Row>())
                .filter(|key| self.are_nulls_equal || !key.contains(&Value::Null))
        };
        let mut by_key: BTreeMap<Row, Vec<usize>> = BTreeMap::new();
        rows[1]
            .iter()
            .enumerate()
            .filter_map(|(right, row)| Some((right, key_of(row)?)))
            .for_each(|(right, key)| by_key.entry(key).or_default().push(right));

        let (mut is_matched, mut result) = (rows.each_ref().map(|rows| vec![false; rows.len()]), Vec::new());
        for (left, row) in rows[0].iter().enumerate() {
            for &right in key_of(row)
                .and_then(|key| by_key.get(&key))
                .into_iter()
                .flatten()
                .filter(|&right| (left + right) as i64 % self.modulus == 0)
            {
                (is_matched[0][left], is_matched[1][right]) = (true, true);
                result
                    .extend(matches!(kind, Inner | Left | Right | Full).then(|| [&row[..], &rows[1][right]].concat()));
            }
        }
        let nulls = vec![Value::Null; self.tables[0].num_columns()];
        for side in 0..2 {
            result.extend(rows[side].iter().zip(&is_matched[side]).filter_map(|(row, &is_matched)| {
                match (kind, side, is_matched) {
                    (Left | Full, 0, false) => Some([&row[..], &nulls].concat()),
                    (Right | Full, 1, false) => Some([&nulls[..], row].concat()),
                    (Semi, 0, true) | (Anti, 0, false) | (RightSemi, 1, true) | (RightAnti, 1, false) => {
                        Some(row.clone())
                    }
                    (Mark, 0, _) | (RightMark, 1, _) => Some([&row[..], &[i64::from(is_matched).into()]].concat()),
                    _ => None,
                }
            }));
        }
        sorted(result)
    }

    fn check_in_memory(&self, kind: JoinKind) {
        let rows = run(Setting::ROOMY, &self.join(kind), &self.tables[0], &self.tables[1]);
        assert!(rows == self.expected(kind), "{kind:?} of {}", self.tables[0].schema());
    }

    fn check_spilled(&self, kind: JoinKind, variants: impl IntoIterator<Item = (Setting, Side, JoinStrategy)>) {
        let expected = self.expected(kind);
        for (setting, side, strategy) in variants {
            let join = self.join(kind).build_side(side).strategy(strategy);
            let rows = setting.run_spilled(|pages| join.run(pages, stream(&self.tables[0]), stream(&self.tables[1])));
            assert!(sorted(rows) == expected, "{kind:?} with {side:?} and {strategy:?} of {}", self.tables[0].schema());
        }
    }
}

#[test]
fn every_type_is_a_key_and_a_payload() {
    let mut random = Rng::with_seed(1);
    for data_type in all_types() {
        let mut case = Case::new(&mut random, [150, 100], &[(data_type.clone(), 120), (data_type, 50)], 1);
        case.check_in_memory(JoinKind::Full);
        case.are_nulls_equal = true;
        case.check_in_memory(JoinKind::Full);
    }
}

#[test]
fn every_kind_in_memory() {
    let mut random = Rng::with_seed(2);
    for (rows, distinct, modulus) in
        [([6000, 4000], 3000, 1), ([6000, 4000], 900, 3), ([9000, 5], 1 << 20, 1), ([0, 50], 9, 1)]
    {
        let case = Case {
            modulus,
            ..Case::new(
                &mut random,
                rows,
                &[(DataType::Int32, distinct), (DataType::Utf8, 2), (DataType::Utf8, 500)],
                2,
            )
        };
        KINDS.into_iter().for_each(|kind| case.check_in_memory(kind));
    }
}

#[test]
fn every_kind_and_strategy_at_the_minimum() {
    use JoinStrategy::*;
    let mut random = Rng::with_seed(3);
    for (number, kind) in KINDS.into_iter().enumerate() {
        let key = [DataType::Utf8, DataType::FixedSizeBinary(21), DataType::Decimal128(38, 0)][number % 3].clone();
        let case = Case {
            modulus: 1 + number as i64 % 2,
            ..Case::new(&mut random, [22_000, 18_000], &[(key, 30_000), (DataType::FixedSizeBinary(1000), 1)], 2)
        };
        // Without the few values that the generator favours, the result stays small.
        let case = Case { tables: case.tables.map(without_common_keys), ..case };
        let sides = [Side::Left, Side::Right].into_iter().cycle().skip(number / 2);
        case.check_spilled(
            kind,
            sides
                .zip([Rehash, MergeKeys, MergeHashes, NestedLoops])
                .map(|(side, strategy)| (Setting::MINIMUM, side, strategy))
                .chain([(Setting::TIGHT, Side::Left, Rehash)]),
        );
    }
}

fn without_common_keys(input: RecordBatch) -> RecordBatch {
    let mut counts: BTreeMap<Value, usize> = BTreeMap::new();
    let is_rare = |mut row: Row| {
        let key = row.remove(0);
        Some(key == Value::Null || *counts.entry(key).and_modify(|count| *count += 1).or_default() < 4)
    };
    let rare = rows_of(&input.project(&[0]).unwrap()).into_iter().map(is_rare).collect();
    let kept = pagestore_rows::arrow::compute::filter_record_batch(&input, &rare).unwrap();
    table([
        ("c0", kept["c0"].clone()),
        ("c1", kept["c1"].clone()),
        ("row", array(Int64Array::from_iter_values(0..kept.num_rows() as i64))),
    ])
}

#[test]
fn a_key_larger_than_the_budget_on_both_sides() {
    use JoinStrategy::*;
    let side = |rows: i64| {
        let keys = (0..rows).map(|row| format!("{:>9000}", if row % 10 == 0 { row + rows / 2 } else { 7 }));
        table([
            ("c0", array(StringArray::from_iter_values(keys))),
            ("row", array(Int64Array::from_iter_values(0..rows))),
        ])
    };
    for (number, kind) in KINDS.into_iter().enumerate() {
        // Only a few of the key's pairs pass the filter, so some of its rows stay unmatched.
        let case = Case { tables: [side(500), side(440)], keys: 1, are_nulls_equal: false, modulus: 701 };
        case.check_spilled(
            kind,
            [Rehash, MergeKeys].map(|strategy| (Setting::MINIMUM, [Side::Left, Side::Right][number % 2], strategy)),
        );
        if number >= 4 {
            Case { modulus: 1, ..case }
                .check_spilled(kind, [Rehash, MergeHashes].map(|strategy| (Setting::MINIMUM, Side::Left, strategy)));
        }
    }
}

#[test]
fn colliding_hashes_do_not_match() {
    let mut case = Case::new(
        &mut Rng::with_seed(4),
        [30_000, 30_000],
        &[(DataType::Utf8, 40_000), (DataType::FixedSizeBinary(100), 9)],
        1,
    );
    case.tables = case.tables.map(without_common_keys);
    let (join, [left, right]) = (with_hasher(case.join(JoinKind::Full), Hasher::colliding()), &case.tables);
    assert!(
        sorted(Setting::MINIMUM.run_spilled(|pages| join.run(pages, stream(left), stream(right))))
            == case.expected(JoinKind::Full)
    );
    assert!(run(Setting::ROOMY, &join, left, right) == case.expected(JoinKind::Full));
}
