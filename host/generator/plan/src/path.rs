//! Filling in a path so that no value can lead to another endpoint.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::String;

use crate::json::{Json, Members};
use crate::style::{Escape, Styling};
use crate::{Fault, Location, Parameter};

pub(crate) fn fill(template: &str, parameters: &[Parameter], arguments: &Members<'_>) -> Result<String, Fault> {
    let mut pieces = template.split('{');
    let mut path = pieces.next().unwrap_or_default().to_owned();
    for (name, literal) in pieces.filter_map(|piece| piece.split_once('}')) {
        for parameter in parameters.iter().filter(|each| each.location == Location::Path && each.name == name) {
            if let Some(value) = parameter.value(arguments)? {
                path.push_str(&expand(parameter, value)?);
            }
        }
        path.push_str(literal);
    }
    Ok(path)
}

fn expand(parameter: &Parameter, value: Json<'_>) -> Result<String, Fault> {
    let styled =
        |escape| Styling { style: parameter.style, explode: parameter.explode, escape }.inline(&parameter.name, value);
    // Some servers decode an escaped slash before they resolve dots, so the text is judged unescaped.
    let plain = styled(Escape::Nothing);
    let climbs = plain.split(['/', '\\']).any(|segment| matches!(segment, "." | ".."));
    if climbs || plain.is_empty() || (parameter.reserved && plain.split('/').any(str::is_empty)) {
        let argument = &parameter.argument;
        return Err(Fault::Arguments(format!(
            "`{argument}` goes into the path, so it cannot be or hold an empty, `.` or `..` segment"
        )));
    }
    Ok(styled(if parameter.reserved { Escape::SlashesKept } else { Escape::Strict }))
}
