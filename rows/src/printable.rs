//! Text that is safe to show.

/// `text` with its control characters escaped, so that a terminal or a picture shows them and does not obey them.
pub fn printable(text: &str) -> String {
    let is_unsafe =
        |character| matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}');
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || is_unsafe(character) {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    shown
}
