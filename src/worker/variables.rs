//! A process's variables, and `$(NAME)` in its command and in the template's `env`. Pure but for inherited variables.

use std::fmt;

use crate::run::launch::EnvTemplate;

/// What a process gets on top of the container's variables.
#[derive(Debug, Default)]
pub struct Variables(Vec<Variable>);

#[derive(Debug)]
struct Variable {
    name: String,
    /// `None` if it does not apply to this process.
    value: Option<String>,
    content: Content,
}

/// Where a value may go in a command. Free text, such as an item, must never become part of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    /// Anywhere.
    Trusted,
    /// Only as a whole argument.
    FreeText,
    /// Nowhere: it has free text inside what may be a script.
    FreeTextInScript,
}

/// A command names a variable where its free text may not go. Left as it is, the reference would give every shard the
/// same text.
#[derive(Debug, PartialEq)]
pub struct MisplacedText {
    pub variable: String,
}

impl fmt::Display for MisplacedText {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.variable;
        write!(
            formatter,
            "$({name}) holds an item, a param or a checkpoint, which must not become part of a script; \
             make it an argument of its own, or in a script write \"${name}\""
        )
    }
}

impl std::error::Error for MisplacedText {}

impl Variables {
    /// From the variables that batchrun sets.
    pub fn new(values: impl IntoIterator<Item = (String, Option<String>)>) -> Self {
        let variables = values.into_iter().map(|(name, value)| {
            let is_free_text = matches!(&*name, "BATCHRUN_ITEM" | "BATCHRUN_CHECKPOINT" | "BATCHRUN_CONTEXT")
                || name.starts_with("BATCHRUN_PARAM_")
                || name.starts_with("BATCHRUN_FIELD_");
            Variable { name, value, content: if is_free_text { Content::FreeText } else { Content::Trusted } }
        });
        Self(variables.collect())
    }

    /// Adds a variable of the template, whose value may name those before it. A later one replaces an earlier one.
    pub fn define(&mut self, template: &EnvTemplate) {
        let mut content = Content::Trusted;
        let value = substitute(&template.value, |name| match self.find(name) {
            Some(variable) => {
                content = content.max(variable.content);
                variable.text()
            }
            None => std::env::var(name).ok(),
        });
        if content == Content::FreeText && may_be_a_script(&template.value) {
            content = Content::FreeTextInScript;
        }
        self.set(&template.name, value, content);
    }

    pub fn set_trusted(&mut self, name: &str, value: String) {
        self.set(name, value, Content::Trusted);
    }

    fn set(&mut self, name: &str, value: String, content: Content) {
        self.0.retain(|earlier| earlier.name != name);
        self.0.push(Variable { name: name.into(), value: Some(value), content });
    }

    fn find(&self, name: &str) -> Option<&Variable> {
        self.0.iter().find(|variable| variable.name == name)
    }

    /// Each name, with its value if it applies.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|variable| (&*variable.name, variable.value.as_deref()))
    }

    pub fn expand(&self, command: &[String]) -> Result<Vec<String>, MisplacedText> {
        command.iter().map(|word| self.expand_word(word)).collect()
    }

    fn expand_word(&self, word: &str) -> Result<String, MisplacedText> {
        let mut misplaced = None;
        let expanded = substitute(word, |name| {
            let Some(variable) = self.find(name) else { return std::env::var(name).ok() };
            let text = variable.text()?;
            if !variable.may_be_in(word) {
                misplaced = Some(MisplacedText { variable: name.into() });
            }
            Some(text)
        });
        misplaced.map_or(Ok(expanded), Err)
    }
}

impl Variable {
    fn may_be_in(&self, word: &str) -> bool {
        match self.content {
            Content::Trusted => true,
            Content::FreeText => word == format!("$({})", self.name),
            Content::FreeTextInScript => false,
        }
    }

    fn text(&self) -> Option<String> {
        match &self.value {
            // A first attempt has no checkpoint, and must not take the variable's name for one.
            None if self.name == "BATCHRUN_CHECKPOINT" => Some(String::new()),
            value => value.clone(),
        }
    }
}

/// Expands as the kubelet does: `$$` is `$`, a `$(NAME)` with no value stays, and values are not expanded again.
fn substitute(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        if let Some((name, after)) = after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            expanded.push_str(&value_of(name).unwrap_or_else(|| format!("$({name})")));
            rest = after;
        } else {
            expanded.push('$');
            rest = after.trim_prefix('$');
        }
    }
    expanded + rest
}

/// A path or a URL is no script. Text with blanks, quotes or a shell's operators around its variables may be one.
fn may_be_a_script(template: &str) -> bool {
    let own_text = substitute(template, |_| Some(String::new()));
    own_text.contains(|c: char| c.is_whitespace() || "'\"`;|<>()$".contains(c))
}
