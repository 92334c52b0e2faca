//! A fault in a spec, and helpers that attach the field's name to one.

/// It names the field and the mend.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct SpecError {
    /// A path below `spec`, such as `retry.backoff`.
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }

    /// The same fault, for a spec that lies at `path` inside another.
    pub fn within(self, path: &str) -> Self {
        Self { field: format!("{path}.{}", self.field), ..self }
    }
}

type Parser<T> = fn(&str) -> Result<T, String>;

pub fn required<T>(field: &str, text: &str, parse: Parser<T>) -> Result<T, SpecError> {
    parse(text).map_err(|problem| SpecError::new(field, problem))
}

pub fn optional<T>(field: &str, text: &Option<String>, parse: Parser<T>) -> Result<Option<T>, SpecError> {
    text.as_ref().map(|text| required(field, text, parse)).transpose()
}

/// These texts travel in ZooKeeper's packets and in a process's environment, which count bytes.
pub fn check_texts(
    field: &str,
    texts: impl IntoIterator<Item = impl AsRef<str>>,
    most_kib: usize,
) -> Result<(), SpecError> {
    let mut bytes = 0;
    for text in texts {
        let text = text.as_ref();
        if text.contains(|c| c < ' ' && !"\t\r\n".contains(c)) {
            let shown = crate::text::one_line(text, 40);
            return Err(SpecError::new(field, format!("{shown:?} holds a control character; remove or encode it")));
        }
        bytes += text.len();
    }
    if bytes > most_kib << 10 {
        return Err(SpecError::new(field, format!("{bytes} bytes is too much; cut it to {most_kib} KiB")));
    }
    Ok(())
}
