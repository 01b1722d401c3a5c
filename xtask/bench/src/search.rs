//! `search_tools` over many tools, and the size of the listing that stands in for them.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::report::{Report, Unit, alternate, seconds};
use crate::setup::Setup;
use crate::stdio::{Client, call, list};

const AREAS: &str = "billing shipping payroll support marketing warehouse legal recruiting travel security \
    catalog fleet clinic campus studio treasury factory retail research network";
const KINDS: &str = "draft archived shared recurring external";
const THINGS: &str = "invoice contract ticket report schedule account budget document policy order \
    message contact asset review payment request survey project license alert";
/// Each with its method, whether its path has an id, and the first words of its summary.
const ACTIONS: [(&str, &str, bool, &str); 5] = [
    ("list", "get", false, "Lists, newest first, every"),
    ("create", "post", false, "Creates a"),
    ("get", "get", true, "Fetches one"),
    ("update", "patch", true, "Changes the given fields of a"),
    ("delete", "delete", true, "Removes for good a"),
];

/// Each with a tool that it must find. The last one's words are in nearly every tool.
const QUERIES: [(&str, &str); 3] = [
    ("create a recurring invoice for billing", "create_billing_recurring_invoice("),
    ("remove an archived travel policy", "delete_travel_archived_policy("),
    ("list the shared documents of a team by owner and status", "_shared_document("),
];

pub fn run(setup: &Setup, report: &mut Report) -> Result<()> {
    let (mut files, mut tools) = (Vec::new(), 0);
    for area in AREAS.split_whitespace() {
        let (api, file) = (made_up_api(&setup.upstream.origin, area), format!("search/{area}.json"));
        tools +=
            api["paths"].as_object().into_iter().flat_map(Map::values).filter_map(Value::as_object).flatten().count();
        setup.write(&file, api.to_string())?;
        files.push(file);
    }
    let search = |query: &str, found: &str| call("search_tools", json!({"query": query})).expecting(found);
    let serve = |files: &[String]| {
        let mut command = setup.greentic(&["serve", "--scripts"])?;
        command.args(files);
        Client::start(command, &list("run_script"))
    };
    let [[first, slowest]] = alternate(5, |_| {
        let (mut client, searches) = (serve(&files)?, QUERIES.map(|(query, found)| search(query, found)));
        let first = seconds(|| client.exchange(&searches[0]))?;
        let slowest = searches.iter().try_fold(0.0, |most, it| client.latency(it).map(|time| time.max(most)))?;
        Ok([first, slowest])
    })?;
    report.alone(&format!("search of {tools} tools, the slowest of three queries"), Unit::Seconds, slowest);
    report.alone(&format!("search of {tools} tools, the first, which builds the index"), Unit::Seconds, first);
    report.alone(&format!("listing of {tools} tools with `--scripts`"), Unit::Bytes, listed_bytes(serve(&files)?)?);

    // A real description has far larger types to write out. No tool is called, and no network is granted.
    for spec in &setup.specs {
        let name = spec.file_name().context("a description has no name")?.to_string_lossy();
        let copy = format!("search/real.{}", spec.extension().unwrap_or_default().to_string_lossy());
        setup.write(&copy, fs_err::read(spec)?)?;
        let mut client = serve(&[&files[..], std::slice::from_ref(&copy)].concat())?;
        let [[warm]] = alternate(5, |_| Ok([client.latency(&search("real", "tools.real."))?]))?;
        report.alone(&format!("search of those and {name}, with hits in the latter"), Unit::Seconds, warm);
        report.alone(&format!("listing of {name} with `--scripts`"), Unit::Bytes, listed_bytes(serve(&[copy])?)?);
    }
    Ok(())
}

fn listed_bytes(mut client: Client) -> Result<f64> {
    Ok(client.result_of(&list(""))?.to_string().len() as f64)
}

/// Five operations on each of a hundred resources, with arguments and reply types.
fn made_up_api(origin: &str, area: &str) -> Value {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    for (kind, thing) in KINDS.split_whitespace().flat_map(|kind| THINGS.split_whitespace().map(move |it| (kind, it))) {
        let text = |what: &str| json!({"type": "string", "description": format!("The {what} of the {kind} {thing}.")});
        let fields: Map<_, _> =
            ["id", "title", "owner", "status", "note"].map(|it| (it.into(), text(it))).into_iter().collect();
        schemas.insert(format!("{kind}_{thing}"), json!({"type": "object", "properties": fields}));
        let one = json!({"$ref": format!("#/components/schemas/{kind}_{thing}")});
        let content = |schema: &Value| json!({"application/json": {"schema": schema}});
        for (action, method, has_id, summary) in ACTIONS {
            let mut operation = json!({
                "operationId": format!("{action}_{area}_{kind}_{thing}"), "tags": [area, thing],
                "summary": format!("{summary} {kind} {thing} of the {area} team."),
            });
            let (mut path, mut reply) = (format!("/{area}/{kind}/{thing}"), one.clone());
            if has_id {
                path += &format!("/{{{thing}_id}}");
                operation["parameters"] =
                    json!([{"name": format!("{thing}_id"), "in": "path", "required": true, "schema": text("id")}]);
            } else if method == "get" {
                operation["parameters"] =
                    json!(["owner", "status"].map(|name| json!({"name": name, "in": "query", "schema": text(name)})));
                reply = json!({"type": "array", "items": one});
            }
            if matches!(method, "post" | "patch") {
                operation["requestBody"] = json!({"content": content(&one)});
            }
            operation["responses"] = json!({"200": {"description": "Done", "content": content(&reply)}});
            paths[path][method] = operation;
        }
    }
    json!({
        "openapi": "3.0.3", "info": {"title": area, "version": "1"}, "servers": [{"url": origin}],
        "paths": paths, "components": {"schemas": schemas},
    })
}
