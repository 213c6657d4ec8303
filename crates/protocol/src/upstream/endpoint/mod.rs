//! An upstream's HTTP origin and its credentials, and the rules by which a request is sent again.

mod diagnosis;
mod redirect;
mod retry_after;

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use custody_evidence::Secret;
use custody_plumbing::http::{NO_COMPRESSION, Pool, USER_AGENT};
use custody_settings as settings;
use http::header::{self, AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use url::{Position, Url};

pub use self::diagnosis::{Unexpected, quote};
use super::oauth::Tokens;
use super::{CallError, answer, deadline};
use crate::Limits;
use crate::wire::compression::decompress;

/// How often one request is sent again, for whatever reasons.
const MAX_REPEATS: usize = 5;
/// How long a call waits in all for an upstream that is busy. Its grant is not checked again meanwhile.
const MAX_CALL_PAUSE: Duration = Duration::from_secs(30);
/// The same for a request outside a call, which fails soon so that the status shows why.
const MAX_OTHER_PAUSE: Duration = Duration::from_secs(3);
/// A wrong `Retry-After` must not keep an upstream out for longer than this.
const MAX_REQUESTED_PAUSE: Duration = Duration::from_secs(300);

pub struct Endpoint {
    pub url: Url,
    pub uri: Uri,
    pub limits: Limits,
    pool: Pool,
    headers: HeaderMap,
    tokens: Option<Box<Tokens>>,
    has_credentials: bool,
    /// The end of the last pause that the upstream has asked for.
    busy_until: Mutex<Instant>,
}

/// What a request is for, which decides when it may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It calls the route of a REST API that the policy has checked, and may reach no other.
    Route,
    /// It carries a message that may make something run.
    Message,
    /// It changes nothing, so it may arrive twice.
    Harmless,
}

/// The address from which a response came, if it took more than one request.
#[derive(Clone)]
struct Source(Uri);

/// On whose behalf a request is made.
#[derive(Clone, Copy)]
pub enum Actor<'a> {
    /// To connect and to list tools.
    Gateway,
    /// To call a tool, for a caller who may have a token to exchange.
    Caller(Option<&'a Secret>),
}

impl<'a> Actor<'a> {
    /// The caller who has this token, or else the gateway.
    pub fn of(subject: Option<&'a Secret>) -> Self {
        subject.map_or(Self::Gateway, |token| Self::Caller(Some(token)))
    }
}

/// A request, less the endpoint's own headers.
#[derive(Clone)]
pub struct Outgoing {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    purpose: Purpose,
}

impl Outgoing {
    pub fn new(method: Method, uri: Uri, accept: &'static str) -> Self {
        let mut headers = HeaderMap::with_capacity(12);
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        Self { method, uri, headers, body: Bytes::new(), purpose: Purpose::Route }
    }

    pub fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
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
        let has_credentials = tokens.is_some() || !settings.headers.is_empty();
        let busy_until = Mutex::new(Instant::now());
        Ok(Self { url, uri, limits, pool, headers, tokens, has_credentials, busy_until })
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

    /// The address that `reference` stands for in an answer from `base`. If it is on another origin,
    /// the error is that address.
    pub fn resolve(&self, base: &Uri, reference: &str) -> Result<Uri, String> {
        let url = redirect::resolve(base, reference).ok_or_else(|| quote(reference))?;
        let here = (url.origin() == self.url.origin()).then(|| self.at_path_of(&url).ok());
        here.flatten().ok_or_else(|| redirect::shown(&url))
    }

    /// The address on this origin with the path and the query of `url`.
    pub fn at_path_of(&self, url: &Url) -> Result<Uri, CallError> {
        self.at(&url[Position::BeforePath..Position::AfterQuery])
    }

    /// Where the answer to a request for this endpoint's own address came from.
    pub fn source_of<'a, B>(&'a self, response: &'a Response<B>) -> &'a Uri {
        response.extensions().get().map_or(&self.uri, |Source(uri)| uri)
    }

