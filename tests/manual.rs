//! The README and the pages of `docs/`: their files load, their commands work and their links lead somewhere.

use std::path::{Path, PathBuf};

use greentic_document::Document;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::commands::{invocations, refusal};
use crate::support::{Project, Run, guest, repo};

struct Page {
    path: PathBuf,
    prose: String,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn all() -> Vec<Self> {
        let files = ["", "docs", "docs/guides"].into_iter().flat_map(|folder| std::fs::read_dir(repo(folder)).unwrap());
        let paths = files.map(|file| file.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let text = std::fs::read_to_string(&path).unwrap();
        let (mut page, mut is_fenced) = (Self { path, prose: String::new(), blocks: Vec::new() }, false);
        for line in text.lines() {
            match (line.trim_start().strip_prefix("```"), page.blocks.last_mut().filter(|_| is_fenced)) {
                (Some(language), None) => page.blocks.push((language.to_owned(), String::new())),
                (Some(_), Some(_)) => {}
                (None, Some((_, block))) => block.extend([line, "\n"]),
                (None, None) => page.prose.extend([line, "\n"]),
            }
            is_fenced ^= line.trim_start().starts_with("```");
        }
        page
    }

    fn blocks_in(&self, languages: &[&str]) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(|(language, _)| languages.contains(&language.as_str())).map(|(_, text)| text.as_str())
    }

    fn commands(&self) -> Vec<Vec<String>> {
        self.blocks_in(&["sh", "bash", "console"]).flat_map(invocations).collect()
    }

    /// As GitHub makes them from headings.
    fn has_anchor(&self, anchor: &str) -> bool {
        self.prose.lines().filter(|line| line.starts_with('#')).any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
        })
    }

    fn fault(&self, what: impl std::fmt::Display) -> String {
        format!("{}: {what}", self.path.display())
    }
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

fn schema_faults(format: &str, value: &Value) -> Vec<String> {
    let schema = Document::read(repo(&format!("schemas/{format}.schema.json")).as_ref()).unwrap().value;
    let validator = jsonschema::validator_for(&schema).unwrap();
    validator.iter_errors(value).map(|error| format!("{}: {error}", error.instance_path())).collect()
}

/// Revoking reads the bindings and starts nothing that they name.
fn read_bindings(text: &str) -> Run {
    Project::new().write("bindings.yaml", text).greentic(&[
        "allow",
        &guest("typed"),
        "--revoke",
        "--bindings",
        "bindings.yaml",
    ])
}

/// An example's signers are placeholders, which the host finds out only after it has read the whole file.
fn bindings_faults(text: &str) -> Vec<String> {
    let run = read_bindings(text);
    Vec::from_iter((run.code != 0 && !run.stderr.contains("a trusted signer is unusable")).then_some(run.stderr))
}

/// Doctor's errors, apart from the absence of the components that an example names.
fn doctors_faults(file: &str, text: &str) -> Vec<String> {
    let report = Project::new().write(file, text).greentic(&["doctor", file, "--json"]).json();
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
    let is_absence = |error: &&Value| {
        ["missing-file", "unknown-component"].iter().any(|code| error["code"] == *code)
            || error["message"].as_str().unwrap().ends_with("matches no tool")
    };
    errors.filter(|error| !is_absence(error)).map(Value::to_string).collect()
}

/// The name of the schema, for a block that is a whole file of a format that has one.
fn format_of(value: &Value) -> Option<&'static str> {
    let is_hints = value["secrets"]["required"].is_array();
    let has = |key: &&str| value[*key].is_object();
    if value["nodes"].is_object() {
        Some("flow")
    } else if value["tools"][0]["component"].is_string() {
        Some("toolmap")
    } else {
        let is_ours = !is_hints && value["tenant"].is_null();
        (is_ours
            && (value["rules"].is_array()
                || ["components", "mcp", "trust", "network", "secrets", "audit", "scripts"].iter().any(has)))
        .then_some("bindings")
    }
}

