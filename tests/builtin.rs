//! The tools of `local`, called from flows.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::flows::{pack, run};
use crate::support::{Api, KEY, Project, Run, json_reply, reply};

/// A pack whose flow hands its input to one built-in tool, with these lines under `components.local`.
fn calling(tool: &str, grants: &str) -> Project {
    let project = pack(&[("main", &format!("nodes: {{a: {{{tool}: '{{{{in}}}}'}}}}"))]).env("TOKEN", KEY);
    project.write("b.yaml", format!("components: {{local: {{{grants}}}}}"));
    project
}

fn call(project: &Project, arguments: Value) -> Run {
    run(project, arguments, &["--bindings", "b.yaml"])
}

fn request(api: &Api, arguments: Value, secret: &str) -> Run {
    let grants = format!("network: {{allow: ['{}']}}, secrets: {{token: {{env: TOKEN, {secret}}}}}", api.origin);
    call(&calling("http.request", &grants), arguments)
}

#[test]
fn a_request_needs_its_origin_granted() {
    let (api, other) = (Api::replying(json!([1, 2])), Api::replying(json!(0)));
    assert_eq!(request(&api, json!({"url": api.origin}), "").ok().json(), json!([1, 2]));
    request(&api, json!({"url": other.origin}), "").exits(1).says(&format!("`local` may not reach {}", other.origin));
    assert!(other.requests().is_empty());
}

