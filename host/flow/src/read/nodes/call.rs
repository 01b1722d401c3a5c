//! Reads `mcp.exec`, and every other way to write a call of one tool.

use greentic_builtin::{DATA_TRANSFORM, FILE_READ, FILE_WRITE, HTTP_REQUEST, LOCAL};

use super::card::add_card_choices;
use super::limits::{read_retry, read_timeout};
use crate::model::{Call, Data, Mapping, Places};
use crate::read::condition::compile;
use crate::read::reader::{Reader, Spot};

/// The keys of `component.exec` that are not arguments.
const EXEC_KEYS: [&str; 5] = ["component", "operation", "op", "input", "config"];

/// Sire's way to name a built-in tool, as in `sire:local/http.request`.
const SIRE_LOCAL: &str = "sire:local/";

/// A name, with its JSON pointer in the document.
type Named<'a> = (&'a str, String);

impl Call {
    pub(in crate::read) fn read<'a>(
        reader: &mut Reader<'a>,
        kind: &'a str,
        at: &Spot<'a>,
        node: &Spot<'a>,
    ) -> Option<Self> {
        let (retry, timeout) = (read_retry(reader, node), read_timeout(reader, node));
        let here = |name: &'a str| (name, at.pointer.clone());
        let (component, action, arguments) = match kind {
            "mcp.exec" | "mcp" => {
                let keys = ["component", "server", "action", "tool", "args", "arguments", "output"];
                reader.keys(at, &keys)?;
                (name(reader, at, &keys[..2]), name(reader, at, &keys[2..4]), reader.optional(at, &keys[4..6]))
            }
            "component.exec" => {
                (name(reader, at, &["component"]), name(reader, at, &["operation", "op"]), at.get("input"))
            }
            HTTP_REQUEST | FILE_READ | FILE_WRITE => (Some(here(LOCAL)), Some(here(kind)), Some(at.clone())),
            _ if kind.starts_with("local.") => {
                (Some(here(LOCAL)), Some(here(&kind["local.".len()..])), Some(at.clone()))
            }
            _ if kind.starts_with(SIRE_LOCAL) => (Some(here(kind)), None, Some(at.clone())),
            _ => match kind.rsplit_once('.').filter(|_| !kind.starts_with("mcp:") && node.get("operation").is_none()) {
                Some((component, action)) => (Some(here(component)), Some(here(action)), Some(at.clone())),
                None => (Some(here(kind)), None, Some(at.clone())),
            },
        };
        let action = match (action, name(reader, node, &["operation"])) {
            (Some((inner, _)), Some((outer, _))) if inner != outer => {
                let message = format!("the operation is given as both `{inner}` and `{outer}`");
                return reader.fail("invalid-node", &node.get("operation")?, message, "keep one of them");
            }
            (inner, outer) => inner.or(outer),
        };
        let is_address = |(name, _): &Named<'_>| name.starts_with("mcp:") || name.starts_with(SIRE_LOCAL);
        let (component, action) = match (component, action) {
            (None, action) if action.as_ref().is_some_and(is_address) => (action?, None),
            (None, _) => return reader.required(at, &[if kind == "mcp" { "server" } else { "component" }]).and(None),
            (Some(component), action) => (component, action),
        };
        let is_remote = kind == "mcp" && !component.0.starts_with(SIRE_LOCAL) || component.0.starts_with("mcp:");
        let (component, action) = match (component.0.strip_prefix(SIRE_LOCAL), action) {
            (Some(_), Some(_)) => {
                return reader.fail("invalid-node", at, "the tool is named twice", "`sire:local/TOOL` needs no action");
            }
            (Some(tool), None) => ((LOCAL, component.1.clone()), Some((tool, component.1))),
            (None, action) => (component, action),
        };
        let (component, action) = match component
            .0
            .strip_prefix("mcp:")
            .map(|address| (address, address.split_once('#')))
        {
            Some((_, Some(_))) if action.is_some() => {
                return reader.fail("invalid-node", at, "the tool is named twice", "`mcp:server#tool` needs no action");
            }
            Some((_, Some((server, tool)))) => ((server, component.1.clone()), Some((tool, component.1))),
            Some((server, None)) => ((server, component.1), action),
            None => (component, action),
        };
        let arguments = arguments.filter(|spot| !spot.value.is_null());
        let local_tool = action.as_ref().map(|(action, _)| *action).filter(|_| component.0 == LOCAL);
        let mut mapping = read_arguments(reader, local_tool, arguments.as_ref())?;
        if kind == "component.exec" {
            mapping = add_loose_arguments(reader, at, mapping)?;
            mapping = add_card_choices(reader, at, mapping)?;
        }
        Some(Self {
            component: component.0.to_owned(),
            label: component.0.into(),
            places: Box::new(Places {
                action: action.as_ref().map_or(&component.1, |(_, pointer)| pointer).clone(),
                component: component.1,
                arguments: arguments.map_or_else(|| at.pointer.clone(), |spot| spot.pointer),
            }),
            action: action.map(|(action, _)| action.to_owned()),
            arguments: mapping,
            is_remote,
            output_key: ["mcp.exec", "mcp"]
                .contains(&kind)
                .then(|| Some(name(reader, at, &["output"])?.0.to_owned()))
                .flatten(),
            retry,
            timeout,
        })
    }
}

