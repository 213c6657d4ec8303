//! Tests of passwords, session cookies and one-time codes.

use custody_evidence::Time;
use totp_rs::Totp;

use super::*;

const EMAIL: &str = "owner@acme.example";

/// Turns the second factor on, and returns the code that did it, the next one and the recovery codes.
async fn enable_mfa(client: &mut Client) -> (Value, Value, Vec<Value>) {
    let totp =
        Totp::from_url(client.post("/api/mfa/setup", json!({})).await.string("uri")).unwrap();
    let now = Time::now().millis() as u64 / 1000;
    let [used, next] = [now, now + 30].map(|time| json!({"code": totp.generate(time).to_string()}));
    let answer = client.post("/api/mfa/enable", used.clone()).await.ok();
    let codes =
        answer["recoveryCodes"].as_array().unwrap().iter().map(|code| json!({"code": code}));
    (used, next, codes.collect())
}

async fn second_step(portal: &TestPortal, code: &Value) -> Reply {
    let mut client = portal.client();
    assert_eq!(client.login(EMAIL, PASSWORD).await.ok(), json!({"mfa": true}));
    assert!(!client.is_signed_in().await);
    let reply = client.post("/api/login/mfa", code.clone()).await;
    assert_eq!(client.is_signed_in().await, reply.status == 200);
    reply
}

#[tokio::test]
async fn the_cookie_is_strict_and_signed_and_dies_with_its_session() {
    let portal = TestPortal::new().await;
    let (mut elsewhere, mut ada) = (portal.owner("acme").await, portal.client());
    let cookie = &ada.login(EMAIL, PASSWORD).await.headers[SET_COOKIE];
    assert!(cookie.to_str().unwrap().contains("; HttpOnly; SameSite=Strict; Secure"));

    let registry = portal.accounts.registry().clone();
    let mut under_another_secret = ada.clone();
    under_another_secret.router = Portal::open(registry, options()).await.unwrap().router();
    assert!(!under_another_secret.is_signed_in().await);

    let mut copy = ada.clone();
    assert!(copy.is_signed_in().await);
    ada.post("/api/logout", json!({})).await.ok();
    assert!(!copy.is_signed_in().await && elsewhere.is_signed_in().await);
    portal.run("UPDATE custody_portal_sessions SET expires_at = '2020-01-01T00:00:00.000Z'").await;
    assert!(!elsewhere.is_signed_in().await);
}

#[tokio::test]
async fn guesses_are_throttled_by_account_and_by_address_and_tell_nothing() {
    let portal = TestPortal::new().await;
    portal.owner("acme").await;
    let unknown = portal.client().login("nobody@acme.example", PASSWORD).await;
    assert_eq!(unknown.error(), (401, "password"));
    for _ in 0..10 {
        assert_eq!(portal.client().login(EMAIL, "wrong").await.text, unknown.text);
    }
    let mut guesser = portal.client();
    let throttled = guesser.login(EMAIL, PASSWORD).await;
    assert!(throttled.status == 429 && throttled.headers.contains_key("retry-after"));
    for _ in 0..30 {
        guesser.login(EMAIL, PASSWORD).await;
    }
    assert_eq!(guesser.login("other@acme.example", "wrong").await.error(), (429, ""));
}

#[tokio::test]
async fn a_new_password_needs_the_old_one_and_ends_other_sessions() {
    let portal = TestPortal::new().await;
    let (mut ada, mut elsewhere) = (portal.owner("acme").await, portal.client());
    elsewhere.login(EMAIL, PASSWORD).await.ok();
    let change = |current| json!({"current": current, "password": "another long one"});
    assert_eq!(ada.post("/api/password", change("wrong")).await.error(), (400, "current"));
    ada.post("/api/password", change(PASSWORD)).await.ok();
    assert!(ada.is_signed_in().await && !elsewhere.is_signed_in().await);
    assert_eq!(elsewhere.login(EMAIL, PASSWORD).await.status, 401);
    elsewhere.login(EMAIL, "another long one").await.ok();
}

#[tokio::test]
async fn each_code_and_each_recovery_code_works_once() {
    let portal = TestPortal::new().await;
    let mut ada = portal.owner("acme").await;
    let (used, next, recovery) = enable_mfa(&mut ada).await;
    assert_eq!(recovery.len(), 10);
    assert_eq!(ada.post("/api/mfa/setup", json!({})).await.status, 409);
    let shouted =
        json!({"code": recovery[0]["code"].as_str().unwrap().to_uppercase().replace('-', " ")});
    for (code, status) in
        [(&used, 401), (&next, 200), (&next, 401), (&shouted, 200), (&recovery[0], 401)]
    {
        assert_eq!(second_step(&portal, code).await.status, status, "{code}");
    }

    let renewed = ada.post("/api/mfa/recovery", recovery[1].clone()).await.ok();
    assert_eq!(ada.post("/api/mfa/disable", recovery[2].clone()).await.error(), (401, "code"));
    ada.post("/api/mfa/disable", json!({"code": renewed["recoveryCodes"][0]})).await.ok();
    assert_eq!(portal.client().login(EMAIL, PASSWORD).await.ok()["email"], EMAIL);
}

#[tokio::test]
async fn the_second_step_cannot_be_skipped_or_guessed_but_the_operator_can_reset_it() {
    let portal = TestPortal::new().await;
    let (mut ada, mut earlier) = (portal.owner("acme").await, portal.client());
    earlier.login(EMAIL, PASSWORD).await.ok();
    let (_, next, _) = enable_mfa(&mut ada).await;
    assert!(!earlier.is_signed_in().await);

    earlier.login(EMAIL, PASSWORD).await.ok();
    earlier.cookies.insert("custody_session".into(), earlier.cookies["custody_mfa"].clone());
    assert!(!earlier.is_signed_in().await);
    for _ in 0..5 {
        assert_eq!(second_step(&portal, &json!({"code": "nope"})).await.error(), (401, "code"));
    }
    assert_eq!(second_step(&portal, &next).await.error(), (429, "code"));

    let user = &portal.accounts.users().await.unwrap()[0];
    portal.accounts.reset_mfa("test", user).await.unwrap();
    assert!(!ada.is_signed_in().await);
    assert_eq!(ada.login(EMAIL, PASSWORD).await.ok()["email"], EMAIL);
}
