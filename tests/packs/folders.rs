use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{FLOW, greet, plain_function, with_pack};
use crate::support::{Project, guest, repo};

#[test]
fn a_folder_runs_and_lists_its_tools_under_its_id() {
    let project = with_pack();
    assert_eq!(greet(&project, "pack", &[]).ok().stdout, "Hello, Ada\n");
    greet(&project, "pack/pack.yaml", &[]).ok().prints("Hello, Ada");
    project.greentic(&["tools", "pack"]).ok().prints("greeter__text").prints("greeter__main");
}

#[test]
fn an_empty_pack_yaml_finds_its_flows_and_components() {
    let project = with_pack();
    project.write("pack/pack.yaml", "");
    project.greentic(&["tools", "pack"]).ok().prints("pack__text").prints("pack__main");
}

#[test]
fn a_run_reads_no_component_that_it_does_not_use() {
    let project = with_pack();
    project.write("pack/components/echo.wasm", "not wasm");
    greet(&project, "pack", &[]).ok().prints("Hello, Ada");
    project.greentic(&["tools", "pack"]).exits(1).says("not WebAssembly");
}

#[test]
fn a_run_reads_no_flow_that_it_does_not_use() {
    let project = with_pack();
    let flows = "flows: [{id: broken, file: broken.ygtc}, {id: main, file: flows/main.ygtc, tags: [default]}]";
    project.write("pack/pack.yaml", flows).write("pack/broken.ygtc", "nodes: [");
    greet(&project, "pack", &[]).ok().prints("Hello, Ada");
    greet(&project, "pack", &["--flow", "broken"]).exits(1).says("not valid YAML");
    project.greentic(&["pack", "build", "pack"]).exits(1).says("not valid YAML");
}

#[test]
fn of_several_paths_the_file_changed_last_is_used() {
    let project = Project::new();
    project.write("pack.yaml", "components: [{id: tool, wasm: [release.wasm, debug.wasm, absent.wasm]}]");
    project.write("Cargo.toml", "");
    project
        .greentic(&["tools", "."])
        .exits(2)
        .says("`release.wasm`, `debug.wasm`")
        .says("hint: build it with `cargo build");
    project.write("release.wasm", plain_function("")).write("debug.wasm", plain_function("unreachable"));
    for (older, code) in [("debug.wasm", 0), ("release.wasm", 1)] {
        let long_ago = SystemTime::now() - Duration::from_secs(3600 << code);
        std::fs::File::open(project.path(older)).unwrap().set_modified(long_ago).unwrap();
        project.call(".", "tool-invoke", json!({}), &[]).exits(code);
    }
}

#[test]
fn no_path_leaves_the_pack() {
    let project = with_pack();
    project.copy(guest("lab"), "outside.wasm").write("outside.ygtc", FLOW);
    symlink(project.path("outside.wasm"), project.path("pack/out.wasm")).unwrap();
    symlink("components/lab.wasm", project.path("pack/in.wasm")).unwrap();
    let with = |wasm: &str| project.write("pack/pack.yaml", format!("components: [{{id: lab, wasm: '{wasm}'}}]"));
    for inside in ["in.wasm", "flows/../components/lab.wasm", "components\\lab.wasm"] {
        greet(with(inside), "pack", &[]).ok();
    }
    for outside in ["../outside.wasm", "out.wasm", project.path("outside.wasm").to_str().unwrap()] {
        with(outside).call("pack", "text", json!({"text": "a"}), &[]).exits(2).says("leads outside the pack");
    }
    project.write("pack/pack.yaml", "flows: [{file: ../outside.ygtc}]");
    greet(&project, "pack", &[]).exits(2).says("leads outside the pack");
}

