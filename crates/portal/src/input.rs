//! Validation of user input: email addresses, passwords, tenant ids and names.

use std::fmt;
use std::str::FromStr;

use custody_evidence::Secret;
use custody_evidence::published::DEFAULT_TENANT;
use email_address::{EmailAddress, Options};
use serde::{Deserialize, Serialize};

use crate::{PortalError, Result};

/// An email address in lower case. It is ASCII, so that no two addresses look alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Email(String);

impl Email {
    /// The address.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn domain(&self) -> &str {
        self.0.rsplit('@').next().unwrap_or_default()
    }
}

impl FromStr for Email {
    type Err = PortalError;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_ascii_lowercase();
        let plain =
            Options::default().with_required_tld().without_display_text().without_domain_literal();
        let is_valid = text.len() <= 254
            && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"')
            && EmailAddress::parse_with_options(&text, plain).is_ok();
        let reason = "enter an email address such as ada@example.com";
        is_valid.then_some(Self(text)).ok_or_else(|| PortalError::invalid(reason))
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A password that is long enough to be set.
pub fn new_password(text: &str) -> Result<Secret> {
    match text.chars().count() {
        10..=1024 => Ok(Secret::new(text)),
        _ => Err(PortalError::invalid("a password has 10 to 1024 characters")),
    }
}

/// A name that a new tenant may ask for. It has no dot, so it is never that of a cluster's policy.
pub fn tenant_id(text: &str) -> Result<&str> {
    let id = text.trim();
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    if !(3..=40).contains(&id.len()) || !id.bytes().all(is_allowed) || id.starts_with('-') {
        return Err(PortalError::invalid(
            "a tenant id has 3 to 40 lowercase letters, digits or hyphens, and starts with no hyphen",
        ));
    }
    if id == DEFAULT_TENANT {
        return Err(PortalError::Conflict("that tenant id is reserved; choose another".into()));
    }
    Ok(id)
}

/// One short line, such as a name.
pub fn line(text: &str) -> Result<&str> {
    let line = text.trim();
    let is_valid = (1..=200).contains(&line.len()) && !line.contains(char::is_control);
    is_valid.then_some(line).ok_or_else(|| PortalError::invalid("enter one line of 1 to 200 bytes"))
}
