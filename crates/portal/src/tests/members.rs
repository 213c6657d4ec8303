//! Tests of roles, invitations and copying accounts.

use std::os::unix::fs::MetadataExt;

use super::*;
use crate::Role::{Admin, Owner};
use crate::copy_accounts;

impl Client {
    async fn invite(&mut self, email: &str, role: &str) -> Reply {
        self.post("/api/members", json!({"email": email, "role": role})).await
    }

    async fn set_role(&mut self, id: &str, role: &str) -> u16 {
        self.post(&format!("/api/members/{id}/role"), json!({"role": role})).await.status
    }

    async fn remove(&mut self, id: &str) -> u16 {
        self.post(&format!("/api/members/{id}/remove"), json!({})).await.status
    }
}

#[tokio::test]
async fn an_admin_neither_makes_nor_touches_an_owner() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let mut admin = portal.member("acme", "admin@example.com", Admin).await;
    let (owner_id, admin_id) = (owner.id().await, admin.id().await);
    owner.invite("heir@example.com", "owner").await.ok();
    let before = portal.dump().await;
    assert_eq!(admin.set_role(&admin_id, "owner").await, 403);
    assert_eq!(admin.set_role(&owner_id, "readonly").await, 403);
    assert_eq!(admin.remove(&owner_id).await, 403);
    assert_eq!(admin.invite("friend@example.com", "owner").await.error(), (403, "role"));
    assert_eq!(admin.invite("heir@example.com", "readonly").await.status, 403);
    assert_eq!(
        admin.post("/api/invites/remove", json!({"email": "heir@example.com"})).await.status,
        403
    );
    assert_eq!(portal.dump().await, before);
}

#[tokio::test]
async fn an_owner_remains_even_if_two_step_down_at_once() {
    let portal = TestPortal::new().await;
    let mut first = portal.owner("acme").await;
    let first_id = first.id().await;
    assert_eq!(
        (first.set_role(&first_id, "admin").await, first.remove(&first_id).await),
        (409, 409)
    );

    let mut second = portal.member("acme", "second@example.com", Owner).await;
    let second_id = second.id().await;
    let both =
        tokio::join!(first.set_role(&first_id, "admin"), second.set_role(&second_id, "admin"));
    assert!(matches!(both, (200, 409) | (409, 200)), "{both:?}");
}

#[tokio::test]
async fn losing_a_role_takes_effect_at_once_and_ends_ones_invitations() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    for remove in [false, true] {
        let mut admin = portal.member("acme", &format!("{remove}@example.com"), Admin).await;
        let (id, link) =
            (admin.id().await, admin.invite("alias@example.com", "admin").await.string("link"));
        let done =
            if remove { owner.remove(&id).await } else { owner.set_role(&id, "readonly").await };
        assert_eq!(done, 200);
        let minted = admin.post("/api/keys", json!({"label": "late"})).await;
        assert_eq!(minted.status, if remove { 401 } else { 403 });
        assert_eq!(portal.client().join(&link).await.status, 404);
    }
}

#[tokio::test]
async fn an_invitation_needs_its_code_and_works_once_within_a_week() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let link = owner.invite("grace@example.com", "reviewer").await.string("link");
    let accept = json!({"tenant": "acme", "invitation": code_of(&link)});
    let (mut grace, mut other) = (portal.client(), portal.client());
    grace.post("/api/register", registration("grace@example.com", Value::Null)).await.ok();
    other.post("/api/register", registration("other@example.com", Value::Null)).await.ok();

    assert_eq!(grace.post("/api/invites/accept", json!({"tenant": "acme"})).await.status, 403);
    assert_eq!(other.post("/api/invites/accept", accept.clone()).await.status, 404);
    assert_eq!(grace.post("/api/invites/accept", accept.clone()).await.ok()["role"], "reviewer");
    assert_eq!(grace.post("/api/invites/accept", accept).await.status, 409);
    assert_eq!(portal.client().join(&link).await.status, 404);

    let link = owner.invite("late@example.com", "admin").await.string("link");
    portal
        .run("UPDATE custody_portal_invitations SET expires_at = '2020-01-01T00:00:00.000Z'")
        .await;
    assert_eq!(portal.client().join(&link).await.status, 404);
}

#[tokio::test]
async fn a_copy_has_the_accounts_and_loses_those_that_were_removed() {
    let (portal, copy) = (TestPortal::new().await, TestPortal::new().await);
    let mut owner = portal.owner("acme").await;
    let id = portal.member("acme", "admin@example.com", Admin).await.id().await;
    owner.invite("late@example.com", "admin").await.ok();
    portal.set_sso("acme", |_| {}).await;
    let (source, target) = (portal.accounts.registry(), copy.accounts.registry());
    source.copy_to(target).await.unwrap();
    copy_accounts(source, target).await.unwrap();
    let portal_rows = async |portal: &TestPortal| {
        let mut rows = portal.dump().await;
        let is_kept = |row: &String| !row.contains("_sessions ") && !row.contains("_revisions ");
        rows.retain(|row| row.starts_with("custody_portal") && is_kept(row));
        rows.sort();
        rows
    };
    assert_eq!(portal_rows(&copy).await, portal_rows(&portal).await);
    let file = std::fs::metadata(copy.dir.path().join("log.jsonl.db")).unwrap();
    assert_eq!(file.mode() & 0o777, 0o600);
    copy.client().login("admin@example.com", PASSWORD).await.ok();

    owner.remove(&id).await;
    copy_accounts(source, target).await.unwrap();
    assert_eq!(copy.client().login("admin@example.com", PASSWORD).await.status, 401);

    let plain = Registry::open(&Location::File(copy.dir.path().join("plain.jsonl"))).await.unwrap();
    copy_accounts(&plain, target).await.unwrap();
    copy.client().login("owner@acme.example", PASSWORD).await.ok();
}

#[tokio::test]
async fn a_request_whose_body_comes_after_its_senders_removal_is_refused() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let mut admin = portal.member("acme", "admin@example.com", Admin).await;
    let id = admin.id().await;
    let body = Body::from_stream(futures_util::stream::once(async move {
        assert_eq!(owner.remove(&id).await, 200);
        serde_json::to_vec(&json!({"label": "late"}))
    }));
    let request = Request::post("/api/keys").header(CONTENT_TYPE, "application/json");
    assert_eq!(admin.send(request, body).await.status, 401);
}
