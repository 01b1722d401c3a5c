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
    "approvals.js",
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

/// The path, the media type and the text of each file.
pub(crate) fn files() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    FILES.iter().flat_map(|(name, text)| {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let root = (*name == "index.html").then(|| "/".to_owned());
        root.into_iter().chain([format!("/{name}")]).map(move |path| (path, media_type, *text))
    })
}
