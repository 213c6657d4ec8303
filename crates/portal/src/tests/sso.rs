//! Which account an identity signs in to. The protocol is tested against a real provider in e2e.

use std::time::Duration;

use super::*;
use crate::accounts::{Identity, Method};
use crate::{PortalError, User};

fn identity(subject: &str, email: &str, email_verified: Option<bool>) -> Identity {
    Identity { subject: subject.into(), email: email.parse().unwrap(), email_verified, name: None }
}

impl TestPortal {
    async fn admit(&self, tenant: &str, identity: Identity) -> Result<User, PortalError> {
        let sso = self.accounts.existing_sso(tenant).await?;
        self.accounts.sign_in_by_sso(tenant, &sso, &identity, None).await
    }
}

#[tokio::test]
async fn a_provider_that_asserts_anothers_address_gets_no_account_of_another_tenant() {
    let portal = TestPortal::new().await;
    let mut victim = portal.owner("beta").await;
    let before = victim.me().await;
    portal.owner("alpha").await;
    portal.set_sso("alpha", |sso| sso.domains = vec!["beta.example".into()]).await;

    let user =
        portal.admit("alpha", identity("1", "owner@beta.example", Some(true))).await.unwrap();
    assert_eq!((user.tenant_id.as_deref(), user.role), (Some("alpha"), Some(Role::Readonly)));
    assert_ne!(before["id"], user.id);
    victim.login("owner@beta.example", PASSWORD).await.ok();
    assert_eq!(victim.me().await, before);
}

#[tokio::test]
async fn a_member_is_linked_by_a_verified_address_once_and_then_known_by_subject() {
    let portal = TestPortal::new().await;
    let id = portal.owner("acme").await.id().await;
    portal.set_sso("acme", |_| {}).await;
    for refused in [
        identity("1", "owner@acme.example", None),
        identity("1", "owner@acme.example", Some(false)),
        identity("1", "owner@elsewhere.example", Some(true)),
        identity("1", "owner@sub.acme.example", Some(true)),
    ] {
        assert!(matches!(portal.admit("acme", refused).await, Err(PortalError::Forbidden(_))));
    }
    assert_eq!(
        portal.admit("acme", identity("1", "owner@acme.example", Some(true))).await.unwrap().id,
        id
    );
    assert_eq!(
        portal.admit("acme", identity("1", "renamed@acme.example", None)).await.unwrap().id,
        id
    );
    assert!(portal.admit("acme", identity("2", "owner@acme.example", Some(true))).await.is_err());

    portal.set_sso("acme", |sso| sso.issuer = "https://new.example".into()).await;
    let namesake = portal.admit("acme", identity("1", "other@acme.example", Some(true))).await;
    assert_ne!(namesake.unwrap().id, id, "a subject means nothing under another issuer");
}

#[tokio::test]
async fn without_the_claim_only_a_signed_in_member_links_and_no_invitation_is_taken_up() {
    let portal = TestPortal::new().await;
    portal.owner("acme").await;
    let sso = portal.set_sso("acme", |_| {}).await;
    let owner = &portal.accounts.users().await.unwrap()[0];
    let unsaid = identity("1", "owner@acme.example", None);
    assert_eq!(
        portal.accounts.sign_in_by_sso("acme", &sso, &unsaid, Some(owner)).await.unwrap().id,
        owner.id
    );

    portal.client().login("owner@acme.example", PASSWORD).await.ok();

    for (email, verified, role) in
        [("a@acme.example", Some(true), Role::Admin), ("b@acme.example", None, Role::Readonly)]
    {
        let address = email.parse().unwrap();
        portal.accounts.invite_as_operator("test", "acme", &address, Role::Admin).await.unwrap();
        assert_eq!(
            portal.admit("acme", identity(email, email, verified)).await.unwrap().role,
            Some(role)
        );
    }
}

#[tokio::test]
async fn enforcement_ends_passwords_and_removal_ends_the_providers_sessions() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let invite = json!({"email": "new@acme.example", "role": "admin"});
    let link = owner.post("/api/members", invite).await.string("link");
    portal.set_sso("acme", |sso| sso.enforced = true).await;
    assert!(!owner.is_signed_in().await);
    assert_eq!(owner.login("owner@acme.example", PASSWORD).await.status, 403);
    assert_eq!(portal.client().join(&link).await.status, 403);

    let user = portal.admit("acme", identity("1", "new@acme.example", Some(true))).await.unwrap();
    let session =
        portal.accounts.start_session(&user, Method::Sso, Duration::from_hours(1)).await.unwrap();
    assert!(portal.accounts.session(&session).await.unwrap().is_some());
    portal.accounts.remove_sso("test", "acme").await.unwrap();
    assert!(portal.accounts.session(&session).await.unwrap().is_none());
    owner.login("owner@acme.example", PASSWORD).await.ok();
}

