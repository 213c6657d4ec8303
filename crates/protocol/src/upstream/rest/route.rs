//! How a tool's arguments become an HTTP request.

use std::borrow::Cow;
use std::collections::HashSet;

use custody_evidence::{Json, Object, object};
use custody_policy::settings::{self, RestTool};
use http::{HeaderName, Method};
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};

use crate::upstream::endpoint::{Endpoint, Outgoing};
use crate::upstream::{CallError, Request};
use crate::wire::headers::{self, JSON};

pub const FORM: &str = "application/x-www-form-urlencoded";

/// All but the unreserved characters of RFC 3986.
const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_TEMPLATE: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`');

pub struct Route {
    pub definition: Object,
    pub method: Method,
    pub path: Template,
    /// The arguments that go in the query; `None` is all that are not in the path.
    pub query: Option<Vec<Parameter>>,
    pub body: Option<Payload>,
    pub idempotency_header: Option<HeaderName>,
}

pub struct Parameter {
    pub name: String,
    pub style: Style,
}

/// How an array or object is written in a query.
#[derive(Clone, Copy)]
pub enum Style {
    /// `a=[1,2]`
    Json,
    /// `a=1&a=2`
    Repeated,
    /// `a=1,2`, or with another separator.
    Joined(&'static str),
    /// `a[0]=1&a[b]=2`
    Bracketed,
}

pub struct Payload {
    /// [`JSON`] or [`FORM`].
    pub media_type: &'static str,
    /// The argument that is the whole body. Otherwise the body is those that went nowhere else.
    pub argument: Option<&'static str>,
}

impl Route {
    pub fn declared(tool: &RestTool) -> Result<Self, String> {
        let method = match tool.method {
            settings::Method::Get => Method::GET,
            settings::Method::Post => Method::POST,
            settings::Method::Put => Method::PUT,
            settings::Method::Patch => Method::PATCH,
            settings::Method::Delete => Method::DELETE,
        };
        let about = |problem| format!("tool {:?}: {problem}", tool.name);
        let writes = !matches!(method, Method::GET | Method::DELETE);
        let listed = |names: &Vec<String>| {
            names.iter().map(|name| Parameter { name: name.clone(), style: Style::Json }).collect()
        };
        let header = tool.idempotency_header.as_ref().map(HeaderName::try_from).transpose();
        Ok(Self {
            definition: object! {
                "name": &tool.name,
                "description": tool.description.clone().unwrap_or_else(|| format!("{method} {}", tool.path)),
                "inputSchema": tool.input_schema.clone().map_or_else(|| object! {"type": "object"}.into(), Json::from),
            },
            path: Template::parse(&tool.path).map_err(about)?,
            query: tool.query.as_ref().map(listed).or_else(|| writes.then(Vec::new)),
            body: (writes && tool.body == settings::Body::Json)
                .then_some(Payload { media_type: JSON, argument: None }),
            idempotency_header: header
                .map_err(|_| about("idempotencyHeader is not a header name".into()))?,
            method,
        })
    }

    pub fn request(
        &self,
        endpoint: &Endpoint,
        request: &Request<'_>,
    ) -> Result<Outgoing, CallError> {
        let path = self.path.fill(request.arguments).map_err(CallError::NotSent)?;
        let mut rest = request.arguments.clone();
        let in_path: HashSet<_> = self.path.names().collect();
        rest.retain(|name, _| !in_path.contains(name));

        let (path, own_query) = path.split_once('?').unwrap_or((&path, ""));
        let mut query = Pairs(
            [endpoint.url.query().unwrap_or_default(), own_query]
                .into_iter()
                .filter(|part| !part.is_empty())
                .map(String::from)
                .collect(),
        );
        match &self.query {
            None => rest.iter().for_each(|(name, value)| query.add(name, value, Style::Json)),
            Some(listed) => listed.iter().for_each(|Parameter { name, style }| {
                rest.remove(name).iter().for_each(|value| query.add(name, value, *style));
            }),
        }
        let base = endpoint.url.path().trim_end_matches('/');
        let separator = if query.0.is_empty() { "" } else { "?" };
        let uri = endpoint.at(&format!("{base}{path}{separator}{}", query.0.join("&")))?;

        let mut outgoing = Outgoing::new(self.method.clone(), uri, JSON);
        if let Some(key) = request.idempotency_key {
            let asked = request.idempotency_header.and_then(|name| name.parse().ok());
            let name = asked.or_else(|| self.idempotency_header.clone());
            let name = name.unwrap_or(HeaderName::from_static("idempotency-key"));
            outgoing.headers.insert(name, headers::encode(key));
        }
        Ok(
            match self
                .body
                .as_ref()
                .and_then(|payload| Some((payload.media_type, payload.write(rest)?)))
            {
                Some((media_type, body)) => outgoing.with_body(media_type, body),
                None => outgoing,
            },
        )
    }
}

impl Payload {
    fn write(&self, mut rest: Object) -> Option<String> {
        let value = match self.argument {
            Some(name) => rest.remove(name)?,
            None => rest.into(),
        };
        if self.media_type == JSON {
            return Some(value.to_exact());
        }
        let mut form = Pairs(Vec::new());
        value.as_object()?.iter().for_each(|(name, value)| form.add(name, value, Style::Bracketed));
        Some(form.0.join("&"))
    }
}

/// Encoded `name=value` pairs.
struct Pairs(Vec<String>);

impl Pairs {
    fn add(&mut self, name: &str, value: &Json, style: Style) {
        match (style, value) {
            (Style::Repeated, Json::Array(items)) => {
                items.iter().for_each(|item| self.add(name, item, Style::Json))
            }
            (Style::Joined(separator), Json::Array(items)) => {
                let items: Vec<_> = items.iter().map(|item| encode(&text(item))).collect();
                self.0.push(format!("{}={}", encode(name), items.join(separator)));
            }
            (Style::Bracketed, Json::Array(items)) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(i, item)| self.add(&format!("{name}[{i}]"), item, style));
            }
            (Style::Bracketed, Json::Object(members)) => {
                members
                    .iter()
                    .for_each(|(key, member)| self.add(&format!("{name}[{key}]"), member, style));
            }
            _ => self.0.push(format!("{}={}", encode(name), encode(&text(value)))),
        }
    }
}

fn text(value: &Json) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_exact().into(), Cow::from)
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_VALUE).to_string()
}

/// A path with `{name}` placeholders.
pub struct Template {
    /// Each placeholder, after the text that leads up to it.
    parts: Vec<(String, String)>,
    end: String,
}

impl Template {
    pub fn parse(path: &str) -> Result<Self, String> {
        let literal = |text| utf8_percent_encode(text, IN_TEMPLATE).to_string();
        let rooted = format!("/{}", path.trim_start_matches('/'));
        let (mut parts, mut rest) = (Vec::new(), rooted.as_str());
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after
                .split_once('}')
                .ok_or_else(|| format!("the path {path:?} has a `{{` without a `}}`"))?;
            parts.push((literal(before), name.into()));
            rest = after;
        }
        Ok(Self { parts, end: literal(rest) })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(_, name)| name.as_str())
    }

    pub fn fill(&self, arguments: &Object) -> Result<String, String> {
        let mut path = String::new();
        for (before, name) in &self.parts {
            let value = arguments.get(name).map(text).filter(|value| !value.is_empty());
            let value = value.ok_or_else(|| {
                format!("the path needs the argument {name:?}, which is missing or empty")
            })?;
            path.extend([before.as_str(), &encode(&value)]);
        }
        path.push_str(&self.end);
        // Encoding is not enough: some servers decode `%2F` before they resolve dots, and some stop at `;`.
        let decoded =
            percent_decode_str(path.split('?').next().unwrap_or_default()).decode_utf8_lossy();
        if decoded
            .split(['/', '\\'])
            .any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
        {
            return Err(
                "a path argument holds the segment `.` or `..`, which would leave the tool's route"
                    .into(),
            );
        }
        Ok(path)
    }
}
