//! An XML body from JSON values, under the names that the description's `xml` objects give.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::json::{Json, Members};
use crate::{Fault, Xml, XmlNode, XmlRole};

/// Each level reads its text again and takes some of the guest's stack.
const MAX_DEPTH: usize = 32;

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const NIL: &str = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true""#;

impl Xml {
    pub(crate) fn of_fields(&self, fields: &Members<'_>) -> Result<String, Fault> {
        let mut writer = Writer { xml: self, text: DECLARATION.to_owned() };
        writer.object(&self.root, fields, 0).map(|()| writer.text)
    }

    pub(crate) fn of_value(&self, value: Json<'_>) -> Result<String, Fault> {
        let mut writer = Writer { xml: self, text: DECLARATION.to_owned() };
        writer.element(&self.root, value, 0).map(|()| writer.text)
    }
}

struct Writer<'a> {
    xml: &'a Xml,
    text: String,
}

impl<'a> Writer<'a> {
    fn element(&mut self, node: &XmlNode, value: Json<'_>, depth: usize) -> Result<(), Fault> {
        if depth > MAX_DEPTH {
            return Err(Fault::Arguments(format!("`{}` nests more than {MAX_DEPTH} deep", node.key)));
        }
        if let Some(members) = value.members() {
            return self.object(node, &members, depth);
        }
        let items = value.items();
        // A list repeats its element with nothing around it, unless it is wrapped or is the whole document.
        let has_tags = items.is_none() || node.role == XmlRole::Wrapper || depth == 0;
        if has_tags {
            self.open(node)?;
            self.text.extend([if value.is_null() { NIL } else { "" }, ">"]);
        }
        match items {
            Some(items) => {
                let like_the_list = XmlNode { role: XmlRole::Element, ..node.clone() };
                let item = self.nodes(node.items).first().unwrap_or(&like_the_list);
                items.into_iter().try_for_each(|value| self.element(item, value, depth + 1))?;
            }
            None if value.is_null() => {}
            None => self.escaped(node, &value.text())?,
        }
        if has_tags {
            self.text.extend(["</", &node.name, ">"]);
        }
        Ok(())
    }

    fn object(&mut self, node: &XmlNode, members: &Members<'_>, depth: usize) -> Result<(), Fault> {
        // An XML schema fixes the order of elements, so they follow the description and not the arguments.
        let described = self.nodes(node.properties);
        let given: Vec<_> =
            described.iter().filter_map(|child| Some((child, crate::json::member(members, &child.key)?))).collect();
        let mut declared = Vec::from([prefix(&node.name)].map(|own| own.filter(|_| node.namespace.is_some())));
        self.open(node)?;
        for (child, value) in given.iter().filter(|(child, value)| child.role == XmlRole::Attribute && !value.is_null())
        {
            if prefix(&child.name).is_some() && !declared.contains(&prefix(&child.name)) {
                declared.push(prefix(&child.name));
                self.namespace(child)?;
            }
            self.text.extend([" ", &child.name, "=\""]);
            self.escaped(child, &words(*value))?;
            self.text.push('"');
        }
        self.text.push('>');
        for (child, value) in given {
            match child.role {
                XmlRole::Element | XmlRole::Wrapper => self.element(child, value, depth + 1)?,
                XmlRole::Text if !value.is_null() => self.escaped(child, &words(value))?,
                XmlRole::Text | XmlRole::Attribute => {}
            }
        }
        for (key, value) in members.iter().filter(|(key, _)| described.iter().all(|child| child.key != *key)) {
            if !is_xml_name(key) || key.contains(':') {
                return Err(Fault::Arguments(format!("`{key}` cannot be the name of an XML element")));
            }
            self.element(&XmlNode { key: key.clone(), name: key.clone(), ..XmlNode::default() }, *value, depth + 1)?;
        }
        self.text.extend(["</", &node.name, ">"]);
        Ok(())
    }

    fn nodes(&self, list: Option<usize>) -> &'a [XmlNode] {
        list.and_then(|list| self.xml.lists.get(list)).map_or(&[], Vec::as_slice)
    }

    /// Writes a start tag without its `>`.
    fn open(&mut self, node: &XmlNode) -> Result<(), Fault> {
        self.text.extend(["<", &node.name]);
        self.namespace(node)
    }

    fn namespace(&mut self, node: &XmlNode) -> Result<(), Fault> {
        let Some(namespace) = &node.namespace else { return Ok(()) };
        self.text.push_str(" xmlns");
        self.text.extend(prefix(&node.name).into_iter().flat_map(|prefix| [":", prefix]));
        self.text.push_str("=\"");
        self.escaped(node, namespace)?;
        self.text.push('"');
        Ok(())
    }

    fn escaped(&mut self, node: &XmlNode, text: &str) -> Result<(), Fault> {
        for character in text.chars() {
            match character {
                '&' => self.text.push_str("&amp;"),
                '<' => self.text.push_str("&lt;"),
                '>' => self.text.push_str("&gt;"),
                '"' => self.text.push_str("&quot;"),
                // A parser drops a carriage return, and turns any white space in an attribute into a space.
                '\r' => self.text.push_str("&#13;"),
                '\n' if node.role == XmlRole::Attribute => self.text.push_str("&#10;"),
                '\t' if node.role == XmlRole::Attribute => self.text.push_str("&#9;"),
                '\n' | '\t' => self.text.push(character),
                '\0'..' ' | '\u{fffe}' | '\u{ffff}' => {
                    return Err(Fault::Arguments(format!(
                        "`{}` holds a control character, which XML cannot",
                        node.key
                    )));
                }
                _ => self.text.push(character),
            }
        }
        Ok(())
    }
}

/// A value as the text of an attribute. XML Schema puts spaces between the items of a list.
fn words(value: Json<'_>) -> String {
    match value.items() {
        Some(items) => items.into_iter().map(Json::text).collect::<Vec<_>>().join(" "),
        None => value.text().into_owned(),
    }
}

fn prefix(name: &str) -> Option<&str> {
    name.split_once(':').map(|(prefix, _)| prefix)
}

/// Whether `name` can name an element or an attribute, by the `Name` rule of XML 1.0.
pub fn is_xml_name(name: &str) -> bool {
    let can_start = |character: char| {
        matches!(character, 'A'..='Z' | '_' | 'a'..='z' | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}'
            | '\u{f8}'..='\u{2ff}' | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{3001}'..='\u{d7ff}')
    };
    name.starts_with(can_start)
        && name.chars().all(|each| can_start(each) || matches!(each, '0'..='9' | '-' | '.' | ':'))
}
