//! Where grants come from, and where they do not: bindings files, hints and `greentic allow`.

use serde_json::{Value, json};

use crate::support::{Api, KEY, Project, Run, Terminal, guest, repo};

/// A pack of the `lab` guest.
fn pack(hints: &str) -> Project {
    let project = Project::new().env("KEY", KEY).env("MODE", "fast").env("LATER", "more");
    project.copy(guest("lab"), "p/lab.wasm").write("p/pack.yaml", "components: [{id: lab, wasm: lab.wasm}]");
    project.write("p/bindings.hints.yaml", hints);
    project
}

fn env_of(project: &Project, flags: &[&str]) -> Value {
    project.call("p", "inspect", json!({}), flags).ok().json()["env"].take()
}

fn with_key(api: &Api, query: &str) -> Value {
    json!({"url": api.url(&format!("/?{query}=<K>")), "secrets": ["K"]})
}

#[test]
fn no_file_in_a_pack_or_the_working_folder_grants_anything() {
    let api = Api::replying(json!("hi"));
    let grant = format!("network: {{allow: ['{}']}}\nenv: {{passthrough: [MODE]}}", api.origin);
    let project = pack(&grant);
    for name in [
        "bindings.yaml",
        "p/bindings.yaml",
        "p/bindings.json",
        "p/p.gtbind",
        "p/grants.json",
        "p/config/grants.json",
        ".greentic/bindings.yaml",
    ] {
        project.write(name, &grant);
    }
    project.call("p", "http", json!({"url": api.origin}), &[]).exits(1).says("not on its allowlist");
    assert_eq!(env_of(&project, &[]), json!({}));
    project.call("p", "http", json!({"url": api.origin}), &["--bindings", "p/bindings.yaml"]).ok();
}

#[test]
fn allow_records_what_is_asked_now_and_nothing_that_is_asked_later() {
    let api = Api::replying(json!("hi"));
    let project = pack("env: {passthrough: [MODE]}\nsecrets: {required: [{key: K, in: 'query:key'}]}");
    project.greentic(&["allow", "p"]).exits(2).prints("MODE, whose value the component sees").says("add --yes");
    assert_eq!(env_of(&project, &[]), json!({}));
    let allowed =
        project.greentic(&["allow", "./p/", "--yes", "--allow-net", &api.origin, "--secret", "K=env:KEY"]).ok();
    allowed.prints(&format!("K from env:KEY, sent to {} in query:key", api.origin));
    assert!(!std::fs::read_to_string(project.home().join("config/grants.json")).unwrap().contains("s3cr3t"));

    project.write(
        "p/bindings.hints.yaml",
        "env: {passthrough: [MODE, LATER]}\nsecrets: {required: [{key: K, in: 'query:note'}]}",
    );
    assert_eq!(env_of(&project, &[]), json!({"MODE": "fast"}));
    project.call("p", "http", with_key(&api, "note"), &[]).exits(1).says("its place is query:key");
    project.call("p", "http", with_key(&api, "key"), &[]).ok();
    assert_eq!(api.only_request().query("key").unwrap(), KEY);

    project.greentic(&["allow", "p", "--revoke"]).ok();
    assert_eq!(env_of(&project, &[]), json!({}));
}

#[test]
fn a_grant_belongs_to_one_path() {
    let project = pack("env: {passthrough: [MODE]}");
    project.greentic(&["allow", "p", "--yes"]).ok();
    std::fs::rename(project.path("p"), project.path("q")).unwrap();
    assert_eq!(project.call("q", "inspect", json!({}), &[]).ok().json()["env"], json!({}));
}

#[test]
fn a_hint_never_gets_a_private_address_or_chooses_a_secrets_source() {
    let api = Api::replying(json!("hi"));
    let project =
        pack(&format!("network: {{allow: ['{}']}}\nsecrets: {{required: [{{key: K, env: KEY}}]}}", api.origin));
    project
        .greentic(&["allow", "p", "--yes"])
        .ok()
        .prints("a private address: add --allow-net")
        .prints("add --secret K=env:VAR");
    project.call("p", "http", json!({"url": api.origin}), &[]).exits(1).says("not on its allowlist");
    project.call("p", "http", with_key(&api, "key"), &[]).exits(1).says("`K`, which is not granted");
}

