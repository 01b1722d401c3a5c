use serde_json::{Value, json};

use super::Fixture;

/// One operation, `send`, whose XML body has this schema.
fn taking(schema: &str) -> Fixture {
    Fixture::openapi(&format!(
        "components: {{schemas: {{
  Tag: {{properties: {{lang: {{type: string, xml: {{attribute: true, prefix: l, namespace: 'urn:l'}}}},
                     text: {{type: string, xml: {{x-text: true}}}}}}}},
  Book: {{required: [title], xml: {{namespace: 'urn:b'}}, properties: {{
    id: {{type: integer, xml: {{attribute: true}}}},
    title: {{type: string, xml: {{name: Title}}}},
    tags: {{type: array, xml: {{wrapped: true}}, items: {{allOf: [{{$ref: '#/components/schemas/Tag'}}], xml: {{name: tag}}}}}},
    author: {{type: array, items: {{type: string}}}},
    price: {{type: number, nullable: true}},
    sequel: {{$ref: '#/components/schemas/Book'}}}}}}}}}}
paths: {{/a: {{post: {{operationId: send, requestBody: {{required: true, content: {{application/xml: {{schema: {schema}}}}}}}}}}}}}"
    ))
}

const BOOK: &str = "{$ref: '#/components/schemas/Book'}";

fn document(fixture: &Fixture, arguments: Value) -> String {
    let sent = fixture.sent("send", arguments);
    assert_eq!(sent.header("content-type"), Some("application/xml"));
    String::from_utf8_lossy(&sent.body).replace(r#"<?xml version="1.0" encoding="UTF-8"?>"#, "")
}

#[test]
fn fields_follow_the_names_attributes_wrapping_and_order_of_the_description() {
    let fixture = taking(BOOK);
    let arguments = json!({"sequel": {"author": ["c"], "title": "2", "id": 8}, "author": ["a", "b"], "price": null,
        "tags": [{"text": "x", "lang": "\"\n"}], "title": "Salt & </Title>", "id": 7});
    let expected = concat!(
        r#"<Book xmlns="urn:b" id="7"><Title>Salt &amp; &lt;/Title&gt;</Title>"#,
        r#"<tags><tag xmlns:l="urn:l" l:lang="&quot;&#10;">x</tag></tags><author>a</author><author>b</author>"#,
        r#"<price xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"></price>"#,
        r#"<sequel xmlns="urn:b" id="8"><Title>2</Title><author>c</author></sequel></Book>"#,
    );
    assert_eq!(document(&fixture, arguments), expected);
    fixture.self_test().ok();
}

#[test]
fn a_list_is_enclosed_in_the_root_element() {
    let fixture = taking("{type: array, xml: {name: Tags}, items: {$ref: '#/components/schemas/Tag'}}");
    assert_eq!(document(&fixture, json!({"body": [{"text": "a"}, {}]})), "<Tags><Tag>a</Tag><Tag></Tag></Tags>");
    assert_eq!(document(&fixture, json!({"body": "<Tags/>"})), "<Tags/>");
    fixture.self_test().ok();
}

#[test]
fn the_whole_document_may_be_given_as_text_in_place_of_the_fields() {
    let fixture = taking(BOOK);
    assert_eq!(document(&fixture, json!({"body": "<Book/>"})), "<Book/>");
    fixture.refuses("send", json!({"body": "<Book/>", "id": 1}), "`id` cannot be given too");
    fixture.refuses("send", json!({"id": 1}), "`title` is required");
}

#[test]
fn what_xml_cannot_hold_is_refused() {
    let fixture = taking("{properties: {note: {type: string}, more: {type: object}}}");
    assert_eq!(document(&fixture, json!({"more": {"a-1": [1]}})), "<request><more><a-1>1</a-1></more></request>");
    fixture.refuses("send", json!({"more": {"a><b": 1}}), "`a><b` cannot be the name of an XML element");
    fixture.refuses("send", json!({"note": "\u{1}"}), "`note` holds a control character");
    let nested = |depth| json!({"more": (0..depth).fold(json!(1), |inner, _| json!({"a": inner}))});
    fixture.sent("send", nested(31));
    fixture.refuses("send", nested(40), "nests more than 32 deep");
}

#[test]
fn a_parser_reads_back_every_short_text_of_awkward_characters() {
    let alphabet = ["&", "<", "]]>", "\"", "'", "\r", "\n", "\t", " ", "é😀", "&amp;", "<!--"];
    let texts: Vec<_> = alphabet.iter().flat_map(|first| alphabet.map(|second| format!("{first}{second}"))).collect();
    let tags: Vec<_> = texts.iter().map(|text| json!({"lang": text, "text": text})).collect();
    let sent = document(&taking(BOOK), json!({"title": "t", "tags": tags}));
    let parsed = roxmltree::Document::parse(&sent).unwrap();
    let tags = parsed.descendants().filter(|node| node.has_tag_name(("urn:b", "tag")));
    let read: Vec<_> = tags.map(|tag| [tag.attribute(("urn:l", "lang")).unwrap(), tag.text().unwrap()]).collect();
    assert_eq!(read, Vec::from_iter(texts.iter().map(|text| [text.as_str(); 2])));
}
