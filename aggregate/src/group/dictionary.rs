//! Keys that come through dictionaries are looked up once for each entry, not once for each row.
//!
//! A small array maps codes to groups for as long as the dictionaries stay the same, so a row
//! whose code has been seen is neither hashed nor compared.

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, UInt32Array};
use pagestore_rows::arrow::compute::take_arrays;
use pagestore_rows::convert::Stage;

use super::grouper::Grouper;
use crate::codes::Codes;
use crate::functions::Pair;
use crate::plan::Plan;

const UNKNOWN: u32 = u32::MAX;

pub(crate) struct CodeCache {
    /// The values that the codes refer to.
    dictionaries: Vec<ArrayRef>,
    generation: u64,
    group_of_code: Vec<u32>,
    stage: Stage,
    pairs: Vec<Pair>,
    unknown_rows: Vec<u32>,
}

impl CodeCache {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            dictionaries: Vec::new(),
            generation: 0,
            group_of_code: Vec::new(),
            stage: Stage::new(&plan.state_layout),
            pairs: Vec::new(),
            unknown_rows: Vec::new(),
        }
    }

    /// Whether all `keys` have dictionaries. If those are new, what is known about codes is forgotten.
    pub(crate) fn accepts(&mut self, keys: &[ArrayRef], codes: &Codes) -> bool {
        let dictionaries = keys.iter().map(|key| Some(key.as_any_dictionary_opt()?.values().clone()));
        let Some(dictionaries) = dictionaries.collect::<Option<Vec<_>>>() else { return false };
        let is_same = |(old, new): (&ArrayRef, &ArrayRef)| old.to_data().ptr_eq(&new.to_data());
        if self.group_of_code.len() != codes.count || !self.dictionaries.iter().zip(&dictionaries).all(is_same) {
            self.dictionaries = dictionaries;
            self.group_of_code = vec![UNKNOWN; codes.count];
        }
        true
    }

    /// Groups the rows that were last accepted. Those with unknown codes go through `whole_rows`.
    pub(crate) fn push(
        &mut self,
        fields: &[ArrayRef],
        Codes { of_row: codes, .. }: &Codes,
        whole_rows: &mut Stage,
        grouper: &mut Grouper<'_, '_>,
    ) -> Result<()> {
        let Self { generation, group_of_code, pairs, unknown_rows, .. } = self;
        self.stage.for_each_chunk(&fields[self.dictionaries.len()..], codes.len(), |states, start| {
            if std::mem::replace(generation, grouper.generation()) != grouper.generation() {
                group_of_code.fill(UNKNOWN);
            }
            unknown_rows.clear();
            match grouper.table().filter(|table| table.fits(0, states.heap_bytes())) {
                None => unknown_rows.extend(start as u32..(start + states.len()) as u32),
                Some(table) => {
                    pairs.clear();
                    pairs.extend(
                        (0..).zip(codes[start..][..states.len()].iter().map(|&code| group_of_code[code as usize])),
                    );
                    if pairs.iter().fold(false, |any, &(_, group)| any | (group == UNKNOWN)) {
                        unknown_rows.extend(
                            pairs.extract_if(.., |(_, group)| *group == UNKNOWN).map(|(row, _)| start as u32 + row),
                        );
                    }
                    table.combine(states, pairs);
                }
            }
            if unknown_rows.is_empty() {
                return Ok(());
            }
            let fields = take_arrays(fields, &UInt32Array::from(unknown_rows.clone()), None)?;
            whole_rows.for_each_chunk(&fields, unknown_rows.len(), |rows, first| {
                for (&row, &group) in unknown_rows[first..].iter().zip(grouper.push(rows)?.unwrap_or_default()) {
                    group_of_code[codes[row as usize] as usize] = group;
                }
                Ok(())
            })
        })
    }
}
