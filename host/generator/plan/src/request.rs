use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::body::Payload;
use crate::json::{Json, Members, member};
use crate::style::{Escape, Pairs, Styling, join_pairs};
use crate::{BaseUrl, Credential, Location, Operation, Parameter, Presentation, Style, path};

#[derive(Debug)]
pub enum Fault {
    /// The caller can put it right.
    Arguments(String),
    /// Only the operator can.
    Setup(String),
}

#[derive(Debug)]
pub struct Request {
    pub https: bool,
    pub authority: String,
    pub path_and_query: String,
    pub headers: Pairs,
    pub body: Vec<u8>,
}

/// The parts of a request that parameters and credentials both go into.
#[derive(Default)]
struct Fields {
    query: Pairs,
    headers: Pairs,
    cookies: Pairs,
}

impl Operation {
    /// The request for a call. `credentials` pairs each one with what the secret store gave for it.
    pub fn request(
        &self,
        arguments: &str,
        base_url: Option<&str>,
        credentials: &[(&Credential, String)],
    ) -> Result<Request, Fault> {
        let arguments = Json::parse(arguments).and_then(Json::members);
        let arguments = arguments.ok_or_else(|| Fault::Arguments("the arguments must be a JSON object".to_owned()))?;
        let BaseUrl { https, authority, path: base_path } = BaseUrl::new(&self.base_url, base_url)?;

        let mut fields = Fields::default();
        for parameter in &self.parameters {
            if let Some(value) = parameter.value(&arguments)? {
                self.refuse_shadowing(parameter, value, &arguments)?;
                fields.add_parameter(parameter, value)?;
            }
        }
        for (credential, secret) in credentials {
            fields.add_credential(credential, secret)?;
        }

        let mut payload = self.body.as_ref().map_or(Ok(None), |body| body.payload(&arguments))?;
        let mut target = base_path.to_owned() + &path::fill(&self.path, &self.parameters, &arguments)?;
        if let Some(upload) = &self.upload
            && let Some(media) = upload.media(&arguments)?
        {
            target = path::fill(&upload.path, &self.parameters, &arguments)?;
            let kind = if payload.is_some() { "multipart" } else { "media" };
            fields.query.push(("uploadType".to_owned(), kind.to_owned()));
            payload = Some(media.after_metadata(payload));
        }

        let query = join_pairs(core::mem::take(&mut fields.query), "&");
        for (position, part) in [&self.query, &query].into_iter().filter(|part| !part.is_empty()).enumerate() {
            target.push(if position == 0 { '?' } else { '&' });
            target.push_str(part);
        }
        let headers = fields.into_headers(self, payload.as_ref());
        let body = payload.map(|payload| payload.bytes).unwrap_or_default();
        Ok(Request { https, authority: authority.to_owned(), path_and_query: target, headers, body })
    }

    /// An exploded object's keys become parameters, and could override one that the operator has fixed.
    fn refuse_shadowing(&self, object: &Parameter, value: Json<'_>, arguments: &Members<'_>) -> Result<(), Fault> {
        let explodes = object.explode && object.style != Style::DeepObject;
        let Some(members) =
            value.members().filter(|_| explodes && matches!(object.location, Location::Query | Location::Cookie))
        else {
            return Ok(());
        };
        let shadowed = self.parameters.iter().find(|other| {
            other.location == object.location
                && other.argument != object.argument
                && member(&members, &other.name).and(member(arguments, &other.argument)).is_some()
        });
        shadowed.map_or(Ok(()), |other| {
            Err(Fault::Arguments(format!(
                "`{}` may not hold `{}`, which is given as an argument of its own",
                object.argument, other.name
            )))
        })
    }
}

impl Parameter {
    pub(crate) fn value<'a>(&'a self, arguments: &Members<'a>) -> Result<Option<Json<'a>>, Fault> {
        let given = member(arguments, &self.argument);
        match given.filter(|value| !value.is_null()).or_else(|| Json::parse(self.default.as_ref()?)) {
            None if self.location == Location::Path || (self.required && given.is_none()) => {
                Err(missing(&self.argument))
            }
            value => Ok(value),
        }
    }
}

impl Fields {
    fn add_parameter(&mut self, parameter: &Parameter, value: Json<'_>) -> Result<(), Fault> {
        let styling = |escape| Styling::of(parameter, escape);
        let name = &parameter.name;
        match parameter.location {
            Location::Path => Ok(()),
            Location::Query if parameter.reserved => styling(Escape::ReservedKept).pairs(name, value, &mut self.query),
            Location::Query => styling(Escape::Strict).pairs(name, value, &mut self.query),
            Location::Cookie => styling(Escape::Strict).pairs(name, value, &mut self.cookies),
            Location::Header => {
                let text = header_text(&parameter.argument, styling(Escape::Nothing).inline(name, value))?;
                self.headers.push((name.clone(), text));
                Ok(())
            }
        }
    }

    fn add_credential(&mut self, credential: &Credential, secret: &str) -> Result<(), Fault> {
        let text = match &credential.presentation {
            Presentation::Plain => secret.to_owned(),
            Presentation::Scheme(scheme) => format!("{scheme} {secret}"),
            Presentation::Basic if secret.contains(':') => format!("Basic {}", STANDARD.encode(secret)),
            Presentation::Basic => format!("Basic {}", STANDARD.encode(format!("{secret}:"))),
        };
        let (pairs, name, text) = match credential.location {
            Location::Header => (&mut self.headers, credential.name.clone(), header_text(&credential.secret, text)?),
            Location::Cookie => (&mut self.cookies, credential.name.clone(), header_text(&credential.secret, text)?),
            _ => (&mut self.query, Escape::Strict.apply(&credential.name), Escape::Strict.apply(&text)),
        };
        // The keys of an exploded object are the caller's, and may not stand in for the operator's credential.
        pairs.retain(|(other, _)| !other.eq_ignore_ascii_case(&name));
        pairs.push((name, text));
        Ok(())
    }

    fn into_headers(mut self, operation: &Operation, payload: Option<&Payload>) -> Pairs {
        let position = |headers: &Pairs, name| headers.iter().position(|(other, _)| other.eq_ignore_ascii_case(name));
        if !self.cookies.is_empty() {
            let mut cookies = join_pairs(self.cookies, "; ");
            if let Some(declared) = position(&self.headers, "cookie") {
                cookies = format!("{cookies}; {}", self.headers.remove(declared).1);
            }
            self.headers.push(("cookie".to_owned(), cookies));
        }
        // Some APIs, GitHub's among them, refuse a request with no user agent.
        for (name, text) in [("accept", operation.accept.as_str()), ("user-agent", "greentic-mcp-gen")] {
            if position(&self.headers, name).is_none() {
                self.headers.push((name.to_owned(), text.to_owned()));
            }
        }
        self.headers.extend(payload.map(|payload| ("content-type".to_owned(), payload.media_type.clone())));
        if payload.is_some() || matches!(operation.method.as_str(), "POST" | "PUT" | "PATCH") {
            let length = payload.map_or(0, |payload| payload.bytes.len());
            self.headers.push(("content-length".to_owned(), length.to_string()));
        }
        self.headers
    }
}

pub(crate) fn header_text(source: &str, text: String) -> Result<String, Fault> {
    if text.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t') {
        let fault = format!("`{source}` goes into a header, so it cannot hold a line break or control character");
        return Err(Fault::Arguments(fault));
    }
    Ok(text)
}

pub(crate) fn missing(argument: &str) -> Fault {
    Fault::Arguments(format!("`{argument}` is required"))
}
