use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// The API as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    pub name: String,
    pub title: String,
    pub instructions: String,
}

/// What a client is told about a tool. A call never reads it. With `&str` as its text, it borrows from the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing<Text = String> {
    pub name: Text,
    pub description: Text,
    pub input_schema: Text,
    pub read_only: bool,
    pub destructive: Option<bool>,
    /// Keys, each with JSON text.
    pub meta: Vec<(Text, Text)>,
}

/// All that one call needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Operation {
    /// First, so that the index can compare it without reading the rest.
    pub name: String,
    pub method: String,
    /// With no final slash. Only a path, or nothing, if the description names no host.
    pub base_url: String,
    /// Percent-encoded already, with `{name}` for each path parameter.
    pub path: String,
    /// A query that is written into the description's path, percent-encoded already.
    pub query: String,
    pub parameters: Vec<Parameter>,
    pub body: Option<Body>,
    pub upload: Option<Upload>,
    pub accept: String,
    /// Alternatives, of which the first whose secrets are all bound is sent.
    pub security: Vec<Vec<Credential>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    pub argument: String,
    pub name: String,
    pub location: Location,
    pub style: Style,
    pub explode: bool,
    /// Whether a value keeps its slashes in a path, or its reserved characters in a query.
    pub reserved: bool,
    /// The segments that a value in the path must have, such as `projects/*/items/*`.
    pub form: Option<String>,
    /// Whether an empty list is sent as `name=`. Otherwise it is left out.
    pub keeps_empty: bool,
    pub required: bool,
    /// JSON text to send when the argument is left out.
    pub default: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

impl Location {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    /// Swagger's `tsv`.
    TabDelimited,
    DeepObject,
    /// The whole value as JSON text.
    Json,
    /// A form's default: one field for each item of a list, and JSON text for an object.
    Repeated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Body {
    pub format: Format,
    pub media_type: String,
    /// Whether a body is sent even if no argument goes into it.
    pub required: bool,
    /// The argument that holds the whole body. With none, each field is an argument.
    pub argument: Option<String>,
    /// The argument that chooses the media type, where the description leaves it open.
    pub media_type_argument: Option<String>,
    pub fields: Vec<Field>,
    pub alternative: Option<Alternative>,
    /// Present if the format is XML.
    pub xml: Option<Xml>,
}

/// Another way to give a whole body: a JSON Patch in place of a merge patch, or XML as text in place of its fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alternative {
    /// This may be the body's own argument, since the type of the value tells the two apart.
    pub argument: String,
    /// `Json` for a value that is a list, and `Text` for one that is a string.
    pub format: Format,
    pub media_type: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Xml {
    pub root: XmlNode,
    /// The nodes below the root. Nodes refer to these lists by position, since a schema can contain itself.
    pub lists: Vec<Vec<XmlNode>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct XmlNode {
    /// The property's name in the arguments.
    pub key: String,
    /// The name in the document, with any prefix.
    pub name: String,
    pub namespace: Option<String>,
    pub role: XmlRole,
    /// The list of an object's properties.
    pub properties: Option<usize>,
    /// The list whose one node describes a list's items.
    pub items: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum XmlRole {
    /// An element, which is repeated for each item of a list.
    #[default]
    Element,
    /// An element that encloses the items of a list.
    Wrapper,
    Attribute,
    /// The text of the enclosing element.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Form,
    Multipart,
    Xml,
    Text,
    Binary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub argument: Option<String>,
    /// Whether a body that is sent must have it.
    pub required: bool,
    /// Whether a null is sent in a form, as an empty value. Otherwise it is left out.
    pub nullable: bool,
    pub style: Style,
    pub explode: bool,
    /// Whether the value is base64, to be sent as a file.
    pub file: bool,
    pub filename_argument: Option<String>,
    pub media_type: Option<String>,
}

/// Google's media upload, which is used when its argument is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    /// From the origin, in place of both the base path and the operation's.
    pub path: String,
    pub argument: String,
    pub media_type_argument: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub secret: String,
    pub location: Location,
    pub name: String,
    pub presentation: Presentation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presentation {
    Plain,
    Basic,
    /// After a word such as `Bearer`.
    Scheme(String),
}
