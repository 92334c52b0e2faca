//! What an attempt is told, as variables and as JSON. Pure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::label::Label;
use super::variables::Variables;
use crate::api::Stage;
use crate::queue::data::{Attempt, Plan, Settings};
use crate::shards::listing::{self, ListFormat};
use crate::shards::{Piece, ShardId};

#[skip_serializing_none]
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    name: String,
    namespace: String,
    shard: Option<ShardId>,
    shard_count: u64,
    attempt: u32,
    token: u64,
    slot: u32,
    #[serde(flatten)]
    piece: Piece,
    business_date: Option<String>,
    previous_business_date: Option<String>,
    scheduled_time: Option<String>,
    previous_scheduled_time: Option<String>,
    params: BTreeMap<String, String>,
    fields: Option<BTreeMap<String, String>>,
    checkpoint: Option<String>,
    item_file: Option<PathBuf>,
    scratch: PathBuf,
    report: PathBuf,
    hook: Option<&'static str>,
    totals: Option<BTreeMap<String, i64>>,
    failed_shards: Option<String>,
    upstream_totals: Option<serde_json::Value>,
    results: Option<PathBuf>,
    #[serde(skip)]
    elastic_job: Option<String>,
}

impl Context {
    pub fn new(plan: &Plan, settings: &Settings, attempt: &Attempt, scratch: PathBuf, report: PathBuf) -> Self {
        let shard = (plan.stage == Stage::Shards).then_some(attempt.shard);
        let mut piece = shard.map_or_default(|shard| plan.split.piece(shard));
        if let Some(item) = &attempt.item {
            piece.item = item_as_text(item).filter(|_| plan.list.batch_size.is_none());
        }
        let fields = piece.item.as_deref().filter(|_| plan.list.format != ListFormat::Lines).map(listing::fields);
        // An open queue has no count of shards, so a task is told one that at least includes its own shard.
        let shard_count = plan.split.count().max(shard.map_or(0, |shard| shard + 1));
        let mut context = Self {
            name: plan.name.clone(),
            namespace: plan.namespace.clone(),
            shard,
            shard_count,
            item_file: None,
            attempt: attempt.number,
            token: attempt.token,
            slot: 0,
            piece,
            fields,
            business_date: plan.business_date.clone(),
            previous_business_date: plan.previous_business_date.clone(),
            scheduled_time: plan.scheduled_time.clone(),
            previous_scheduled_time: plan.previous_scheduled_time.clone(),
            params: settings.params.clone(),
            checkpoint: attempt.checkpoint.clone(),
            scratch,
            report,
            hook: plan.stage.hook(),
            totals: matches!(plan.stage, Stage::After | Stage::OnFailure).then(|| plan.totals.clone()),
            failed_shards: (plan.stage == Stage::OnFailure || !plan.failed_shards.is_empty())
                .then(|| plan.failed_shards.to_string()),
            upstream_totals: plan.upstream_totals.as_ref().and_then(|totals| serde_json::from_str(totals).ok()),
            results: None,
            elastic_job: None,
        };
        context.elastic_job = context.sharding_context(settings);
        context
    }

    /// The JSON that ElasticJob gives a job, if the run asks for it and this is a shard.
    fn sharding_context(&self, settings: &Settings) -> Option<String> {
        let shard = self.shard?;
        let job = settings.elastic_job.as_ref()?;
        let mut context = json!({
            "jobName": settings.job_name,
            "taskId": format!("{}@-@{shard}@-@READY@-@{}@-@{}", settings.job_name, self.name, self.token),
            "shardingTotalCount": self.shard_count,
            "jobParameter": job.job_parameter,
            "shardingItem": shard,
        });
        // ElasticJob leaves the key out too when a shard has no parameter.
        if let Some(parameter) = job.item_parameters.get(&shard).or(self.piece.item.as_ref()) {
            context["shardingParameter"] = parameter.as_str().into();
        }
        Some(ascii_json(&context))
    }

    pub fn with_item_file(self, item_file: Option<PathBuf>) -> Self {
        Self { item_file, ..self }
    }

    pub fn with_results(self, results: Option<PathBuf>) -> Self {
        Self { results, ..self }
    }

    pub fn item(&self) -> Option<String> {
        self.piece.item.clone()
    }

    pub fn results(&self) -> Option<&Path> {
        self.results.as_deref()
    }

    pub fn in_slot(self, slot: u32) -> Self {
        Self { slot, ..self }
    }

    pub fn label(&self) -> Label {
        self.hook.map_or(Label::Shard(self.shard.unwrap_or_default()), Label::Hook)
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("the worker's folder is named in UTF-8")
    }