#[test]
fn documented_files_load_and_fit_their_schemas() {
    let (mut faults, mut formats) = (Vec::new(), std::collections::BTreeSet::new());
    for page in Page::all() {
        for text in page.blocks_in(&["yaml", "json"]) {
            let value = Document::from_bytes(page.path.display(), text).unwrap_or_else(|fault| panic!("{fault}")).value;
            let Some(format) = format_of(&value) else { continue };
            let loading = match format {
                "flow" => doctors_faults("main.ygtc", text),
                // Doctor is not to be given a component that it could pull.
                "toolmap" => doctors_faults("toolmap.yaml", &text.replace("oci://", "./")),
                _ => bindings_faults(text),
            };
            faults.extend(loading.into_iter().chain(schema_faults(format, &value)).map(|fault| page.fault(fault)));
            formats.insert(format);
        }
    }
    assert_none(&faults);
    assert_eq!(Vec::from_iter(formats), ["bindings", "flow", "toolmap"]);
}

#[test]
fn the_bindings_schema_and_the_host_accept_and_refuse_the_same_files() {
    let server = |server: Value| json!({"mcp": {"servers": [server]}});
    let endpoint = "http://127.0.0.1:1/mcp";
    for (is_sound, file) in [
        (true, json!({"version": 1, "network": {"allow": "a.example", "private": ["10.0.0.0/8"]}, "idempotent": true})),
        (true, json!({"secrets": {"A": "env:A", "B": {"file": "b", "in": "query:key", "mask": false}}, "env": null})),
        (true, json!({"env": {"set": {"PORT": 80}}, "dirs": [{"host": ".", "guest": "/d"}], "args": {"a": [1]}})),
        (true, server(json!({"name": "a", "endpoint": endpoint, "auth": {"api_key": {"header": "K", "env": "K"}}}))),
        (true, server(json!({"name": "a", "endpoint": endpoint, "headers": {"K": {"prefix": "T ", "store": "k"}}}))),
        (true, server(json!({"name": "a", "command": "absent", "args": ["--port", 1], "fixed_args": {"a": 1}}))),
        (
            true,
            json!({"network": {"proxy": "p:3128", "proxy_auth": "env:P", "client_cert": "c", "client_key": "file:k"}}),
        ),
        (true, json!({"headers": {"A": 1, "B": {"env": "B", "prefix": "T ", "origins": "a.example"}}})),
        (true, server(json!({"name": "a", "endpoint": endpoint, "auth": {"aws": {"region": "r", "service": "s"}}}))),
        (true, server(json!({"name": "a", "command": "a", "sandbox": {"dirs": [{"host": "."}], "network": {}}}))),
        (false, server(json!({"name": "a", "command": "a", "sandbox": {"dirs": [{"host": ".", "guest": "/d"}]}}))),
        (false, server(json!({"name": "a", "endpoint": endpoint, "sandbox": {}}))),
        (false, json!({"network": {"proxy_auth": "env:P"}})),
        (false, json!({"network": {"client_cert": "c"}})),
        (false, json!({"secrets": {"A": {"aws": {"region": "r"}}}})),
        (
            true,
            json!({"callers": [{"id": "a@b.c", "token": "env:A", "groups": "g"}], "limits": {"calls_per_minute": 1}}),
        ),
        (false, json!({"callers": [{"id": "local", "token": "env:A"}]})),
        (false, json!({"callers": [{"id": "a", "token": "a-value"}]})),
        (false, json!({"callers": [{"id": "a", "token": "aws:r/s"}]})),
        (false, json!({"version": 2})),
        (false, json!({"netwrok": {}})),
        (false, json!({"components": {"a": {"trust": {}}}})),
        (false, json!({"limits": {"timeout_ms": 0}})),
        (false, json!({"secrets": {"A": "a-value"}})),
        (false, json!({"secrets": {"A": {"env": "A", "store": "a"}}})),
        (false, json!({"secrets": {"A": {"env": "A", "in": "fragment"}}})),
        (false, json!({"secrets": {"A": {"oauth": {"client_id": "a"}}}})),
        (false, server(json!({"name": "a"}))),
        (true, server(json!({"name": "a", "transport": "tunnel", "auth": {"bearer": {"env": "T"}}}))),
        (false, server(json!({"name": "a", "transport": "tunnel"}))),
        (false, server(json!({"name": "a b", "transport": "tunnel", "auth": {"bearer": "env:T"}}))),
        (false, server(json!({"name": "a", "transport": "tunnel", "auth": {"bearer": "env:T"}, "endpoint": endpoint}))),
        (false, server(json!({"name": "a", "command": "absent", "headers": {}}))),
        (false, server(json!({"name": "a", "endpoint": endpoint, "auth": {"api_key": {"env": "K"}}}))),
    ] {
        let (run, faults) = (read_bindings(&file.to_string()), schema_faults("bindings", &file));
        assert_eq!((run.code == 0, faults.is_empty()), (is_sound, is_sound), "{file}\n{}\n{faults:?}", run.stderr);
    }
}

