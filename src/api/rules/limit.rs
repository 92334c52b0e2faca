//! The rules of a BatchLimit.

use super::{Rules, matches};

const TIME_OF_DAY: &str = "([01]?[0-9]|2[0-3]):[0-5][0-9]";

pub fn all(rules: &mut Rules) {
    rules.add("", "size(self.metadata.name) <= 63", "shorten metadata.name to 63 characters");
    rules.add("spec.maxRunning", "self >= 0 && self <= 1000000", "set maxRunning between 0 and 1,000,000");
    rules.rate("spec.rate");
    rules.limit(&[
        ("spec.closed", 32),
        ("spec.closed[].from", 8),
        ("spec.closed[].until", 8),
        ("spec.closed[].days", 7),
        ("spec.closed[].days[]", 16),
        ("spec.timeZone", 64),
    ]);
    rules.add(
        "spec",
        "!has(self.closed) || size(self.closed) == 0 || has(self.timeZone)",
        "closed hours need a timeZone, such as UTC or Europe/London",
    );
    let in_quotes = "write a time of day in quotes, like \"08:00\"";
    rules.form("spec.closed[].from", &matches(TIME_OF_DAY), in_quotes);
    rules.form("spec.closed[].until", &matches(&format!("{TIME_OF_DAY}|24:00")), in_quotes);
    rules.add(
        "spec.closed[]",
        "self.from != self.until",
        "from and until are the same: for a whole day write \"00:00\" and \"24:00\"",
    );
    rules.add("spec.closed[].days", "size(self) > 0", "name a day, or remove days to mean every day");
    let weekday =
        matches("(?i)(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)|(mon|tues|wednes|thurs|fri|satur|sun)day");
    rules.form("spec.closed[].days[]", &weekday, "write a weekday, like Mon");
}
