use std::os::unix::fs::symlink;

use serde_json::json;

use super::{ABSENT, PRIVATE_KEY, PYTHON, at, bind, call, call_under, only_unconfined, project, script, server};
use crate::support::Run;

#[test]
fn it_reads_a_listed_folder_and_neither_the_users_keys_nor_our_store() {
    let project = project();
    project.write("docs/a", "listed").write("../home/data/secrets.json", "the store");
    symlink(project.path("user/.ssh/id"), project.path("docs/link")).unwrap();
    let sandbox = json!({"dirs": [{"host": "./docs"}]});
    call_under(&project, sandbox.clone(), "read", json!({"path": at(&project, "docs/a")})).ok().prints("listed");
    let store = project.home().join("data/secrets.json").display().to_string();
    for path in [at(&project, "user/.ssh/id"), at(&project, "docs/link"), at(&project, "docs/../b.yaml"), store] {
        only_unconfined(&project, sandbox.clone(), "read", json!({"path": path}), ABSENT);
    }
}

#[test]
fn it_writes_only_where_a_folder_is_listed_for_writing() {
    let project = project();
    project.write("docs/a", "kept").write("repo/hooks/a", "kept");
    let sandbox = json!({"dirs": [{"host": "docs"}, {"host": "repo/hooks"}, {"host": "repo", "write": true}]});
    let write = |path| call_under(&project, sandbox.clone(), "write", json!({"path": at(&project, path)}));
    write("repo/new").ok();
    assert_eq!(project.read("repo/new"), "written");
    for path in ["docs/a", "repo/hooks/a"] {
        write(path).exits(1).says("Read-only file system");
        assert_eq!(project.read(path), "kept");
    }
    write("user/.ssh/id").exits(1).says(ABSENT);
    assert_eq!(project.read("user/.ssh/id"), PRIVATE_KEY);
}

#[test]
fn a_read_only_folder_cannot_be_moved_out_of_the_way() {
    let project = project();
    project.write("repo/.git/hooks/a", "").write("repo/src/a", "");
    bind(&project, server(json!({"dirs": [{"host": "repo", "write": true}, {"host": "repo/.git/hooks"}]})));
    let in_repo = |script| call(&project, "shell", json!({"script": format!("cd {}; {script}", at(&project, "repo"))}));
    in_repo("mv src lib && touch .git/index").ok();
    in_repo("mv .git old").exits(1).says("busy");
    in_repo("mv .git/hooks .git/old").exits(1).says("busy");
}

#[test]
fn its_home_is_its_own_and_is_kept_and_its_tmp_is_not() {
    let project = project();
    let mut far = server(json!({}));
    far["env"] = json!({"passthrough": ["HOME"]});
    call(bind(&project, far), "read", json!({"path": "~/.ssh/id"})).exits(1).says(ABSENT);
    call(&project, "shell", json!({"script": "echo kept > ~/a; echo lost > /tmp/scratch; cat /tmp/scratch"}))
        .ok()
        .prints("lost");
    call(&project, "read", json!({"path": "a"})).ok().prints("kept");
    call(&project, "read", json!({"path": "/tmp/scratch"})).exits(1).says(ABSENT);
    assert!(project.home().join("data/confined/far/a").exists());
}

#[test]
fn a_file_that_the_host_inherited_is_not_passed_on() {
    let project = project();
    let read_inherited = |sandbox| {
        let call = r#"exec "$0" call mcp:far read --args '{"path": "/dev/fd/7"}' --bindings b.yaml 7<user/.ssh/id"#;
        Run::of(bind(&project, server(sandbox)).command("/bin/sh").args(["-c", call, env!("CARGO_BIN_EXE_greentic")]))
    };
    read_inherited(json!(false)).ok().prints(PRIVATE_KEY);
    read_inherited(json!({})).exits(1).says(ABSENT);
    // The sandbox's first process still holds such files, so its own must be out of reach.
    call(&project, "read", json!({"path": "/proc/1/fd/0"})).exits(1).says("Permission denied");
}

#[test]
fn a_folder_that_would_let_it_out_is_refused() {
    let project = project();
    project.write("repo/a", "");
    symlink(project.path("user/.ssh"), project.path("repo/docs")).unwrap();
    let start = |dirs| call_under(&project, json!({"dirs": dirs}), "interfaces", json!({}));
    start(json!([{"host": ".."}])).exits(1).says("cannot be confined, so it was not started").says("greentic's own");
    start(json!([{"host": "repo", "write": true}, {"host": "repo/docs"}])).exits(1).says("which the server can change");
    start(json!([{"host": "repo"}, {"host": "repo/docs"}])).ok();
}

#[test]
fn its_working_folder_must_be_one_that_it_sees() {
    let project = project();
    project.write("repo/a", "here");
    let mut far = server(json!({}));
    far["cwd"] = json!("repo");
    call(bind(&project, far.clone()), "read", json!({"path": "a"})).exits(1).says("under `sandbox.dirs`");
    far["sandbox"] = json!({"dirs": [{"host": "repo"}]});
    call(bind(&project, far), "read", json!({"path": "a"})).ok().prints("here");
}

#[test]
fn no_other_server_gets_its_home() {
    let project = project();
    let register = |name| project.greentic(&["server", "add", name, "--sandbox", "--", PYTHON, &script()]).ok();
    let shell = |name, script| project.call(&format!("mcp:{name}"), "shell", json!({"script": script}), &[]);
    register("Team A");
    register("Team_A");
    shell("Team A", "echo token > ~/a").ok();
    shell("Team A", "cat ~/a").ok().prints("token");
    shell("Team_A", "cat ~/a").exits(1).says(ABSENT);

    project.greentic(&["server", "remove", "Team A"]).ok().says("removed-1");
    register("Team A");
    shell("Team A", "cat ~/a").exits(1).says(ABSENT);
}
