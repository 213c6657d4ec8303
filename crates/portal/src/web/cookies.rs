//! Signed cookies. Each is a JSON Web Token for its own name, so none can pass for another.

use std::time::Duration;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName};
use custody_evidence::{Secret, Time};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{PortalError, Result};

#[derive(Clone, Copy)]
pub struct Cookie {
    name: &'static str,
    pub lifetime: Duration,
}

/// Somebody who is signed in.
pub const SESSION: Cookie = Cookie { name: "custody_session", lifetime: Duration::from_hours(12) };
/// Somebody who has yet to give a one-time code.
pub const CHALLENGE: Cookie = Cookie { name: "custody_mfa", lifetime: Duration::from_mins(5) };
/// Somebody who is away at their identity provider.
pub const ATTEMPT: Cookie = Cookie { name: "custody_sso", lifetime: Duration::from_mins(10) };

pub type SetCookie = (HeaderName, String);

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: i64,
    v1: T,
}

pub struct Cookies {
    signing: EncodingKey,
    checking: DecodingKey,
    secure: bool,
}

impl Cookies {
    pub fn new(secret: &Secret, secure: bool) -> Result<Self> {
        let key = secret.expose().as_bytes();
        Ok(Self {
            signing: EncodingKey::from_secret(key).map_err(PortalError::internal)?,
            checking: DecodingKey::from_secret(key).map_err(PortalError::internal)?,
            secure,
        })
    }

    pub fn set(&self, cookie: Cookie, value: impl Serialize) -> Result<SetCookie> {
        let exp = Time::now().plus(cookie.lifetime).millis() / 1000;
        let claims = Claims { aud: cookie.name.to_owned(), exp, v1: value };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.signing);
        Ok(self.header(cookie, &token.map_err(PortalError::internal)?))
    }

    pub fn clear(&self, cookie: Cookie) -> SetCookie {
        self.header(Cookie { lifetime: Duration::ZERO, ..cookie }, "")
    }

    /// The cookie's value, if the request has it and it is ours and has not expired.
    pub fn get<T: DeserializeOwned>(&self, cookie: Cookie, headers: &HeaderMap) -> Option<T> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[cookie.name]);
        rules.leeway = 0;
        let lines =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let all = lines.collect::<Vec<_>>().join(";");
        all.split(';').find_map(|pair| {
            let token = pair.trim().strip_prefix(cookie.name)?.strip_prefix('=')?;
            Some(jsonwebtoken::decode::<Claims<T>>(token, &self.checking, &rules).ok()?.claims.v1)
        })
    }

    fn header(&self, Cookie { name, lifetime }: Cookie, value: &str) -> SetCookie {
        let (age, secure) = (lifetime.as_secs(), if self.secure { "; Secure" } else { "" });
        (
            SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Strict{secure}"),
        )
    }
}
