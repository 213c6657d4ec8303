//! How a tool's arguments become an HTTP request.

use custody_evidence::encoding::from_base64;
use custody_evidence::{Json, Object, object};
use custody_settings::{self as settings, FixedArgs, RestTool};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method};

use super::error::{ArgumentError, Problem};
use super::fields::{Fields, Pairs};
use super::fixed::FixedArguments;
use super::format::{Format, Media};
use super::multipart::Multipart;
use super::names::ListedNames;
use super::template::Template;
use super::types::Types;
use crate::upstream::endpoint::{Endpoint, Outgoing};
use crate::upstream::{CallError, Request};
use crate::wire::headers::{self, JSON};

/// How many times longer than a request may be its query or form may get, by encoding and by
/// repeating names.
const MAX_GROWTH: usize = 4;

/// A body's `Content-Type`, and its bytes.
pub(super) type TypedBody = (HeaderValue, Vec<u8>);

pub struct Route {
    pub definition: Object,
    pub(crate) method: Method,
    pub(super) path: Template,
    pub(super) query: Fields,
    pub(super) body: Option<Payload>,
    /// The media types to ask for, if not JSON.
    pub(super) accept: Option<HeaderValue>,
    pub(super) idempotency_header: Option<HeaderName>,
    /// The schema of all arguments, as rules see them.
    pub(crate) schema: Json,
    /// Whether that schema is the API's own, and so says how the API reads values.
    pub(super) is_documented: bool,
    pub(crate) names: ListedNames,
    pub(crate) fixed: FixedArguments,
}

pub(super) struct Payload {
    pub content_type: HeaderValue,
    pub content: Content,
    /// The argument that is the whole body. Otherwise the body is those that went nowhere else.
    pub argument: Option<&'static str>,
}

pub(super) enum Content {
    Json,
    Form(Fields),
    Multipart(Multipart),
    /// A string, sent as it is.
    Text,
    /// A string of base64, sent as the bytes that it stands for.
    Binary,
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
        let is_form = tool.body == settings::Body::Form;
        if tool.form.is_some() && !(writes && is_form) {
            return Err(about("`form` needs `body: form`, and POST, PUT or PATCH".into()));
        }
        let format = if is_form { Format::BRACKETS } else { Format::Whole(Media::Text) };
        let header = tool.idempotency_header.as_ref().map(HeaderName::try_from).transpose();
        let schema =
            tool.input_schema.clone().map_or_else(|| object! {"type": "object"}.into(), Json::from);
        let fixed =
            FixedArguments(tool.fixed_args.as_ref().map(FixedArgs::templates).unwrap_or_default());
        let mut route = Self {
            definition: object! {
                "name": &tool.name,
                "description": tool.description.clone().unwrap_or_else(|| format!("{method} {}", tool.path)),
                "inputSchema": &schema,
            },
            path: Template::parse(&tool.path).map_err(about)?,
            query: Fields::listed_or_all(tool.query.as_deref().or(writes.then_some(&[])), format),
            body: Payload::declared(tool).filter(|_| writes),
            accept: None,
            idempotency_header: header
                .map_err(|_| about("idempotencyHeader is not a header name".into()))?,
            schema: fixed.declare_in(schema),
            is_documented: false,
            names: ListedNames::default(),
            fixed,
            method,
        };
        route.include_fixed_arguments(format);
        Ok(route)
    }

    /// A fixed argument is sent even if the tool's `query` or `form` does not list it.
    fn include_fixed_arguments(&mut self, format: Format) {
        for name in self.fixed.0.keys().filter(|name| self.path.format(name).is_none()) {
            match self.body.as_mut().map(|payload| &mut payload.content) {
                None => self.query.include(name, format),
                Some(Content::Form(fields)) => fields.include(name, format),
                Some(_) => {}
            }
        }
    }

    /// The types that the upstream expects of the arguments.
    pub(super) fn types(&self) -> Types<'_> {
        if self.is_documented { Types::of(&self.schema) } else { Types::any() }
    }

    pub fn request(
        &self,
        endpoint: &Endpoint,
        request: &Request<'_>,
    ) -> Result<Outgoing, CallError> {
        let (target, body) =
            self.serialize(endpoint, request.arguments).map_err(CallError::not_sent)?;
        let mut outgoing = Outgoing::new(self.method.clone(), endpoint.at(&target)?, JSON);
        if let Some(accept) = &self.accept {
            outgoing.headers.insert(ACCEPT, accept.clone());
        }
        if let Some(key) = request.idempotency_key {
            let asked = request.idempotency_header.and_then(|name| name.parse().ok());
            let name = asked.or_else(|| self.idempotency_header.clone());
            let name = name.unwrap_or(HeaderName::from_static("idempotency-key"));
            outgoing.headers.insert(name, headers::encode(key));
        }
        if let Some((content_type, body)) = body {
            outgoing.headers.insert(CONTENT_TYPE, content_type);
            outgoing.body = body.into();
        }
        Ok(outgoing)
    }

    /// The request's path and query, and its body.
    fn serialize(
        &self,
        endpoint: &Endpoint,
        arguments: &Object,
    ) -> Result<(String, Option<TypedBody>), ArgumentError> {
        self.names.expect_restored(arguments)?;
        let limit = endpoint.limits.max_request_bytes as usize * MAX_GROWTH;
        let (path, types) = (self.path.fill(arguments)?, self.types());
        let mut rest = arguments.clone();
        rest.retain(|name, _| self.path.format(name).is_none());

        let (path, own_query) = path.split_once('?').unwrap_or((&path, ""));
        let fixed = [endpoint.url.query().unwrap_or_default(), own_query].join("&");
        let mut query = Pairs::new(fixed.trim_matches('&').into(), limit);
        self.query.write(&rest, &types, &mut query)?;
        rest.retain(|name, _| self.query.format(name).is_none());

        self.expect_all_known(&rest)?;

        let base = endpoint.url.path().trim_end_matches('/');
        let separator = if query.text.is_empty() { "" } else { "?" };
        let body = self.body.as_ref().map(|payload| payload.write(rest, types, limit));
        Ok((format!("{base}{path}{separator}{}", query.text), body.transpose()?.flatten()))
    }

    /// Refuses those of the `rest` of the arguments that the API would not get, or would take for
    /// members of the body and ignore. A call that has lost its filter can do far more than was asked.
    fn expect_all_known(&self, rest: &Object) -> Result<(), ArgumentError> {
        let is_unknown = |name: &&str| self.schema["properties"].get(name).is_none();
        let takes_any = self.body.as_ref().is_some_and(|payload| payload.argument.is_none());
        for name in rest.keys().filter(|_| self.is_documented).filter(is_unknown) {
            let mut parameters = self.query.declared.iter().map(|field| field.name.as_str());
            match parameters.find(|known| letters(known).eq(letters(name))) {
                Some(known) => {
                    let listed = self.names.listed(&known.into()).to_string();
                    return Err(Problem::Misspelled(listed).of(name));
                }
                None if takes_any => {}
                None => return Err(Problem::Unknown.of(name)),
            }
        }
        Ok(())
    }
}

