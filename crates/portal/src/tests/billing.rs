//! Tests of Checkout and of Stripe's webhook.

use custody_evidence::Time;
use custody_log::registry::Plan;
use hmac::{Hmac, KeyInit, Mac};

use super::*;

fn event(created: u64, tenant: &str, subscription: &str, status: &str) -> Value {
    let kind = if status == "canceled" { "deleted" } else { "updated" };
    json!({
        "id": format!("evt_{created}_{status}"), "type": format!("customer.subscription.{kind}"),
        "created": created,
        "data": {"object": {
            "id": subscription, "customer": "cus_1", "status": status,
            "metadata": {"custody_tenant": tenant},
        }},
    })
}

impl TestPortal {
    async fn deliver_signed(&self, event: &Value, secret: &str, age: i64) -> Reply {
        let time = Time::now().millis() / 1000 - age;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        let mac =
            const_hex::encode(mac.chain_update(format!("{time}.{event}")).finalize().into_bytes());
        let request = Request::post("/stripe/webhook")
            .header(CONTENT_TYPE, "application/json; charset=utf-8")
            .header("stripe-signature", format!("t={time},v1={mac}"));
        self.client().send(request, event.to_string()).await
    }

    async fn deliver(&self, event: &Value) {
        assert_eq!(
            self.deliver_signed(event, WEBHOOK_SECRET, 0).await.ok(),
            json!({"received": true})
        );
    }

    async fn plan(&self, tenant: &str) -> Plan {
        self.accounts.registry().existing_tenant(tenant).await.unwrap().plan
    }
}

#[tokio::test]
async fn only_a_fresh_signed_event_of_ours_moves_the_plan() {
    let portal = TestPortal::with_stripe().await;
    let mut owner = portal.owner("acme").await;
    let (paid, before) = (event(100, "acme", "sub_1", "active"), portal.dump().await);
    assert_eq!(portal.deliver_signed(&paid, "whsec_other", 0).await.status, 400);
    assert_eq!(portal.deliver_signed(&paid, WEBHOOK_SECRET, 600).await.status, 400);
    assert_eq!(owner.post("/stripe/webhook", paid.clone()).await.status, 400);
    portal.deliver(&event(100, "nobody", "sub_0", "active")).await;
    let by_payment_link = json!({
        "id": "evt_0", "type": "checkout.session.completed", "created": 100,
        "data": {"object": {
            "client_reference_id": "acme", "payment_status": "paid", "subscription": "sub_0",
            "customer": "cus_0", "metadata": {},
        }},
    });
    portal.deliver(&by_payment_link).await;
    assert_eq!(owner.post("/api/billing-portal", json!({})).await.status, 409);
    assert_eq!(portal.dump().await, before);

    portal.deliver(&paid).await;
    let overview = owner.get("/api/overview").await.ok();
    assert_eq!((&overview["plan"], &overview["quota"]), (&json!("team"), &json!(1_000_000)));
    assert_eq!(overview["audit"][0]["actor"], "stripe:evt_100_active");
    assert_eq!(owner.post("/api/checkout", json!({})).await.status, 409);
}

#[tokio::test]
async fn replayed_and_older_events_change_nothing() {
    let portal = TestPortal::with_stripe().await;
    portal.owner("acme").await;
    let mut past = Vec::new();
    for (created, status, plan) in [
        (100, "incomplete", Plan::Free),
        (100, "active", Plan::Team),
        (200, "past_due", Plan::Team),
        (300, "unpaid", Plan::Free),
        (400, "active", Plan::Team),
        (400, "canceled", Plan::Free),
    ] {
        past.push(event(created, "acme", "sub_1", status));
        portal.deliver(past.last().unwrap()).await;
        assert_eq!(portal.plan("acme").await, plan, "{created} {status}");
        let settled = portal.dump().await;
        for old in past.iter().chain([&event(created - 1, "acme", "sub_1", "trialing")]) {
            portal.deliver(old).await;
        }
        assert_eq!(portal.dump().await, settled, "{created} {status}");
    }
}

#[tokio::test]
async fn events_that_arrive_together_end_as_they_would_in_order() {
    let portal = TestPortal::with_stripe().await;
    portal.owner("acme").await;
    let [ended, bought, begun] =
        [("sub_1", "canceled"), ("sub_2", "active"), ("sub_2", "incomplete")]
            .map(|(subscription, status)| event(200, "acme", subscription, status));
    portal.deliver(&event(100, "acme", "sub_1", "active")).await;
    tokio::join!(portal.deliver(&bought), portal.deliver(&begun), portal.deliver(&ended));
    assert_eq!(portal.plan("acme").await, Plan::Team);
}

#[tokio::test]
async fn a_plan_that_the_operator_gave_is_left_alone() {
    let portal = TestPortal::with_stripe().await;
    portal.owner("acme").await;
    portal.accounts.registry().set_plan("test", "acme", Plan::Enterprise).await.unwrap();
    for (created, status) in [(100, "active"), (200, "canceled")] {
        portal.deliver(&event(created, "acme", "sub_1", status)).await;
        assert_eq!(portal.plan("acme").await, Plan::Enterprise);
    }
}

impl Client {
    async fn checkout(&mut self) -> Reply {
        self.post("/api/checkout", json!({})).await
    }
}

#[tokio::test]
async fn a_tenant_has_one_page_to_pay_on_until_stripe_says_that_it_has_expired() {
    let stripe = FakeStripe::default();
    let portal = TestPortal::with_billing_at(&stripe).await;
    let mut owner = portal.owner("acme").await;
    let mut other = portal.member("acme", "other@acme.example", Role::Owner).await;
    let (first, second) = tokio::join!(owner.checkout(), other.checkout());
    let page = first.string("url");
    assert_eq!(second.string("url"), page);
    assert_eq!(owner.checkout().await.string("url"), page);
    stripe.answer_with(json!({"error": {"message": "try again later"}}));
    assert_eq!(owner.checkout().await.string("url"), page);
    stripe.answer_with(json!({"status": "expired"}));
    assert_ne!(owner.checkout().await.string("url"), page);
}

#[tokio::test]
async fn an_owner_who_has_paid_cannot_pay_again_until_the_subscription_has_ended() {
    let stripe = FakeStripe::default();
    let portal = TestPortal::with_billing_at(&stripe).await;
    let mut owner = portal.owner("acme").await;
    let page = owner.checkout().await.string("url");
    stripe.answer_with(json!({"status": "complete", "subscription": "sub_1"}));
    assert_eq!(owner.checkout().await.status, 409, "before the webhook");
    for (created, status) in [(100, "incomplete"), (200, "active"), (300, "unpaid")] {
        portal.deliver(&event(created, "acme", "sub_1", status)).await;
        assert_eq!(owner.checkout().await.status, 409, "{status}");
    }
    portal.deliver(&event(400, "acme", "sub_1", "canceled")).await;
    assert_ne!(owner.checkout().await.string("url"), page);
}
