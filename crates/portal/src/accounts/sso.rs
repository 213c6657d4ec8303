//! Stores a tenant's identity provider, and maps its identities to accounts.
//!
//! A provider is trusted only for its own tenant: no query here reads another tenant's accounts.

use custody_evidence::{Secret, Time};
use custody_log::Registry;
use custody_sql::{Statement, sql};
use custody_web::oidc::{Claims, secure_url};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::secrets::SecretOwner;
use super::{Accounts, Invitation, Method, User, statements_of};
use crate::sealing::OpeningKey;
use crate::{Email, PortalError, Result, Role, input};

/// A tenant's single sign-on.
#[derive(Clone, Debug)]
pub struct Sso {
    /// The OpenID Connect issuer, exactly as its tokens spell it.
    pub issuer: String,
    /// The portal's client id there.
    pub client_id: String,
    /// The email domains that may sign in. Each belongs to one tenant.
    pub domains: Vec<String>,
    /// The role of somebody who signs in for the first time, uninvited.
    pub default_role: Role,
    /// Whether passwords are refused.
    pub enforced: bool,
}

impl Sso {
    fn secret_context(&self, tenant: &str) -> String {
        let (issuer, client_id) = (self.issuer.clone(), self.client_id.clone());
        SecretOwner::Client { tenant_id: tenant.to_owned(), issuer, client_id }.context()
    }

    /// Whether everybody whom `earlier` let in would be let in by these settings too.
    fn admits_all_of(&self, earlier: &Self) -> bool {
        (&self.issuer, &self.client_id) == (&earlier.issuer, &earlier.client_id)
            && earlier.domains.iter().all(|domain| self.domains.contains(domain))
    }
}

/// A user as the identity provider describes them.
#[derive(Clone, Debug)]
pub struct Identity {
    pub subject: String,
    pub email: Email,
    /// `None` if the provider does not say.
    pub email_verified: Option<bool>,
    pub name: Option<String>,
}

impl TryFrom<Claims> for Identity {
    type Error = PortalError;

    fn try_from(claims: Claims) -> Result<Self> {
        let lacks = |claim| PortalError::Forbidden(format!("your provider gave no usable {claim}"));
        let email = claims.email.as_ref().and_then(|text| text.parse().ok());
        let has_subject = (1..=255).contains(&claims.sub.len()) && !claims.sub.contains('\0');
        Ok(Self {
            email_verified: claims.email_verified(),
            subject: has_subject.then_some(claims.sub).ok_or_else(|| lacks("subject"))?,
            email: email.ok_or_else(|| lacks("email address"))?,
            name: claims.name.and_then(|name| input::line(&name).ok().map(str::to_owned)),
        })
    }
}

#[derive(Deserialize)]
struct Row {
    tenant_id: String,
    issuer: String,
    client_id: String,
    client_secret: Secret,
    default_role: Role,
    enforced: u8,
    domain: String,
}

const SELECT: &str =
    "SELECT * FROM custody_portal_sso JOIN custody_portal_domains USING (tenant_id)";

impl Accounts {
    /// The tenant's single sign-on, if it has any.
    pub async fn sso(&self, tenant: &str) -> Result<Option<Sso>> {
        if self.registry.tenant(tenant).await?.is_none() {
            return Ok(None);
        }
        let select = sql!(format!("{SELECT} WHERE tenant_id = $1 ORDER BY domain"), tenant);
        let rows: Vec<Row> = self.db().rows(select).await?;
        let domains = rows.iter().map(|row| row.domain.clone()).collect();
        Ok(rows.into_iter().next().map(|row| Sso {
            issuer: row.issuer,
            client_id: row.client_id,
            domains,
            default_role: row.default_role,
            enforced: row.enforced != 0,
        }))
    }

    /// The tenant whose provider handles addresses at `domain`.
    pub(crate) async fn tenant_of_domain(&self, domain: &str) -> Result<Option<String>> {
        let select = sql!(format!("{SELECT} WHERE domain = $1"), domain);
        Ok(self.db().row(select).await?.map(|row: Row| row.tenant_id))
    }

