//! Splits the text of a path into its steps.

/// The steps of `a.b[0]["c d"].[e f]`, if all of `text` is such a path.
pub(super) fn split_path(text: &str) -> Option<Vec<String>> {
    let (mut steps, mut rest) = (Vec::new(), text);
    loop {
        let step;
        (step, rest) = match rest.strip_prefix('[') {
            Some(inside) => match inside.chars().next()? {
                quote @ ('"' | '\'') => inside[1..].split_once(&format!("{quote}]"))?,
                _ => inside.split_once(']')?,
            },
            None => {
                let end = rest.find(|c: char| !c.is_alphanumeric() && !"_-$@".contains(c)).unwrap_or(rest.len());
                Some(rest.split_at(end)).filter(|_| end > 0)?
            }
        };
        steps.push(step.to_owned());
        match rest.chars().next() {
            None => return Some(steps),
            Some('.') => rest = &rest[1..],
            Some('[') => {}
            Some(_) => return None,
        }
    }
}
