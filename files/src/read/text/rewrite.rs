//! Streams that bring text into the one form that the parsers know. Each keeps the numbers of the lines.

use std::io::{self, Cursor, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use crate::read::location::Bytes;

const BLOCK_BYTES: usize = 32 << 10;

/// Takes the place of the commas between the objects of a JSON array. JSON itself has no such byte.
pub(super) const RECORD_SEPARATOR: u8 = 0x1E;

/// `bytes` as UTF-8, and their encoding: that of a byte-order mark, or else the `given` one.
///
/// What is wrong in that encoding becomes a byte that is wrong in UTF-8, which the parser reports with its line.
pub(super) fn decoded(mut bytes: Bytes, given: &'static Encoding) -> io::Result<(Bytes, &'static Encoding)> {
    let mut start = Vec::new();
    bytes.by_ref().take(3).read_to_end(&mut start)?;
    let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((given, 0));
    let bytes: Bytes = Box::new(Cursor::new(start.split_off(mark_bytes)).chain(bytes));
    if encoding == UTF_8 {
        return Ok((bytes, encoding));
    }
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let decode = move |mut block: &[u8], text: &mut Vec<u8>| {
        let (is_last, mut piece) = (block.is_empty(), [0; 4096]);
        loop {
            let (outcome, read, written) = decoder.decode_to_utf8_without_replacement(block, &mut piece, is_last);
            text.extend_from_slice(&piece[..written]);
            block = &block[read..];
            match outcome {
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => text.push(0xFF),
            }
        }
    };
    Ok((rewritten(bytes, decode), encoding))
}

/// Separated text with `\"` and `\\` inside its quotes, as text with `""` and `\`.
pub(super) fn without_backslashes(bytes: Bytes) -> Bytes {
    let (mut is_in_quotes, mut is_escaped) = (false, false);
    rewritten(bytes, move |block, text| {
        for &byte in block {
            match (std::mem::take(&mut is_escaped), byte) {
                (true, b'"') => text.extend_from_slice(b"\"\""),
                (true, b'\\' | b'\n' | b'\r') => text.push(byte),
                (true, _) => text.extend_from_slice(&[b'\\', byte]),
                (false, b'\\') if is_in_quotes => is_escaped = true,
                (false, _) => {
                    is_in_quotes ^= byte == b'"';
                    text.push(byte);
                }
            }
        }
        Ok(())
    })
}

/// One JSON array as its items, each followed by a [`RECORD_SEPARATOR`].
pub(super) fn array_items(bytes: Bytes) -> Bytes {
    let (mut depth, mut is_in_string, mut is_escaped) = (0_usize, false, false);
    rewritten(bytes, move |block, text| {
        if block.is_empty() && depth > 0 {
            return Err(io::Error::other("the JSON array is never closed: is the file cut short?"));
        }
        for &byte in block {
            let is_structure = !is_in_string;
            is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = is_in_string && byte == b'\\' && !is_escaped;
            text.push(match (is_structure, byte, depth) {
                (true, b'[', 0) => b' ',
                (true, b',' | b']', 1) => RECORD_SEPARATOR,
                _ => byte,
            });
            match (is_structure, byte) {
                (true, b'[' | b'{') => depth += 1,
                (true, b']' | b'}') => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        Ok(())
    })
}

/// `rewrite` appends what a block of `bytes` becomes. It gets an empty block at the end.
fn rewritten(bytes: Bytes, rewrite: impl FnMut(&[u8], &mut Vec<u8>) -> io::Result<()> + Send + 'static) -> Bytes {
    Box::new(Rewritten { bytes, rewrite, block: vec![0; BLOCK_BYTES], ready: Cursor::default(), has_ended: false })
}

struct Rewritten<F> {
    bytes: Bytes,
    rewrite: F,
    block: Vec<u8>,
    ready: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<F: FnMut(&[u8], &mut Vec<u8>) -> io::Result<()>> Read for Rewritten<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64 && !self.has_ended {
            let count = self.bytes.read(&mut self.block)?;
            self.ready.get_mut().clear();
            self.ready.set_position(0);
            self.has_ended = count == 0;
            (self.rewrite)(&self.block[..count], self.ready.get_mut())?;
        }
        self.ready.read(buffer)
    }
}
