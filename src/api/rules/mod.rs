//! What is refused at apply. The API server and the command line both evaluate these CEL rules.
//!
//! A path is dotted, with `[]` for a list's items and `{}` for a map's values.

mod limit;
mod run;
mod schedule;

use super::Kind;

const DAY: &str = "([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)\
    |([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)";
const CLOCK: &str = "T([01][0-9]|2[0-3]):[0-5][0-9]";
const OFFSET: &str = "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";
const SECONDS: &str = ":[0-5][0-9]([.][0-9]{1,9})?";
const DURATION: &str = "([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,8}s)?([0-9]{1,9}ms)?";

pub struct Rule {
    pub path: String,
    pub cel: String,
    pub message: String,
}

#[derive(Default)]
pub struct Rules {
    pub checks: Vec<Rule>,
    /// Most characters, items or entries. The API server needs these to bound what the checks cost.
    pub sizes: Vec<(String, u64)>,
    /// Lists that are maps, with their key, so that several field managers can each own entries.
    pub keyed_lists: Vec<(&'static str, &'static str)>,
    /// How a string is written, by its path. It helps someone who has put a number there.
    pub forms: Vec<(String, String)>,
    /// What comes before each path that is added.
    prefix: &'static str,
}

fn matches(pattern: &str) -> String {
    format!("self.matches('^({pattern})$')")
}

impl Rules {
    pub fn of(kind: Kind) -> Self {
        let mut rules = Self { keyed_lists: vec![("status.conditions", "type")], ..Self::default() };
        match kind {
            Kind::Run => {
                run::standing_alone(&mut rules);
                run::also_in_a_template(&mut rules);
            }
            Kind::Schedule => {
                schedule::all(&mut rules);
                rules.prefix = "spec.runTemplate.";
                run::also_in_a_template(&mut rules);
            }
            Kind::Limit => limit::all(&mut rules),
        }
        rules
    }

    fn add(&mut self, path: &str, cel: &str, message: &str) {
        self.checks.push(Rule { path: format!("{}{path}", self.prefix), cel: cel.into(), message: message.into() });
    }

    /// A rule whose message says how the string at `path` is written.
    fn form(&mut self, path: &str, cel: &str, message: &str) {
        self.forms.push((format!("{}{path}", self.prefix), message.into()));
        self.add(path, cel, message);
    }

    fn limit(&mut self, sizes: &[(&str, u64)]) {
        self.sizes.extend(sizes.iter().map(|(path, size)| (format!("{}{path}", self.prefix), *size)));
    }

    fn date(&mut self, path: &str) {
        self.form(
            path,
            &matches(&format!("{DAY}(T00:00:00Z)?")),
            "write a real date as YYYY-MM-DD, like \"2027-01-04\"",
        );
    }

    fn time(&mut self, path: &str) {
        let time = matches(&format!("{DAY}{CLOCK}{SECONDS}{OFFSET}"));
        self.form(path, &time, "write a time with its offset, like \"2027-01-04T06:00:00+08:00\"");
    }

    fn date_or_time(&mut self, path: &str) {
        let either = matches(&format!("{DAY}({CLOCK}{SECONDS}{OFFSET})?"));
        self.form(path, &either, "write a real date as YYYY-MM-DD, or a time like \"2027-01-04T06:00:00+08:00\"");
    }

    fn duration(&mut self, path: &str) {
        self.form(
            path,
            &format!("self != '' && {}", matches(DURATION)),
            "write a duration in h, m and s, like 90s, 15m or 1h30m",
        );
    }

    fn rate(&mut self, path: &str) {
        self.limit(&[(path, 16)]);
        let rate = matches("([1-9][0-9]{0,3}|10000)/s|[1-9][0-9]{0,4}/min|[1-9][0-9]{0,6}/h");
        self.form(path, &rate, "write a whole number and /s, /min or /h, like 5/s, up to 10000/s");
    }

    fn positive_duration(&mut self, path: &str) {
        let positive = format!("self.matches('[1-9]') && {}", matches(DURATION));
        self.form(path, &positive, "write a duration above zero in h, m and s, like 90s, 15m or 1h30m");
    }

    /// A list whose entries are each acted on once.
    fn requests(&mut self, list: &'static str, most: u64) {
        self.keyed_lists.push((list, "id"));
        self.limit(&[(list, most), (&format!("{list}[].id"), 63)]);
        self.add(&format!("{list}[].id"), "size(self) > 0", "give the entry a name, such as a ticket's");
    }

    fn ids_or_failed(&mut self, path: &str) {
        self.limit(&[(path, 16_384)]);
        let ids = matches("failed|( *[0-9]+ *(- *[0-9]+ *)?(,|$))+");
        self.form(path, &ids, "write IDs in quotes, like \"3,17-20\", or failed");
    }
}
