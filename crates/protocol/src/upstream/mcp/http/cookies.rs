//! The cookies with which a load balancer keeps a session on one of its servers.

use std::collections::BTreeMap;
use std::time::SystemTime;

use cookie::Cookie;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};

const MAX_BYTES: usize = 8 << 10;

/// The cookies of one session. It has one origin and one path, so their scope is not looked at.
#[derive(Default)]
pub struct Cookies(BTreeMap<String, String>);

impl Cookies {
    /// Reads what [`header`](Self::header) wrote.
    pub fn parse(header: &str) -> Self {
        let cookies = Cookie::split_parse(header).flatten();
        Self(cookies.map(|cookie| (cookie.name().into(), cookie.value().into())).collect())
    }

    /// The cookies that a response with these headers sets.
    pub fn set_by(headers: &HeaderMap) -> Self {
        let mut cookies = Self::default();
        cookies.update(headers);
        cookies
    }

    /// Sets and removes cookies as the headers of a response say.
    pub fn update(&mut self, headers: &HeaderMap) {
        let texts = headers.get_all(SET_COOKIE).into_iter().filter_map(|it| it.to_str().ok());
        for cookie in texts.filter_map(|text| Cookie::parse(text).ok()) {
            let (name, value) = cookie.name_value();
            self.0.remove(name);
            let held: usize = self.0.iter().map(|(name, value)| name.len() + value.len()).sum();
            if !has_expired(&cookie) && held + name.len() + value.len() <= MAX_BYTES {
                self.0.insert(name.into(), value.into());
            }
        }
    }

    /// The value of the `Cookie` header, if there are any.
    pub fn header(&self) -> Option<HeaderValue> {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; ").try_into().ok())?
    }
}

fn has_expired(cookie: &Cookie<'_>) -> bool {
    match cookie.max_age() {
        Some(age) => !age.is_positive(),
        None => cookie.expires_datetime().is_some_and(|end| end <= SystemTime::now()),
    }
}
