//! What a run has to do: its shards and its dates. None of it can be edited.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::api::{BatchRunSpec, Shards, Status};
use crate::clock;
use crate::run::spec_error::{SpecError, check_texts, optional};
use crate::shards::Items;
use crate::shards::listing::ListSettings;
use crate::shards::windows::{self, Anchors, TimeWindows};
use crate::shards::{IdSet, MAX_SHARDS, Split};
use crate::text::count;

#[derive(Clone, Debug)]
pub struct Work {
    /// Without the items, where those are found at run time.
    split: Split,
    /// The shards that `only` names.
    only: Option<IdSet>,
    pub discover: Option<Vec<String>>,
    /// Set if `discover` prints the bounds of a range with this step, and no items.
    range_step: Option<u64>,
    pub list: ListSettings,
    pub open_queue: Option<OpenQueue>,
    pub business_date: Option<Date>,
    pub previous_business_date: Option<Date>,
    pub scheduled_time: Option<String>,
    pub previous_scheduled_time: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenQueue {
    pub max_backlog: u64,
    pub secret_name: String,
    /// The operator makes the producers' Secret, since the spec names none.
    pub makes_secret: bool,
}

impl Work {
    pub(super) fn new(spec: &BatchRunSpec, run_name: &str) -> Result<Self, SpecError> {
        let instant = |field, text| -> Result<Option<Timestamp>, SpecError> {
            Ok(optional(field, text, clock::parse_time)?.map(clock::timestamp))
        };
        let anchors = Anchors {
            business_date: optional("businessDate", &spec.business_date, windows::date)?,
            scheduled_time: instant("scheduledTime", &spec.scheduled_time)?,
            previous_scheduled_time: instant("previousScheduledTime", &spec.previous_scheduled_time)?,
        };
        let shards = &spec.shards;
        let open_queue = shards.queue.as_ref().map(|queue| OpenQueue {
            max_backlog: queue.max_backlog as u64,
            secret_name: queue.secret_name(run_name),
            makes_secret: queue.producer_secret_name.is_none(),
        });
        let discovered_range = shards.range.as_ref().filter(|range| range.discover.is_some());
        let work = Self {
            split: split(shards, &anchors)?,
            only: optional("shards.only", &shards.only, str::parse)?,
            discover: shards.discover.clone().or(discovered_range.and_then(|range| range.discover.clone())),
            range_step: discovered_range.map(|range| range.step as u64),
            list: ListSettings {
                format: shards.format.unwrap_or_default(),
                batch_size: shards.batch_size.map(|size| size as u32),
            },
            open_queue,
            business_date: anchors.business_date,
            previous_business_date: optional("previousBusinessDate", &spec.previous_business_date, windows::date)?,
            scheduled_time: spec.scheduled_time.clone(),
            previous_scheduled_time: spec.previous_scheduled_time.clone(),
        };
        if work.discover.is_none() {
            work.check_only(work.split.count())?;
        }
        Ok(work)
    }

    /// Refuses an `only` that names shards beyond a split of `size`, which would silently not run.
    pub fn check_only(&self, size: u64) -> Result<(), SpecError> {
        let beyond = self.only.clone().unwrap_or_default().without(&(0..size).into());
        if beyond.is_empty() {
            return Ok(());
        }
        let problem = format!("the split has {} counted from 0, so remove {}", count(size, "shard"), beyond.abridged());
        Err(SpecError::new("shards.only", problem))
    }

    /// Whether what `discover` printed can be this run's split.
    pub fn check_listed(&self, lines: &[String]) -> Result<(), SpecError> {
        let size = match self.range_step {
            Some(step) => listed_range(&Items::from_iter(lines), step)?.count(),
            None => lines.len() as u64,
        };
        self.check_only(size)
    }

    pub fn uploaded(&self) -> Option<&crate::shards::listing::StoredList> {
        if let Split::Stored(list) = &self.split { Some(list) } else { None }
    }

    pub fn has_listed_range(&self) -> bool {
        self.range_step.is_some()
    }

