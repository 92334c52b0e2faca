//! Lists of dates as people type them, and as governments publish their holidays.

use jiff::civil::Date;

use crate::text::one_line;

/// Takes dates one to a line or as a list, and also rows that have a date and then a name, under a header.
/// An error names the line.
pub fn parse(text: &str) -> Result<Vec<Date>, String> {
    let mut dates = Vec::new();
    let mut header = None;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let words: Vec<_> = words(line).collect();
        let has_digits = words.iter().any(|word| word.contains(|c: char| c.is_ascii_digit()));
        if dates.is_empty() && !words.is_empty() && !has_digits {
            header = header.or(Some((number, words[0].to_owned())));
        } else {
            dates.extend(row(&words).map_err(|why| format!("line {number}: {why}"))?);
        }
    }
    match header {
        Some((number, word)) if dates.is_empty() => Err(format!("line {number}: {}", not_a_date(&word))),
        _ => Ok(dates),
    }
}

/// The words of one line, with or without YAML's dashes, brackets and quotes. `#` starts a comment.
pub fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_between = |c: char| c.is_whitespace() || ",;[]\"'\u{feff}".contains(c);
    let uncommented = line.split('#').next().unwrap_or_default();
    uncommented.split(is_between).filter(|word| !word.is_empty()).skip_while(|word| *word == "-")
}

/// One or more dates, and then perhaps a name.
fn row(words: &[&str]) -> Result<Vec<Date>, String> {
    let date_count = words.iter().take_while(|word| looks_like_a_date(word)).count();
    let (dates, name) = words.split_at(date_count);
    match (dates, name) {
        ([], [first, ..]) => Err(not_a_date(first)),
        // It may be a range, or a holiday and the day on which it is observed.
        (_, [first, rest @ ..]) if rest.iter().any(|word| looks_like_a_date(word)) => Err(format!(
            "{:?} is not a date, yet another follows it; give each date a line of its own",
            one_line(first, 40)
        )),
        _ => dates.iter().map(|word| date(word)).collect(),
    }
}

/// Also what is a mistyped or ambiguous date, so that none is passed over as part of a name.
fn looks_like_a_date(word: &str) -> bool {
    let separators = word.matches(['-', '/', '.']).count();
    let digits = word.matches(|c: char| c.is_ascii_digit()).count();
    word.starts_with(|c: char| c.is_ascii_digit()) && ((separators >= 2 && digits >= 4) || digits >= 6)
}

/// Only with the year first is the order of month and day the same all over the world.
fn date(word: &str) -> Result<Date, String> {
    let plain = word.trim_suffix("T00:00:00Z").replace(['/', '.'], "-");
    match plain.split('-').collect::<Vec<_>>()[..] {
        [year, _, _] if year.len() == 4 => Date::strptime("%Y-%m-%d", &plain).map_err(|_| not_a_date(word)),
        [_, _, _] => Err(format!("{:?} is ambiguous; write the year first, like 2027-01-04", one_line(word, 40))),
        _ => Err(not_a_date(word)),
    }
}

fn not_a_date(word: &str) -> String {
    format!("{:?} is not a date; start the line with one like 2027-01-04 or 2027/1/4", one_line(word, 40))
}
