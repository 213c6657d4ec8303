//! Tests every route with every kind of caller, and with callers from another tenant.

use std::collections::BTreeSet;

use super::*;
use crate::Role::{Admin, Owner, Readonly, Reviewer};
use crate::accounts::{Identity, Subscription, SubscriptionStatus};
use crate::web::routes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CallerLevel {
    Anonymous,
    WithoutTenant,
    Member(Role),
}
use CallerLevel::{Anonymous, Member, WithoutTenant};

/// The minimum level for each route. It is kept apart from the router, so a mistake there fails.
const REQUIRED_LEVELS: &[(&str, CallerLevel)] = &[
    ("GET /health", Anonymous),
    ("GET /login", Anonymous),
    ("GET /register", Anonymous),
    ("GET /join", Anonymous),
    ("GET /auth/sso", Anonymous),
    ("GET /auth/sso/{tenant}", Anonymous),
    ("GET /auth/sso/{tenant}/callback", Anonymous),
    ("GET /style.css", Anonymous),
    ("GET /assets/portal.js", Anonymous),
    ("POST /auth/sso/{tenant}/callback", Anonymous),
    ("POST /api/register", Anonymous),
    ("POST /api/login", Anonymous),
    ("POST /api/login/mfa", Anonymous),
    ("POST /api/login/sso", Anonymous),
    ("POST /stripe/webhook", Anonymous),
    ("GET /account", WithoutTenant),
    ("GET /api/me", WithoutTenant),
    ("POST /api/onboard", WithoutTenant),
    ("POST /api/password", WithoutTenant),
    ("POST /api/mfa/setup", WithoutTenant),
    ("POST /api/mfa/enable", WithoutTenant),
    ("POST /api/mfa/disable", WithoutTenant),
    ("POST /api/mfa/recovery", WithoutTenant),
    ("POST /api/invites/accept", WithoutTenant),
    ("GET /", Member(Readonly)),
    ("GET /keys", Member(Readonly)),
    ("GET /members", Member(Readonly)),
    ("GET /policies", Member(Readonly)),
    ("GET /activity", Member(Readonly)),
    ("GET /api/overview", Member(Readonly)),
    ("GET /api/audit", Member(Readonly)),
    ("GET /api/keys", Member(Readonly)),
    ("GET /api/members", Member(Readonly)),
    ("GET /api/policies", Member(Readonly)),
    ("GET /api/policies/{id}", Member(Readonly)),
    ("POST /api/policies", Member(Reviewer)),
    ("POST /api/policies/{id}/remove", Member(Reviewer)),
    ("POST /api/keys", Member(Admin)),
    ("POST /api/keys/{prefix}/revoke", Member(Admin)),
    ("POST /api/members", Member(Admin)),
    ("POST /api/members/{id}/role", Member(Admin)),
    ("POST /api/members/{id}/remove", Member(Admin)),
    ("POST /api/invites/remove", Member(Admin)),
    ("POST /api/checkout", Member(Owner)),
    ("POST /api/billing-portal", Member(Owner)),
    // Last, since it ends the callers' sessions.
    ("POST /api/logout", Anonymous),
];

/// One tenant's resources, for requests to refer to. Their texts contain `<tenant>-private`.
struct Targets {
    tenant: &'static str,
    key: String,
    policy: String,
    member: String,
    invited: String,
}

impl Targets {
    async fn new(portal: &TestPortal, tenant: &'static str) -> Self {
        let (accounts, registry) = (&portal.accounts, portal.accounts.registry());
        let mark = format!("{tenant}-private-{}", rand::random::<u32>());
        let email = |who| format!("{who}-{mark}@{tenant}.example").parse().unwrap();
        let invited = email("invited");
        accounts.invite_as_operator("test", tenant, &invited, Readonly).await.unwrap();
        let sso = accounts.existing_sso(tenant).await.unwrap();
        let identity = Identity {
            subject: mark.clone(),
            email: email("member"),
            email_verified: None,
            name: None,
        };
        Self {
            tenant,
            key: registry.mint_token("test", tenant, &mark).await.unwrap().hash().short(),
            policy: registry.add_policy("test", tenant, &mark, &mark).await.unwrap().to_string(),
            member: accounts.sign_in_by_sso(tenant, &sso, &identity, None).await.unwrap().id,
            invited: invited.to_string(),
        }
    }

    /// Calls `route` on these resources, naming their tenant wherever a handler might read one.
    async fn request(&self, caller: &mut Client, route: &str) -> Reply {
        let (method, path) = route.split_once(' ').unwrap();
        let id = if path.contains("members") { &self.member } else { &self.policy };
        let path = path
            .replace("{tenant}", self.tenant)
            .replace("{prefix}", &self.key)
            .replace("{id}", id);
        let path = format!("{path}?tenant={}&digest={}", self.tenant, self.policy);
        let email = if route == "POST /api/members" { "new@example.com" } else { &self.invited };
        let body = json!({
            "tenant": self.tenant, "email": email, "role": "reviewer", "label": "new", "name": "new",
            "text": Secret::generate().expose(),
        });
        if method == "GET" { caller.get(&path).await } else { caller.post(&path, body).await }
    }
}