    pub fn split(&self, status: &Status) -> Split {
        if let (Some(step), Some(lines)) = (self.range_step, &status.discovered_items) {
            return listed_range(lines, step).unwrap_or(self.split.clone());
        }
        match (&self.discover, &status.discovered_items, &status.stored_list) {
            (Some(_), Some(items), _) => Split::Items(items.clone()),
            (Some(_), _, Some(list)) => Split::Stored(list.clone()),
            _ => self.split.clone(),
        }
    }

    /// The run's shards, as far as they are known.
    pub fn selected(&self, status: &Status) -> IdSet {
        let known = match (&self.discover, &self.open_queue) {
            _ if self.has_listed_range() => self.split(status).count(),
            (Some(_), _) => status.listed_count().unwrap_or_default(),
            (_, Some(_)) => status.queue.accepted.unwrap_or_default(),
            _ => self.split.count(),
        };
        let all = IdSet::from(0..known);
        self.only.as_ref().map_or(all.clone(), |only| only.intersection(&all))
    }

    /// The run's shards, minus those whose end status records.
    pub fn unfinished(&self, status: &Status) -> IdSet {
        let mut rest = self.selected(status).without(&status.completed_shards);
        rest.remove(&status.failed_shards);
        rest.remove(&status.skipped_shards);
        rest
    }

    pub fn may_get_more_items(&self, status: &Status) -> bool {
        self.open_queue.is_some() && !status.queue.closed
    }
}

fn split(shards: &Shards, anchors: &Anchors) -> Result<Split, SpecError> {
    if let Some(range) = &shards.range {
        let step = u64::try_from(range.step).ok().filter(|step| *step > 0);
        let step = step.ok_or(SpecError::new("shards.range.step", "set it to 1 or more"))?;
        check_texts("shards.range.discover", range.discover.iter().flatten(), 64)?;
        range_split(range.from.unwrap_or_default(), range.until.unwrap_or_default(), step)
    } else if let Some(spec) = &shards.windows {
        let zone = spec.time_zone.as_deref().unwrap_or_default();
        let windows = TimeWindows::new(&spec.from, &spec.until, &spec.every, zone, anchors);
        windows.map(Split::Windows).map_err(|error| SpecError::new(error.field, error.problem).within("shards.windows"))
    } else if let Some(items) = &shards.items {
        check_texts("shards.items", items.iter(), 256)?;
        Ok(Split::Items(items.clone()))
    } else if let Some(command) = &shards.discover {
        check_texts("shards.discover", command, 64)?;
        Ok(Split::Items(Items::default()))
    } else if let Some(list) = &shards.uploaded {
        if list.shards > MAX_SHARDS {
            return Err(SpecError::new("shards.uploaded", "a run takes 10,000,000 items; split the list"));
        }
        Ok(Split::Stored(list.clone()))
    } else if shards.queue.is_some() {
        Ok(Split::Open)
    } else {
        let buckets = shards.buckets.and_then(|buckets| u64::try_from(buckets).ok());
        let buckets = buckets.filter(|buckets| (1..=MAX_SHARDS).contains(buckets));
        buckets.map(Split::Buckets).ok_or(SpecError::new("shards.buckets", "set it between 1 and 10,000,000"))
    }
}

fn range_split(from: i64, until: i64, step: u64) -> Result<Split, SpecError> {
    let split = Split::Range { from, until: until.max(from), step };
    if split.count() > MAX_SHARDS {
        return Err(SpecError::new("shards.range", "this makes more than 10,000,000 shards; raise step"));
    }
    Ok(split)
}

/// The bounds may be apart as `psql`, `mysql` or a CSV puts them.
fn listed_range(lines: &Items, step: u64) -> Result<Split, SpecError> {
    let words = lines.iter().flat_map(|line| line.split([' ', '\t', '|', ','])).filter(|word| !word.is_empty());
    let numbers: Result<Vec<i64>, _> = words.take(3).map(str::parse).collect();
    match numbers.as_deref() {
        Ok([from, until]) if from <= until => range_split(*from, *until, step),
        _ => {
            let printed = crate::text::one_line(&lines.iter().take(3).collect::<Vec<_>>().join(" "), 60);
            Err(SpecError::new(
                "shards.range.discover",
                format!("it printed {printed:?}; print two whole numbers, FROM UNTIL, the lower first"),
            ))
        }
    }
}