    pub fn elastic_job(&self) -> Option<String> {
        self.elastic_job.clone()
    }

    pub fn variables(&self) -> Variables {
        let shard = self.shard.map(|shard| shard.to_string());
        let fixed = [
            ("JOB_COMPLETION_INDEX", shard.clone()),
            ("BATCHRUN_SHARD", shard),
            ("BATCHRUN_NAME", Some(self.name.clone())),
            ("BATCHRUN_NAMESPACE", Some(self.namespace.clone())),
            ("BATCHRUN_SHARD_COUNT", Some(self.shard_count.to_string())),
            ("BATCHRUN_ATTEMPT", Some(self.attempt.to_string())),
            ("BATCHRUN_SLOT", Some(self.slot.to_string())),
            ("BATCHRUN_TOKEN", Some(self.token.to_string())),
            ("BATCHRUN_ITEM", self.piece.item.clone()),
            ("BATCHRUN_ITEM_FILE", self.item_file.as_ref().map(|path| path.display().to_string())),
            ("BATCHRUN_FROM", self.piece.from.clone()),
            ("BATCHRUN_UNTIL", self.piece.until.clone()),
            ("BATCHRUN_BUSINESS_DATE", self.business_date.clone()),
            ("BATCHRUN_PREVIOUS_BUSINESS_DATE", self.previous_business_date.clone()),
            ("BATCHRUN_SCHEDULED_TIME", self.scheduled_time.clone()),
            ("BATCHRUN_PREVIOUS_SCHEDULED_TIME", self.previous_scheduled_time.clone()),
            ("BATCHRUN_CHECKPOINT", self.checkpoint.clone()),
            ("BATCHRUN_SCRATCH", Some(self.scratch.display().to_string())),
            ("BATCHRUN_REPORT", Some(self.report.display().to_string())),
            ("BATCHRUN_HOOK", self.hook.map(str::to_owned)),
            ("BATCHRUN_TOTALS", self.totals.as_ref().map(|totals| json!(totals).to_string())),
            ("BATCHRUN_UPSTREAM_TOTALS", self.upstream_totals.as_ref().map(|totals| totals.to_string())),
            ("BATCHRUN_FAILED_SHARDS", self.failed_shards.clone()),
            ("BATCHRUN_RESULTS", self.results.as_ref().map(|path| path.display().to_string())),
            ("BATCHRUN_CONTEXT", Some(self.json())),
        ];
        let params = variable_for_each("BATCHRUN_PARAM_", &self.params);
        let totals = self.totals.iter().flat_map(|totals| variable_for_each("BATCHRUN_TOTAL_", totals));
        // An environment cannot hold these, and the context has them.
        let mut fields = self.fields.clone().unwrap_or_default();
        fields.retain(|name, value| !name.contains(['=', '\0']) && !value.contains('\0'));
        let fixed = fixed.into_iter().map(|(name, value)| (name.to_owned(), value));
        Variables::new(fixed.chain(params).chain(totals).chain(variable_for_each("BATCHRUN_FIELD_", &fields)))
    }
}

/// `None` unless the item is plain text. An environment cannot hold a NUL, and JSON spends six bytes on each other
/// control character. The task finds any item in its item file.
fn item_as_text(item: &[u8]) -> Option<String> {
    let text = str::from_utf8(item).ok()?;
    let has_control_characters = text.contains(|c| c < ' ' && !"\t\r\n".contains(c));
    (!has_control_characters).then(|| text.into())
}

/// A variable for each of `values`. A shell drops a variable with `-`, `.` or a space in its name, so such a one is also set
/// with `_` in their place, unless two keys would then have the same name.
fn variable_for_each(prefix: &str, values: &BTreeMap<String, impl ToString>) -> Vec<(String, Option<String>)> {
    let shell_name = |key: &String| key.replace(['-', '.', ' '], "_");
    let mut keys_with_shell_name = BTreeMap::<String, usize>::new();
    for key in values.keys() {
        *keys_with_shell_name.entry(shell_name(key)).or_default() += 1;
    }
    let mut variables = Vec::new();
    for (key, value) in values {
        variables.push((format!("{prefix}{key}"), Some(value.to_string())));
        let alias = shell_name(key);
        if alias != *key && keys_with_shell_name[&alias] == 1 {
            variables.push((format!("{prefix}{alias}"), Some(value.to_string())));
        }
    }
    variables
}

/// JSON in ASCII only, which is safe in a header and means the same to a reader whatever charset it assumes.
fn ascii_json(value: &Value) -> String {
    let escape = |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    value.to_string().encode_utf16().map(escape).collect()
}
