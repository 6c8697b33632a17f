//! A copy of what pinned rows hold, field by field, with the meaning of every byte.

use std::ops::Range;

use pagestore_rows::arrow::util::display::array_value_to_string;
use pagestore_rows::internal::printable;
use pagestore_rows::row::{ColumnKind, Rows};
use pagestore_rows::store::PinnedRows;
use pagestore_rows::{Packing, Result};

const MAX_NAME_CHARACTERS: usize = 18;
const MAX_VALUE_CHARACTERS: usize = 30;

/// A field with more bytes shows only so many.
pub(super) const MAX_BYTES: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    pub(super) address: usize,
    pub(super) rows_on_page: usize,
    pub(super) heaps: Vec<Range<usize>>,
    pub(super) rows: Vec<Vec<Field>>,
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    /// From the start of the page.
    pub(super) offset: usize,
    pub(super) name: String,
    pub(super) bytes: Vec<(u8, Role)>,
    pub(super) meaning: String,
    pub(super) target: Option<Target>,
}

/// Where a pointer leads.
#[derive(Clone, Debug)]
pub(super) struct Target {
    pub(super) heap: usize,
    pub(super) offset: usize,
    pub(super) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Value,
    Length,
    Text,
    Pointer,
    NullBits,
    Padding,
}

impl Snapshot {
    pub(super) fn take(pinned: &PinnedRows, packing: Option<&Packing>, rows: usize) -> Result<Self> {
        let page = pinned.pages().next().expect("a list with rows has a page");
        let (address, heaps) = (page.words().as_ptr().addr(), pinned.heaps().collect());
        let mut snapshot = Self { address, rows_on_page: page.len(), heaps, rows: Vec::new() };
        snapshot.rows =
            (0..rows).map(|row| snapshot.fields_of(page.slice(row..row + 1), packing)).collect::<Result<_>>()?;
        Ok(snapshot)
    }

    pub(super) fn has_page_at(&self, address: usize) -> bool {
        address == self.address || self.heaps.iter().any(|heap| heap.contains(&address))
    }

    fn fields_of(&self, only: Rows<'_>, packing: Option<&Packing>) -> Result<Vec<Field>> {
        let (layout, row, start) = (only.layout(), only.get(0), only.words().as_ptr().addr() - self.address);
        let field = |bytes: Range<usize>, name: &str, meaning: String, role: &dyn Fn(usize) -> Role| Field {
            offset: start + bytes.start,
            name: shorten(name, MAX_NAME_CHARACTERS),
            bytes: row.bytes()[bytes].iter().enumerate().map(|(at, &byte)| (byte, role(at))).collect(),
            meaning: shorten(&meaning, MAX_VALUE_CHARACTERS),
            target: None,
        };
        let (mut fields, mut nulls) = (Vec::new(), Vec::new());
        for (index, (column, described)) in layout.columns().iter().zip(layout.fields()).enumerate() {
            let (bytes, name) = (column.offset..column.offset + column.width, described.name());
            let coded = packing.filter(|packing| packing.narrowing().is_narrow(index));
            let values = coded.map_or_else(|| only.to_array(index), |packing| packing.column(only, index))?;
            let value =
                if values.logical_null_count() > 0 { "NULL".into() } else { array_value_to_string(&values, 0)? };
            let value = if coded.is_some() { format!("code for {value}") } else { value };
            nulls.extend(row.is_null(column).then_some(name.as_str()));
            fields.push(match (column.kind == ColumnKind::String).then(|| row.string(column)) {
                None => field(bytes, name, value, &|_| Role::Value),
                Some(text) if text.heap_len() == 0 => field(bytes, name, value, &|at| match at {
                    ..4 => Role::Length,
                    _ if at < 4 + text.len() => Role::Text,
                    _ => Role::Padding,
                }),
                Some(text) => {
                    let address = text.address().addr();
                    let heap = self.heaps.iter().position(|heap| heap.contains(&address)).expect("texts are on heaps");
                    let (offset, meaning) =
                        (address - self.heaps[heap].start, format!("{} bytes at {address:#x}", text.len()));
                    let target = Some(Target { heap, offset, text: shorten(&value, MAX_VALUE_CHARACTERS) });
                    let role = |at: usize| [Role::Length, Role::Text, Role::Pointer, Role::Pointer][at / 4];
                    Field { target, ..field(bytes, name, meaning, &role) }
                }
            });
        }
        let values_end = layout.columns().iter().map(|column| column.offset + column.width).max().unwrap_or(0);
        let nullable = layout.columns().iter().filter(|column| column.null_mask != 0);
        let bits_end = nullable.map(|column| column.null_byte + 1).max().unwrap_or(values_end);
        if bits_end > values_end {
            let meaning = if nulls.is_empty() { "none is set".into() } else { format!("set for {}", nulls.join(", ")) };
            fields.push(field(values_end..bits_end, "(NULL bits)", meaning, &|_| Role::NullBits));
        }
        if layout.row_bytes() > bits_end {
            fields.push(field(bits_end..layout.row_bytes(), "(padding)", String::new(), &|_| Role::Padding));
        }
        fields.sort_by_key(|field| field.offset);
        Ok(fields)
    }
}

fn shorten(text: &str, most: usize) -> String {
    let shown = printable(&text.chars().take(most + 1).collect::<String>());
    if shown.chars().count() > most { shown.chars().take(most - 1).chain(['…']).collect() } else { shown }
}
