//! Handlers for the caller's own account: profile, password and two-step sign-in.

use axum::Json;
use custody_evidence::encoding::base64;
use custody_log::Month;
use qrcode::QrCode;
use qrcode::render::svg;
use serde_json::json;

use super::authorization::SignedIn;
use super::extract::Fields;
use super::rate_limits::RateKey;
use super::{App, JsonResult, Portal};
use crate::error::AtField;
use crate::{PortalError, Result, User, input};

pub async fn me(portal: App, session: SignedIn) -> JsonResult {
    let (user, mut usage, mut billing) = (&session.user, None, false);
    if let Some(member) = portal.member(user).await? {
        billing = portal.accounts.customer(&member.tenant.id).await?.is_some();
        usage = Some(portal.registry().usage(member.tenant, Month::current()).await?);
    }
    let usage = json!(usage);
    Ok(Json(json!({
        "id": user.id,
        "email": user.email,
        "name": user.name,
        "tenant": user.tenant_id,
        "role": user.role,
        "logId": usage["logId"],
        "plan": usage["plan"],
        "used": usage["appends"],
        "quota": usage["quota"],
        "disabled": usage["disabled"],
        "billing": billing,
        "mfa": user.has_mfa(),
    })))
}

pub async fn change_password(portal: App, session: SignedIn, fields: Fields) -> JsonResult {
    let (current, new) =
        (fields.secret("current")?, fields.checked("password", input::new_password)?);
    let change = portal.accounts.change_password(&session, current, new);
    portal.limits.attempt(RateKey::PasswordsFor(session.user.email.clone()), change).await?;
    Ok(Json(json!({ "ok": true })))
}

pub async fn set_up_mfa(portal: App, session: SignedIn) -> JsonResult {
    let totp = portal.accounts.set_up_mfa(&session.user, &portal.key).await?;
    let uri = totp.to_url().map_err(PortalError::internal)?;
    let code = QrCode::new(&uri).map_err(PortalError::internal)?;
    let picture = code.render::<svg::Color>().module_dimensions(4, 4).build();
    let qr = format!("data:image/svg+xml;base64,{}", base64(picture));
    Ok(Json(json!({ "secret": totp.secret().to_base32(), "uri": uri, "qr": qr })))
}

pub async fn enable_mfa(portal: App, session: SignedIn, fields: Fields) -> JsonResult {
    let codes =
        portal.accounts.enable_mfa(&session, fields.text("code")?, &portal.key).await.at("code")?;
    Ok(Json(json!({ "mfa": true, "recoveryCodes": codes })))
}

pub async fn disable_mfa(portal: App, session: SignedIn, fields: Fields) -> JsonResult {
    portal.require_code(&session.user, &fields).await?;
    portal.accounts.disable_mfa(&session).await?;
    Ok(Json(json!({ "mfa": false })))
}

pub async fn renew_recovery_codes(portal: App, session: SignedIn, fields: Fields) -> JsonResult {
    portal.require_code(&session.user, &fields).await?;
    Ok(Json(json!({ "recoveryCodes": portal.accounts.renew_recovery_codes(&session.user).await? })))
}

impl Portal {
    /// A session alone must not be enough to weaken the second factor.
    async fn require_code(&self, user: &User, fields: &Fields) -> Result<()> {
        if !user.has_mfa() {
            return Err(PortalError::Conflict("two-step sign-in is off".into()));
        }
        self.consume_code(user, fields).await
    }
}
