//! Session cookies. A value is a JSON Web Token whose audience is the cookie's name, so the value
//! of one cookie is never accepted as that of another.

use std::time::Duration;

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName};
use cookie::{Cookie, SameSite};
use custody_evidence::{Secret, Time};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The name and lifetime of a cookie.
#[derive(Clone, Copy)]
pub struct CookieSpec {
    /// The cookie's name.
    pub name: &'static str,
    /// How long its value is accepted.
    pub lifetime: Duration,
    /// Whether the browser keeps it after being closed.
    pub persistent: bool,
}

/// A `Set-Cookie` header.
pub type SetCookie = (HeaderName, String);

#[derive(Serialize, Deserialize)]
struct Claims<T> {
    aud: String,
    exp: i64,
    v1: T,
}

/// Writes and reads cookies that are signed, `HttpOnly` and `SameSite=Strict`.
pub struct SignedCookies {
    signing: EncodingKey,
    verifying: DecodingKey,
    secure: bool,
}

impl SignedCookies {
    /// Cookies signed with `secret`. If they are `secure`, browsers send them only over HTTPS.
    pub fn new(secret: &Secret, secure: bool) -> jsonwebtoken::errors::Result<Self> {
        let key = secret.expose().as_bytes();
        let signing = EncodingKey::from_secret(key)?;
        Ok(Self { signing, verifying: DecodingKey::from_secret(key)?, secure })
    }

    /// The header that sets the cookie to `value`. The browser's user can read the value.
    pub fn set(&self, spec: CookieSpec, value: impl Serialize) -> SetCookie {
        let exp = Time::now().plus(spec.lifetime).millis() / 1000;
        let claims = Claims { aud: spec.name.to_owned(), exp, v1: value };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.signing);
        self.header(spec, token.expect("a cookie's value is JSON, and its key is an HMAC key"))
    }

    /// The header that deletes the cookie.
    pub fn clear(&self, spec: CookieSpec) -> SetCookie {
        let expired = CookieSpec { lifetime: Duration::ZERO, persistent: true, ..spec };
        self.header(expired, String::new())
    }

    /// The cookie's value, if the request has one that we signed and that has not expired.
    pub fn get<T: DeserializeOwned>(&self, spec: CookieSpec, headers: &HeaderMap) -> Option<T> {
        let mut rules = Validation::new(Algorithm::HS256);
        rules.set_audience(&[spec.name]);
        rules.leeway = 0;
        let lines = headers.get_all(COOKIE).iter();
        lines
            .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
            .filter_map(|cookie| cookie.ok().filter(|cookie| cookie.name() == spec.name))
            .find_map(|cookie| jsonwebtoken::decode(cookie.value(), &self.verifying, &rules).ok())
            .map(|token: jsonwebtoken::TokenData<Claims<T>>| token.claims.v1)
    }

    fn header(&self, spec: CookieSpec, value: String) -> SetCookie {
        let cookie = Cookie::build((spec.name, value)).path("/").same_site(SameSite::Strict);
        let mut cookie = cookie.http_only(true).secure(self.secure).build();
        cookie.set_max_age(spec.lifetime.try_into().ok().filter(|_| spec.persistent));
        (SET_COOKIE, cookie.to_string())
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    const SPEC: CookieSpec =
        CookieSpec { name: "session", lifetime: Duration::from_secs(60), persistent: true };

    fn cookies() -> SignedCookies {
        SignedCookies::new(&Secret::generate(), false).unwrap()
    }

    fn request(line: &str) -> HeaderMap {
        HeaderMap::from_iter([(COOKIE, HeaderValue::from_bytes(line.as_bytes()).unwrap())])
    }

    #[test]
    fn a_value_is_read_back_only_under_its_own_name_and_secret() {
        let (ours, theirs) = (cookies(), cookies());
        let (_, header) = ours.set(SPEC, 7);
        let pair = header.split(';').next().unwrap();
        let among_others = request(&format!("theme=é; broken; session=stale; {pair}"));
        assert_eq!(ours.get(SPEC, &among_others), Some(7));
        assert_eq!(theirs.get::<u8>(SPEC, &among_others), None);
        let renamed = request(&pair.replace("session=", "other="));
        assert_eq!(ours.get::<u8>(CookieSpec { name: "other", ..SPEC }, &renamed), None);
    }

    #[test]
    fn only_a_persistent_or_deleted_cookie_has_a_max_age() {
        let transient = CookieSpec { persistent: false, ..SPEC };
        assert!(cookies().set(SPEC, 7).1.contains("Max-Age=60"));
        assert!(!cookies().set(transient, 7).1.contains("Max-Age"));
        assert!(cookies().clear(transient).1.contains("Max-Age=0"));
    }
}
