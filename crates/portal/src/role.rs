//! The roles of a tenant's members.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::PortalError;

/// What a member may do. Each role has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Can only read.
    Readonly,
    /// Publishes policies.
    Reviewer,
    /// Manages keys, and members other than owners.
    Admin,
    /// Manages owners and billing.
    Owner,
}

impl Role {
    /// Every role, weakest first.
    pub const ALL: [Self; 4] = [Self::Readonly, Self::Reviewer, Self::Admin, Self::Owner];

    /// Its name in commands and in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Readonly => "readonly",
            Self::Reviewer => "reviewer",
            Self::Admin => "admin",
            Self::Owner => "owner",
        }
    }

    /// Refuses unless this role has the rights of `needed`.
    pub(crate) fn require(self, needed: Self) -> Result<(), PortalError> {
        let reason = || format!("that needs the role {needed}, and yours is {self}");
        (self >= needed).then_some(()).ok_or_else(|| PortalError::Forbidden(reason()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Role {
    type Err = PortalError;

    fn from_str(name: &str) -> Result<Self, PortalError> {
        let role = Self::ALL.into_iter().find(|role| role.name() == name);
        role.ok_or_else(|| PortalError::invalid("a role is readonly, reviewer, admin or owner"))
    }
}
