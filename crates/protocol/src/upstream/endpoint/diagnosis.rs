//! Puts into words why an upstream cannot be used, and what to do about it.

use axum::body::Body;
use bytes::Bytes;
use custody_evidence::Json;
use custody_plumbing::http::SendError;
use custody_plumbing::text::printable;
use http::header::WWW_AUTHENTICATE;
use http::{Response, StatusCode, Uri};

use super::{Endpoint, redirect, retry_after};
use crate::secrets;
use crate::upstream::CallError;
use crate::wire::headers;

/// How much of what an upstream says is repeated in a message.
const MAX_QUOTED_BYTES: usize = 300;

const GIVE_CA: &str =
    "give the upstream the certificate of its CA in `caFile`, or `caFrom` in a CustodyPolicy";

/// The libraries below the HTTP client tell their errors apart only in text.
const CONNECTION_REMEDIES: [(&str, &str); 13] = [
    ("UnknownIssuer", GIVE_CA),
    ("BadSignature", GIVE_CA),
    (
        "CaUsedAsEndEntity",
        "the server presents a CA's certificate as its own; issue it one with CA:FALSE",
    ),
    ("not valid for name", "use a host name that the certificate has, or issue one for this name"),
    ("certificate expired", "renew the server's certificate, or correct this machine's clock"),
    ("not valid yet", "correct the clock of this machine or of the certificate's issuer"),
    (
        "CertificateRequired",
        "Custody has no client certificate; put a proxy that has one in between",
    ),
    ("InvalidContentType", "the server does not speak TLS on this port; try http:// in the URL"),
    (
        "invalid HTTP version",
        "the server does not speak plain HTTP on this port; try https:// in the URL",
    ),
    ("tunnel", "check HTTPS_PROXY, or list the host in NO_PROXY"),
    ("dns error", "check the host name in the URL"),
    ("Connection refused", "start the server, or correct the host and port in the URL"),
    (
        "tcp connect error",
        "check the host in the URL, and that no firewall or NetworkPolicy is in the way",
    ),
];

/// The error for a request that got no answer.
pub fn unanswered(error: SendError) -> CallError {
    let cause = error.to_string();
    let known = CONNECTION_REMEDIES.iter().find(|(sign, _)| cause.contains(sign));
    let text = with_remedy(cause, known.map(|(_, remedy)| *remedy));
    match error {
        SendError::Unsent(_) => CallError::NotSent(text),
        SendError::Broken(_) => CallError::Unknown(text),
    }
}

fn with_remedy(cause: String, remedy: Option<impl AsRef<str>>) -> String {
    match remedy {
        Some(remedy) => format!("{cause}; {}", remedy.as_ref()),
        None => cause,
    }
}

/// The start of a text from an upstream, on one line. A cut could hide a credential from masking, so
/// it is masked first.
pub fn quote(text: &str) -> String {
    let mut text = text.to_owned();
    secrets::known().mask_text(&mut text);
    let mut quoted = String::new();
    for word in text.split_whitespace() {
        // Whole words are left out, since the caller's own secrets are only masked later.
        if quoted.len() + word.len() > MAX_QUOTED_BYTES {
            quoted.push_str(" …");
            break;
        }
        quoted.extend([" ", word]);
    }
    printable(quoted.trim_start()).into()
}

/// An answer that is not the one that was asked for, with its body read.
pub struct Unexpected {
    response: Response<Bytes>,
    /// The address that gave it.
    uri: Uri,
}

impl Unexpected {
    pub fn new(endpoint: &Endpoint, response: Response<Bytes>) -> Self {
        Self { uri: endpoint.source_of(&response).clone(), response }
    }

    /// A body that cannot be read counts as empty.
    pub async fn read(endpoint: &Endpoint, response: Response<Body>) -> Self {
        let (head, body) = response.into_parts();
        let body = endpoint.read(body).await.unwrap_or_default();
        Self::new(endpoint, Response::from_parts(head, body))
    }

