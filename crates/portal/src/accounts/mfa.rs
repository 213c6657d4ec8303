//! Two-step sign-in with TOTP codes and recovery codes. Each code works once.

use custody_evidence::{Digest, Secret, Time};
use custody_sql::{Statement, sql};
use totp_rs::{Builder, Totp};

use super::secrets::SecretOwner;
use super::{Accounts, Session, User};
use crate::sealing::OpeningKey;
use crate::{PortalError, Result};

const RECOVERY_CODES: usize = 10;
const TOTP_DIGITS: usize = 6;

impl User {
    pub(super) fn delete_recovery_codes(&self) -> Statement {
        sql!("DELETE FROM custody_portal_recovery_codes WHERE user_id = $1", &*self.id)
    }

    /// Codes have six digits and last 30 seconds. The previous and the next code are accepted too.
    fn totp(&self, secret: totp_rs::Secret) -> Result<Totp> {
        let named =
            Builder::new().with_issuer(Some("Custody")).with_account_name(self.email.as_str());
        named.with_secret(secret).with_skew(1).build().map_err(PortalError::internal)
    }

    fn totp_context(&self) -> String {
        SecretOwner::User { id: self.id.clone() }.context()
    }

    /// The time step of `code`, if it is valid now.
    fn totp_step_of(&self, code: &str, key: &OpeningKey) -> Result<Option<u64>> {
        let code = normalize(code);
        // A recovery code must work even if the secret cannot be opened.
        let stored = self.totp_secret.as_ref().filter(|_| code.len() == TOTP_DIGITS);
        let Some(stored) = stored else { return Ok(None) };
        let unreadable = "this code cannot be checked, because the portal's secret has changed; \
                          use a recovery code, or ask the log's operator";
        let secret = key.open(&self.totp_context(), stored);
        let secret = secret.ok_or_else(|| PortalError::Conflict(unreadable.into()))?;
        let secret = totp_rs::Secret::try_from_base32(secret.expose());
        Ok(self.totp(secret.map_err(PortalError::internal)?)?.check_current(&code))
    }

    /// New recovery codes, and the statements that put them in place of the old ones.
    fn recovery_codes(&self) -> (Vec<String>, Vec<Statement>) {
        // 80 bits are beyond guessing, so a fast hash is enough to store them.
        let group = || format!("{:05x}", rand::random::<u32>() >> 12);
        let code = |_| [group(), group(), group(), group()].join("-");
        let codes: Vec<_> = (0..RECOVERY_CODES).map(code).collect();
        let insert = "INSERT INTO custody_portal_recovery_codes VALUES ($1, $2)";
        let inserts = codes.iter().map(|code| sql!(insert, &*self.id, Digest::of(normalize(code))));
        let statements = [self.delete_recovery_codes()].into_iter().chain(inserts).collect();
        (codes, statements)
    }
}

/// A code without the spaces, hyphens and capitals with which it may be typed.
fn normalize(code: &str) -> String {
    code.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

impl Accounts {
    /// Stores a new TOTP secret. It is not used until [`Self::enable_mfa`] has checked a code.
    pub(crate) async fn set_up_mfa(&self, user: &User, key: &OpeningKey) -> Result<Totp> {
        let totp = user.totp(totp_rs::Secret::new_stack(rand::random()))?;
        let update =
            "UPDATE custody_portal_users SET totp_secret = $2 WHERE id = $1 AND totp_since IS NULL";
        let sealed =
            key.public.seal(&user.totp_context(), &Secret::new(totp.secret().to_base32()))?;
        match self.db().execute(sql!(update, &*user.id, sealed)).await? {
            0 => Err(PortalError::Conflict("two-step sign-in is on already".into())),
            _ => Ok(totp),
        }
    }

    /// Turns the second factor on, ends the account's other sessions and returns its recovery codes.
    pub(crate) async fn enable_mfa(
        &self,
        session: &Session,
        code: &str,
        key: &OpeningKey,
    ) -> Result<Vec<String>> {
        let user = &session.user;
        let not_started = || PortalError::Conflict("no set-up is under way; start again".into());
        let secret =
            user.totp_secret.as_ref().filter(|_| !user.has_mfa()).ok_or_else(not_started)?;
        let wrong = || PortalError::invalid("that code is wrong; check your device's clock");
        let step = user.totp_step_of(code, key)?.ok_or_else(wrong)?;
        let update = "UPDATE custody_portal_users SET totp_since = $3, totp_step = $4
                      WHERE id = $1 AND totp_secret = $2 AND totp_since IS NULL";
        let update = sql!(update, &*user.id, Secret::expose(secret), Time::now(), step);
        let (codes, mut then) = user.recovery_codes();
        then.push(user.end_sessions(Some(session)));
        then.extend(user.audited(&user.actor(), "mfa.enable"));
        (self.db().change(update, then).await? > 0).then_some(codes).ok_or_else(not_started)
    }

    /// Consumes a TOTP code or a recovery code, and returns whether it was valid.
    pub(crate) async fn consume_code(
        &self,
        user: &User,
        code: &str,
        key: &OpeningKey,
    ) -> Result<bool> {
        let consume_totp = "UPDATE custody_portal_users SET totp_step = $2
                     WHERE id = $1 AND totp_step < $2 AND totp_since IS NOT NULL";
        let consume_recovery =
            "DELETE FROM custody_portal_recovery_codes WHERE user_id = $1 AND code_hash = $2";
        let (spend, audit) = match user.totp_step_of(code, key)? {
            Some(step) => (sql!(consume_totp, &*user.id, step), Vec::new()),
            None => (
                sql!(consume_recovery, &*user.id, Digest::of(normalize(code))),
                user.audited(&user.actor(), "mfa.recover"),
            ),
        };
        Ok(self.db().change(spend, audit).await? > 0)
    }

    pub(crate) async fn renew_recovery_codes(&self, user: &User) -> Result<Vec<String>> {
        // It changes nothing, but locks the account, so that two renewals do not leave two sets.
        let lock = "UPDATE custody_portal_users SET totp_step = totp_step WHERE id = $1";
        let (codes, mut then) = user.recovery_codes();
        then.extend(user.audited(&user.actor(), "mfa.renew"));
        self.db().change(sql!(lock, &*user.id), then).await?;
        Ok(codes)
    }

    pub(crate) async fn disable_mfa(&self, session: &Session) -> Result<()> {
        let user = &session.user;
        self.clear_mfa(user, Some(session), user.audited(&user.actor(), "mfa.disable")).await
    }

    /// Turns the second factor off for somebody who has lost it, and signs them out everywhere.
    pub async fn reset_mfa(&self, actor: &str, user: &User) -> Result<()> {
        self.clear_mfa(user, None, user.audited(actor, "mfa.reset")).await
    }

    async fn clear_mfa(
        &self,
        user: &User,
        kept: Option<&Session>,
        mut audit: Vec<Statement>,
    ) -> Result<()> {
        let update = "UPDATE custody_portal_users
                      SET totp_secret = NULL, totp_since = NULL, totp_step = 0 WHERE id = $1";
        audit.extend([user.delete_recovery_codes(), user.end_sessions(kept)]);
        self.db().change(sql!(update, &*user.id), audit).await?;
        Ok(())
    }
}
