//! The Stripe client: Checkout sessions, the customer portal and webhook events.

use custody_evidence::upstream::{UpstreamError, verify_stripe};
use custody_evidence::{Secret, Time};
use custody_plumbing::http::{ORDINARY_BODY_BYTES, describe, read_response};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::accounts::{Checkout, Subscription, SubscriptionStatus};
use crate::{Email, PortalError, Result};

/// The key in a subscription's metadata that names its tenant. A payer can choose a session's
/// `client_reference_id` through a payment link, but only we can set this.
const TENANT_KEY: &str = "custody_tenant";

/// A Stripe account that sells the team plan.
#[derive(Clone, Debug)]
pub struct Stripe {
    /// The address of Stripe's API.
    pub url: Url,
    /// A secret or restricted API key.
    pub key: Secret,
    /// The signing secret of the webhook endpoint.
    pub webhook_secret: Secret,
    /// The id of the team plan's recurring price.
    pub team_price: String,
}

/// An existing Stripe customer, or the email address of a new one.
pub enum Payer<'a> {
    Customer(&'a str),
    New(&'a Email),
}

/// The status of a Checkout session.
#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum CheckoutStatus {
    Open,
    Complete { subscription: Option<String> },
    Expired,
}

#[derive(Deserialize)]
pub struct Event {
    pub id: String,
    #[serde(rename = "type")]
    kind: String,
    created: i64,
    data: Value,
}

impl Stripe {
    /// A new Checkout session for the team plan.
    pub(crate) async fn checkout(
        &self,
        client: &Client,
        tenant: &str,
        payer: Payer<'_>,
        return_url: &Url,
    ) -> Result<Checkout> {
        let payer = match payer {
            Payer::Customer(id) => ("customer", id),
            Payer::New(email) => ("customer_email", email.as_str()),
        };
        let form = [
            ("mode", "subscription"),
            ("line_items[0][price]", &self.team_price),
            ("line_items[0][quantity]", "1"),
            ("client_reference_id", tenant),
            (&format!("metadata[{TENANT_KEY}]"), tenant),
            (&format!("subscription_data[metadata][{TENANT_KEY}]"), tenant),
            ("success_url", return_url.as_str()),
            ("cancel_url", return_url.as_str()),
            payer,
        ];
        read(self.send(client.post(self.endpoint("v1/checkout/sessions")?).form(&form)).await?)
    }

    pub(crate) async fn checkout_status(
        &self,
        client: &Client,
        id: &str,
    ) -> Result<CheckoutStatus> {
        let url = self.endpoint(&format!("v1/checkout/sessions/{id}"))?;
        let answer = self.send(client.get(url)).await?;
        // The session was made in test mode, or with another account's key.
        if answer["error"]["code"] == "resource_missing" {
            return Ok(CheckoutStatus::Expired);
        }
        read(answer)
    }

    /// The address of the page on which a customer changes their card or cancels.
    pub(crate) async fn customer_portal(
        &self,
        client: &Client,
        customer: &str,
        return_url: &Url,
    ) -> Result<String> {
        #[derive(Deserialize)]
        struct Session {
            url: String,
        }
        let form = [("customer", customer), ("return_url", return_url.as_str())];
        let request = client.post(self.endpoint("v1/billing_portal/sessions")?).form(&form);
        read(self.send(request).await?).map(|session: Session| session.url)
    }

    fn endpoint(&self, path: &str) -> Result<Url> {
        self.url.join(path).map_err(PortalError::internal)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Value> {
        let response = request.bearer_auth(self.key.expose()).send().await;
        let response = response.map_err(|error| failed(describe(&error)))?;
        let body = read_response(response, ORDINARY_BODY_BYTES).await.map_err(failed)?;
        serde_json::from_slice(&body).map_err(failed)
    }

    /// The event in a delivery, if Stripe signed it within the last five minutes.
    pub(crate) fn event(&self, body: &str, signature: &str) -> Result<Event> {
        verify_stripe(&self.webhook_secret, body, signature, Time::now()).map_err(|error| {
            PortalError::invalid(match error {
                UpstreamError::Stale => "the Stripe-Signature is over five minutes old",
                _ => "the Stripe-Signature does not match the body and the webhook secret",
            })
        })?;
        serde_json::from_str(body)
            .map_err(|error| PortalError::Invalid(format!("bad event: {error}")))
    }
}

/// The object in one of Stripe's answers, or the error in it.
fn read<T: DeserializeOwned>(answer: Value) -> Result<T> {
    match answer.get("error") {
        Some(error) => Err(failed(&error["message"])),
        None => serde_json::from_value(answer).map_err(failed),
    }
}

fn failed(cause: impl ToString) -> PortalError {
    PortalError::Remote("Stripe", cause.to_string())
}

impl Event {
    /// The subscription that the event is about, if it was bought through this portal.
    pub fn subscription(&self) -> Option<Subscription> {
        let object = &self.data["object"];
        let (id, status) = match &*self.kind {
            "checkout.session.completed" if object["payment_status"] == "paid" => {
                (&object["subscription"], SubscriptionStatus::Paid)
            }
            "customer.subscription.deleted" => (&object["id"], SubscriptionStatus::Ended),
            kind if kind.starts_with("customer.subscription.") => {
                let status = match object["status"].as_str()? {
                    // While a payment is past due Stripe is still retrying it.
                    "active" | "trialing" | "past_due" => SubscriptionStatus::Paid,
                    "canceled" | "incomplete_expired" => SubscriptionStatus::Ended,
                    _ => SubscriptionStatus::Unpaid,
                };
                (&object["id"], status)
            }
            _ => return None,
        };
        Some(Subscription {
            id: id.as_str()?.to_owned(),
            tenant_id: object["metadata"][TENANT_KEY].as_str()?.to_owned(),
            customer: object["customer"].as_str()?.to_owned(),
            status,
            as_of: self.created,
        })
    }
}
