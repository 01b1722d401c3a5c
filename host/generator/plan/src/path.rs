//! Filling in a path so that no value can lead to another endpoint.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;

use crate::json::{Json, Members};
use crate::style::{Escape, Styling};
use crate::{Fault, Location, Parameter};

const ESCAPED_QUOTE: &str = "%27";

pub(crate) fn fill(template: &str, parameters: &[Parameter], arguments: &Members<'_>) -> Result<String, Fault> {
    let mut pieces = template.split('{');
    let mut path = pieces.next().unwrap_or_default().to_owned();
    for (name, literal) in pieces.filter_map(|piece| piece.split_once('}')) {
        for parameter in parameters.iter().filter(|each| each.location == Location::Path && each.name == name) {
            if let Some(value) = parameter.value(arguments)? {
                let text = expand(parameter, value)?;
                // Values have their quotes escaped, so an odd number means that the template has opened an OData string.
                if has_odd_quotes(&path) && !has_odd_quotes(template) {
                    path.push_str(&text.replace(ESCAPED_QUOTE, &ESCAPED_QUOTE.repeat(2)));
                } else {
                    path.push_str(&text);
                }
            }
        }
        path.push_str(literal);
    }
    Ok(path)
}

fn has_odd_quotes(text: &str) -> bool {
    text.bytes().filter(|byte| *byte == b'\'').count() % 2 == 1
}

fn expand(parameter: &Parameter, value: Json<'_>) -> Result<String, Fault> {
    let styled = |escape| Styling::of(parameter, escape).inline(&parameter.name, value);
    let argument = &parameter.argument;
    // Some servers decode an escaped slash before they resolve dots, so the text is judged unescaped.
    let plain = styled(Escape::Nothing);
    let climbs = plain.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."));
    if climbs || plain.is_empty() || (parameter.reserved && plain.split('/').any(str::is_empty)) {
        return Err(Fault::Arguments(format!(
            "`{argument}` goes into the path, so it cannot be or hold an empty, `.` or `..` segment"
        )));
    }
    if let Some(form) = parameter.form.as_ref().filter(|form| !has_form(&plain, form)) {
        return Err(Fault::Arguments(format!("`{argument}` must have the form `{form}`")));
    }
    Ok(styled(if parameter.reserved { Escape::SlashesKept } else { Escape::Strict }))
}

/// Whether a resource name fits a form such as `projects/*/files/**`, in which `**` is any number of segments.
pub fn has_form(name: &str, form: &str) -> bool {
    let (mut segments, mut after_wildcard) = (name.split('/'), false);
    let fits = |wanted: &str, segment: Option<&str>| segment.is_some_and(|segment| wanted == "*" || wanted == segment);
    let mut wanted = form.split('/');
    while let Some(next) = wanted.next() {
        if next == "**" {
            // With nothing after `files`, the name would be that of the collection, which is another endpoint.
            return wanted.rev().all(|last| fits(last, segments.next_back()))
                && (after_wildcard || segments.next().is_some());
        }
        if !fits(next, segments.next()) {
            return false;
        }
        after_wildcard = next == "*";
    }
    segments.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::has_form;

    #[test]
    fn a_name_has_a_form_only_with_every_segment_in_its_place() {
        for (form, fitting, others) in [
            ("a/*/b/*", &["a/1/b/2"][..], &["a/1", "a/1/b", "a/1/c/2", "a/1/b/2/c/3", "x/a/1/b/2"][..]),
            ("a/**", &["a/1", "a/1/2"], &["a", "b/1"]),
            ("a/*/**", &["a/1", "a/1/2/3"], &["a"]),
            ("a/**/b/*", &["a/1/2/b/3"], &["a/b/3", "a/1/c/3"]),
        ] {
            fitting.iter().for_each(|name| assert!(has_form(name, form), "{name} as {form}"));
            others.iter().for_each(|name| assert!(!has_form(name, form), "{name} as {form}"));
        }
    }
}
