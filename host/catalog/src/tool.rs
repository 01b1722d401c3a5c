use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::listing::{Cleaned, with_nulls_admitted};
use crate::{Replies, UnknownFields};

/// A tool, which serialises as an item of MCP's `tools/list`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(default)]
    pub description: String,
    pub input_schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Schema>,
    #[serde(default, skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
    #[serde(default, rename = "_meta", skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
    /// A remote tool's other fields, such as `icons`. A listing shows them beside the rest, and a cache keeps them
    /// here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: UnknownFields,
    /// The API operation, if the tool is generated. Rules read it, and it is not sent to clients.
    #[serde(skip)]
    pub operation: Option<Arc<Operation>>,
    /// The component's own name for the tool, if a tool map has renamed it.
    #[serde(skip)]
    pub alias_of: Option<String>,
    /// The reply schemas of a generated tool, which its source fills in. They are not sent to clients. See
    /// [`Self::reply`].
    #[serde(skip)]
    pub replies: OnceLock<Arc<Replies>>,
}

pub const COMMON_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// The API operation behind a generated tool.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Operation {
    pub id: Option<String>,
    pub method: String,
    pub path: String,
    pub tags: Vec<String>,
}

impl Operation {
    /// The key in a tool's meta under which the generator writes the operation.
    pub const META_KEY: &str = "greentic/operation";
}

impl Tool {
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: impl Into<Schema>) -> Self {
        Self {
            name: name.into(),
            title: None,
            description: description.into(),
            input_schema: input_schema.into(),
            output_schema: None,
            annotations: Annotations::default(),
            meta: Map::new(),
            unknown: None,
            operation: None,
            alias_of: None,
            replies: OnceLock::new(),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.annotations.read_only_hint == Some(true)
    }
}

/// A tool's claims about its own effects. Retries never rely on them, and a component that a rule allows as read-only
/// is prevented from writing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Annotations {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world_hint: Option<bool>,
    /// A remote tool's other annotations, such as `title`.
    #[serde(flatten)]
    pub unknown: Map<String, Value>,
}

impl Annotations {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A JSON Schema. It is kept as text and parsed and compiled on first use, since most listed tools are never called.
#[derive(Clone, Debug)]
pub struct Schema(Arc<Forms>);

#[derive(Debug)]
struct Forms {
    text: Box<RawValue>,
    value: OnceLock<Value>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
    cleaned: Cleaned,
}

impl Schema {
    pub fn parse(text: String) -> serde_json::Result<Self> {
        let raw = RawValue::from_string(text)?;
        // A line break inside would split a message of MCP's stdio transport.
        if memchr::memchr2(b'\n', b'\r', raw.get().as_bytes()).is_some() {
            return serde_json::from_str::<Value>(raw.get()).map(Self::from);
        }
        Ok(Self::from_raw(raw, OnceLock::new()))
    }

    /// The schema that takes any arguments.
    pub fn open() -> Self {
        serde_json::json!({"type": "object"}).into()
    }

    fn from_raw(text: Box<RawValue>, value: OnceLock<Value>) -> Self {
        Self(Arc::new(Forms { text, value, validator: OnceLock::new(), cleaned: Cleaned::default() }))
    }

    pub fn text(&self) -> &str {
        self.0.text.get()
    }

    /// Returns the parsed schema. If the text nests too deeply to parse, this is null, which is not a valid schema.
    pub fn value(&self) -> &Value {
        self.0.value.get_or_init(|| serde_json::from_str(self.text()).unwrap_or_default())
    }

    /// Returns the reason why arguments cannot be validated against this schema, if there is one.
    pub fn fault(&self) -> Option<&str> {
        self.validator().err()
    }

    pub(crate) fn cleaned(&self) -> &Cleaned {
        &self.0.cleaned
    }

    pub(crate) fn validator(&self) -> Result<&jsonschema::Validator, &str> {
        let compile = || {
            let mut schema = crate::references::affordable(self.value());
            if self.text().contains(r#""nullable""#) {
                schema = Cow::Owned(with_nulls_admitted(schema.into_owned()));
            }
            jsonschema::options()
                .offline()
                .should_validate_formats(false)
                .build(&schema)
                .map_err(|error| format!("{} (at `{}`)", error.masked(), error.instance_path()))
        };
        self.0.validator.get_or_init(compile).as_ref().map_err(String::as_str)
    }
}

impl From<Value> for Schema {
    fn from(value: Value) -> Self {
        let text = serde_json::value::to_raw_value(&value).expect("a JSON value serialises");
        Self::from_raw(text, value.into())
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(writer)
    }
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Box::deserialize(reader).map(|text| Self::from_raw(text, OnceLock::new()))
    }
}

/// A source's tools in its own order, found by name in constant time. Of two with one name, the first is found.
#[derive(Debug, Default)]
pub struct ToolList {
    tools: Vec<Arc<Tool>>,
    positions: HashMap<String, usize>,
}

impl ToolList {
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.positions.get(name).map(|position| &self.tools[*position])
    }
}

impl std::ops::Deref for ToolList {
    type Target = [Arc<Tool>];

    fn deref(&self) -> &Self::Target {
        &self.tools
    }
}

impl<T: Into<Arc<Tool>>> FromIterator<T> for ToolList {
    fn from_iter<I: IntoIterator<Item = T>>(tools: I) -> Self {
        let tools: Vec<Arc<Tool>> = tools.into_iter().map(Into::into).collect();
        let positions = tools.iter().enumerate().rev().map(|(position, tool)| (tool.name.clone(), position)).collect();
        Self { tools, positions }
    }
}
