//! Just enough of Thrift's compact protocol to find one's way in a footer or a page header, without holding either.
//!
//! ```text
//! struct:  | id - last id: 4 bits, type: 4 bits | value | ... | 0 |
//! list:    | length: 4 bits, type: 4 bits | values |                    4 bits that do not suffice are followed by LEB128
//! ```

use std::io::{BufRead, BufReader};

use crate::read::shared_file::SharedFile;

pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// Parquet nests its structures far less.
const MAX_DEPTH: usize = 32;

/// Each call gives `None` where the bytes end or make no sense.
pub(super) struct Thrift {
    bytes: BufReader<SharedFile>,
    position: u64,
}

impl Thrift {
    pub(super) fn at(file: &SharedFile, position: u64, buffer_bytes: usize) -> Self {
        Self { bytes: BufReader::with_capacity(buffer_bytes, file.at(position)), position }
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// Reads a struct. `read` gets each field's id and type, and must read or [skip](Self::skip) its value.
    pub(super) fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0_i64;
        while let byte @ 1.. = self.byte()? {
            id = if byte >> 4 == 0 { self.integer()? } else { id.checked_add(i64::from(byte >> 4))? };
            read(self, id, byte & 15)?;
        }
        Some(())
    }

    /// The length of a list, and the type of its values.
    pub(super) fn list(&mut self) -> Option<(u64, u8)> {
        let byte = self.byte()?;
        Some((if byte >> 4 == 15 { self.unsigned()? } else { u64::from(byte >> 4) }, byte & 15))
    }

    pub(super) fn integer(&mut self) -> Option<i64> {
        self.unsigned().map(from_zigzag)
    }

    /// Passes over the value of a field.
    pub(super) fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, MAX_DEPTH)
    }

    fn skip_within(&mut self, kind: u8, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match kind {
            // A field's truth value is its type.
            1 | 2 => Some(()),
            3 => self.skip_bytes(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.skip_bytes(8),
            8 => self.unsigned().and_then(|length| self.skip_bytes(length)),
            LIST | 10 => match self.list()? {
                (length, 1 | 2) => self.skip_bytes(length),
                (length, kind) => (0..length).try_for_each(|_| self.skip_within(kind, depth)),
            },
            STRUCT => self.fields(|this, _, kind| this.skip_within(kind, depth)),
            _ => None,
        }
    }

    fn unsigned(&mut self) -> Option<u64> {
        leb128(|| self.byte())
    }

    fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.fill_buf().ok()?.first()?;
        self.bytes.consume(1);
        self.position += 1;
        Some(byte)
    }

    fn skip_bytes(&mut self, mut count: u64) -> Option<()> {
        while count > 0 {
            let step = count.min(self.bytes.fill_buf().ok().filter(|bytes| !bytes.is_empty())?.len() as u64);
            self.bytes.consume(step as usize);
            self.position += step;
            count -= step;
        }
        Some(())
    }
}

/// The start of a list of so many structs.
pub(super) fn list_of_structs(mut length: usize) -> Vec<u8> {
    let mut bytes = vec![0xF0 | STRUCT];
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes
}

/// A number of seven bits a byte, the lowest first.
pub(super) fn leb128(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = next_byte()?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// The sign is the lowest bit.
pub(super) fn from_zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