#[test]
fn query_headers_and_bodies_are_encoded() {
    for (key, body, content_type, sent) in [
        ("json", json!({"a": [1]}), "application/json", r#"{"a":[1]}"#),
        ("form", json!({"a": "x&y", "b": [1, 2]}), "application/x-www-form-urlencoded", "a=x%26y&b=1&b=2"),
        ("body", json!("é"), "text/plain; charset=utf-8", "é"),
    ] {
        let api = Api::start(|_| reply(204, &[], ""));
        let arguments = json!({"url": api.url("/p?a=1#end"), "method": "PUT", "query": {"q": "a b&c", "no": null}, "headers": {"x-n": 7}, key: body});
        assert_eq!(request(&api, arguments, "").ok().stdout, "");
        let got = api.only_request();
        assert_eq!([&*got.method, &got.target, got.header("x-n").unwrap()], ["PUT", "/p?a=1&q=a+b%26c", "7"]);
        assert_eq!((got.header("content-type").unwrap(), &*got.body), (content_type, sent.as_bytes()));
    }
    let api = Api::replying(json!(0));
    request(&api, json!({"url": api.origin, "json": 1}), "").exits(1).says("add `method: POST`");
    request(&api, json!({"url": api.origin, "headers": {"a": "b\r\nc: d"}}), "")
        .exits(1)
        .says("holds a control character");
    assert!(api.requests().is_empty());
}

#[test]
fn what_a_template_puts_in_a_url_stays_text() {
    let api = Api::replying(json!(0));
    let project =
        pack(&[("main", "nodes: {a: {http.request: {url: '{{in.base}}/{{{in.raw}}}/{{in.id}}/x?q={{in.id}}'}}}")]);
    let with_id =
        |id| run(&project, json!({"base": api.origin, "raw": "v1/users", "id": id}), &["--allow-net", &api.origin]);
    with_id("../a?b=#é").ok();
    with_id("..").exits(1).says("`..` cannot be put in the path of a URL");
    assert_eq!(api.only_request().target, "/v1/users/..%2Fa%3Fb%3D%23%C3%A9/x?q=..%2Fa%3Fb%3D%23%C3%A9");
}

#[test]
fn a_secret_goes_only_where_its_grant_says_and_never_comes_back() {
    let api = Api::start(|request| {
        json_reply(json!([request.header("authorization"), request.header("x-key"), request.query("key")]))
    });
    let with = |auth: Value, grant: &str| request(&api, json!({"url": api.origin, "auth": auth}), grant);
    with(json!({"secret": "token"}), "").ok().prints("Bearer ").never_shows(KEY);
    with(json!({"secret": "token", "in": "query:key"}), "in: 'query:key'").ok().never_shows(KEY);
    with(json!({"secret": "token", "in": "header:X-Key"}), "in: 'header:x-key'").ok().never_shows(KEY);
    with(json!({"secret": "token", "scheme": "Basic"}), "").ok();
    with(json!({"secret": "token", "in": "query:key"}), "")
        .exits(1)
        .says("may not put the secret `token` in query:key");
    with(json!({"secret": "other"}), "").exits(1).says("--secret other=env:VAR");
    let [bearer, query, header, basic] = &api.requests()[..] else { panic!("a refused request was sent") };
    assert_eq!(bearer.header("authorization").unwrap(), format!("Bearer {KEY}"));
    assert_eq!([&query.query("key").unwrap(), header.header("x-key").unwrap()], [KEY, KEY]);
    assert_eq!(basic.header("authorization"), Some("Basic czNjcjN0L2szeSswMTIzNDU2Nzg5PTo="));
}

#[test]
fn a_redirect_is_a_new_checked_request_without_the_headers() {
    let target = Api::replying(json!("moved"));
    let location = target.url("/new");
    let api = Api::start(move |request| {
        reply(302, &[("location", if request.target == "/loop" { "/loop" } else { &location })], "")
    });
    let arguments = json!({"url": api.origin, "headers": {"x-private": "1"}, "auth": {"secret": "token"}});
    request(&api, arguments.clone(), "").exits(1).says("may not reach");
    request(&api, json!({"url": api.origin, "method": "POST"}), "").exits(1).says("answered 302");
    request(&api, json!({"url": api.url("/loop")}), "").exits(1).says("redirected more than 5 times");
    let both = format!(
        "network: {{allow: ['{0}', '{1}']}}, secrets: {{token: {{env: TOKEN, origins: ['{0}']}}}}",
        api.origin, target.origin
    );
    assert_eq!(call(&calling("http.request", &both), arguments).ok().stdout, "moved\n");
    assert_eq!(["authorization", "x-private"].map(|name| target.only_request().headers.contains_key(name)), [false; 2]);
}

#[test]
fn a_307_repeats_a_write_and_its_reply_is_decoded() {
    let api = Api::start(|request| match &*request.target {
        "/" => reply(307, &[("location", "/new")], ""),
        _ => reply(400, &[("content-type", "text/plain; charset=latin1")], &b"Ann\xe9e"[..]),
    });
    let run = request(&api, json!({"url": api.origin, "method": "PUT", "json": [1]}), "");
    run.exits(1).says(&format!("PUT {}/ answered 400 Bad Request: Année", api.origin));
    let second = api.requests().remove(1);
    assert_eq!((&*second.method, &*second.target, second.json()), ("PUT", "/new", json!([1])));
}

#[test]
fn a_status_can_be_routed_and_read() {
    let api =
        Api::start(|request| reply(request.target[1..].parse().unwrap(), &[("x-page", "2")], r#"{"why": "gone"}"#));
    let flow = "
nodes:
  a: {http.request: {url: '{{in.url}}/{{in.status}}'}, routing: [{status: 404, to: absent}, {to: found}]}
  absent: {flow.return: {payload: '{{error.payload.why}}'}}
  found: {flow.return: {payload: '{{a.meta.status}} {{a.meta.headers.x-page}}'}}";
    let project = pack(&[("main", flow)]);
    let with = |status| run(&project, json!({"url": api.origin, "status": status}), &["--allow-net", &api.origin]);
    assert_eq!([with(201).ok().stdout, with(404).ok().stdout], ["201 2\n", "gone\n"]);
    with(400).exits(1).says("answered 400 Bad Request: {\"why\"");
}

/// `data` is writable and `docs` is not. `data/link` and `data/up` lead out of the folder.
fn with_folders(tool: &str) -> Project {
    let project = calling(
        tool,
        "dirs: [{host: data, guest: /data, write: true}, {host: docs, guest: /docs}], limits: {message_mb: 1}",
    );
    project.write("data/a.txt", "\u{feff}[1]").write("docs/b.bin", [0xff, 0]).write("private.txt", "private");
    symlink(project.path("private.txt"), project.path("data/link")).unwrap();
    symlink("..", project.path("data/up")).unwrap();
    project
}

#[test]
fn a_file_is_read_only_inside_a_granted_folder() {
    let project = with_folders("file.read");
    let read = |path: &str, format: &str| call(&project, json!({"path": path, "format": format}));
    assert_eq!(
        run(&project, json!({"path": "/data/a.txt"}), &["--bindings", "b.yaml", "--json"]).json()["result"],
        "[1]"
    );
    assert_eq!(read("/data/a.txt", "json").ok().json(), json!([1]));
    assert_eq!(read("/docs/b.bin", "base64").ok().stdout, "/wA=\n");
    read("/docs/b.bin", "text").exits(1).says("`format: base64`");
    read("/data/none", "text").exits(1).says("cannot read /data/none");
    project.write("data/large", vec![b'x'; (1 << 20) + 1]);
    read("/data/large", "text").exits(1).says("larger than the limit of 1 MiB");
    for path in ["/data/../private.txt", "/data/link", "/data/up/private.txt"] {
        read(path, "text").exits(1).says("leads out of its folder");
    }
    for path in ["private.txt", "/database/a.txt", project.path("private.txt").to_str().unwrap()] {
        read(path, "text").exits(1).says("is in no granted folder").says("dirs: [{host: FOLDER");
    }
}

#[test]
fn a_file_is_replaced_whole_and_only_in_a_writable_folder() {
    let project = with_folders("file.write");
    let write = |path: &str, content: Value| call(&project, json!({"path": path, "content": content}));
    std::fs::set_permissions(project.path("data/a.txt"), PermissionsExt::from_mode(0o600)).unwrap();
    std::fs::hard_link(project.path("data/a.txt"), project.path("old")).unwrap();
    assert_eq!(write("/data/a.txt", json!("new")).ok().json(), json!({"path": "/data/a.txt", "bytes": 3}));
    // The old content was never touched, so no reader saw half a file.
    assert_eq!([project.read("data/a.txt"), project.read("old")], ["new", "\u{feff}[1]"]);
    assert_eq!(project.path("data/a.txt").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    write("/data/new/folder/b.json", json!({"a": 1})).ok();
    assert_eq!(project.read("data/new/folder/b.json"), "{\n  \"a\": 1\n}\n");

    write("/docs/c", json!("x")).exits(1).says("granted for reading only").says("write: true");
    for path in ["/data/../private.txt", "/data/link", "/data/up/private.txt", "/data/..", "/data"] {
        write(path, json!("x")).exits(1);
    }
    assert_eq!(project.read("private.txt"), "private");
    assert_eq!(project.path("data").read_dir().unwrap().count(), 4);
}

#[test]
fn a_transform_has_a_budget_and_its_expression_never_comes_from_the_input() {
    let with = |node: &str, input| run(&pack(&[("main", &format!("nodes: {{a: {{{node}}}}}"))]), input, &[]);
    let rows = json!({"rows": [{"n": 1}, {"n": 2.5}], "code": "1 + 1"});
    let as_tool =
        |arguments: &str| format!("mcp.exec: {{component: local, action: data.transform, args: {arguments}}}");
    for node in [
        as_tool("{data: in.rows, expression: 'data.map(row, row.n).sum()'}"),
        "data.transform: {data: in.rows, expression: 'data.map(row, row.n).sum()'}".into(),
    ] {
        assert_eq!(with(&node, rows.clone()).ok().json(), 3.5);
    }
    assert_eq!(with("data.transform: in.code", rows.clone()).ok().stdout, "1 + 1\n");
    with(&as_tool("{expression: in.code}"), rows.clone()).exits(1).says("`in.code` is missing");
    with(&as_tool("'{{in}}'"), json!({"expression": "1 + 1"})).exits(1).says("`expression` is missing");
    let long = json!({"n": Value::from_iter(0..1001)});
    with("data.transform: 'in.n.all(a, in.n.all(b, true))'", long).exits(1).says("is stopped: it takes more than");
}