#[test]
fn documented_commands_are_accepted_by_the_parser() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        let commands = page.commands();
        count += commands.len();
        faults.extend(commands.iter().filter_map(|words| refusal(words)).map(|fault| page.fault(fault)));
    }
    assert_none(&faults);
    assert_ne!(count, 0);
}

/// Whether it needs only the samples. With no grant given or stored, nothing that it runs can reach the network.
fn is_self_contained(words: &[String]) -> bool {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_sample = |source: &str| ["packs/", "toolmaps/", "providers/"].iter().any(|it| source.starts_with(it));
    let needs_more = |word: &&str| ["://", "--allow-net", "--bindings", "--resume"].iter().any(|it| word.contains(it));
    !words.iter().any(needs_more)
        && match words[1..] {
            ["completions" | "new" | "--version", ..] => true,
            ["tools" | "doctor", source, ..] | ["mcp", "doctor", source, ..] | ["pack", "build", source, ..] => {
                is_sample(source)
            }
            ["run" | "call", source, ..] => is_sample(source) && words.contains(&"--replay"),
            _ => false,
        }
}

#[test]
fn documented_commands_that_need_only_the_samples_work() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        let project = Project::new();
        let samples = ["packs", "toolmaps"].into_iter().flat_map(|folder| WalkDir::new(repo(folder))).flatten();
        for file in samples.filter(|file| file.file_type().is_file()) {
            project.copy(file.path(), file.path().strip_prefix(repo("")).unwrap().to_str().unwrap());
        }
        for words in page.commands().iter().filter(|words| is_self_contained(words)) {
            let run = Run::of(project.command(&words[0]).args(&words[1..]));
            // A flow that asks a question waits, since there is no terminal.
            if run.code != 0 && (run.code, words[1].as_str()) != (3, "run") {
                faults.push(page.fault(format_args!("`{}` ended with {}: {}", words.join(" "), run.code, run.stderr)));
            }
            count += 1;
        }
    }
    assert_none(&faults);
    assert_ne!(count, 0);
}

#[test]
fn relative_links_lead_to_a_file_and_a_heading() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in Page::all() {
        let outside_code: String = page.prose.lines().flat_map(|line| line.split('`').step_by(2)).collect();
        let links = outside_code.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
        for link in links.filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(Path::new(file)) };
            if !path.exists() || !anchor.is_empty() && !Page::read(path).has_anchor(anchor) {
                faults.push(page.fault(format_args!("{link} leads nowhere")));
            }
            count += 1;
        }
    }
    assert_none(&faults);
    assert_ne!(count, 0);
}

#[test]
fn each_crate_uses_only_those_above_it_in_the_architecture() {
    let page = std::fs::read_to_string(repo("docs/architecture.md")).unwrap();
    let table = page.split("## Crates").nth(1).unwrap().split("\n## ").next().unwrap();
    let order: Vec<_> = table.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let mut faults = Vec::new();
    for folder in std::fs::read_dir(repo("host")).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let position =
            order.iter().position(|listed| *listed == name).unwrap_or_else(|| panic!("`{name}` is not listed"));
        let manifest = std::fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
        let used =
            manifest.lines().filter_map(|line| line.strip_prefix("greentic-")?.strip_suffix(".workspace = true"));
        faults.extend(
            used.filter(|used| !order[..position].contains(used)).map(|used| format!("`{name}` uses `{used}`")),
        );
    }
    assert_none(&faults);
}