    pub fn body(&self) -> &[u8] {
        self.response.body()
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// The error with this `text` for a call that got this answer.
    pub fn error(&self, text: String) -> CallError {
        let status = self.status();
        if status.is_client_error() || redirect::was_not_processed(status) {
            CallError::NotSent(text)
        } else {
            CallError::Unknown(text)
        }
    }

    /// Whether the upstream has said when to come back, or that we come too often.
    pub fn is_busy(&self) -> bool {
        self.status() == StatusCode::TOO_MANY_REQUESTS || retry_after::of(&self.response).is_some()
    }

    fn is_page(&self) -> bool {
        headers::has_type(self.response.headers(), "text/html")
            && self.response.body().trim_ascii_start().starts_with(b"<")
    }

    /// What the body says: the message of an error in JSON, the title of a page, or its text.
    pub fn detail(&self) -> String {
        let text = str::from_utf8(self.response.body()).unwrap_or_default();
        if self.is_page() {
            let title =
                text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
            return quote(title.unwrap_or_default().0);
        }
        let json = (text.len() <= 64 << 10).then(|| Json::parse(text).ok()).flatten();
        let json = json.unwrap_or_default();
        let places = ["error_description", "message", "detail", "error"].map(|key| &json[key]);
        let message = [&json["error"]["message"]].into_iter().chain(places).find_map(Json::as_str);
        quote(message.unwrap_or(text))
    }

    /// The status and what came with it.
    pub fn cause(&self) -> String {
        let (status, detail) = (self.status(), self.detail());
        if let Some(location) = redirect::location(&self.uri, &self.response) {
            return format!("the upstream answered {status}, to {}", redirect::shown(&location));
        }
        let page = if self.is_page() { " with an HTML page" } else { "" };
        let colon = if detail.is_empty() { "" } else { ": " };
        let cause = format!("the upstream answered {status}{page}{colon}{detail}");
        match retry_after::of(&self.response) {
            Some(pause) => {
                format!("{cause}; it asks to be tried again in {}s", pause.as_secs_f64().ceil())
            }
            None => cause,
        }
    }

    /// The cause and the remedy. `wrong_address` is the remedy if the URL seems to name something else.
    pub fn explain(&self, endpoint: &Endpoint, wrong_address: &str) -> String {
        let remedy = match self.status().as_u16() {
            300..=399 => Some(self.redirect_remedy().into()),
            401 | 403 => Some(self.credentials_remedy(endpoint)),
            407 => {
                Some("put the proxy's user name and password in HTTPS_PROXY or HTTP_PROXY".into())
            }
            421 => Some("add the host name in the URL to those that the server allows".into()),
            400 if self.detail().contains("HTTPS") => Some("use https:// in the URL".into()),
            429 | 503 if retry_after::of(&self.response).is_some() => None,
            429 => Some("wait, or have its rate limit raised".into()),
            502..=504 => Some("check that the server behind that address is running".into()),
            500.. => Some("see the server's own log".into()),
            _ => Some(wrong_address.to_owned()),
        };
        with_remedy(self.cause(), remedy)
    }

    fn redirect_remedy(&self) -> &'static str {
        let origin = |url: url::Url| url.origin();
        let from = redirect::resolve(&self.uri, "").map(origin);
        if redirect::location(&self.uri, &self.response).map(origin) == from {
            return "its redirects do not end; put the final address in the URL";
        }
        "Custody follows no redirect to another origin. If that is the server, put its address in \
         the URL; if it is a sign-in page, give the upstream credentials"
    }

    fn credentials_remedy(&self, endpoint: &Endpoint) -> String {
        const TOKEN: &str = "a token in `tokenEnv`, or `tokenFrom` in a CustodyPolicy";
        let challenge = headers::text(self.response.headers(), &WWW_AUTHENTICATE);
        let parameter = |name: &str| {
            let value = challenge?.split_once(&format!("{name}=\""))?.1.split_once('"')?.0;
            Some(quote(value))
        };
        match (parameter("resource_metadata"), parameter("scope")) {
            _ if self.detail().to_lowercase().contains("host header") => {
                "add the host name in the URL to those that the server allows".into()
            }
            (_, Some(scope)) if endpoint.has_credentials => {
                format!("check that the credentials are current and have the scope {scope}")
            }
            _ if endpoint.has_credentials => {
                "check that the credentials are current and meant for this server".into()
            }
            (Some(metadata), _) => format!(
                "it wants an OAuth token, from the issuer that {metadata} names. Set `oauth` on \
                 the upstream, or give it {TOKEN}"
            ),
            (None, _) => format!("give the upstream its credentials, such as {TOKEN}"),
        }
    }
}
