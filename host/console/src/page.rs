//! The page's files, which are part of the binary.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "views.css",
    "api.js",
    "app.js",
    "bench.js",
    "dom.js",
    "flows.js",
    "form.js",
    "graph.js",
    "json.js",
    "picker.js",
    "runs.js",
    "settings.js",
    "sources.js",
    "tools.js",
    "traces.js",
    "waterfall.js",
];

/// The media type and the text of the file at a request's path.
pub(crate) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let media_type = match name.rsplit('.').next()? {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((media_type, text))
}
