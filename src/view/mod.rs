//! What the command line and the dashboard show, and the edits that they offer. Pure.

pub mod csv;
pub mod edit;
pub mod limit;
pub mod map;
pub mod mend;
pub mod night;
pub mod run;
pub mod schedule;
pub mod timing;

/// `1,250,000`.
pub fn number(value: impl ToString) -> String {
    let mut text = value.to_string();
    let first_digit = usize::from(text.starts_with('-'));
    // A comma goes before every third digit from the right, but never before the first digit.
    for place in (first_digit + 1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(place, ',');
    }
    text
}

/// Shows control characters, which a terminal would obey, as `\x1b`. Tabs and newlines stay.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\t' | '\n' => shown.push(character),
            _ if character.is_control() => shown += &format!("\\x{:02x}", character as u32),
            _ => shown.push(character),
        }
    }
    shown
}

/// A task's output for a page: with no colour codes, and otherwise [`inert`].
pub fn printed(text: &str) -> String {
    inert(&console::strip_ansi_codes(text))
}
