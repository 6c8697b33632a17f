//! An inspection as a picture: the row page on the left, its heaps on the right, and arrows between them.

use pagestore_rows::internal::printable;
use pagestore_rows::{Error, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::Inspection;
use super::snapshot::{Field, MAX_BYTES, Snapshot};
use crate::plot::{COLORS, Drawn};

const LINE: i32 = 22;
const BYTE: i32 = 24;

/// Where the page, its columns and the heaps start, and where they end.
const PAGE: i32 = 14;
const OFFSETS: i32 = 72;
const NAMES: i32 = 120;
const BYTES: i32 = 262;
const MEANINGS: i32 = BYTES + MAX_BYTES as i32 * BYTE + 20;
const PAGE_END: i32 = MEANINGS + 236;
const HEAPS: i32 = PAGE_END + 90;
const HEAPS_END: i32 = HEAPS + 310;

/// In the order of `Role`.
const ROLES: [(&str, RGBColor); 6] = [
    ("value", COLORS[5]),
    ("length", COLORS[4]),
    ("inline bytes or prefix", COLORS[2]),
    ("pointer", COLORS[3]),
    ("NULL bits", COLORS[1]),
    ("padding", RGBColor(200, 200, 200)),
];

struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

impl Inspection {
    /// The inspection as an SVG document.
    ///
    /// # Errors
    /// If drawing fails.
    pub fn to_svg(&self) -> Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|error| Error::Invalid(format!("the picture cannot be drawn: {error}")))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Drawn {
        let section = height(&self.snapshots[0]) + 2 * LINE;
        let size = ((HEAPS_END + PAGE) as u32, (2 * section + (self.keys.len() as i32 + 4) * LINE) as u32);
        let canvas = Canvas(SVGBackend::with_string(svg, size).into_drawing_area());
        canvas.0.fill(&WHITE)?;
        let mut x = PAGE;
        for (name, color) in ROLES {
            canvas.0.draw(&Rectangle::new([(x, 10), (x + BYTE, 8 + LINE)], color.mix(0.4).filled()))?;
            canvas.text(name, x + BYTE + 6, 10)?;
            x += BYTE + 30 + 7 * name.len() as i32;
        }
        canvas.frame([(x, 10), (x + BYTE, 8 + LINE)], BLACK.stroke_width(2))?;
        canvas.text("changed by swizzling", x + BYTE + 6, 10)?;

        for (snapshot, moment) in self.snapshots.iter().zip(0..) {
            let top = 2 * LINE + moment * section;
            canvas.heading(&self.heading(moment as usize), top)?;
            canvas.page(snapshot, &self.snapshots[0], top + LINE + 4)?;
        }
        canvas.heading(&self.key_heading(), 2 * LINE + 2 * section)?;
        self.key_lines().zip(3..).try_for_each(|(key, line)| canvas.text(&key, PAGE, line * LINE + 2 * section + 4))?;
        canvas.0.present()
    }
}

/// A line for each field and one after each row, and on the right one for each heap and each text.
fn height(snapshot: &Snapshot) -> i32 {
    let fields = snapshot.rows.iter().flatten();
    let heap_lines = fields.clone().filter(|field| field.target.is_some()).count() + 2 * snapshot.heaps.len();
    (fields.count() + snapshot.rows.len() + 1).max(heap_lines) as i32 * LINE
}

impl Canvas<'_> {
    fn page(&self, snapshot: &Snapshot, before: &Snapshot, top: i32) -> Drawn {
        let (mut y, mut pointers) = (top + 8, Vec::new());
        for (number, (row, old_row)) in snapshot.rows.iter().zip(&before.rows).enumerate() {
            self.text(&format!("row {number}"), PAGE + 6, y)?;
            for (field, old) in row.iter().zip(old_row) {
                self.field(field, old, y)?;
                pointers.extend(field.target.as_ref().map(|target| (y, target)));
                y += LINE;
            }
            y += LINE / 2;
        }
        self.text(
            &format!("{} more rows, then the trailer", snapshot.rows_on_page - snapshot.rows.len()),
            PAGE + 6,
            y,
        )?;
        self.frame([(PAGE, top), (PAGE_END, y + LINE + 4)], COLORS[7].into())?;

        let mut y = top;
        for pointers in pointers.chunk_by(|a, b| a.1.heap == b.1.heap) {
            let (heap, heap_top) = (pointers[0].1.heap, y);
            self.text(&format!("heap {heap} at {:#x}", snapshot.heaps[heap].start), HEAPS + 8, y + 4)?;
            for (from, target) in pointers {
                y += LINE;
                self.text(&format!("+{}", target.offset), HEAPS + 8, y + 4)?;
                self.text(&target.text, HEAPS + 70, y + 4)?;
                self.arrow(from + LINE / 2 - 1, y + LINE / 2 + 3)?;
            }
            self.frame([(HEAPS, heap_top), (HEAPS_END, y + LINE + 8)], COLORS[7].into())?;
            y += 2 * LINE;
        }
        Ok(())
    }

    fn field(&self, field: &Field, old: &Field, y: i32) -> Drawn {
        self.text(&format!("+{}", field.offset), OFFSETS, y)?;
        self.text(&field.name, NAMES, y)?;
        for ((&(byte, role), old), at) in field.bytes.iter().zip(&old.bytes).zip(0..MAX_BYTES as i32) {
            let corners = [(BYTES + at * BYTE, y), (BYTES + (at + 1) * BYTE - 2, y + LINE - 2)];
            self.0.draw(&Rectangle::new(corners, ROLES[role as usize].1.mix(0.4).filled()))?;
            self.text(&format!("{byte:02x}"), corners[0].0 + 4, y)?;
            if byte != old.0 {
                self.frame(corners, BLACK.stroke_width(2))?;
            }
        }
        if field.bytes.len() > MAX_BYTES {
            self.text("…", MEANINGS - 18, y)?;
        }
        self.text(&field.meaning, MEANINGS, y)
    }

    fn arrow(&self, from: i32, to: i32) -> Drawn {
        let path = [(PAGE_END - 8, from), (PAGE_END + 10, from), (HEAPS - 20, to), (HEAPS - 4, to)];
        self.0.draw(&PathElement::new(path, COLORS[3].stroke_width(2)))?;
        self.0.draw(&Polygon::new([(HEAPS + 2, to), (HEAPS - 8, to - 5), (HEAPS - 8, to + 5)], COLORS[3].filled()))
    }

    fn frame(&self, corners: [(i32, i32); 2], style: ShapeStyle) -> Drawn {
        self.0.draw(&Rectangle::new(corners, style))
    }

    fn heading(&self, text: &str, y: i32) -> Drawn {
        self.0.draw_text(&printable(text), &("sans-serif", 18, FontStyle::Bold).into(), (PAGE, y + 4))
    }

    fn text(&self, text: &str, x: i32, y: i32) -> Drawn {
        self.0.draw_text(text, &("monospace", 15).into(), (x, y + 5))
    }
}
