//! Buying and cancelling the team plan.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::{Extension, Json};
use custody_log::registry::Plan;
use serde_json::json;

use super::guard::Member;
use super::{Answer, App, Portal};
use crate::stripe::Payer;
use crate::{PortalError, Result, Stripe};

impl Portal {
    fn stripe(&self) -> Result<&Stripe> {
        self.options.stripe.as_ref().ok_or(PortalError::NoBilling)
    }
}

pub async fn checkout(State(portal): App, Extension(member): Extension<Member>) -> Answer {
    let (stripe, tenant) = (portal.stripe()?, &member.tenant);
    member.require_enabled()?;
    if tenant.plan != Plan::Free {
        return Err(PortalError::Conflict(format!("this tenant is on the {} plan", tenant.plan)));
    }
    let customer = portal.accounts.customer(&tenant.id).await?;
    let payer = customer.as_deref().map_or(Payer::New(&member.user.email), Payer::Customer);
    let url =
        stripe.checkout(&portal.client, &tenant.id, payer, &portal.options.portal_url).await?;
    Ok(Json(json!({ "url": url })))
}

pub async fn customer_portal(State(portal): App, Extension(member): Extension<Member>) -> Answer {
    let stripe = portal.stripe()?;
    let customer = portal.accounts.customer(&member.tenant.id).await?;
    let customer = customer
        .ok_or_else(|| PortalError::Conflict("this tenant has bought nothing yet".into()))?;
    let url = stripe.customer_portal(&portal.client, &customer, &portal.options.portal_url).await?;
    Ok(Json(json!({ "url": url })))
}

pub async fn webhook(State(portal): App, headers: HeaderMap, body: String) -> Answer {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok());
    let event = portal.stripe()?.event(&body, signature.unwrap_or_default())?;
    if let Some(news) = event.subscription() {
        portal.accounts.note_subscription(&format!("stripe:{}", event.id), &news).await?;
    }
    Ok(Json(json!({ "received": true })))
}
