//! Changes and removes a tenant's members. Nobody may grant, change or remove a role above their own,
//! and a tenant always keeps an owner.

use custody_log::Registry;
use custody_sql::sql;
use serde_json::json;

use super::sessions::account_changed;
use super::{Accounts, User, statements_of};
use crate::{PortalError, Result, Role};

/// Somebody who changes a tenant's members.
pub struct Actor<'a> {
    /// Their name in the audit trail.
    pub name: String,
    /// Their account. The log's operator has none.
    pub user_id: Option<&'a str>,
    pub tenant: &'a str,
    pub role: Role,
}

impl Accounts {
    pub(crate) async fn members(&self, tenant: &str) -> Result<Vec<User>> {
        let select = "SELECT * FROM custody_portal_users WHERE tenant_id = $1 ORDER BY email";
        Ok(self.db().rows(sql!(select, tenant)).await?)
    }

    pub(crate) async fn set_role(&self, actor: &Actor<'_>, id: &str, role: Role) -> Result<()> {
        self.update_tenant(actor.tenant, || async {
            let member = self.editable_member(actor, id, Some(role)).await?;
            if member.role == Some(role) {
                return Ok(Vec::new());
            }
            let update = "UPDATE custody_portal_users SET role = $2 WHERE id = $1";
            let mut statements = vec![sql!(update, id, role.as_str())];
            // Their invitations would otherwise be a way back to the role that they lose.
            statements.extend((member.role > Some(role)).then(|| member.delete_invitations()));
            let detail = json!({ "email": member.email, "from": member.role, "role": role });
            statements.extend(Registry::audited(&actor.name, "member.role", actor.tenant, detail));
            Ok(statements)
        })
        .await
    }

    /// Deletes a member's account, so that they can be invited anew, here or elsewhere.
    pub(crate) async fn remove_member(&self, actor: &Actor<'_>, id: &str) -> Result<()> {
        let decide = || async {
            Ok(statements_of(self.editable_member(actor, id, None).await?.deletion(&actor.name)))
        };
        self.update_tenant(actor.tenant, decide).await
    }

    /// Fails if the actor was removed or given another role after their request was authorized.
    pub(super) async fn require_unchanged(&self, actor: &Actor<'_>) -> Result<()> {
        let Some(id) = actor.user_id else { return Ok(()) };
        let role = self.user(id).await?.and_then(|user| user.role);
        (role == Some(actor.role)).then_some(()).ok_or_else(account_changed)
    }

    /// The member `id`, if `actor` may change their role to `after`. `None` means removal.
    async fn editable_member(
        &self,
        actor: &Actor<'_>,
        id: &str,
        after: Option<Role>,
    ) -> Result<User> {
        let members = self.members(actor.tenant).await?;
        let owners = members.iter().filter(|member| member.role == Some(Role::Owner)).count();
        let member = members.into_iter().find(|member| member.id == id);
        let member =
            member.ok_or_else(|| PortalError::NotFound("there is no such member".into()))?;
        member.role.max(after).into_iter().try_for_each(|highest| actor.role.require(highest))?;
        if member.role == Some(Role::Owner) && after != member.role && owners == 1 {
            let reason = "a tenant needs an owner; make somebody else one first";
            return Err(PortalError::Conflict(reason.into()));
        }
        self.require_unchanged(actor).await.map(|()| member)
    }
}
