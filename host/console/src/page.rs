//! The page's files, which are part of the binary.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "frame.css",
    "views.css",
    "work.css",
    "activity-call.js",
    "activity.js",
    "api.js",
    "app.js",
    "approvals.js",
    "banner.js",
    "bench.js",
    "chat-tools.js",
    "chat-turn.js",
    "chat.js",
    "connection.js",
    "controls.js",
    "dom.js",
    "drafts.js",
    "editor-flow.js",
    "editor-helpers.js",
    "editor.js",
    "facts.js",
    "fields.js",
    "flows.js",
    "form.js",
    "frame.js",
    "graph.js",
    "icons.js",
    "journal-run.js",
    "journal.js",
    "json.js",
    "list.js",
    "market-enable.js",
    "market.js",
    "model.js",
    "outcomes.js",
    "picker.js",
    "prose-inline.js",
    "prose.js",
    "router.js",
    "runs.js",
    "schema.js",
    "secrets.js",
    "sections.js",
    "servers.js",
    "sources.js",
    "text-box.js",
    "theme.js",
    "timeline.js",
    "token.js",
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