#[test]
fn a_pack_as_people_save_it_is_the_same_pack() {
    let project = Project::new();
    let saved = |text: &str| format!("\u{feff}# notes\n{text}").replace('\n', "\r\n");
    let pack = "pack_id: greeter # é\ncomponents:\n  - &lab\n    id: lab\n    wasm: mes outils/lab é.wasm\n  - {<<: *lab, id: two}\nassets:\n  # - path: x\n";
    project.write("mon dossier é/pack.yaml", saved(pack)).write("mon dossier é/flows/main.ygtc", saved(FLOW));
    project.copy(guest("lab"), "mon dossier é/mes outils/lab é.wasm");
    assert_eq!(greet(&project, "mon dossier é", &[]).ok().stdout, "Hello, Ada\n");
    project.greentic(&["pack", "build", "mon dossier é"]).ok();
    assert_eq!(greet(&project, "mon dossier é/dist/greeter.gtpack", &[]).ok().stdout, "Hello, Ada\n");
}

#[test]
fn a_description_is_generated_into_a_component() {
    let project = Project::new();
    project.copy(repo("toolmaps/providers/weather/weather.openapi.yaml"), "api.yaml");
    project.write("pack.yaml", "pack_id: w\ncomponents: [{id: weather, spec: api.yaml}]");
    project.greentic(&["pack", "build"]).ok();
    std::fs::remove_file(project.path("api.yaml")).unwrap();
    project.greentic(&["tools", "dist/w.gtpack"]).ok().prints("w__forecast_weather");
}

#[test]
fn what_a_manifest_asks_for_is_shown_from_folder_and_archive_alike() {
    let project = Project::new();
    let asks = "{host: {secrets: {required: [{key: token, scope: {env: dev}}]}}, wasi: {env: {allow: [MODE]}}}";
    project.write(
        "pack.yaml",
        format!("pack_id: p\ncomponents: [{{id: tool, wasm: t/component.wasm, capabilities: {asks}}}]"),
    );
    project.write("t/component.wasm", plain_function(""));
    project.write("t/component.manifest.json", r#"{"secret_requirements": [{"key": "other"}]}"#);
    project.write("bindings.hints.json", r#"{"network": {"allow": ["https://api.example.com"]}}"#);
    project.greentic(&["pack", "build"]).ok();
    for source in [".", "dist/p.gtpack"] {
        let report = project.greentic(&["doctor", source, "--json"]).ok().json();
        let asked: Vec<_> =
            report["access"][0]["permissions"].as_array().unwrap().iter().map(|row| &row["name"]).collect();
        assert_eq!(json!(asked), json!(["https://api.example.com", "MODE", "token", "other"]));
    }
}

#[test]
fn the_older_pack_yaml_and_stand_ins_for_built_in_nodes_load() {
    let project = with_pack();
    let older = "id: old\nflow_files: [flows/main.ygtc]\nentry_flows: [main]\nmcp_components: [{id: lab, router_ref: components/lab.wasm}]";
    project.write("pack/pack.yaml", format!("{older}\ncomponents: [{{id: mcp.exec, wasm: empty.wasm}}]"));
    project.write("pack/empty.wasm", b"\0asm\x01\0\0\0");
    greet(&project, "pack", &[]).ok().prints("Hello, Ada");
    project.greentic(&["tools", "pack"]).ok().prints("old__text");
}

#[test]
fn a_sidecar_names_the_component_of_a_bare_operation() {
    let project = with_pack();
    project.write("pack/flows/main.ygtc", "id: main\nnodes:\n  greet:\n    text: {text: '{{in.name}}'}");
    greet(&project, "pack", &[]).exits(1).says("unknown kind of node `text`");
    let sidecar = json!({"nodes": {"greet": {"source": {"kind": "local", "path": "../components/lab.wasm"}}}});
    project.write("pack/flows/main.ygtc.resolve.json", sidecar.to_string());
    project.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    for source in ["pack", "a.gtpack", "pack/flows/main.ygtc"] {
        greet(&project, source, &[]).ok().prints("Ada");
    }
}

#[test]
fn what_is_no_source_is_named_as_such() {
    let project = Project::new();
    project.write("empty/readme.txt", "").write("other.yaml", "a: 1");
    project.greentic(&["tools", "absent"]).exits(2).says("there is no such file or folder");
    project.greentic(&["tools", "empty"]).exits(2).says("this folder holds no pack and no tool map");
    project.greentic(&["tools", "other.yaml"]).exits(2).says("not a tool map, a flow or an API description");
}