/// Reads the name of a component or tool. It may not be a template, or the input could choose which tool runs.
fn name<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, keys: &[&str]) -> Option<Named<'a>> {
    let spot = reader.optional(at, keys)?;
    let name = reader.text(&spot)?;
    if name.contains("{{") {
        reader.fail::<()>(
            "invalid-value",
            &spot,
            "this name cannot be a template",
            "choose between calls with `logic.switch`",
        );
    }
    Some((name, spot.pointer))
}

fn read_arguments<'a>(reader: &mut Reader<'a>, local_tool: Option<&str>, at: Option<&Spot<'a>>) -> Option<Mapping> {
    let Some(at) = at else { return Some(Mapping::empty()) };
    if local_tool == Some(DATA_TRANSFORM) {
        // The expression is taken as it is written, so that no input can become one.
        let expression = reader.required(at, &["expression"])?;
        let source = reader.scalar(&expression)?;
        compile(reader, &expression, &source)?;
        let mut entries =
            Mapping::read_entries(reader, at.entries().filter(|(key, _)| *key != "expression"))?.into_entries().ok()?;
        entries.push(("expression".to_owned(), Mapping::Constant(Data::of(source))));
        return Some(Mapping::Map(entries));
    }
    let mut mapping = Mapping::read(reader, at)?;
    if let (Some(HTTP_REQUEST), Mapping::Map(entries)) = (local_tool, &mut mapping)
        && let Some((_, Mapping::Template(url))) = entries.iter_mut().find(|(key, _)| key == "url")
    {
        url.treat_as_url();
    }
    if matches!(mapping, Mapping::List(_)) || mapping.constant().is_some_and(|constant| !constant.is_object()) {
        return reader.fail("invalid-value", at, "the arguments must be a map", "write `NAME: VALUE` for each");
    }
    Some(mapping)
}

/// Adds the arguments that `component.exec` takes outside `input`: its unknown keys, and `config`.
fn add_loose_arguments<'a>(reader: &mut Reader<'a>, at: &Spot<'a>, input: Mapping) -> Option<Mapping> {
    let is_argument = |(key, spot): &(&str, Spot<'_>)| match *key {
        "config" => spot.value.as_object().map_or(!spot.value.is_null(), |config| !config.is_empty()),
        _ => !EXEC_KEYS.contains(key),
    };
    let loose: Vec<_> = at.entries().filter(is_argument).collect();
    let Some((first, spot)) = loose.first().cloned() else { return Some(input) };
    let Ok(mut entries) = input.into_entries() else {
        return reader.fail(
            "invalid-value",
            &spot,
            format!("`{first}` cannot be added to this `input`"),
            "write `input` as a map",
        );
    };
    entries.extend(Mapping::read_entries(reader, loose.into_iter())?.into_entries().ok()?);
    Some(Mapping::Map(entries))
}
