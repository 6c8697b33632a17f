//! An inspection for a terminal.

use std::fmt;

use super::Inspection;
use super::snapshot::{Field, MAX_BYTES, Role, Target};

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (moment, snapshot) in self.snapshots.iter().enumerate() {
            writeln!(f, "{}", self.heading(moment))?;
            for (number, heap) in snapshot.heaps.iter().enumerate() {
                writeln!(f, "  heap {number} is at {:#x}", heap.start)?;
            }
            for (number, (row, old_row)) in snapshot.rows.iter().zip(&self.snapshots[0].rows).enumerate() {
                writeln!(f, "\n  row {number}")?;
                for (field, old) in row.iter().zip(old_row) {
                    let Field { offset, name, meaning, target, .. } = field;
                    let mark = if field.bytes == old.bytes { ' ' } else { '*' };
                    writeln!(
                        f,
                        "{}",
                        format!("{mark} {offset:>5}  {name:<18}  {:<51}  {meaning}", hex(field)).trim_end()
                    )?;
                    if let Some(Target { heap, offset, text }) = target {
                        writeln!(f, "{:>57}─► heap {heap} + {offset}: {text}", '└')?;
                    }
                }
            }
            writeln!(f)?;
        }
        writeln!(
            f,
            "A string is its length | its bytes, or its length | 4 bytes | a pointer. * marks what has changed.\n"
        )?;
        writeln!(f, "{}", self.key_heading())?;
        self.key_lines().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

fn hex(field: &Field) -> String {
    let (mut text, mut before) = (String::new(), None);
    for &(byte, role) in field.bytes.iter().take(MAX_BYTES) {
        if before != Some(role) && (before == Some(Role::Length) || role == Role::Pointer) {
            text += "| ";
        }
        text += &format!("{byte:02x} ");
        before = Some(role);
    }
    if field.bytes.len() > MAX_BYTES { text + "…" } else { text.trim_end().into() }
}