    /// The client secret that goes with the tenant's settings `sso`.
    pub(crate) async fn client_secret(
        &self,
        tenant: &str,
        sso: &Sso,
        key: &OpeningKey,
    ) -> Result<Secret> {
        let row = self.db().row(sql!(format!("{SELECT} WHERE tenant_id = $1"), tenant)).await?;
        let secret =
            row.and_then(|row: Row| key.open(&sso.secret_context(tenant), &row.client_secret));
        secret.ok_or_else(|| {
            PortalError::Internal(format!(
                "the client secret of tenant {tenant} was sealed under another secret, or for other \
                 settings; give that secret with --old-secret-env, or run `log-admin sso set` again"
            ))
        })
    }

    /// Sets or replaces the tenant's single sign-on, and ends the sessions that it would not have
    /// let begin. `portal_secret` is needed only if no portal has run on this database.
    pub async fn set_sso(
        &self,
        actor: &str,
        tenant: &str,
        sso: &Sso,
        client_secret: &Secret,
        portal_secret: Option<&Secret>,
    ) -> Result<()> {
        self.registry.existing_tenant(tenant).await?;
        secure_url(&sso.issuer).map_err(PortalError::Invalid)?;
        let sso =
            &Sso { domains: self.available_domains(tenant, &sso.domains).await?, ..sso.clone() };
        let key = self.sealing_key(portal_secret).await?;
        let sealed = key.seal(&sso.secret_context(tenant), client_secret)?;
        let Sso { issuer, client_id, domains, default_role, enforced } = sso;
        let insert = "INSERT INTO custody_portal_sso VALUES ($1, $2, $3, $4, $5, $6)";
        let (role, flag) = (default_role.as_str(), u64::from(*enforced));
        let mut then = vec![sql!(insert, tenant, &**issuer, &**client_id, sealed, role, flag)];
        let insert = "INSERT INTO custody_portal_domains VALUES ($1, $2)";
        then.extend(domains.iter().map(|domain| sql!(insert, &**domain, tenant)));
        let detail = json!({ "issuer": issuer, "domains": domains, "defaultRole": role, "enforced": enforced });
        then.extend(Registry::audited(actor, "sso.set", tenant, detail));
        self.replace_sso(tenant, Some(sso), &then).await
    }

    /// Removes single sign-on and ends its sessions. The members stay.
    pub async fn remove_sso(&self, actor: &str, tenant: &str) -> Result<()> {
        self.existing_sso(tenant).await?;
        self.replace_sso(tenant, None, &Registry::audited(actor, "sso.remove", tenant, json!({})))
            .await
    }

    /// Deletes the tenant's settings and the sessions that must not outlive them, and runs `then`.
    async fn replace_sso(&self, tenant: &str, new: Option<&Sso>, then: &[Statement]) -> Result<()> {
        self.update_tenant(tenant, || async {
            let old = self.sso(tenant).await?;
            let mut statements = vec![
                sql!("DELETE FROM custody_portal_sso WHERE tenant_id = $1", tenant),
                sql!("DELETE FROM custody_portal_domains WHERE tenant_id = $1", tenant),
            ];
            if !new.zip(old.as_ref()).is_some_and(|(new, old)| new.admits_all_of(old)) {
                statements.push(Method::Sso.end_sessions_of(tenant));
            }
            // A password session that raced with enforcement must stay ended when enforcement is
            // lifted.
            if old.iter().chain(new).any(|sso| sso.enforced) {
                statements.push(Method::Password.end_sessions_of(tenant));
            }
            statements.extend_from_slice(then);
            Ok(statements)
        })
        .await
    }

    /// Like [`Self::sso`], but fails if the tenant has none.
    pub async fn existing_sso(&self, tenant: &str) -> Result<Sso> {
        let none = || PortalError::NotFound("that tenant has no single sign-on".into());
        self.sso(tenant).await?.ok_or_else(none)
    }

    /// The domains, normalized as in an [`Email`]. Fails if another tenant has one of them.
    async fn available_domains(&self, tenant: &str, wanted: &[String]) -> Result<Vec<String>> {
        let mut domains = Vec::new();
        for text in wanted {
            let malformed =
                |_| PortalError::Invalid(format!("{text:?} is not a domain such as example.com"));
            let address: Email = format!("a@{}", text.trim()).parse().map_err(malformed)?;
            let domain = address.domain().to_owned();
            if let Some(other) = self.tenant_of_domain(&domain).await?.filter(|it| it != tenant) {
                return Err(PortalError::Conflict(format!("{domain} belongs to tenant {other}")));
            }
            domains.push(domain);
        }
        domains.sort();
        domains.dedup();
        let none = || PortalError::invalid("single sign-on needs at least one email domain");
        (!domains.is_empty()).then_some(domains).ok_or_else(none)
    }

