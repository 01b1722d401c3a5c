use std::io::Cursor;

use serde_json::{Value, json};

use super::{Entries, FLOW, bytes, greet, unzip, with_archive, with_pack, zip};
use crate::support::{Api, Project};

#[test]
fn an_archive_has_greentics_layout_and_only_the_declared_files() {
    let project = with_pack();
    project.write("pack/.env", "KEY=1").write("pack/cards/.hidden", "").write("pack/notes.txt", "");
    project.greentic(&["pack", "build", "pack"]).ok().prints("pack/dist/greeter.gtpack");
    let entries = unzip(&bytes(&project, "pack/dist/greeter.gtpack"));
    let expected = "assets/cards/hello.json bindings.hints.yaml components/echo.wasm components/lab.wasm \
        flows/main/flow.json flows/main/flow.ygtc manifest.cbor pack.lock.cbor sbom.cbor";
    assert_eq!(entries.keys().collect::<Vec<_>>(), expected.split(' ').collect::<Vec<_>>());
    let manifest: Value = ciborium::from_reader(&entries["manifest.cbor"][..]).unwrap();
    assert_eq!((&manifest["schema_version"], &manifest["version"]), (&json!("pack-v1"), &json!("1.10")));
    assert_eq!(manifest["symbols"]["component_ids"], json!(["lab", "echo", "mcp.exec"]));
    assert_eq!(manifest["flows"][0]["flow"]["nodes"][0]["routing"], "End");
}

#[test]
fn the_same_files_build_the_same_bytes_anywhere() {
    let (first, second) = (with_archive(), with_pack());
    second.write("pack/flows/main.ygtc", format!("\u{feff}{}", FLOW.replace('\n', "\r\n")));
    std::fs::rename(second.path("pack"), second.path("elsewhere")).unwrap();
    second.greentic(&["pack", "build", "--in", "elsewhere", "--gtpack-out", "a.gtpack"]).ok();
    assert!(bytes(&first, "a.gtpack") == bytes(&second, "a.gtpack"));
}

#[test]
fn a_colleague_allows_and_runs_an_archive_in_a_home_of_their_own() {
    let (author, api) = (with_pack(), Api::replying(json!("from the server")));
    author.write(
        "pack/flows/main.ygtc",
        FLOW.replace("text, args: {text: 'Hello, {{in.name}}'}", &format!("http, args: {{url: '{}'}}", api.url("/"))),
    );
    author.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).ok();
    author.greentic(&["allow", "a.gtpack", "--yes", "--allow-net", &api.origin]).ok();
    let colleague = Project::new();
    colleague.copy(author.path("a.gtpack"), "a.gtpack");
    greet(&colleague, "a.gtpack", &[]).exits(1).says("--allow-net");
    colleague.greentic(&["allow", "a.gtpack", "--yes", "--allow-net", &api.origin]).ok().prints("GREETING");
    greet(&colleague, "a.gtpack", &[]).ok().prints("from the server");
}

#[test]
fn a_build_that_finds_an_error_leaves_the_last_archive_alone() {
    let project = with_archive();
    let before = bytes(&project, "a.gtpack");
    project.write("pack/flows/main.ygtc", FLOW.replace("action: text", "action: texts"));
    project.greentic(&["pack", "build", "pack", "-o", "a.gtpack"]).exits(1).says("did you mean `text`?");
    assert!(before == bytes(&project, "a.gtpack"));
}

#[test]
fn a_build_that_is_killed_while_writing_leaves_no_file() {
    let project = with_archive();
    let script = format!("ulimit -c 0; ulimit -f 8; exec {} pack build pack", env!("CARGO_BIN_EXE_greentic"));
    let ended = project.command("/bin/sh").args(["-c", &script]).output().unwrap();
    // The kernel sends this signal only inside a write.
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&ended.status),
        Some(rustix::process::Signal::XFSZ.as_raw())
    );
    let left: Vec<_> =
        std::fs::read_dir(project.path("pack/dist")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(left.is_empty(), "{left:?}");
}

