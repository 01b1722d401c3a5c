use std::fmt;

use serde::Serialize;

use crate::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FailureKind {
    /// No such source, tool, resource or prompt.
    NotFound,
    InvalidArguments,
    /// The tool ran and reported an error.
    Tool,
    Denied,
    Timeout,
    /// The guest crashed.
    Trap,
    /// A limit of memory or size was passed.
    Limit,
    /// Too many calls are waiting.
    Busy,
    Network,
    /// The source cannot be loaded, started or configured.
    Unavailable,
    Cancelled,
}

impl FailureKind {
    /// The stable name that JSON output, events and metrics use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotFound => "not_found",
            Self::InvalidArguments => "invalid_arguments",
            Self::Tool => "tool_error",
            Self::Denied => "denied",
            Self::Timeout => "timeout",
            Self::Trap => "trap",
            Self::Limit => "limit",
            Self::Busy => "busy",
            Self::Network => "network",
            Self::Unavailable => "unavailable",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Serialize for FailureKind {
    fn serialize<S: serde::Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        writer.serialize_str(self.as_str())
    }
}

/// Why a call failed. It displays as the message, then a line for each denial and hint.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The HTTP status behind it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Whether the same call may succeed later.
    pub transient: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// Whether the attempt may have changed something before it failed.
    #[serde(skip)]
    pub has_written: bool,
    /// The tool's own error result, whole.
    #[serde(skip)]
    pub outcome: Option<Box<Outcome>>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            message,
            hint: None,
            status: None,
            transient: false,
            denials: Vec::new(),
            has_written: false,
            outcome: None,
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn transient(self) -> Self {
        Self { transient: true, ..self }
    }

    /// A result that a tool marked as an error. `status` and `transient` in its meta are believed.
    pub fn from_error_result(outcome: Outcome) -> Self {
        let texts = outcome.content.iter().filter_map(|block| match &block.body {
            crate::Body::Text { text } => Some(text.as_str()),
            _ => None,
        });
        let message = match (texts.collect::<Vec<_>>().join("\n"), &outcome.structured) {
            // Indented, so that a tool cannot pass its words off as the host's advice.
            (text, _) if !text.is_empty() => text.replace("\nhint:", "\n  hint:").replace("\ndenied:", "\n  denied:"),
            (_, Some(structured)) => structured.to_string(),
            (_, None) => "the tool reported an error and gave no reason".to_owned(),
        };
        Self {
            status: outcome.meta.get("status").and_then(|status| status.as_u64()?.try_into().ok()),
            transient: outcome.meta.get("transient").is_some_and(|transient| *transient == true),
            outcome: Some(Box::new(outcome)),
            ..Self::new(FailureKind::Tool, message)
        }
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        Self::new(FailureKind::Denied, denial.message).hint(denial.fix)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))?;
        let unsaid = self.denials.iter().filter(|denial| !self.message.contains(&denial.message));
        unsaid.into_iter().try_for_each(|denial| write!(f, "\ndenied: {denial}"))
    }
}

impl std::error::Error for Failure {}

/// Something that a component wanted and policy refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Denial {
    pub component: String,
    /// A sentence that names the component and what it wanted.
    pub message: String,
    /// The flag or line that would allow it.
    pub fix: String,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhint: {}", self.message, self.fix)
    }
}