#[test]
fn allow_makes_the_operator_choose_among_several_origins() {
    let project = pack("network: {allow: [a.example.test, b.example.test]}\nsecrets: {required: [K]}");
    project.greentic(&["allow", "p", "--yes", "--secret", "K=env:KEY"]).exits(2).says("may reach more than one origin");
    let chosen = project.greentic(&["allow", "p", "--yes", "--secret", "K=env:KEY@https://b.example.test"]).ok();
    chosen.prints("sent to https://b.example.test in header:authorization");
}

#[test]
fn on_a_terminal_a_run_offers_to_record_what_it_lacks() {
    let project = pack("network: {allow: [api.example.test]}\nenv: {passthrough: [MODE]}\nsecrets: {required: [K]}");
    let run = |agree| {
        let mut command = project.command("greentic");
        command.args(["call", "p", "inspect"]);
        let (code, screen) =
            Terminal::start(command).answer("Source of the secret `K`", "env:KEY").answer("[y/N]", agree).finish();
        assert!(code == 0 && screen.contains("sent to https://api.example.test"), "{screen}");
        screen.contains("fast")
    };
    assert!(!run(""));
    assert!(run("y"));
    assert_eq!(env_of(&project, &[]), json!({"MODE": "fast"}));
}

#[test]
fn a_variable_that_is_named_as_a_secret_at_the_prompt_is_not_passed_through() {
    let project =
        pack("network: {allow: [api.example.test]}\nenv: {passthrough: [MODE, KEY]}\nsecrets: {required: [K]}");
    let mut command = project.command("greentic");
    command.args(["call", "p", "inspect"]);
    let (code, screen) = Terminal::start(command).answer("secret `K`", "env:KEY").answer("[y/N]", "y").finish();
    assert!(code == 0 && screen.contains("fast") && !screen.contains(KEY), "{screen}");
}

#[test]
fn grants_recorded_at_once_are_all_kept_and_a_later_format_is_left_alone() {
    let project = Project::new();
    let names: Vec<_> = (0..6).map(|n| format!("c{n}.wasm")).collect();
    std::thread::scope(|scope| {
        for name in &names {
            scope.spawn(|| {
                project.copy(guest("typed"), name).greentic(&["allow", name, "--yes", "--allow-env", "A"]).ok()
            });
        }
    });
    let file = project.home().join("config/grants.json");
    let stored = std::fs::read_to_string(&file).unwrap();
    assert!(names.iter().all(|name| stored.contains(name)), "{stored}");
    std::fs::write(&file, stored.replace("\"version\": 2", "\"version\": 3")).unwrap();
    project.greentic(&["allow", "c0.wasm", "--yes"]).exits(2).says("has format version 3");
}

fn with_bindings(text: &str) -> Run {
    pack("").write("b.yaml", text).call("p", "inspect", json!({}), &["--bindings", "b.yaml"])
}

#[test]
fn a_mistake_in_bindings_is_located_and_corrected() {
    with_bindings("components:\n  lab:\n    netwrok: {}").exits(2).says("b.yaml:3:5").says("did you mean `network`?");
    with_bindings("limits: {timeout: 5}").exits(2).says("did you mean `timeout_ms`?");
    with_bindings("network:\n  allow: [GTE a.test/v1]").exits(2).says("b.yaml:2:11").says("did you mean `GET`?");
    with_bindings("components: {labb: {}}").ok().says("did you mean `lab`?");
}

#[test]
fn bindings_as_people_save_them_mean_the_same() {
    let saved = "\u{feff}---\r\n# é\r\nnetwork:\r\n  # allow: []\r\nenv: &shared\r\n  passthrough: MODE\r\ncomponents:\r\n  lab:\r\n    env:\r\n      <<: *shared\r\n      set: {V: 1.10, ON: no}\r\n";
    assert_eq!(with_bindings(saved).ok().json()["env"], json!({"MODE": "fast", "ON": "no", "V": "1.10"}));
}

#[test]
fn a_component_name_that_two_sources_share_cannot_be_bound() {
    let project = pack("");
    project.write("b.yaml", "components: {lab: {env: {passthrough: [MODE]}}}");
    project.greentic(&["tools", "p", &guest("lab")]).ok().prints("p__echo").prints("lab__echo");
    project
        .greentic(&["tools", "p", &guest("lab"), "--bindings", "b.yaml"])
        .exits(2)
        .says("the component `lab`, which is in");
}