/// Gives `tenant` single sign-on and a past subscription, and returns one caller of each rank.
async fn callers(portal: &TestPortal, tenant: &str) -> Vec<(CallerLevel, Client)> {
    let mut alone = portal.client();
    alone
        .post("/api/register", registration(&format!("{tenant}@example.com"), Value::Null))
        .await
        .ok();
    let owner = portal.owner(tenant).await;
    let mut callers =
        vec![(Anonymous, portal.client()), (WithoutTenant, alone), (Member(Owner), owner)];
    for role in [Readonly, Reviewer, Admin] {
        callers.push((
            Member(role),
            portal.member(tenant, &format!("{role}@{tenant}.example"), role).await,
        ));
    }
    portal.set_sso(tenant, |_| {}).await;
    let (id, customer) = (format!("sub_{tenant}"), format!("cus_{tenant}-private"));
    let past = Subscription {
        id,
        tenant_id: tenant.into(),
        customer,
        status: SubscriptionStatus::Ended,
        as_of: 1,
    };
    portal.accounts.record_subscription("test", &past).await.unwrap();
    callers
}

#[test]
fn the_table_has_every_route() {
    let routes = routes::api().into_iter().chain(routes::pages());
    let served: BTreeSet<_> =
        routes.map(|route| format!("{} {}", route.method, route.path)).collect();
    assert_eq!(served, REQUIRED_LEVELS.iter().map(|(route, _)| route.to_string()).collect());
}

#[tokio::test]
async fn no_role_exceeds_its_rights_and_each_has_its_own() {
    let portal = TestPortal::with_stripe().await;
    let mut callers = callers(&portal, "alpha").await;
    let mut targets = Targets::new(&portal, "alpha").await;
    for &(route, least) in REQUIRED_LEVELS {
        for (level, caller) in &mut callers {
            let before = if *level < least { portal.dump().await } else { Vec::new() };
            let reply = targets.request(caller, route).await;
            let case = format!("{route} as {level:?}: {}", reply.text);
            if *level < least {
                let expected = match level {
                    Anonymous => 401,
                    WithoutTenant if !route.contains("/api/") => 303,
                    _ => 403,
                };
                assert_eq!(reply.status, expected, "{case}");
                assert!(!reply.text.contains("alpha"), "{case}");
                assert_eq!(portal.dump().await, before, "{case}");
            } else if let Member(_) = least {
                assert_eq!(reply.status, 200, "{case}");
                if route.ends_with("remove") || route.ends_with("revoke") {
                    targets = Targets::new(&portal, "alpha").await;
                }
            } else {
                assert_ne!(reply.json["error"], "sign in first", "{case}");
            }
        }
    }
}

#[tokio::test]
async fn no_tenant_reads_or_changes_anothers_data() {
    let portal = TestPortal::with_stripe().await;
    let mut outsiders = callers(&portal, "alpha").await;
    callers(&portal, "beta").await;
    let targets = Targets::new(&portal, "beta").await;
    let members = portal.accounts.members("beta").await.unwrap();
    let mut secrets: Vec<_> = members.into_iter().map(|member| member.id).collect();
    secrets
        .extend(["beta-private", "@beta.example", &targets.key, &targets.policy].map(String::from));
    let leaks = |text: &str| secrets.iter().any(|secret| text.contains(secret));
    let rows_of_beta = async || {
        let rows = portal.dump().await.into_iter();
        rows.filter(|row| row.contains(r#""beta""#) || leaks(row)).collect::<Vec<_>>()
    };
    let before = rows_of_beta().await;
    assert!(before.len() > 30, "{before:?}");
    for &(route, _) in REQUIRED_LEVELS {
        for (level, caller) in &mut outsiders {
            let reply = targets.request(caller, route).await;
            assert!(!leaks(&reply.text), "{route} as {level:?}: {}", reply.text);
        }
        assert_eq!(rows_of_beta().await, before, "{route}");
    }
}

#[tokio::test]
async fn every_write_needs_json_of_a_bounded_size_and_every_answer_has_the_policy() {
    let portal = TestPortal::with_stripe().await;
    let mut owner = portal.owner("alpha").await;
    let before = portal.dump().await;
    for (route, _) in REQUIRED_LEVELS {
        let (method, path) = route.split_once(' ').unwrap();
        let path = path.replace(['{', '}'], "");
        if method == "GET" {
            let policy = &owner.get(&path).await.headers["content-security-policy"];
            let policy = policy.to_str().unwrap();
            assert!(
                policy.starts_with("default-src 'none'") && !policy.contains("unsafe"),
                "{route}"
            );
            continue;
        }
        let limit = if path == "/stripe/webhook" { 1 << 20 } else { 64 << 10 };
        for (media_type, body, status) in [
            ("text/plain", "{}".to_owned(), 400),
            ("text/plain; application/json", "{}".to_owned(), 400),
            ("application/x-www-form-urlencoded", "label=x".to_owned(), 400),
            ("application/json", String::new(), 400),
            ("application/json", "[]".to_owned(), 400),
            ("application/json", " ".repeat(limit - 1) + "{}", 413),
        ] {
            let reply =
                owner.send(Request::post(&path).header(CONTENT_TYPE, media_type), body).await;
            assert_eq!(reply.error(), (status, ""), "{route} {media_type}");
        }
    }
    assert_eq!(portal.dump().await, before);
}

#[tokio::test]
async fn a_write_from_a_page_of_another_origin_is_refused() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("alpha").await;
    for (origin, status) in [("https://blog.portal.example", 403), ("https://portal.example", 200)]
    {
        let request = Request::post("/api/keys").header(CONTENT_TYPE, "application/json");
        let reply = owner.send(request.header("origin", origin), r#"{"label": "new"}"#).await;
        assert_eq!(reply.status, status, "{origin}");
    }
}
