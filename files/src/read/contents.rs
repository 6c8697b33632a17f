//! What a file holds, by its first bytes, and how to get at it if it is compressed.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::location::{Bytes, Location};
use crate::Format;

/// An input, and the compression around it.
#[derive(Clone)]
pub(super) struct Contents {
    pub(super) location: Location,
    packing: Packing,
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Plain,
    Gzip,
    Zstd { window_bytes: usize },
}

impl Contents {
    pub(super) fn of(location: Location) -> io::Result<Self> {
        let start = first_bytes(location.peek()?)?;
        let packing = match start[..] {
            [0x1F, 0x8B, ..] => Packing::Gzip,
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
                Packing::Zstd { window_bytes: zstd_window(&start) }
            }
            _ => Packing::Plain,
        };
        Ok(Self { location, packing })
    }

    /// The format, unless it is text of a kind that the name does not say.
    pub(super) fn format(&self) -> io::Result<Option<Format>> {
        let refuse = |what: &str| Err(io::Error::other(what));
        Ok(match first_bytes(self.peek()?)?[..] {
            // A page header follows the mark, or the footer. A header of text that starts with PAR1 has neither.
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Format::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] => Some(Format::Arrow),
            // Before Arrow 0.15, a stream started with the length of its schema, and then with a small offset.
            [0xFF, 0xFF, 0xFF, 0xFF, ..] | [_, _, _, 0, 4..=20, 0, 0, 0, 0, 0, ..] => Some(Format::ArrowStream),
            [b'P', b'K', 3, 4, ..] | [0xD0, 0xCF, 0x11, 0xE0, ..] => {
                return refuse("it is a workbook or a zip archive: save it as CSV, or unpack it");
            }
            [0xFD, b'7', b'z', b'X', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
                return refuse("it is compressed with xz or bzip2: unpack it into a pipe, and read that as -");
            }
            _ => Format::of_path(self.location.name()),
        })
    }

    pub(super) fn is_compressed(&self) -> bool {
        self.packing != Packing::Plain
    }

    /// The heap memory of the decompressor.
    pub(super) fn memory(&self) -> usize {
        match self.packing {
            Packing::Plain => 0,
            Packing::Gzip => 128 << 10,
            Packing::Zstd { window_bytes } => window_bytes + (640 << 10),
        }
    }

    pub(super) fn peek(&self) -> io::Result<Bytes> {
        self.unpack(self.location.peek()?)
    }

    pub(super) fn consume(&self) -> io::Result<Bytes> {
        self.unpack(self.location.consume()?)
    }

    pub(super) fn unpack(&self, bytes: Bytes) -> io::Result<Bytes> {
        Ok(match self.packing {
            Packing::Plain => bytes,
            Packing::Gzip => Box::new(MultiGzDecoder::new(bytes)),
            Packing::Zstd { .. } => {
                let mut decoder = zstd::Decoder::new(bytes)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
        })
    }
}

fn first_bytes(bytes: Bytes) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    bytes.take(18).read_to_end(&mut start)?;
    Ok(start)
}

/// How much of its output the decompressor keeps, from a frame's header (RFC 8878, section 3.1.1.1).
fn zstd_window(header: &[u8]) -> usize {
    const SINGLE_SEGMENT: u8 = 1 << 5;
    const USUAL_MOST: usize = 8 << 20;
    let whole = zstd::zstd_safe::get_frame_content_size(header).ok().flatten().map(|bytes| bytes.min(1 << 31) as usize);
    match *header {
        [0x28, _, _, _, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            ((8 + usize::from(window & 7)) << (7 + (window >> 3))).min(whole.unwrap_or(usize::MAX))
        }
        [0x28, ..] => whole.unwrap_or(USUAL_MOST),
        _ => USUAL_MOST,
    }
}