impl Payload {
    fn declared(tool: &RestTool) -> Option<Self> {
        let (content_type, content) = match tool.body {
            settings::Body::Json => (JSON, Content::Json),
            settings::Body::Form => {
                let fields = Fields::listed_or_all(tool.form.as_deref(), Format::BRACKETS);
                ("application/x-www-form-urlencoded", Content::Form(fields))
            }
            settings::Body::None => return None,
        };
        Some(Self { content_type: HeaderValue::from_static(content_type), content, argument: None })
    }

    fn write(
        &self,
        mut rest: Object,
        types: Types,
        limit: usize,
    ) -> Result<Option<TypedBody>, ArgumentError> {
        let (value, types) = match self.argument.map(|name| (name, rest.remove(name))) {
            None => (rest.into(), types),
            Some((name, Some(value))) => (value, types.member(name)),
            Some((_, None)) => return Ok(None),
        };
        let must_be = |what| Problem::Body(what).of(self.argument.unwrap_or_default());
        let members = || value.as_object().ok_or_else(|| must_be("an object"));
        let bytes = match &self.content {
            Content::Json => value.to_exact().into(),
            Content::Text => value.as_str().ok_or_else(|| must_be("a string"))?.into(),
            Content::Binary => (value.as_str().and_then(|text| from_base64(text).ok()))
                .ok_or_else(|| must_be("a string of padded base64"))?,
            Content::Form(fields) => {
                let mut form = Pairs::new(String::new(), limit);
                fields.write(members()?, &types, &mut form)?;
                form.text.into()
            }
            Content::Multipart(parts) => return parts.write(members()?, &types, limit).map(Some),
        };
        Ok(Some((self.content_type.clone(), bytes)))
    }
}

/// What `label_selector` and `labelSelector` have in common.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase)
}
