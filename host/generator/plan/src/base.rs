//! The base URL, which means the same whether it is given when a component is generated or when it runs.

use alloc::borrow::ToOwned;
use alloc::format;

use crate::Fault;

/// The variable in which the operator replaces the description's base URL.
pub const BASE_URL_VARIABLE: &str = "MCP_BASE_URL";

pub struct BaseUrl<'a> {
    pub https: bool,
    pub authority: &'a str,
    /// What each operation's own path is added to. It has no final slash.
    pub path: &'a str,
}

impl<'a> BaseUrl<'a> {
    /// The operator's `chosen` URL replaces the `stated` one. If that is only a path, an origin alone completes it.
    pub fn new(stated: &'a str, chosen: Option<&'a str>) -> Result<Self, Fault> {
        let stated_path = if stated.starts_with('/') { stated } else { "" };
        let url = chosen.unwrap_or(stated).trim_ascii().trim_end_matches('/');
        let after = |scheme: &str| {
            let (start, rest) = url.split_at_checked(scheme.len())?;
            start.eq_ignore_ascii_case(scheme).then_some(rest)
        };
        let secure = after("https://");
        let Some(rest) = secure.or_else(|| after("http://")).filter(|rest| !rest.contains(['?', '#'])) else {
            let fault = match chosen {
                Some(_) => "the base URL must start with https:// or http:// and have no query",
                None => "the description does not say where the API is",
            };
            let hint =
                format!("set {BASE_URL_VARIABLE}=https://HOST{stated_path} and pass --allow-env {BASE_URL_VARIABLE}");
            return Err(Fault::Setup(fault.to_owned() + "\nhint: " + &hint));
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self { https: secure.is_some(), authority, path: if path.is_empty() { stated_path } else { path } })
    }
}
