//! A component's tool list, of which a call parses only its own tool. The cache holds it as lines of JSON: a summary, then
//! one line for each tool. A planned component's list is read from its plan.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use greentic_catalog::{Operation, Tool, ToolList};
use greentic_document::Document;
use greentic_policy::{DeclaredSecret, Hints};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmparser::Payload;

use crate::{Fault, Planned, World};

/// The custom section that holds hints as JSON. The generator writes it, and so may any guest.
const HINTS_SECTION: &str = "greentic.hints";

#[derive(Serialize, Deserialize)]
struct Summary {
    world: World,
    /// Exports that take one string, which a tool map may call with JSON.
    plain_functions: Vec<String>,
    hints: Vec<String>,
    #[serde(default)]
    imports_state: bool,
    /// The secrets that Greentic's generated tools declare in their meta.
    secret_requirements: Vec<Value>,
}

enum Unparsed {
    Lines(String),
    Planned(Arc<dyn Planned>),
}

pub(crate) struct Listing {
    summary: Summary,
    unparsed: Unparsed,
    found: Mutex<HashMap<String, Arc<Tool>>>,
    all: OnceLock<Arc<ToolList>>,
}

impl Listing {
    pub(crate) fn write(
        world: World,
        plain_functions: Vec<String>,
        imports_state: bool,
        wasm: &[u8],
        tools: &[Tool],
    ) -> String {
        let sections = wasmparser::Parser::new(0).parse_all(wasm).filter_map(|payload| match payload {
            Ok(Payload::CustomSection(section)) if section.name() == HINTS_SECTION => Some(section.data()),
            _ => None,
        });
        let hints = sections.map(|data| String::from_utf8_lossy(data).into_owned()).collect();
        let requirements = tools.iter().filter_map(|tool| tool.meta.get("secret_requirements")?.as_array());
        let mut seen = HashSet::new();
        let secret_requirements = requirements.flatten().filter(|secret| seen.insert(*secret)).cloned().collect();
        let summary = Summary { world, plain_functions, hints, imports_state, secret_requirements };
        let summary = serde_json::to_string(&summary).expect("a summary serialises");
        [summary].into_iter().chain(tools.iter().map(line_of)).map(|line| line + "\n").collect()
    }

    pub(crate) fn read(text: String) -> Option<Self> {
        let summary = serde_json::from_str(text.lines().next()?).ok()?;
        Some(Self::new(summary, Unparsed::Lines(text)))
    }

    pub(crate) fn planned(planned: Arc<dyn Planned>) -> Self {
        let summary = Summary {
            world: World::Router,
            plain_functions: Vec::new(),
            hints: vec![planned.hints().to_owned()],
            imports_state: false,
            secret_requirements: Vec::new(),
        };
        Self::new(summary, Unparsed::Planned(planned))
    }

    fn new(summary: Summary, unparsed: Unparsed) -> Self {
        Self { summary, unparsed, found: Mutex::default(), all: OnceLock::new() }
    }

    pub(crate) fn world(&self) -> World {
        self.summary.world
    }

    pub(crate) fn plain_functions(&self) -> &[String] {
        &self.summary.plain_functions
    }

    pub(crate) fn hints(&self) -> Result<Hints, Fault> {
        let mut hints = Hints { state: self.summary.imports_state, ..Hints::default() };
        for section in &self.summary.hints {
            let read =
                Document::from_bytes(HINTS_SECTION, section.as_str()).and_then(|hints| Hints::from_document(&hints));
            hints.add(&read.map_err(|fault| Fault::new("invalid-hints", fault.to_string(), "rebuild the component"))?);
        }
        let requirements = Document::from_value("", self.summary.secret_requirements.clone().into());
        // Meta is free-form, so a value of another shape under that key is ignored.
        hints.add(&Hints { secrets: DeclaredSecret::list(&requirements, "").unwrap_or_default(), ..Hints::default() });
        Ok(hints)
    }

    pub(crate) fn tools(&self) -> &Arc<ToolList> {
        self.all.get_or_init(|| {
            Arc::new(match &self.unparsed {
                Unparsed::Lines(text) => text.lines().skip(1).filter_map(parse).collect(),
                Unparsed::Planned(planned) => planned.tools().into_iter().collect(),
            })
        })
    }

    pub(crate) fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        if let Some(all) = self.all.get() {
            return all.get(name).cloned();
        }
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tool) = found.get(name) {
            return Some(tool.clone());
        }
        let tool = Arc::new(match &self.unparsed {
            Unparsed::Lines(text) => parse(line_named(text, name)?)?,
            Unparsed::Planned(planned) => planned.tool(name)?,
        });
        found.insert(name.to_owned(), tool.clone());
        Some(tool)
    }
}

/// Formats a tool's line: the tool with only the meta that clients get, a tab, and its operation. Keeping a full map of
/// meta for each of a thousand tools would take a tenth of the time of listing them.
fn line_of(tool: &Tool) -> String {
    let meta = tool.listed_meta().and_then(|meta| serde_json::from_value(serde_json::json!(meta)).ok());
    let lean = Tool { meta: meta.unwrap_or_default(), ..tool.clone() };
    let operation = tool.meta.get(Operation::META_KEY).unwrap_or(&Value::Null);
    format!("{}\t{operation}", serde_json::to_string(&lean).expect("a tool serialises"))
}

fn line_named<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let line_start = format!("\n{{\"name\":{},", Value::from(name));
    let at = memchr::memmem::find(text.as_bytes(), line_start.as_bytes())?;
    text[at + 1..].lines().next()
}

fn parse(line: &str) -> Option<Tool> {
    // The line is split at its last tab, since a schema may hold a tab as white space and the operation cannot.
    let (tool, operation) = line.rsplit_once('\t')?;
    Some(Tool { operation: serde_json::from_str(operation).ok().flatten(), ..serde_json::from_str(tool).ok()? })
}