#[tokio::test]
async fn settings_need_https_and_domains_of_their_own() {
    let portal = TestPortal::new().await;
    portal.owner("alpha").await;
    portal.owner("beta").await;
    let good = portal.set_sso("alpha", |_| {}).await;
    for (issuer, domain, cause) in [
        ("https://idp.example", "ALPHA.example", "belongs to tenant alpha"),
        ("http://idp.example", "beta.example", "not an https URL"),
        ("https://idp.example", "@beta.example", "not a domain"),
    ] {
        let sso = Sso { issuer: issuer.into(), domains: vec![domain.into()], ..good.clone() };
        let error = portal
            .accounts
            .set_sso("test", "beta", &sso, &Secret::generate(), None)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    let found = portal.client().get("/auth/sso?email=Ada@alpha.example").await;
    assert_eq!(found.headers["location"], "/auth/sso/alpha");
}

#[tokio::test]
async fn whoever_took_an_invitation_in_anothers_name_loses_the_account_when_it_is_linked() {
    let portal = TestPortal::new().await;
    portal.owner("acme").await;
    let mut impostor = portal.member("acme", "boss@acme.example", Role::Readonly).await;
    portal.set_sso("acme", |_| {}).await;
    portal.admit("acme", identity("1", "boss@acme.example", Some(true))).await.unwrap();
    assert!(!impostor.is_signed_in().await);
    assert_eq!(impostor.login("boss@acme.example", PASSWORD).await.status, 401);
}

#[tokio::test]
async fn an_invitation_ends_when_its_addressee_joins_by_single_sign_on() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    portal.set_sso("acme", |_| {}).await;
    let invite = json!({"email": "bob@acme.example", "role": "admin"});
    let link = owner.post("/api/members", invite).await.string("link");
    let bob = portal.admit("acme", identity("1", "bob@acme.example", None)).await.unwrap();
    assert_eq!(owner.get("/api/members").await.ok()["invites"], json!([]));

    owner.post(&format!("/api/members/{}/remove", bob.id), json!({})).await.ok();
    assert_eq!(portal.client().join(&link).await.status, 404);
    let back = portal.admit("acme", identity("1", "bob@acme.example", Some(true))).await.unwrap();
    assert_eq!(back.role, Some(Role::Readonly));
}

#[tokio::test]
async fn a_password_session_that_enforcement_ended_stays_ended() {
    let portal = TestPortal::new().await;
    let (mut owner, mut stranger) = (portal.owner("acme").await, portal.owner("beta").await);
    portal.set_sso("acme", |sso| sso.enforced = true).await;
    portal.set_sso("acme", |_| {}).await;
    assert!(!owner.is_signed_in().await);

    // As in a database of version 1, where enforcement only hid the session.
    owner.login("owner@acme.example", PASSWORD).await.ok();
    portal.run("UPDATE custody_portal_sso SET enforced = 1").await;
    portal.accounts.remove_sso("test", "acme").await.unwrap();
    assert!(!owner.is_signed_in().await && stranger.is_signed_in().await);
}

#[tokio::test]
async fn sessions_end_with_the_provider_client_or_domain_that_they_came_by() {
    let portal = TestPortal::new().await;
    portal.owner("acme").await;
    let survives = async |change: fn(&mut Sso)| {
        portal.set_sso("acme", |_| {}).await;
        let bob = portal.admit("acme", identity("1", "bob@acme.example", None)).await.unwrap();
        let session = portal.accounts.start_session(&bob, Method::Sso, Duration::from_hours(1));
        let session = session.await.unwrap();
        portal.set_sso("acme", change).await;
        portal.accounts.session(&session).await.unwrap().is_some()
    };
    assert!(survives(|sso| sso.enforced = true).await);
    assert!(survives(|sso| sso.domains.push("more.example".into())).await);
    assert!(!survives(|sso| sso.domains = vec!["other.example".into()]).await);
    assert!(!survives(|sso| sso.client_id = "other".into()).await);
    assert!(!survives(|sso| sso.issuer = "https://other.example".into()).await);
}

#[tokio::test]
async fn a_sign_in_that_a_change_overtook_starts_no_session() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let ada = portal.accounts.users().await.unwrap().remove(0);
    portal.set_sso("acme", |_| {}).await;
    let bob = portal.admit("acme", identity("1", "bob@acme.example", None)).await.unwrap();
    let change = json!({"current": PASSWORD, "password": "another long one"});
    owner.post("/api/password", change).await.ok();
    portal.accounts.remove_sso("test", "acme").await.unwrap();
    for (user, method) in [(ada, Method::Password), (bob, Method::Sso)] {
        let session = portal.accounts.start_session(&user, method, Duration::from_hours(1)).await;
        assert!(matches!(session, Err(PortalError::Unauthorized(_))), "{method:?}");
    }
}
