//! The flow editor.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use super::Console;
use crate::agent::{says, scripted};
use crate::support::{Project, guest};

const FLOW: &str = "# Greets.\nid: main\ntype: messaging\nnodes:\n  say:\n    lab.text: {text: hi} # the greeting\n";

fn pack() -> Project {
    let project = Project::new();
    project.write("pack/pack.yaml", "pack_id: pack").copy(guest("lab"), "pack/components/lab.wasm");
    project.write("pack/flows/main.ygtc", FLOW.replace('\n', "\r\n"));
    project
}

/// A request about `text`, as an edit of the file as it is now.
fn edit(console: &Console, text: &str) -> Value {
    let mut request = json!({"source": "pack", "file": "flows/main.ygtc"});
    request["revision"] = console.act("editor/open", request.clone()).unwrap()["stored"]["revision"].take();
    request["text"] = text.into();
    request
}

fn run(console: &Console, id: &str) -> Value {
    console.act("run", json!({"source": "pack", "id": id, "input": {}, "run": "r"})).unwrap()["payload"].take()
}

#[test]
fn unsaved_text_gets_the_doctors_findings_at_their_lines_and_its_graph() {
    let project = pack();
    let console = Console::start(&project, &["pack"]);
    let check = |text: &str| console.act("editor/check", edit(&console, text)).unwrap();
    let sound = check(FLOW);
    assert_eq!((&sound["findings"], &sound["graph"]["nodes"][0]["id"]), (&json!([]), &json!("say")));
    for (text, line, words) in
        [(FLOW.replace("lab.text", "lab.txet"), 6, "txet"), (FLOW.replace("id: main", "id: a: b"), 2, "")]
    {
        let finding = check(&text)["findings"][0].take();
        assert!(finding["line"] == line && finding["message"].as_str().unwrap().contains(words), "{finding}");
    }
    console.refuses("editor/check", edit(&console, &"#".repeat(600_000)), "up to 512 KiB");
}

#[test]
fn a_save_keeps_comments_line_endings_and_rights_and_never_overwrites_another_edit() {
    let (project, file) = (pack(), "pack/flows/main.ygtc");
    std::fs::set_permissions(project.path(file), PermissionsExt::from_mode(0o640)).unwrap();
    let console = Console::start(&project, &["pack"]);
    let changed = FLOW.replace("text: hi", "text: hello") + "# The end.\n";
    console.act("editor/save", edit(&console, &changed)).unwrap();
    assert_eq!((project.read(file), run(&console, "main")), (changed.replace('\n', "\r\n"), json!("hello")));
    assert_eq!(project.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    console.refuses("editor/save", edit(&console, "nodes: {"), "nothing was saved");

    let (mine, theirs) = (edit(&console, FLOW), changed + "# Theirs.\n");
    project.write(file, &theirs);
    for action in ["editor/check", "editor/save"] {
        assert_eq!(console.act(action, mine.clone()).unwrap()["is_stale"], true);
    }
    assert_eq!((project.read(file), project.path("pack/flows").read_dir().unwrap().count()), (theirs, 1));
}

#[test]
fn only_the_flows_of_the_consoles_sources_can_be_read_or_written() {
    let project = pack();
    project.write("other.ygtc", FLOW).write("lone.ygtc", "nodes: {a: {template: hi}}");
    // A manifest may call any file a flow.
    project
        .write("odd/pack.yaml", "flows: [{id: b, file: bindings.yaml}]")
        .write("odd/bindings.yaml", "nodes: {a: {template: hi}}");
    let console = Console::start(&project, &["pack", "odd", "lone.ygtc"]);
    console.act("editor/open", json!({"source": "lone", "file": "lone.ygtc"})).unwrap();
    let mut request = edit(&console, FLOW);
    std::fs::remove_file(project.path("pack/flows/main.ygtc")).unwrap();
    symlink(project.path("other.ygtc"), project.path("pack/flows/main.ygtc")).unwrap();
    let whole = project.path("other.ygtc").display().to_string();
    let places = ["flows/main.ygtc", "pack.yaml", "../other.ygtc", "flows/new.ygtc", &whole].map(|file| ("pack", file));
    for (source, file) in places.into_iter().chain([("odd", "bindings.yaml"), ("lone", "other.ygtc")]) {
        (request["source"], request["file"]) = (source.into(), file.into());
        ["editor/open", "editor/save"]
            .iter()
            .for_each(|action| console.refuses(action, request.clone(), "has no flow in a file"));
    }
    for (source, id, reason) in [("pack", "../x", "letters"), ("pack", "main", "already"), ("odd", "x", "pack.yaml")] {
        console.refuses("editor/create", json!({"source": source, "id": id}), reason);
    }
}

#[test]
fn an_edit_grants_nothing_and_says_when_a_grant_has_lapsed() {
    let (project, api) = (pack(), crate::support::Api::replying(json!(1)));
    let fetching = |path: &str| {
        format!("id: main\ntype: messaging\nnodes: {{a: {{http.request: {{url: '{}'}}}}}}\n", api.url(path))
    };
    project.write("pack/flows/main.ygtc", fetching("/old"));
    project.greentic(&["allow", "pack", "--allow-net", &api.origin, "--yes"]).ok();
    let console = Console::start(&project, &["pack"]);
    let save = |text: String| console.act("editor/save", edit(&console, &text)).unwrap()["allow"].take();
    assert_eq!(save(fetching("/old") + "# A comment is no part of the code.\n"), Value::Null);
    run(&console, "main");
    assert!(save(fetching("/new")).as_str().unwrap().contains("greentic allow pack"));
    run(&console, "main");
    assert_eq!(api.only_request().target, "/old");
}

#[test]
fn a_new_flow_takes_a_tool_from_search_or_a_models_draft() {
    let (project, model) = (pack(), scripted([says(&FLOW.replace("lab.text", "lab.txet")), says(FLOW)]));
    let console = Console::start(&project, &["pack", "--endpoint", &model.origin, "--model", "m"]);
    assert_eq!(console.act("editor/create", json!({"source": "pack", "id": "fresh"})).unwrap(), "flows/fresh.ygtc");
    assert!(run(&console, "fresh").to_string().contains("Hello"));

    let hit = console.act("editor/tools", json!({"source": "pack", "words": "lab__text"})).unwrap()[0].take();
    let node = hit["node"].as_str().unwrap().replace('\n', "\n    ");
    let checked = console
        .act("editor/check", edit(&console, &format!("id: main\ntype: messaging\nnodes:\n  a:\n    {node}")))
        .unwrap();
    assert_eq!((&checked["findings"], &checked["graph"]["nodes"][0]["detail"]), (&json!([]), &json!("lab text")));

    assert_eq!(console.act("editor/draft", json!({"source": "pack", "words": "Say hi"})).unwrap(), FLOW);
    assert_eq!(project.path("pack/flows").read_dir().unwrap().count(), 2);
}
