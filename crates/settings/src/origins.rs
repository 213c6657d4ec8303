//! The web pages that may use a gateway from a browser.

use serde::Deserialize;
use url::{Position, Url};

use crate::FieldError;

const ANY: &str = "*";

/// The origins of web pages, each as a browser sends it, or `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct AllowedOrigins(pub Vec<String>);

/// What the pages of one origin may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginAccess {
    /// A browser lets them neither send a token nor read an answer.
    None,
    /// They may call with a token.
    WithToken,
    /// They may call as a program does, which in some setups takes no token.
    Full,
}

impl AllowedOrigins {
    /// What the pages of `origin` may do. Only an origin that is named is trusted without a token.
    pub fn access(&self, origin: &str) -> OriginAccess {
        if self.0.iter().any(|entry| entry != ANY && entry.eq_ignore_ascii_case(origin)) {
            OriginAccess::Full
        } else if self.0.iter().any(|entry| entry == ANY) {
            OriginAccess::WithToken
        } else {
            OriginAccess::None
        }
    }

    /// Rejects an entry that no browser would ever send.
    pub(crate) fn check(&self) -> Result<(), FieldError> {
        for (position, entry) in self.0.iter().enumerate().filter(|(_, entry)| *entry != ANY) {
            let problem = match origin_of(entry) {
                _ if entry.contains(ANY) => {
                    "has a wildcard; list each origin, or \"*\" alone".into()
                }
                Some(origin) if origin.eq_ignore_ascii_case(entry) => continue,
                Some(origin) => format!("is not an origin as a browser sends it; write {origin}"),
                None => "is not an origin; write one such as https://app.example.com".into(),
            };
            let field = format!("allowedOrigins[{position}]");
            return Err(FieldError::new(field, format!("{entry:?} {problem}")));
        }
        Ok(())
    }
}

/// `Url::origin` would not do, because it knows no scheme such as `chrome-extension`.
fn origin_of(address: &str) -> Option<String> {
    let url = Url::parse(address).ok().filter(Url::has_host)?;
    Some(format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(entries: &[&str]) -> AllowedOrigins {
        AllowedOrigins(entries.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn an_origin_matches_as_a_whole() {
        let allowed = origins(&["https://App.example.com"]);
        assert_eq!(allowed.access("https://app.example.com"), OriginAccess::Full);
        for other in ["http://app.example.com", "https://app.example.com:8443", "null", "*", ""] {
            assert_eq!(allowed.access(other), OriginAccess::None, "{other}");
            assert_eq!(origins(&["*"]).access(other), OriginAccess::WithToken, "{other}");
        }
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused_with_the_remedy() {
        origins(&["*", "http://[::1]:6274", "chrome-extension://abcdef"]).check().unwrap();
        for (entry, remedy) in [
            ("https://app.example.com/", "write https://app.example.com"),
            ("https://app.example.com:443", "write https://app.example.com"),
            ("https://bücher.example", "write https://xn--bcher-kva.example"),
            ("https://*.example.com", "list each origin"),
            ("localhost:6274", "such as https://"),
            ("null", "such as https://"),
        ] {
            let error = origins(&["*", entry]).check().unwrap_err().to_string();
            assert!(error.starts_with("allowedOrigins[1]") && error.contains(remedy), "{error}");
        }
    }
}
