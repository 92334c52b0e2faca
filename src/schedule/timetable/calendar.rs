//! Which dates are business days.

use std::collections::BTreeSet;
use std::io::Read;

use jiff::civil::{Date, Weekday};
use k8s_openapi::api::core::v1::ConfigMap;

use super::date_list;
use crate::api::{CalendarSpec, Days};
use crate::clock;

/// The default has every day, for ever.
#[derive(Clone, Debug, Default)]
pub struct Calendar {
    weekend: Vec<Weekday>,
    holidays: BTreeSet<Date>,
    workdays: BTreeSet<Date>,
    days: Days,
    pub valid_until: Option<Date>,
}

impl Calendar {
    /// Stands for one that cannot be read. It decides nothing, so firings wait.
    pub fn unknown() -> Self {
        Self { valid_until: Some(Date::MIN), ..Self::default() }
    }

    /// `shared` is the ConfigMap that `spec` names. The spec's dates add to it, and its weekend wins.
    pub fn new(spec: &CalendarSpec, shared: Option<&ConfigMap>) -> Result<Self, String> {
        let mut calendar =
            Self { weekend: vec![Weekday::Saturday, Weekday::Sunday], days: spec.days, ..Self::default() };
        let name = spec.config_map_ref.as_ref().map_or("", |reference| &reference.name);
        for (key, text) in shared.map_or_default(texts) {
            // A failed download leaves an empty file, and the schedule would then fire on every holiday.
            if key == "holidays" && text.trim().is_empty() {
                return Err(format!("ConfigMap {name}, key {key}: it is empty; list the dates, or remove the key"));
            }
            calendar.read_key(key, &text).map_err(|why| format!("ConfigMap {name}, key {key}: {why}"))?;
        }
        let as_text = |list: &Option<Vec<String>>| list.as_ref().map(|list| list.join("\n"));
        let own = [
            ("weekend", as_text(&spec.weekend)),
            ("holidays", as_text(&spec.holidays)),
            ("workdays", as_text(&spec.workdays)),
            ("validUntil", spec.valid_until.clone()),
        ];
        for (key, text) in own {
            if let Some(text) = text {
                calendar.read_key(key, &text).map_err(|why| format!("spec.calendar.{key}: {why}"))?;
            }
        }
        Ok(calendar)
    }

    fn read_key(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            "weekend" => {
                self.weekend =
                    text.lines().flat_map(date_list::words).map(clock::parse_weekday).collect::<Result<_, _>>()?
            }
            "holidays" => self.holidays.extend(date_list::parse(text)?),
            "workdays" => self.workdays.extend(date_list::parse(text)?),
            // If both the ConfigMap and the spec give one, the earlier holds.
            "validUntil" => self.valid_until = date_list::parse(text)?.into_iter().chain(self.valid_until).min(),
            _ => {
                return Err(
                    "a calendar has the keys weekend, holidays, workdays and validUntil; rename or remove it".into()
                );
            }
        }
        Ok(())
    }

    fn is_business_day(&self, date: Date) -> bool {
        !self.holidays.contains(&date) && (!self.weekend.contains(&date.weekday()) || self.workdays.contains(&date))
    }

    /// `None` if that depends on dates which the calendar does not know.
    pub fn fires_on(&self, date: Date) -> Option<bool> {
        let is_business_day =
            |date: Date| self.valid_until.is_none_or(|last| date <= last).then(|| self.is_business_day(date));
        // The date is its month's first or last business day only if none of these days is a business day.
        let other_days = match self.days {
            Days::All => 0..0,
            Days::FirstOfMonth => 1..date.day(),
            Days::LastOfMonth => date.day() + 1..date.days_in_month() + 1,
        };
        if !is_business_day(date)? {
            return Some(false);
        }
        for day in other_days {
            if is_business_day(date.with().day(day).build().ok()?)? {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// By key. kubectl puts a file that is not UTF-8 into `binaryData`. Only its dates matter, and those are ASCII in any
/// encoding but UTF-16, which has a byte order mark.
fn texts(map: &ConfigMap) -> Vec<(&str, String)> {
    let plain = map.data.iter().flatten().map(|(key, text)| (&**key, text.clone()));
    let binary = map.binary_data.iter().flatten().map(|(key, bytes)| {
        let mut decoded = Vec::new();
        encoding_rs_io::DecodeReaderBytes::new(&bytes.0[..]).read_to_end(&mut decoded).expect("a slice can be read");
        (&**key, String::from_utf8_lossy_owned(decoded))
    });
    plain.chain(binary).collect()
}