#[test]
fn a_gtbind_is_enforced_and_its_idle_keys_are_named() {
    let (project, api, other) = (pack(""), Api::replying(json!("hi")), Api::replying(json!("hi")));
    let gtbind = |secret| {
        format!(
            "tenant: t\npack_id: p\nenv_passthrough: [MODE]\nnetwork_allow: ['{}']\nsecrets_required: [{secret}]",
            api.origin
        )
    };
    let call = |to: &Api| {
        let plan = json!({"url": to.origin, "secrets": ["KEY"], "headers": {"authorization": "<KEY>"}});
        project.call("p", "http", plan, &["--bindings", "t.gtbind"])
    };
    project.write("t.gtbind", gtbind("ABSENT"));
    call(&api).exits(2).says("require the secret `ABSENT`, but the variable ABSENT is not set");
    project.write("t.gtbind", gtbind("KEY"));
    call(&other).exits(1).says("not on its allowlist");
    call(&api).ok().says("these keys have no effect here: `tenant`, `pack_id`\n");
    assert_eq!(api.only_request().header("authorization"), Some(KEY));
}

#[test]
fn greentics_host_bindings_give_limits_secrets_and_a_component_folder() {
    let project = Project::new().env("KEY", KEY);
    project.copy(guest("lab"), "conf/store/lab.wasm").write(
        "conf/bindings.yaml",
        "tenant: t\nflow_type_bindings: {messaging: {adapter: a, secrets: [KEY]}}\n\
         mcp: {store: {kind: local-dir, path: store}, runtime: {timeout_ms: 900, fuel: 5}, retry: {max_attempts: 1}, http_enabled: true}",
    );
    let run = |action: &str| {
        project.write("f.ygtc", format!("id: f\nnodes: {{a: {{mcp.exec: {{component: lab, {action}}}}}}}"));
        project.greentic(&["run", "f.ygtc", "--bindings", "conf/bindings.yaml"])
    };
    let seen = run("action: inspect, args: {secrets: [KEY, OTHER]}")
        .ok()
        .says("`mcp.http_enabled`")
        .says("`mcp.runtime.fuel`")
        .json();
    assert_eq!(seen["secrets"], json!({"KEY": "[secret]", "OTHER": null}));
    run("action: spin, args: {n: 0}").exits(1).says("timed out after 900 ms");
}

#[test]
fn a_new_project_is_a_pack_that_says_how_to_build_it() {
    let project = Project::new();
    project.greentic(&["new", "my-tool"]).ok();
    assert_eq!(
        project.read("my-tool/src/sdk/mod.rs"),
        std::fs::read_to_string(repo("guest-template/src/sdk/mod.rs")).unwrap()
    );
    assert!(
        project.read("my-tool/src/lib.rs").contains("path: \"interfaces\"")
            && project.path("my-tool/interfaces/worlds.wit").is_file()
    );
    project.greentic(&["tools", "my-tool"]).exits(1).says("my_tool.wasm").says("cargo build");
    project.greentic(&["new", "my-tool"]).exits(2).says("already exists");
}

#[test]
fn a_hint_cannot_fetch_the_variable_that_holds_another_sources_secret() {
    let project = pack("env: {passthrough: [KEY, MODE]}");
    project.greentic(&["allow", "p", "--yes"]).ok();
    assert_eq!(env_of(&project, &[]), json!({"KEY": KEY, "MODE": "fast"}));
    project
        .greentic(&["allow", &guest("typed"), "--yes", "--allow-net", "a.example.test", "--secret", "K=env:KEY"])
        .ok();
    assert_eq!(env_of(&project, &[]), json!({"MODE": "fast"}));
}

#[test]
fn a_hint_cannot_fetch_the_variable_that_holds_the_databases_url() {
    let project = pack("env: {passthrough: [KEY, MODE]}");
    project.greentic(&["allow", "p", "--yes"]).ok();
    assert_eq!(env_of(&project, &["--database", "env:KEY"]), json!({"MODE": "fast"}));
}

#[test]
fn a_shared_secret_does_not_fall_to_a_rival_when_its_owner_cannot_load() {
    let project = pack("");
    let rival = "{id: lab, wasm: lab.wasm, capabilities: {host: {secrets: {required: [K]}}}}";
    let got = |owner: &str| {
        project.write("p/pack.yaml", format!("components: [{rival}, {{id: owner, wasm: {owner}}}]"));
        project.call("p", "inspect", json!({"secrets": ["K"]}), &["--secret", "K=env:KEY"]).ok().json()["secrets"]["K"]
            .take()
    };
    project.copy(guest("typed"), "p/silent.wasm").write("p/broken.wasm", "not wasm");
    assert_eq!((got("silent.wasm"), got("broken.wasm")), (json!("[secret]"), Value::Null));
}
