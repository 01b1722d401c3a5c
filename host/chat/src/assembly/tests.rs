use serde_json::{Value, json};

use crate::{Assembly, Reply};

/// The reply that these deltas make, and the text that was given out on the way.
fn assemble(deltas: impl IntoIterator<Item = Value>) -> (Reply, String) {
    let (mut assembly, mut shown) = (Assembly::default(), String::new());
    for delta in deltas {
        shown += assembly.add(&json!({"choices": [{"delta": delta}]})).unwrap();
    }
    (assembly.finish().unwrap(), shown)
}

/// Each piece is an index, an id, a name and arguments.
fn calls(pieces: &[(Option<u8>, &str, &str, &str)]) -> Vec<String> {
    let delta = |(index, id, name, arguments): &(Option<u8>, &str, &str, &str)| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (reply, _) = assemble(pieces.iter().map(delta));
    reply.calls.iter().map(|call| format!("{}{}", call.name, call.arguments)).collect()
}

/// Every way to cut `text` into three pieces.
fn cuts(text: &str) -> impl Iterator<Item = [&str; 3]> {
    let places = move |from| (from..=text.len()).filter(move |place| text.is_char_boundary(*place));
    places(0).flat_map(move |first| places(first).map(move |next| [&text[..first], &text[first..next], &text[next..]]))
}

const A: &str = r#"{"a":{"b":"}\"{\\"},"c":{}}"#;
const B: &str = r#"{"b":2}"#;

#[test]
fn two_calls_stay_two_however_they_are_cut_and_marked() {
    let expected = [format!("f{A}"), format!("f{B}")];
    for indexes in [[Some(0), Some(1)], [Some(0), Some(0)], [None, None]] {
        for ids in [["x", "y"], ["x", "x"], ["", ""]] {
            for (is_id_repeated, later_name) in [(false, ""), (true, ""), (false, "f"), (true, "f")] {
                for parts in cuts(A) {
                    let later_ids = if is_id_repeated { ids } else { ["", ""] };
                    let pieces = [
                        (indexes[0], ids[0], "f", parts[0]),
                        (indexes[0], later_ids[0], later_name, parts[1]),
                        (indexes[0], later_ids[0], later_name, parts[2]),
                        (indexes[1], ids[1], "f", ""),
                        (indexes[1], later_ids[1], later_name, B),
                    ];
                    assert_eq!(calls(&pieces), expected, "{pieces:?}");
                }
            }
        }
    }
}

#[test]
fn one_call_stays_one_through_the_habits_of_servers() {
    let at = Some(0);
    for pieces in [
        // A new id with each piece.
        [(at, "x", "f", ""), (at, "y", "", "{\"b\""), (at, "z", "", ":2}")],
        // An index only in the first.
        [(at, "x", "f", ""), (None, "", "", "{\"b\""), (None, "", "", ":2}")],
        // A placeholder before the arguments.
        [(at, "x", "f", "{}"), (at, "", "", "{\"b\""), (at, "", "", ":2}")],
        // The whole call once more at the end.
        [(at, "x", "f", "{\"b\""), (at, "", "", ":2}"), (at, "x", "f", B)],
        // Padding.
        [(at, "x", "f", B), (Some(1), "", "", ""), (at, "y", "", "")],
    ] {
        assert_eq!(calls(&pieces), [format!("f{B}")], "{pieces:?}");
    }
}

#[test]
fn a_call_without_arguments_does_not_swallow_the_next() {
    assert_eq!(calls(&[(None, "", "f", ""), (None, "", "g", B)]), ["f".to_owned(), format!("g{B}")]);
    assert_eq!(calls(&[(None, "", "f", "{}"), (None, "", "f", "{}")]), ["f{}", "f{}"]);
    assert_eq!(calls(&[(Some(0), "x", "get_", ""), (Some(0), "", "it", "{}")]), ["get_it{}"]);
}

#[test]
fn thinking_in_the_content_is_repeated_and_never_shown_however_it_is_cut() {
    for (whole, text) in [("\n<think>né </t</think>\n\nJa, né", "Ja, né"), (" <th> <think>", " <th> <think>")] {
        for parts in cuts(whole) {
            let (reply, shown) = assemble(parts.map(|part| json!({"content": part})));
            assert_eq!([&reply.text, &shown], [text, text], "{parts:?}");
            assert_eq!(reply.to_message(), json!({"role": "assistant", "content": whole}));
        }
    }
}

#[test]
fn the_pieces_of_a_signed_block_are_joined_and_other_blocks_stay_apart() {
    let encrypted = json!({"type": "reasoning.encrypted", "data": "AA", "index": 0});
    let pieces = [
        json!({"type": "reasoning.text", "text": "Let ", "signature": "", "index": 0}),
        json!({"type": "reasoning.text", "text": "me", "index": 0}),
        json!({"type": "reasoning.text", "signature": "s1", "index": 0}),
        json!({"type": "reasoning.text", "text": "Then", "index": 0}),
        encrypted.clone(),
        encrypted.clone(),
    ];
    let signed = json!({"type": "reasoning.text", "text": "Let me", "signature": "s1", "index": 0});
    for field in ["reasoning_details", "thinking_blocks"] {
        let (reply, _) = assemble(pieces.iter().map(|piece| json!({field: [piece]})));
        assert_eq!(reply.to_message()[field], json!([signed, pieces[3], encrypted, encrypted]));
    }
}

#[test]
fn a_message_beside_the_deltas_adds_nothing() {
    let mut assembly = Assembly::default();
    for (delta, message) in [(json!({"content": "a"}), "a"), (json!({"content": "b"}), "ab"), (json!({}), "ab")] {
        assembly.add(&json!({"choices": [{"delta": delta, "message": {"content": message}}]})).unwrap();
    }
    assert_eq!(assembly.finish().unwrap().text, "ab");
}
