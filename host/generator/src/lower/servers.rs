//! Where an operation's requests go.

use url::{Position, Url};

use super::{Context, Site};
use crate::description::Dialect;
use crate::node::{Node, scalar_text};

/// A URL with no final slash. Only a path, or nothing, if the description names no host.
pub(super) fn base_url(context: &Context<'_, '_>, site: &Site<'_>) -> String {
    let chosen = context.options.base_url.as_ref().and_then(|url| tidy(url.as_str()));
    let url = chosen.unwrap_or_else(|| stated(context, site));
    match context.options.default_origin {
        Some(default) if origin(&url).is_none() => format!("{default}{url}"),
        _ => url,
    }
}

fn stated(context: &Context<'_, '_>, site: &Site<'_>) -> String {
    if context.dialect == Dialect::Swagger {
        return swagger(context.root, site).unwrap_or_default();
    }
    let nearest = [site.operation, site.item, context.root].into_iter().find(|at| at.list("servers").next().is_some());
    let urls: Vec<_> =
        nearest.iter().flat_map(|at| at.list("servers")).filter_map(|server| tidy(&fill(server)?)).collect();
    let first = urls.iter().find(|url| url.starts_with("http")).or(urls.first()).cloned().unwrap_or_default();
    // A key should not travel in the clear if the same server also speaks TLS.
    let secure = first.replacen("http://", "https://", 1);
    if urls.contains(&secure) { secure } else { first }
}

fn swagger(root: Node<'_>, site: &Site<'_>) -> Option<String> {
    let schemes: Vec<_> = site.operation.get("schemes").map_or(root, |_| site.operation).words("schemes").collect();
    let scheme = if schemes.contains(&"http") && !schemes.contains(&"https") { "http" } else { "https" };
    let path = format!("/{}", root.text("basePath").unwrap_or_default().trim_start_matches('/'));
    let whole = root.text("host").map(|host| host.trim_end_matches('/')).and_then(|host| {
        tidy(&if host.contains("://") { format!("{host}{path}") } else { format!("{scheme}://{host}{path}") })
    });
    whole.or_else(|| tidy(&path))
}

fn fill(server: Node<'_>) -> Option<String> {
    let mut url = server.text("url")?.to_owned();
    for (name, variable) in server.map("variables") {
        let default = variable.scalar("default").or_else(|| scalar_text(variable.list("enum").next()?.value));
        url = default.map_or(url.clone(), |default| url.replace(&format!("{{{name}}}"), &default));
    }
    Some(url)
}

fn tidy(text: &str) -> Option<String> {
    if text.contains(['{', '}']) {
        return None;
    }
    let starts_with_host = !text.starts_with('.') && text.split('/').next().is_some_and(|start| start.contains('.'));
    let (url, from) = match text.strip_prefix("//") {
        Some(rest) => (Url::parse(&format!("https://{rest}")), Position::BeforeScheme),
        None if text.contains("://") => (Url::parse(text), Position::BeforeScheme),
        None if starts_with_host => (Url::parse(&format!("https://{text}")), Position::BeforeScheme),
        None => (Url::parse("https://relative.invalid").and_then(|root| root.join(text)), Position::BeforePath),
    };
    // `*.example.com` and `$HOST` parse as names, and are placeholders.
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.domain().is_none_or(is_name))?;
    let origin = if matches!(from, Position::BeforePath) { String::new() } else { url.origin().ascii_serialization() };
    Some(origin + url.path().trim_end_matches('/'))
}

/// `https://host:port`, if the base URL has a host.
pub(crate) fn origin(base_url: &str) -> Option<&str> {
    let host = base_url.find("://")? + "://".len();
    Some(base_url[host..].find('/').map_or(base_url, |end| &base_url[..host + end]))
}