#[test]
fn an_asset_cannot_bring_in_a_file_from_outside() {
    let project = with_pack();
    project.write("secret.txt", "private");
    std::os::unix::fs::symlink(project.path("secret.txt"), project.path("pack/cards/link.txt")).unwrap();
    project.greentic(&["pack", "build", "pack"]).exits(2).says("leads outside the pack");
}

#[test]
fn one_changed_byte_in_any_entry_refuses_the_pack() {
    let project = with_archive();
    let entries = unzip(&bytes(&project, "a.gtpack"));
    greet(project.write("b.gtpack", zip(&entries)), "b.gtpack", &[]).ok();
    for name in entries.keys() {
        let mut changed = entries.clone();
        let content = changed.get_mut(name).unwrap();
        let at = content.len().min(12) - 1;
        content[at] ^= 1;
        greet(project.write("b.gtpack", zip(&changed)), "b.gtpack", &[]).exits(2).says("digest-mismatch");
        project.greentic(&["pack", "verify", "b.gtpack"]).exits(1).says(name);
    }
}

#[test]
fn a_byte_changed_in_place_is_noticed_after_a_good_run() {
    let project = with_archive();
    greet(&project, "a.gtpack", &[]).ok();
    let mut archive = bytes(&project, "a.gtpack");
    let unused_component = archive.windows(11).position(|window| window == b"tool-invoke").unwrap();
    archive[unused_component] ^= 1;
    greet(project.write("a.gtpack", archive), "a.gtpack", &[]).exits(2).says("components/echo.wasm");
}

#[test]
fn an_added_missing_or_escaping_entry_refuses_the_pack() {
    let project = with_archive();
    let entries = unzip(&bytes(&project, "a.gtpack"));
    let try_with = |change: &dyn Fn(&mut Entries) -> Option<Vec<u8>>| {
        let mut entries = entries.clone();
        change(&mut entries);
        greet(project.write("b.gtpack", zip(&entries)), "b.gtpack", &[]).exits(2)
    };
    try_with(&|entries| entries.insert("components/lab.cwasm".into(), b"\x7fELF".into()))
        .says("is not in its inventory");
    try_with(&|entries| entries.remove("assets/cards/hello.json")).says("which is missing");
    try_with(&|entries| entries.remove("sbom.cbor")).says("cannot be checked");
    for name in ["../escaped", "/absolute", "a\\..\\b"] {
        try_with(&|entries| entries.insert(name.into(), Vec::new())).says("could leave the pack");
    }
    let mut linked = ::zip::ZipWriter::new_append(Cursor::new(zip(&entries))).unwrap();
    linked.add_symlink("assets/link", "../..", ::zip::write::SimpleFileOptions::default()).unwrap();
    greet(project.write("b.gtpack", linked.finish().unwrap().into_inner()), "b.gtpack", &[]).exits(2).says("is a link");
}

#[test]
fn a_bomb_is_refused_whether_or_not_it_admits_its_size() {
    let project = Project::new();
    let mut bomb = zip(&Entries::from([("manifest.cbor".into(), Vec::new()), ("sbom.cbor".into(), vec![0; 17 << 20])]));
    project.write("bomb.gtpack", &bomb).greentic(&["tools", "bomb.gtpack"]).exits(2).says("it unpacks to 17 MiB");
    let size = (17u32 << 20).to_le_bytes();
    while let Some(at) = bomb.windows(4).position(|window| window == size) {
        bomb[at..at + 4].copy_from_slice(&100u32.to_le_bytes());
    }
    project.write("bomb.gtpack", &bomb).greentic(&["tools", "bomb.gtpack"]).exits(2).says("this entry is damaged");
}

#[test]
fn an_archive_that_is_cut_short_says_so() {
    let project = with_archive();
    let archive = bytes(&project, "a.gtpack");
    greet(project.write("a.gtpack", &archive[..archive.len() / 2]), "a.gtpack", &[]).exits(2).says("may be cut short");
}

#[test]
fn native_code_is_neither_built_into_a_pack_nor_run() {
    let project = with_pack();
    project.write("pack/components/lab.wasm", b"\x7fELF and so on");
    project.greentic(&["pack", "build", "pack"]).exits(1).says("precompiled native code");
    project.call("pack", "text", json!({"text": "a"}), &[]).exits(2).says("precompiled native code");
}