    /// How much longer the upstream wants to be spared the requests that no caller waits for.
    pub fn requested_pause(&self) -> Duration {
        self.busy_until.lock().saturating_duration_since(Instant::now())
    }

    /// The caller's token, if this endpoint exchanges it.
    pub fn subject<'a>(&self, actor: Actor<'a>) -> Option<&'a Secret> {
        self.tokens.as_ref()?.subject(actor).ok()?
    }

    /// Sends a request, and sends it again where that cannot make anything run twice: after a
    /// redirect on this origin, and after the pause that a busy upstream asks for.
    pub async fn send(
        &self,
        outgoing: Outgoing,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        match self.send_once(&outgoing, actor).await {
            Ok(response) if response.status().is_success() => Ok(response),
            first => Box::pin(self.repeat(outgoing, first, actor)).await,
        }
    }

    async fn repeat(
        &self,
        mut outgoing: Outgoing,
        first: Result<Response<Body>, CallError>,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let is_harmless = outgoing.purpose == Purpose::Harmless;
        let mut response = match first {
            // The server may have closed a kept connection just as the request set out.
            Err(CallError::Unknown(_)) if is_harmless => self.send_once(&outgoing, actor).await?,
            first => first?,
        };
        let patience = deadline::remaining().map_or(MAX_OTHER_PAUSE, |it| it.min(MAX_CALL_PAUSE));
        let give_up = Instant::now() + patience;
        for _ in 0..MAX_REPEATS {
            // A proxy also answers 503 when it loses the server in the middle of a call.
            let may_wait = is_harmless || response.status() == StatusCode::TOO_MANY_REQUESTS;
            let pause = retry_after::of(&response)
                .filter(|pause| may_wait && *pause < give_up.duration_since(Instant::now()));
            match (redirect::target(&outgoing.uri, outgoing.purpose, &response), pause) {
                (Some(target), _) => outgoing.uri = self.at_path_of(&target)?,
                (None, Some(pause)) => sleep(pause).await,
                (None, None) => break,
            }
            response = self.send_once(&outgoing, actor).await?;
        }
        response.extensions_mut().insert(Source(outgoing.uri));
        Ok(response)
    }

    async fn send_once(
        &self,
        outgoing: &Outgoing,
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
        outgoing: &Outgoing,
        tokens: &Tokens,
        actor: Actor<'_>,
    ) -> Result<Response<Body>, CallError> {
        let token = tokens.get(actor, None).await?;
        let response = self.send_with(outgoing, Some(token.clone())).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        self.send_with(outgoing, Some(tokens.get(actor, Some(&token)).await?)).await
    }

    async fn send_with(
        &self,
        outgoing: &Outgoing,
        token: Option<HeaderValue>,
    ) -> Result<Response<Body>, CallError> {
        let Outgoing { method, uri, mut headers, body, .. } = outgoing.clone();
        for (name, value) in &self.headers {
            let value = match headers.get(name).filter(|_| name == COOKIE) {
                Some(of_session) => joined_cookies(value, of_session),
                None => value.clone(),
            };
            headers.insert(name, value);
        }
        if let Some(token) = token {
            headers.insert(AUTHORIZATION, token);
        }
        let mut request = http::Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, uri, headers);
        let response = self.pool.send(request).await.map_err(diagnosis::unanswered)?;
        if let Some(pause) = retry_after::of(&response) {
            *self.busy_until.lock() = Instant::now() + pause.min(MAX_REQUESTED_PAUSE);
        }
        Ok(decompress(response))
    }

    pub async fn read(&self, body: Body) -> Result<Bytes, CallError> {
        answer::read(body, self.limits).await
    }
}

/// A request has only one `Cookie` header.
fn joined_cookies(first: &HeaderValue, second: &HeaderValue) -> HeaderValue {
    let joined = [first.as_bytes(), b"; ", second.as_bytes()].concat();
    HeaderValue::from_bytes(&joined).expect("both parts are header values")
}

/// A credential as a header value, without the line break that a file or a Secret often ends in.
pub fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
