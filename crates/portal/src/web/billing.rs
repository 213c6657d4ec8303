//! Handlers for buying and cancelling the team plan, and for Stripe's webhook.

use axum::Json;
use axum::http::HeaderMap;
use custody_log::registry::Plan;
use serde_json::json;

use super::authorization::Caller;
use super::{App, JsonResult, Portal};
use crate::accounts::Checkout;
use crate::stripe::{CheckoutStatus, Payer};
use crate::{PortalError, Result, Stripe};

impl Portal {
    fn stripe(&self) -> Result<&Stripe> {
        self.options.stripe.as_ref().ok_or(PortalError::NoBilling)
    }

    /// Whether the tenant can continue `checkout`. If it has already paid there, this fails until the
    /// webhook has reported the subscription.
    async fn can_resume(&self, tenant: &str, checkout: &Checkout) -> Result<bool> {
        match self.stripe()?.checkout_status(&self.client, &checkout.id).await {
            Ok(CheckoutStatus::Open) => Ok(true),
            Ok(CheckoutStatus::Expired) => Ok(false),
            Ok(CheckoutStatus::Complete { subscription }) => {
                let known = self.accounts.subscriptions(tenant).await?;
                let is_known = known.iter().any(|it| Some(&it.id) == subscription.as_ref());
                let reason = "this tenant has paid; its plan changes when Stripe confirms that";
                is_known.then_some(false).ok_or_else(|| PortalError::Conflict(reason.into()))
            }
            // Reusing the session is safe, because Stripe takes only one payment for it.
            Err(error) => {
                tracing::warn!("cannot read a Checkout session: {error}");
                Ok(true)
            }
        }
    }
}

pub async fn checkout(portal: App, member: Caller) -> JsonResult {
    let (stripe, tenant) = (portal.stripe()?, &member.tenant);
    member.require_enabled()?;
    if tenant.plan != Plan::Free {
        return Err(PortalError::Conflict(format!("this tenant is on the {} plan", tenant.plan)));
    }
    let old = portal.accounts.checkout(&tenant.id).await?;
    if let Some(old) = &old
        && portal.can_resume(&tenant.id, old).await?
    {
        return Ok(Json(json!({ "url": old.url })));
    }
    portal.accounts.require_no_subscription(&tenant.id).await?;
    let customer = portal.accounts.customer(&tenant.id).await?;
    let payer = customer.as_deref().map_or(Payer::New(&member.user.email), Payer::Customer);
    let new =
        stripe.checkout(&portal.client, &tenant.id, payer, &portal.options.portal_url).await?;
    let checkout = portal.accounts.replace_checkout(&tenant.id, old.as_ref(), &new).await?;
    Ok(Json(json!({ "url": checkout.url })))
}

pub async fn customer_portal(portal: App, member: Caller) -> JsonResult {
    let stripe = portal.stripe()?;
    let customer = portal.accounts.customer(&member.tenant.id).await?;
    let customer = customer
        .ok_or_else(|| PortalError::Conflict("this tenant has bought nothing yet".into()))?;
    let url = stripe.customer_portal(&portal.client, &customer, &portal.options.portal_url).await?;
    Ok(Json(json!({ "url": url })))
}

pub async fn webhook(portal: App, headers: HeaderMap, body: String) -> JsonResult {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok());
    let event = portal.stripe()?.event(&body, signature.unwrap_or_default())?;
    if let Some(update) = event.subscription() {
        portal.accounts.record_subscription(&format!("stripe:{}", event.id), &update).await?;
    }
    Ok(Json(json!({ "received": true })))
}