    /// Finds, links or creates the tenant's member with this identity. `present` is the account that
    /// the browser is already signed in to.
    pub(crate) async fn sign_in_by_sso(
        &self,
        tenant: &str,
        sso: &Sso,
        identity: &Identity,
        present: Option<&User>,
    ) -> Result<User> {
        let refuse = |reason| PortalError::Forbidden(format!("{} {reason}", identity.email));
        if !sso.domains.iter().any(|domain| domain == identity.email.domain()) {
            return Err(refuse("is not at one of this tenant's domains"));
        }
        if identity.email_verified == Some(false) {
            return Err(refuse("is not verified; verify it with your identity provider"));
        }
        let is_bound = |member: &User| member.issuer.as_ref() == Some(&sso.issuer);
        let is_same_identity =
            |member: &User| is_bound(member) && member.subject.as_ref() == Some(&identity.subject);
        self.update_tenant(tenant, || async {
            let members = self.members(tenant).await?;
            if members.iter().any(is_same_identity) {
                // A member whose address has changed may have been invited under the new one.
                let invitation = self.invitation(tenant, &identity.email).await?;
                return Ok(invitation.iter().map(Invitation::deletion).collect());
            }
            let Some(member) = members.iter().find(|member| member.email == identity.email) else {
                return self.enroll_statements(tenant, sso, identity).await;
            };
            if is_bound(member) {
                return Err(refuse(
                    "belongs to another identity here; an admin can remove that member",
                ));
            }
            member.link_statements(
                sso,
                identity,
                present.is_some_and(|present| present.id == member.id),
            )
        })
        .await?;
        let member = self.members(tenant).await?.into_iter().find(is_same_identity);
        member.ok_or_else(|| PortalError::Conflict("your account has just been removed".into()))
    }

    /// The statements that make an account for an identity that is new to the tenant.
    async fn enroll_statements(
        &self,
        tenant: &str,
        sso: &Sso,
        who: &Identity,
    ) -> Result<Vec<Statement>> {
        let invitation = self.invitation(tenant, &who.email).await?;
        // The invitation ends even if it gives no role, or its link would outlive the membership.
        let accepted = invitation.as_ref().filter(|_| who.email_verified == Some(true));
        let role = accepted.map_or(sso.default_role, |invitation| invitation.role);
        let (id, email) = (Uuid::new_v4().to_string(), who.email.as_str());
        let insert = "INSERT INTO custody_portal_users
                      (id, email, name, tenant_id, role, issuer, subject, created_at)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let (name, issuer, now) = (who.name.as_deref().unwrap_or(email), &*sso.issuer, Time::now());
        let insert =
            sql!(insert, id, email, name, tenant, role.as_str(), issuer, &*who.subject, now);
        let detail = json!({ "email": email, "role": role, "issuer": issuer });
        let mut then = Registry::audited(&format!("portal:{email}"), "member.join", tenant, detail);
        then.extend(invitation.map(|invitation| invitation.deletion()));
        Ok(statements_of((insert, then)))
    }
}

impl User {
    /// The statements that bind this account to `who`, who has its address. `is_present` says that
    /// they have also signed in to it.
    fn link_statements(
        &self,
        sso: &Sso,
        who: &Identity,
        is_present: bool,
    ) -> Result<Vec<Statement>> {
        let link = "UPDATE custody_portal_users SET issuer = $2, subject = $3 WHERE id = $1";
        let link = sql!(link, &*self.id, &*sso.issuer, &*who.subject);
        let mut then = self.audited(&self.actor(), "sso.link");
        if !is_present {
            if who.email_verified != Some(true) {
                let reason =
                    "your address has an account; sign in to it, and link it under Account";
                return Err(PortalError::Forbidden(reason.into()));
            }
            // Whoever invited this address could have chosen the password, and would then share
            // every role that its real holder is given.
            let forget = "UPDATE custody_portal_users SET password = NULL WHERE id = $1";
            then.extend([sql!(forget, &*self.id), self.end_sessions(None)]);
        }
        Ok(statements_of((link, then)))
    }
}
