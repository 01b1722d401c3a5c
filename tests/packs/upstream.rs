//! Archives of our own making, in the shapes that Greentic's tools write.

use serde_json::{Value, json};

use super::{Entries, FLOW, cbor, greet, inventory, sha256, zip};
use crate::support::{Project, guest};

fn lab() -> Vec<u8> {
    std::fs::read(guest("lab")).unwrap()
}

/// No flow sources, an empty `components`, and a registry's reference in the node's mapping.
fn manifest() -> Value {
    let node = |id, component, operation: Value, mapping: Value, routing: Value| {
        json!({"id": id, "component": {"id": component, "operation": operation}, "input": {"mapping": mapping},
               "output": {"mapping": {}}, "routing": routing})
    };
    let call = json!({"component": "oci://registry.example/lab:1", "input": {"name": "{{in.name}}"}});
    let nodes = [
        node(1, 0, json!("echo"), call, json!({"Next": {"node_id": 2}})),
        node(
            2,
            2,
            Value::Null,
            json!({"text": "{{parameters.word}}, {{node.ask.result.structured_content.name}}"}),
            json!("Reply"),
        ),
    ];
    let source = json!({"component_id": "lab", "resolved": {"digest": sha256(&lab())},
                        "artifact": {"inline": {"wasm_path": "components/lab.wasm"}}});
    json!({
        "schema_version": "pack-v1", "pack_id": 0, "version": "0.1.0", "components": [],
        "symbols": {"pack_ids": ["demo"], "component_ids": ["lab", "emit.response", "templating.handlebars"],
                    "node_ids": ["unused", "ask", "say"]},
        "flows": [{"id": "main", "tags": ["default"], "flow": {
            "id": "main", "kind": "messaging", "entrypoints": {"default": "ask"}, "nodes": nodes,
            "metadata": {"tags": [], "extra": {"word": "Hello"}},
        }}],
        "extensions": {"greentic.pack.component_sources@v1": {"inline": {"components": [source]}}},
    })
}

fn entries(manifest: &Value) -> Entries {
    let mut entries = Entries::from([
        ("manifest.cbor".into(), cbor(manifest)),
        ("pack.lock.cbor".into(), cbor(&json!({"version": 1}))),
        ("components/lab.wasm".into(), lab()),
    ]);
    entries.insert("sbom.cbor".into(), cbor(&inventory(&entries)));
    entries
}

#[test]
fn compiled_flows_run_from_a_zip_a_tar_and_an_unpacked_folder() {
    let (project, entries) = (Project::new(), entries(&manifest()));
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in &entries {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, &content[..]).unwrap();
        project.write(&format!("unpacked/{name}"), content);
    }
    project.write("zip.gtpack", zip(&entries)).write("tar.gtpack", tar.into_inner().unwrap());
    for source in ["zip.gtpack", "tar.gtpack", "unpacked"] {
        greet(&project, source, &[]).ok().prints("Hello, Ada");
        project.greentic(&["tools", source]).ok().prints("demo__echo");
    }
}

#[test]
fn the_older_layout_runs() {
    let manifest = json!({
        "meta": {"pack_id": "old", "version": "0.1.0", "entry_flows": ["main"]},
        "flows": [{"id": "main", "file_yaml": "flows/main/flow.ygtc"}],
        "components": [{"name": "lab", "file_wasm": "components/lab@0.1.0/component.wasm"}],
    });
    let mut entries = Entries::from([
        ("manifest.cbor".into(), cbor(&manifest)),
        ("flows/main/flow.ygtc".into(), FLOW.into()),
        ("components/lab@0.1.0/component.wasm".into(), lab()),
    ]);
    entries.insert("sbom.json".into(), inventory(&entries).to_string().into());
    entries.insert("signatures/pack.sig".into(), b"{}".into());
    greet(Project::new().write("old.gtpack", zip(&entries)), "old.gtpack", &[]).ok().prints("Hello, Ada");
}

#[test]
fn a_manifest_rewritten_with_its_lock_file_is_a_warning_and_alone_is_refused() {
    let (project, mut manifest) = (Project::new(), manifest());
    let mut entries = entries(&manifest);
    manifest["version"] = "0.1.1".into();
    entries.insert("manifest.cbor".into(), cbor(&manifest));
    greet(project.write("a.gtpack", zip(&entries)), "a.gtpack", &[]).exits(2).says("does not match its digest");
    entries.insert("pack.lock.cbor".into(), cbor(&json!({"version": 1, "components": {}})));
    greet(project.write("a.gtpack", zip(&entries)), "a.gtpack", &[]).ok().says("rewritten after it was built");
    project.greentic(&["pack", "verify", "a.gtpack"]).exits(1).says("stale-inventory");
    project.write("b.json", json!({"trust": {"digests": {"demo": sha256(&zip(&entries))}}}).to_string());
    greet(&project, "a.gtpack", &["--bindings", "b.json"]).ok().never_shows("rewritten");
}

#[test]
fn the_doctor_names_what_cannot_run() {
    let (project, mut manifest) = (Project::new(), manifest());
    manifest["symbols"]["component_ids"][2] = "provider.invoke".into();
    manifest["extensions"]["greentic.pack.component_sources@v1"]["inline"]["components"][0]["resolved"]["digest"] =
        sha256(b"").into();
    let run = project.write("a.gtpack", zip(&entries(&manifest))).greentic(&["doctor", "a.gtpack"]);
    run.exits(1).says("no component or MCP server `provider`").says("but the pack's manifest says");
}

#[test]
fn a_later_format_is_refused_by_its_version() {
    let mut manifest = manifest();
    manifest["schema_version"] = "pack-v2".into();
    greet(Project::new().write("a.gtpack", zip(&entries(&manifest))), "a.gtpack", &[]).exits(2).says("`pack-v2`");
}
