//! The roles of a tenant's members.

use std::str::FromStr;

use custody_evidence::keywords;

use crate::PortalError;

keywords! {
    /// What a member may do, by its name in commands and in the API. Each role has the rights of
    /// those before it.
    Role {
        /// Can only read.
        Readonly = "readonly",
        /// Publishes policies.
        Reviewer = "reviewer",
        /// Manages keys, and members other than owners.
        Admin = "admin",
        /// Manages owners and billing.
        Owner = "owner",
    }
}

impl Role {
    /// Refuses unless this role has the rights of `needed`.
    pub(crate) fn require(self, needed: Self) -> Result<(), PortalError> {
        let reason = || format!("that needs the role {needed}, and yours is {self}");
        (self >= needed).then_some(()).ok_or_else(|| PortalError::Forbidden(reason()))
    }
}

impl FromStr for Role {
    type Err = PortalError;

    fn from_str(name: &str) -> Result<Self, PortalError> {
        let role = Self::named(name);
        role.ok_or_else(|| PortalError::invalid("a role is readonly, reviewer, admin or owner"))
    }
}
