use std::path::Path;

use greentic_document::{Diagnostic, Document};
use serde_json::Value;
use url::Url;

use crate::files::File;
use crate::{Api, Options, discovery, lower};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Swagger,
    OpenApi30,
    OpenApi31,
}

/// Whether this is meant as an API description, be it a sound one or not.
pub fn is_description(document: &Document) -> bool {
    let says = |key| document.value.get(key).is_some_and(|version| version.is_string() || version.is_number());
    says("openapi") || says("swagger") || says("swaggerVersion") || discovery::is_discovery(&document.value)
}

/// An API description of a known kind. A Discovery document is held as its OpenAPI equivalent.
pub struct Description {
    pub(crate) file: File,
    pub(crate) dialect: Dialect,
}

impl Description {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        Self::at(Document::read(path)?, path)
    }

    /// `path` is where the document came from, which its `$ref`s start at.
    pub fn at(document: Document, path: &Path) -> Result<Self, Diagnostic> {
        let url = real_path(path).and_then(|path| Url::from_file_path(path).ok());
        let url = url.ok_or_else(|| Diagnostic::new("unreadable", path.display(), "cannot find its folder"))?;
        Self::new(document, url)
    }

    pub fn new(document: Document, url: Url) -> Result<Self, Diagnostic> {
        if discovery::is_discovery(&document.value) {
            let document = Document::from_value(document.file(), discovery::to_openapi(&document.value));
            return Ok(Self { file: File::new(document, url), dialect: Dialect::OpenApi30 });
        }
        Ok(Self { dialect: dialect(&document)?, file: File::new(document, url) })
    }

    pub fn lower(&self, options: &Options) -> Result<Api, Diagnostic> {
        lower::api(self, options, |_, _| {})
    }

    /// The document with only the operations that `api` has, and only the schemas that those use.
    pub fn narrowed_to(&self, api: &Api) -> Value {
        discovery::narrow(self.file.document.value.clone(), api)
    }
}

/// The path with its folder's links resolved. A linked file's neighbours are those of the link.
pub(crate) fn real_path(path: &Path) -> Option<std::path::PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?))
}

fn dialect(document: &Document) -> Result<Dialect, Diagnostic> {
    const ACCEPTED: &str = "give a Swagger 2.0, OpenAPI 3 or Google Discovery document";
    let stated =
        ["openapi", "swagger", "swaggerVersion"].into_iter().find_map(|key| Some((key, document.value.get(key)?)));
    let Some((key, version)) = stated else {
        let message = "this is not an API description: it has no `openapi`, `swagger` or `discoveryVersion`";
        return Err(Diagnostic::new("not-a-description", document.file(), message).fix(ACCEPTED));
    };
    let version = version.as_str().map_or(version.to_string(), str::to_owned);
    match version.split('.').collect::<Vec<_>>()[..] {
        ["2", ..] => Ok(Dialect::Swagger),
        ["3"] | ["3", "0", ..] => Ok(Dialect::OpenApi30),
        ["3", ..] => Ok(Dialect::OpenApi31),
        _ => {
            let message = format!("version {version} is not supported");
            Err(document.error("unsupported-version", &format!("/{key}"), message).fix(ACCEPTED))
        }
    }
}
