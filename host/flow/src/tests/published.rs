//! The editors' schema, the sample packs and the manual's examples, against each other and the parser.

use std::path::{Path, PathBuf};

use super::*;
use crate::NODE_KEYS;
use crate::model::KINDS;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn schema() -> Schema {
    Document::read(&repository().join("schemas/flow.schema.json")).unwrap().value.into()
}

fn our_flows() -> Vec<Document> {
    let files = ["packs", "guest-template"].map(|folder| walkdir::WalkDir::new(repository().join(folder))).into_iter();
    let files = files.flatten().flatten().filter(|file| file.path().extension().is_some_and(|kind| kind == "ygtc"));
    let mut flows: Vec<_> = files.map(|file| Document::read(file.path()).unwrap()).collect();
    for page in ["docs/flows.md", "docs/agent.md"] {
        let text = std::fs::read_to_string(repository().join(page)).unwrap();
        let blocks = text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let examples = blocks.map(|block| Document::from_bytes(page, block).unwrap());
        flows.extend(examples.filter(|example| example.value.get("nodes").is_some()));
    }
    flows
}

#[test]
fn our_flows_pass_the_schema_and_the_parser() {
    let (schema, flows) = (schema(), our_flows());
    assert!(flows.len() > 6);
    for flow in flows {
        assert_eq!(schema.check(&flow.value).err(), None, "{}", flow.text());
        assert_eq!(Flows::new([("flow".to_owned(), Vec::new(), Arc::new(flow))]).parsed("flow").unwrap().faults, []);
    }
}

#[test]
fn the_schema_knows_every_key_of_a_node_and_refuses_slips() {
    let schema = schema();
    let keys = schema.value()["definitions"]["node"]["properties"].as_object().unwrap().keys();
    assert_eq!(
        keys.map(String::as_str).collect::<std::collections::BTreeSet<_>>(),
        KINDS.into_iter().chain(NODE_KEYS).collect()
    );
    for node in [
        json!({"emit.log": 1, "routng": "out"}),
        json!({"mcp.exec": {"componnt": "a"}}),
        json!({"emit.log": 1, "routing": [{"too": "a"}]}),
    ] {
        assert!(schema.check(&json!({"nodes": {"a": node}})).is_err(), "{node}");
    }
}
