//! Invitations. The portal sends no mail, so holding the secret code is the proof of an address.

use std::time::Duration;

use custody_evidence::{Digest, Secret, Time};
use custody_log::Registry;
use custody_sql::{Statement, sql};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Accounts, Actor, User, statements_of};
use crate::{Email, PortalError, Result, Role};

const LIFETIME: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Invitation {
    #[serde(skip_serializing)]
    pub tenant_id: String,
    pub email: Email,
    pub role: Role,
    pub invited_by: String,
    pub expires_at: Time,
    #[serde(skip_serializing)]
    code_hash: Digest,
}

impl Invitation {
    pub(super) fn deletion(&self) -> Statement {
        sql!("DELETE FROM custody_portal_invitations WHERE code_hash = $1", self.code_hash)
    }
}

impl User {
    /// The statement that deletes the invitations that this account made, and any to its address.
    pub(super) fn delete_invitations(&self) -> Statement {
        let delete = "DELETE FROM custody_portal_invitations
                      WHERE tenant_id = $1 AND (invited_by = $2 OR email = $3)";
        sql!(delete, self.tenant_id.as_deref(), self.actor(), self.email.as_str())
    }
}

impl Accounts {
    /// The tenant's invitations that can still be accepted.
    pub(crate) async fn invitations(&self, tenant: &str) -> Result<Vec<Invitation>> {
        let select = "SELECT * FROM custody_portal_invitations
                      WHERE tenant_id = $1 AND expires_at > $2 ORDER BY email";
        Ok(self.db().rows(sql!(select, tenant, Time::now())).await?)
    }

    pub(super) async fn invitation(
        &self,
        tenant: &str,
        email: &Email,
    ) -> Result<Option<Invitation>> {
        Ok(self.invitations(tenant).await?.into_iter().find(|open| open.email == *email))
    }

    pub(crate) async fn invitation_by_code(&self, code: &Secret) -> Result<Invitation> {
        let select =
            "SELECT * FROM custody_portal_invitations WHERE code_hash = $1 AND expires_at > $2";
        self.db().row(sql!(select, code.hash(), Time::now())).await?.ok_or_else(no_invitation)
    }

    /// Invites somebody on behalf of the log's operator, and returns the path of their link.
    pub async fn invite_as_operator(
        &self,
        actor: &str,
        tenant: &str,
        email: &Email,
        role: Role,
    ) -> Result<String> {
        self.registry.existing_tenant(tenant).await?;
        let operator = Actor { name: actor.to_owned(), user_id: None, tenant, role: Role::Owner };
        self.invite(&operator, email, role).await
    }

    /// Replaces any earlier invitation of this address, and returns the path of the link.
    pub(crate) async fn invite(
        &self,
        actor: &Actor<'_>,
        email: &Email,
        role: Role,
    ) -> Result<String> {
        let code = Secret::generate();
        self.update_tenant(actor.tenant, || async {
            self.require_unchanged(actor).await?;
            let earlier = self.invitation(actor.tenant, email).await?;
            actor.role.require(earlier.map_or(role, |earlier| earlier.role.max(role)))?;
            self.require_no_member(actor.tenant, email).await?;
            let upsert = "INSERT INTO custody_portal_invitations VALUES ($1, $2, $3, $4, $5, $6)
                          ON CONFLICT (tenant_id, email) DO UPDATE
                          SET role = $3, code_hash = $4, invited_by = $5, expires_at = $6";
            let (email, expiry) = (email.as_str(), Time::now().plus(LIFETIME));
            let upsert =
                sql!(upsert, actor.tenant, email, role.as_str(), code.hash(), &*actor.name, expiry);
            let detail = json!({ "email": email, "role": role });
            Ok(statements_of((
                upsert,
                Registry::audited(&actor.name, "invite.add", actor.tenant, detail),
            )))
        })
        .await?;
        Ok(format!("/join?code={}", code.expose()))
    }

    /// Withdraws an invitation, and says whether there was one.
    pub(crate) async fn withdraw_invitation(
        &self,
        actor: &Actor<'_>,
        email: &Email,
    ) -> Result<bool> {
        let Some(invitation) = self.invitation(actor.tenant, email).await? else {
            return Ok(false);
        };
        actor.role.require(invitation.role)?;
        let audit = Registry::audited(
            &actor.name,
            "invite.remove",
            actor.tenant,
            json!({ "email": email }),
        );
        Ok(self.db().change(invitation.deletion(), audit).await? > 0)
    }

    /// Makes `user` a member of `tenant`, if `code` is that of the invitation to their address.
    pub(crate) async fn accept(&self, user: &User, tenant: &str, code: &Secret) -> Result<Role> {
        user.require_no_tenant()?;
        self.registry.tenant(tenant).await?.ok_or_else(no_invitation)?;
        let invitation = self.invitation(tenant, &user.email).await?.ok_or_else(no_invitation)?;
        if invitation.code_hash != code.hash() {
            let reason =
                "your address is not verified; open the link that came with the invitation";
            return Err(PortalError::Forbidden(reason.into()));
        }
        self.require_passwords_allowed(tenant).await?;
        self.update_tenant(tenant, || async {
            let invitation = self.invitation_by_code(code).await?;
            self.require_no_member(tenant, &user.email).await?;
            let mut statements = statements_of(user.join_statements(tenant, invitation.role));
            statements.push(invitation.deletion());
            Ok(statements)
        })
        .await?;
        Ok(invitation.role)
    }

    async fn require_no_member(&self, tenant: &str, email: &Email) -> Result<()> {
        if self.members(tenant).await?.iter().any(|member| member.email == *email) {
            return Err(PortalError::Conflict(format!("{email} is a member already")));
        }
        Ok(())
    }
}

fn no_invitation() -> PortalError {
    let reason = "there is no such invitation; it may be used, withdrawn or over 7 days old";
    PortalError::NotFound(reason.into())
}
