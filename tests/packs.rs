//! Pack folders, archives, signatures and registries.

mod archives;
mod bundles;
mod cards;
mod folders;
mod registry;
mod trust;
mod upstream;

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use crate::support::{Project, Run, guest};

const PACK: &str = "pack_id: greeter
version: 1.10
components:
  - {id: lab, wasm: components/lab.wasm}
  - {id: echo, wasm: components/echo.wasm}
flows:
  - {file: flows/main.ygtc, tags: [default]}
assets:
  - path: cards
";

const FLOW: &str = "id: main
type: messaging
nodes:
  greet:
    mcp.exec: {component: lab, action: text, args: {text: 'Hello, {{in.name}}'}}
";

/// A component that exports `tool-invoke` and runs `body`, which by default returns its input.
pub(crate) fn plain_function(body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
          (core module $code
            (memory (export "memory") 1)
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
            (func (export "run") (param $text i32) (param $length i32) (result i32)
              {body}
              (i32.store (i32.const 0) (local.get $text))
              (i32.store (i32.const 4) (local.get $length))
              (i32.const 0)))
          (core instance $code (instantiate $code))
          (func (export "tool-invoke") (param "input" string) (result string)
            (canon lift (core func $code "run") (memory $code "memory") (realloc (func $code "realloc")))))"#
    ))
    .unwrap()
}

/// With the folder `pack`.
fn with_pack() -> Project {
    let project = Project::new();
    project.write("pack/pack.yaml", PACK).write("pack/flows/main.ygtc", FLOW).write("pack/cards/hello.json", "{}");
    project.write("pack/bindings.hints.yaml", "env: {passthrough: [GREETING]}\n");
    project.write("pack/components/echo.wasm", plain_function("")).copy(guest("lab"), "pack/components/lab.wasm");
    project
}

/// Also with `a.gtpack`, built from that folder.
fn with_archive() -> Project {
    let project = with_pack();
    project.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    project
}

fn greet(project: &Project, source: &str, flags: &[&str]) -> Run {
    project.greentic(&[&["run", source, "--input", r#"{"name": "Ada"}"#], flags].concat())
}

fn bytes(project: &Project, path: &str) -> Vec<u8> {
    std::fs::read(project.path(path)).unwrap()
}

fn sha256(bytes: &[u8]) -> String {
    greentic_pack::Sha256::of(bytes).to_string()
}

type Entries = BTreeMap<String, Vec<u8>>;

fn unzip(bytes: &[u8]) -> Entries {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let read = |index| {
        let (mut entry, mut content) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut content).unwrap();
        (entry.name().unwrap().into_owned(), content)
    };
    (0..zip::ZipArchive::new(Cursor::new(bytes)).unwrap().len()).map(read).collect()
}

/// Deflated, with correct checksums, as any archiver would write it.
fn zip(entries: &Entries) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        archive.start_file(name, zip::write::SimpleFileOptions::default().compression_level(Some(2))).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn cbor(value: &serde_json::Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(&greentic_document::Portable(value), &mut bytes).unwrap();
    bytes
}

/// What Greentic's inventory says of these entries.
fn inventory(entries: &Entries) -> serde_json::Value {
    let item = |(path, content): (&String, &Vec<u8>)| serde_json::json!({"path": path, "size": content.len(), "hash_blake3": blake3::hash(content).to_hex().as_str()});
    serde_json::json!({"format": "greentic-sbom-v1", "files": entries.iter().map(item).collect::<Vec<_>>()})
}
