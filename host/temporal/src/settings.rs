//! What the operator says about their cluster.

use std::net::IpAddr;
use std::time::Duration;

use greentic_document::Problem;
use greentic_policy::{SecretSource, SecretString};
use url::Url;

const USUAL_PORT: u16 = 7233;
/// Temporal's ids may have 255 characters in a database of its usual schema, and ours begin with the queue's name.
const LONGEST_QUEUE_NAME: usize = 100;

pub struct Settings {
    /// `HOST[:PORT]`, with `http://` or `https://` before it to choose whether TLS is used.
    pub address: String,
    pub namespace: String,
    /// By default it is named after the store.
    pub queue: Option<String>,
    pub api_key: Option<SecretSource>,
    pub certificates: Certificates,
    /// How long a replica may be silent before its runs go to another.
    pub takeover: Duration,
}

/// All in PEM.
pub struct Certificates {
    /// Trusted in place of the system's authorities.
    pub authority: Option<Vec<u8>>,
    /// Our certificate and its key.
    pub own: Option<(Vec<u8>, SecretString)>,
}

impl Settings {
    /// Checks the settings, and gives the URL to connect to. No error repeats the address, which may hold a password.
    pub(crate) fn target(&self) -> Result<Url, Problem> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let is_usable = |name: &String| (1..=LONGEST_QUEUE_NAME).contains(&name.len()) && name.chars().all(is_plain);
        if !self.queue.iter().all(is_usable) {
            let fix = format!("give up to {LONGEST_QUEUE_NAME} letters, digits, `_`, `-` and `.`");
            return Err(Problem::new("--temporal-queue: this cannot name a task queue").fix(fix));
        }
        let unreadable = || {
            Problem::new("--temporal: this is not an address")
                .fix("write HOST:PORT, such as 127.0.0.1:7233, with http:// before it for a cluster that has no TLS")
        };
        let (scheme, rest) = self.address.split_once("://").unwrap_or(("", &self.address));
        // With a scheme that it does not know, the parser keeps the ports 80 and 443.
        let parsed = Url::parse(&format!("grpc://{}", rest.trim_end_matches('/'))).ok();
        let parsed =
            parsed.filter(|url| url.path().is_empty() && !rest.contains(['@', '?', '#'])).ok_or_else(unreadable)?;
        let (host, port) = (parsed.host_str().ok_or_else(unreadable)?, parsed.port().unwrap_or(USUAL_PORT));
        let is_loopback =
            host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let has_certificates = self.certificates.authority.is_some() || self.certificates.own.is_some();
        let needs_tls = |what: &str| Problem::new(format!("--temporal: {what} TLS")).fix("leave out http://");
        let scheme = match scheme {
            "" if is_loopback && !has_certificates => "http",
            "" | "https" => "https",
            "http" if has_certificates => return Err(needs_tls("certificates are of no use without")),
            "http" if self.api_key.is_some() && !is_loopback => return Err(needs_tls("an API key is sent only over")),
            "http" => "http",
            _ => return Err(unreadable()),
        };
        Url::parse(&format!("{scheme}://{host}:{port}")).map_err(|_| unreadable())
    }
}
