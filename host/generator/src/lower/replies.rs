//! Writes each operation's reply schema, and the operations that its reply links to.

use std::collections::HashMap;

use greentic_catalog::Replies;
use greentic_media::MediaKind;
use indexmap::{IndexMap, IndexSet};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Context, Site, media};
use crate::node::Node;
use crate::schema::ReplyWriter;
use crate::stamp::MAX_REPLIES_BYTES;

/// Returns the JSON text of [`Replies`] for these tools. A reply that is flawed or does not fit gets no type.
pub(super) fn document<'a>(context: &Context<'_, 'a>, tools: &[(String, Site<'a>)]) -> String {
    let mut writer = ReplyWriter::new(context.schemas);
    // 100 bytes are reserved for the keys and brackets around the three parts.
    let mut room = MAX_REPLIES_BYTES - 100;
    let replies = tools.iter().filter_map(|(name, site)| Some((name.clone(), reply(context, site, &mut writer)?)));
    let replies = members(replies, &mut room);
    let targets = Targets::of(tools);
    let links = tools.iter().filter_map(|(name, site)| Some((name.clone(), links(context, site, &targets)?)));
    let links = members(links, &mut room);
    let definitions = members(writer.into_definitions(), &mut room);
    format!(r#"{{"version":{},"tools":{{{replies}}},"links":{{{links}}},"$defs":{{{definitions}}}}}"#, Replies::VERSION)
}

/// Joins as many members of a JSON object as fit in `room`. The keys must need no escaping.
fn members(members: impl Iterator<Item = (String, String)>, room: &mut usize) -> String {
    let mut joined = String::new();
    for (key, json) in members {
        let member = ["\"", &key, "\":", &json, ","];
        let Some(left) = room.checked_sub(member.iter().map(|piece| piece.len()).sum()) else { break };
        *room = left;
        joined.extend(member);
    }
    joined.pop();
    joined
}

/// Returns an operation's 2xx responses or, if it has none, its `default` response.
fn successes<'a>(context: &Context<'_, 'a>, site: &Site<'a>) -> Vec<(&'a str, Node<'a>)> {
    let all = || site.operation.map("responses");
    let has_success = all().any(|(status, _)| status.starts_with('2'));
    let chosen = all().filter(|(status, _)| if has_success { status.starts_with('2') } else { *status == "default" });
    chosen.filter_map(|(status, reply)| Some((status, context.files.resolve(reply).ok()?))).collect()
}

fn reply<'a>(context: &Context<'_, 'a>, site: &Site<'a>, writer: &mut ReplyWriter<'_, 'a>) -> Option<String> {
    let payloads = successes(context, site).into_iter().filter_map(|(status, reply)| {
        // Descriptions often omit a body that is sent, so only HTTP's own rules show that there is none.
        if matches!(status, "204" | "205") || site.method == "HEAD" {
            return Some(r#""null""#.to_owned());
        }
        let (media_type, schema) = preferred_content(context, site, reply)?;
        match MediaKind::of(media_type) {
            MediaKind::Text | MediaKind::Form => Some(r#""string""#.to_owned()),
            kind if kind == MediaKind::Json || media_type.starts_with("*/") => {
                let schema = context.schemas.read(Some(schema?)).ok().filter(|it| !it.shape.keywords.binary)?;
                Some(writer.reply(schema))
            }
            _ => None,
        }
    });
    let mut payloads = Vec::from_iter(payloads.collect::<IndexSet<_>>());
    if payloads.len() > 1 { Some(format!(r#"{{"anyOf":[{}]}}"#, payloads.join(","))) } else { payloads.pop() }
}

/// The media type that the tool asks for, and its schema.
fn preferred_content<'a>(
    context: &Context<'_, 'a>,
    site: &Site<'a>,
    reply: Node<'a>,
) -> Option<(&'a str, Option<Node<'a>>)> {
    if let Some(schema) = reply.get("schema") {
        let produced = media::listed(context, site, "produces").into_iter().min_by_key(|each| media::rank(each));
        return Some((produced.unwrap_or(media::JSON), Some(schema)));
    }
    let (media_type, content) = reply.map("content").min_by_key(|(media_type, _)| media::rank(media_type))?;
    Some((media_type, content.get("schema")))
}

/// Maps the two ways in which a link names an operation, its id or its path and method, to the tool's name.
struct Targets<'t> {
    by_id: HashMap<&'t str, &'t str>,
    by_place: HashMap<(&'t str, &'t str), &'t str>,
}

impl<'t> Targets<'t> {
    fn of(tools: &'t [(String, Site<'_>)]) -> Self {
        Self {
            by_id: tools.iter().filter_map(|(name, site)| Some((site.id()?, &**name))).collect(),
            by_place: tools.iter().map(|(name, site)| ((site.path, &*site.method), &**name)).collect(),
        }
    }

    fn named_by(&self, link: Node<'_>) -> Option<String> {
        if let Some(id) = link.text("operationId") {
            return self.by_id.get(id).map(ToString::to_string);
        }
        let (path, method) = link.text("operationRef")?.strip_prefix("#/paths/")?.rsplit_once('/')?;
        let path = percent_decode_str(path).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
        self.by_place.get(&(&*path, &*method.to_ascii_uppercase())).map(ToString::to_string)
    }
}

/// Returns an operation's links as JSON. A link that takes no value from the reply is left out, since it tells the
/// caller nothing new.
fn links<'a>(context: &Context<'_, 'a>, site: &Site<'a>, targets: &Targets<'_>) -> Option<String> {
    let is_from_reply = |value: &Value| value.as_str().is_some_and(|text| text.contains("$response."));
    let stated = successes(context, site).into_iter().flat_map(|(_, reply)| reply.map("links"));
    let links = stated.filter_map(|(_, link)| {
        let link = context.files.resolve(link).ok()?;
        let (parameter, _) = link.map("parameters").find(|(_, source)| is_from_reply(source.value))?;
        let unplaced = ["path.", "query.", "header.", "cookie."].iter().find_map(|place| parameter.strip_prefix(place));
        Some((targets.named_by(link)?, unplaced.unwrap_or(parameter)))
    });
    let links: IndexMap<_, _> = links.collect();
    (!links.is_empty()).then(|| json!(links).to_string())
}
