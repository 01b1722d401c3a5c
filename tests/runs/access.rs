//! Who may start and see a run, and what they are told.

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::{Value, json};

use super::{JSON, ORDER, Shop, id_of, report, send};
use crate::serve::client::{Response, Served};
use crate::serve::guard::{AUDIENCE, ISSUER, bearer};

const HELLO: &str = "nodes: {a: {flow.return: {payload: hello}}}";

#[test]
fn a_run_is_only_its_callers_and_each_caller_has_their_own_keys() {
    let (shop, key) = (Shop::new(&[("main", ORDER)]), KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap());
    shop.project.write("key.pem", key.public_key_pem());
    let served = shop.serve(&["--jwt-keys", "key.pem", "--jwt-issuer", ISSUER, "--jwt-audience", AUDIENCE]);
    let as_caller = |name: &str, request: &str| {
        let headers = [("authorization", &*bearer(&key, json!({"sub": name}))), ("idempotency-key", "same")];
        send(&served, request, &headers, &json!({}))
    };
    let [ann, bob] = ["ann", "bob"].map(|name| id_of(&as_caller(name, "POST /flows/main").message()));
    assert_ne!(ann, bob);
    assert_eq!(send(&served, "POST /flows/main", &[], &json!({})).status, 401);
    for method in ["GET", "POST", "DELETE"] {
        let request = format!("{method} /runs/{ann}");
        assert_eq!(send(&served, &request, &[], &Value::Null).status, 401);
        assert!(as_caller("bob", &request).refusal(404).contains("there is no run"));
        assert_eq!(shop.show(&ann)["status"], "Waiting");
        assert_eq!(as_caller("ann", &request).status, 200);
    }
}

#[test]
fn flags_tags_and_rules_decide_which_flows_can_be_started_and_resumed() {
    let internal = format!("tags: [internal]\n{HELLO}");
    let shop = Shop::new(&[("main", ORDER), ("open", HELLO), ("inner", &internal)]);
    shop.project.write("deny.yaml", "rules: [{tools: demo__main, then: deny, reason: Not today.}]");
    let served = shop.serve(&[]);
    let id = id_of(&report(&served, "POST /flows/main", json!({})));
    assert!(!send(&served, "POST /flows/innr", &[], &json!({})).refusal(404).contains("inner"));
    assert_eq!(send(&served, "POST /flows/inner", &[], &json!({})).status, 404);
    for (flags, status) in
        [(["--include", "open"], 404), (["--exclude", "main"], 404), (["--bindings", "deny.yaml"], 403)]
    {
        let served = shop.serve(&flags);
        assert_eq!(report(&served, "POST /flows/open", json!({}))["result"], "hello");
        for request in ["POST /flows/main".to_owned(), format!("POST /runs/{id}"), format!("GET /runs/{id}")] {
            assert_eq!(send(&served, &request, &[], &json!({"size": "large"})).status, status, "{flags:?} {request}");
        }
    }
    assert_eq!(shop.seen(), ["/reserve"]);
    shop.project.write("other.ygtc", HELLO);
    let of_another_source = Served::http(&shop.project, &["other.ygtc"]);
    assert_eq!(send(&of_another_source, &format!("GET /runs/{id}"), &[], &Value::Null).status, 404);
}

#[test]
fn a_caller_reads_no_path_or_flag_and_the_operator_does() {
    let broken = "nodes: {a: {lab.nonsense: {}}}";
    let shop = Shop::new(&[("main", "nodes: {a: {http.request: {url: API/x}}}"), ("broken", broken)]);
    shop.project.write(
        "rules.yaml",
        "rules: [{tools: 'local__*', when: 'has(args.url) && caller.id == \"http\"', then: deny}]",
    );
    let folder = shop.project.path("").canonicalize().unwrap().display().to_string();
    for flags in [&[][..], &["--bindings", &format!("{folder}/rules.yaml")]] {
        let served = Served::http(&shop.project, &[&[&*folder], flags].concat());
        let failed = report(&served, "POST /flows/main", json!({}));
        let events = std::io::read_to_string(served.open("POST /flows/main", &[], "{}")).unwrap();
        let refusal = send(&served, "POST /flows/broken", &[], &json!({})).refusal(503);
        assert!(failed["status"] == "Failure" && events.contains("event: denial") && refusal.contains("broken.ygtc"));
        for told in [failed.to_string(), events, refusal] {
            assert!(!told.contains(&folder) && !told.contains("--allow-net"), "{told}");
        }
        shop.runs(&["show", &id_of(&failed)]).ok().prints(&format!("{folder}/flows/main.ygtc"));
    }
}

#[test]
fn the_checks_of_the_http_layer_hold_and_a_refused_request_stores_nothing() {
    let shop = Shop::new(&[("main", HELLO)]);
    shop.project.write("b.yaml", "limits: {message_mb: 1}");
    let served = shop.serve(&["--bindings", "b.yaml"]);
    for (header, body, status) in [
        (("host", "elsewhere.example"), "{}", 403),
        (("origin", "https://elsewhere.example"), "{}", 403),
        (("content-type", "application/x-www-form-urlencoded"), "{}", 415),
        (("content-length", "2000000"), "", 413),
        (JSON, &format!("[{}0]", "[],".repeat(300_000)), 413),
        (JSON, "{size: large}", 400),
    ] {
        assert_eq!(Response::from(served.open("POST /flows/main", &[header], body)).status, status, "{header:?}");
    }
    assert_eq!(served.get("/flows/main", &[]).status, 405);
    shop.runs(&["list", "--all"]).ok().says("There are no runs");
    assert_eq!(report(&served, "POST /flows/main", json!({}))["result"], "hello");
}
