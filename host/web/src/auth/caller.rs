//! The ids of callers on the network. Rules, approvals and the audit log tell callers apart by id alone.

use greentic_catalog::Caller;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

/// Escaping `:` and `%` makes ids unambiguous, and escaping `/` lets an id stand in a secret's name.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@');

/// Everybody who needs no token, or who has the one shared token.
pub(crate) fn shared_caller() -> Caller {
    Caller::remote("http", &[], Map::new())
}

/// The caller of a verified JWT, whose id is `jwt:ISSUER:SUBJECT` with both parts percent-encoded.
///
/// Some issuers give a program's token no subject. Its id is `jwt:ISSUER:client:CLIENT`, or only `jwt:ISSUER` if the
/// token does not name its client either.
pub(super) fn jwt_caller(issuer: &str, claims: Map<String, Value>) -> Result<Caller, &'static str> {
    let encoded = |part| utf8_percent_encode(part, ESCAPED);
    let client = ["client_id", "azp"].into_iter().find_map(|name| claims.get(name)?.as_str());
    let id = match (claims.get("sub").unwrap_or(&Value::Null), client) {
        (Value::String(subject), _) => format!("jwt:{}:{}", encoded(issuer), encoded(subject)),
        (Value::Null, Some(client)) => format!("jwt:{}:client:{}", encoded(issuer), encoded(client)),
        (Value::Null, None) => format!("jwt:{}", encoded(issuer)),
        _ => return Err("its sub is not a string"),
    };
    // Some issuers write a lone group as a string.
    let groups = claims.get("groups").map_or(&[][..], |groups| match groups {
        Value::Array(groups) => groups,
        lone => std::slice::from_ref(lone),
    });
    let groups: Vec<_> = groups.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    Ok(Caller::remote(&id, &groups, claims))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::json;

    use super::*;

    fn id(issuer: &str, claims: Value) -> String {
        jwt_caller(issuer, serde_json::from_value(claims).unwrap()).unwrap().id().to_owned()
    }

    #[test]
    fn no_issuer_or_subject_can_become_another_caller() {
        let parts =
            ["", "local", "http", "a", "b", "a:b", "a%3Ab", "client:a", "client", "auth0|1", "../x", "é", "a\n"];
        let mut seen = HashSet::from(["local".to_owned(), "http".to_owned()]);
        for issuer in parts {
            let named = parts.iter().flat_map(|part| [json!({"sub": part}), json!({"client_id": part})]);
            for claims in named.chain([json!({})]) {
                let id = id(issuer, claims);
                assert!(id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":%-_.@".contains(&byte)), "{id}");
                assert!(seen.insert(id.clone()), "{id} is taken");
            }
        }
        assert_eq!(id("https://a.example", json!({"sub": "auth0|1"})), "jwt:https%3A%2F%2Fa.example:auth0%7C1");
    }
}
