#![no_main]

use greentic_document::Document;
use greentic_fuzz::show;
use greentic_policy::{AllowRule, Bindings, NormalPath};

/// Stored grants are written as text, so a rule must read back as itself.
fn check_rule(rule: &AllowRule) {
    assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
    assert!(rule.covers(rule) && rule.hosts().covers(rule));
}

/// The path that is sent must be its own normal form, and the grant that a denial suggests must allow it.
fn check_path(text: &str) {
    let Ok(path) = NormalPath::new(text) else { return };
    assert_eq!(NormalPath::new(path.as_str()).as_ref(), Ok(&path));
    assert!(path.to_pattern(|_| false).matches(&path));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let document = Document::from_bytes("bindings.yaml", bytes);
    match document.and_then(|document| Bindings::from_document(&document, "/absent".as_ref())) {
        Ok(bindings) => bindings.grants.iter().flat_map(|(_, grant)| &grant.network.allow).for_each(check_rule),
        Err(fault) => show(&fault),
    }
    let text = String::from_utf8_lossy(bytes);
    AllowRule::list(&text).iter().flatten().for_each(check_rule);
    check_path(&text);
});
