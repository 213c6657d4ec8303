//! An upstream's HTTP origin and its credentials.

use axum::body::Body;
use bytes::Bytes;
use custody_evidence::Secret;
use custody_plumbing::http::{NO_COMPRESSION, Pool, USER_AGENT};
use custody_settings as settings;
use http::header::{self, AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use url::{Position, Url};

use super::oauth::Tokens;
use super::{CallError, answer};
use crate::Limits;
use crate::wire::compression::decompress;

pub struct Endpoint {
    pub url: Url,
    pub uri: Uri,
    pub limits: Limits,
    pool: Pool,
    headers: HeaderMap,
    tokens: Option<Box<Tokens>>,
}

/// On whose behalf a request is made.
#[derive(Clone, Copy)]
pub enum Actor<'a> {
    /// To connect and to list tools.
    Gateway,
    /// To call a tool, for a caller who may have a token to exchange.
    Caller(Option<&'a Secret>),
}

/// A request, less the endpoint's own headers.
#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    pub fn new(method: Method, uri: Uri, accept: &'static str) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        Self { method, uri, headers, body: Bytes::new() }
    }

    pub fn with_body(mut self, media_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        Self { body: body.into(), ..self }
    }
}

impl Endpoint {
    pub fn new(settings: &settings::Endpoint, limits: Limits) -> Result<Self, String> {
        let url = settings.url.clone();
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!(
                "its URL must start with http:// or https://, not {}:",
                url.scheme()
            ));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("its URL holds a user name or password; put them in an authorization header instead".into());
        }
        let uri = url[..Position::AfterQuery]
            .parse()
            .map_err(|error| format!("its URL is not usable: {error}"))?;
        let ca = settings.ca.as_deref();
        let mut headers = HeaderMap::from_iter([
            (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
            NO_COMPRESSION,
        ]);
        for (name, value) in &settings.headers {
            let key =
                HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
            let value = secret_header(value.expose()).ok_or_else(|| {
                format!("the value of the header {name:?} holds a line break or control character")
            })?;
            headers.insert(key, value);
        }
        let tokens =
            settings.oauth.as_ref().map(|it| Tokens::new(it, ca)).transpose()?.map(Box::new);
        let pool = Pool::new(&uri, ca).map_err(|error| error.to_string())?;
        Ok(Self { url, uri, limits, pool, headers, tokens })
    }

    /// An address on this origin. No other can be reached, so a credential cannot stray.
    pub fn at(&self, path_and_query: &str) -> Result<Uri, CallError> {
        let mut parts = self.uri.clone().into_parts();
        let unusable = |error: &dyn std::error::Error| {
            CallError::NotSent(format!("the request's URL is not usable: {error}"))
        };
        parts.path_and_query = Some(path_and_query.parse().map_err(|error| unusable(&error))?);
        Uri::from_parts(parts).map_err(|error| unusable(&error))
    }

    /// The caller's token, if this endpoint exchanges it.
    pub fn subject<'a>(&self, actor: Actor<'a>) -> Option<&'a Secret> {
        self.tokens.as_ref()?.subject(actor).ok()?
    }

    pub async fn send(
        &self,
        outgoing: Outgoing,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        match &self.tokens {
            None => self.send_with(outgoing, None).await,
            Some(tokens) => Box::pin(self.send_with_token(outgoing, tokens, actor)).await,
        }
    }

    /// A 401 means that nothing ran, so the request is repeated once with a new token.
    async fn send_with_token(
        &self,
        outgoing: Outgoing,
        tokens: &Tokens,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let token = tokens.get(actor, None).await?;
        let response = self.send_with(outgoing.clone(), Some(token.clone())).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        self.send_with(outgoing, Some(tokens.get(actor, Some(&token)).await?)).await
    }

    async fn send_with(
        &self,
        outgoing: Outgoing,
        token: Option<HeaderValue>,
    ) -> Result<Response<Body>, CallError> {
        let Outgoing { method, uri, mut headers, body } = outgoing;
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token);
        }
        let mut request = http::Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, uri, headers);
        Ok(decompress(self.pool.send(request).await?))
    }

    pub async fn read(&self, body: Body) -> Result<Bytes, CallError> {
        answer::read(body, self.limits).await
    }
}

/// A credential as a header value, without the line break that a file or a Secret often ends in.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
