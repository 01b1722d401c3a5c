use serde_json::{Value, json};

use super::{Fixture, generator};
use crate::support::{Api, KEY, Project};

fn document() -> Value {
    let name = json!({"type": "string", "location": "path", "required": true, "pattern": "^shelves/[^/]+$"});
    let method = |id: &str, verb, path| json!({"id": id, "httpMethod": verb, "path": path, "scopes": ["https://example.com/auth"]});
    let mut get = method("library.shelves.get", "GET", "v1/{+name}");
    get["flatPath"] = "v1/shelves/{shelvesId}".into();
    get["parameters"] = json!({"name": name, "labelIds": {"type": "string", "location": "query", "repeated": true}});
    let mut get_book = method("library.shelves.books.get", "GET", "v1/{+name}");
    get_book["parameters"] = json!({"name": {"type": "string", "location": "path", "required": true}});
    let mut create = method("library.shelves.books.create", "POST", "v1/books");
    create["request"] = json!({"$ref": "Book"});
    create["mediaUpload"] = json!({"protocols": {"simple": {"path": "/upload/library/v1/books"}}});
    json!({
        "kind": "discovery#restDescription", "discoveryVersion": "v1", "name": "library", "version": "v1",
        "rootUrl": "ORIGIN/", "servicePath": "library/",
        "parameters": {
            "$.xgafv": {"type": "string", "location": "query"},
            "access_token": {"type": "string", "location": "query"},
        },
        "schemas": {
            "Book": {"type": "object", "properties": {"title": {"type": "string"}, "id": {"type": "string", "readOnly": true}}},
            "Unused": {"type": "object"},
        },
        "resources": {"shelves": {
            "methods": {"get": get},
            "resources": {"books": {"methods": {"get": get_book, "create": create}}},
        }},
    })
}

#[test]
fn repeated_parameters_reserved_paths_and_tokens_go_out_as_google_expects() {
    let fixture = Fixture::new(&document().to_string());
    let arguments = json!({"name": "shelves/a b", "labelIds": ["x", "y"], "xgafv": "2"});
    let sent =
        fixture.sent_with("library_shelves_get", arguments, &["--secret", "auth.oauth2.google.access_token=env:KEY"]);
    assert_eq!(sent.target, "/library/v1/shelves/a%20b?labelIds=x&labelIds=y&%24.xgafv=2");
    assert_eq!(sent.header("authorization").unwrap(), format!("Bearer {KEY}"));
    fixture.refuses("library_shelves_get", json!({"name": "shelves/a", "access_token": "mine"}), "unknown argument");
    fixture.self_test().ok();
}

#[test]
fn a_method_that_downloads_takes_alt_media() {
    let mut document = document();
    document["parameters"]["alt"] = json!({"type": "string", "location": "query", "enum": ["json"]});
    document["resources"]["shelves"]["methods"]["get"]["supportsMediaDownload"] = true.into();
    let sent =
        Fixture::new(&document.to_string()).sent("library_shelves_get", json!({"name": "shelves/a", "alt": "media"}));
    assert_eq!(sent.target, "/library/v1/shelves/a?alt=media");
}

#[test]
fn a_reserved_path_keeps_its_slashes_and_still_cannot_climb() {
    let fixture = Fixture::new(&document().to_string());
    for name in ["shelves/../admin", "shelves//a", "/a", "a/."] {
        fixture.refuses("library_shelves_books_get", json!({"name": name}), "`name` goes into the path");
    }
    fixture.refuses("library_shelves_get", json!({"name": "shelves/a/books/b"}), "`name` does not match");
    assert_eq!(
        fixture.sent("library_shelves_books_get", json!({"name": "a/b:burn?c"})).target,
        "/library/v1/a/b%3Aburn%3Fc"
    );
}

#[test]
fn media_goes_to_the_upload_path_after_its_metadata() {
    let fixture = Fixture::new(&document().to_string());
    let create = |arguments| fixture.sent("library_shelves_books_create", arguments);
    assert_eq!(create(json!({"title": "A"})).target, "/library/v1/books");
    let sent = create(json!({"title": "A", "media": "aGk=", "media_type": "text/plain"}));
    assert_eq!(sent.target, "/upload/library/v1/books?uploadType=multipart");
    let boundary = sent.header("content-type").unwrap().strip_prefix("multipart/related; boundary=").unwrap();
    assert_eq!(
        String::from_utf8_lossy(&sent.body).replace(boundary, "B"),
        "--B\r\nContent-Type: application/json\r\n\r\n{\"title\":\"A\"}\r\n--B\r\nContent-Type: text/plain\r\n\r\nhi\r\n--B--\r\n"
    );
}

#[test]
fn a_url_is_fetched_through_egress_and_a_private_one_needs_a_grant() {
    let (project, server) = (Project::new(), Api::replying(document()));
    let url = server.url("/$discovery/rest?version=v1");
    generator(&project, &["discovery", "--url", &url, "--out", "out"]).exits(2).says("--allow-net");
    assert!(server.requests().is_empty());
    generator(&project, &["discovery", "--url", &url, "--out", "out", "--allow-net", &server.origin])
        .ok()
        .says("3 tools");
    project.greentic(&["tools", "out/library-v1.component.wasm"]).ok().prints("library_shelves_books_create");
}

#[test]
fn a_url_that_the_shell_took_a_word_from_is_repaired() {
    // The loopback server stands in as a mirror that has Google's host in its path.
    let (project, server) = (Project::new(), Api::replying(document()));
    let url = server.url("/library.googleapis.com//rest?version=v1");
    generator(&project, &["discovery", "--url", &url, "--out", "out", "--allow-net", &server.origin])
        .ok()
        .says("single quotes");
    assert_eq!(server.only_request().target, "/library.googleapis.com/$discovery/rest?version=v1");
}

#[test]
fn the_conversion_to_openapi_gives_the_same_component() {
    let fixture = Fixture::new(&document().to_string());
    let run = |args: &[&str]| generator(&fixture.project, args).ok();
    run(&["discovery", "--url", "api.yaml", "--out", "output"]);
    for file in ["as.json", "too.yaml"] {
        run(&["discovery-to-openapi", "--url", "api.yaml", "--out", file]);
        run(&["--spec", file]);
    }
    let [direct, json, yaml] = ["api", "as", "too"]
        .map(|stem| std::fs::read(fixture.project.path(&format!("output/{stem}.component.wasm"))).unwrap());
    assert!(direct == json && direct == yaml);

    run(&["discovery-to-openapi", "--url", "api.yaml", "--out", "part.json", "--include", "*.create"]);
    let part: Value = serde_json::from_str(&fixture.project.read("part.json")).unwrap();
    assert_eq!(
        (super::keys(&part["paths"]), super::keys(&part["components"]["schemas"])),
        (vec!["/v1/books"], vec!["Book"])
    );
    generator(&fixture.project, &["discovery-to-openapi", "--url", "api.yaml", "--out", "./api.yaml"])
        .exits(2)
        .says("is the input");
}
