//! Tests of registration and of input validation.

use super::*;

#[tokio::test]
async fn registration_shows_the_first_key_once_and_stores_no_secret() {
    let portal = TestPortal::new().await;
    let mut ada = portal.client();
    let welcome =
        ada.post("/api/register", registration(" Ada@Example.com ", json!("acme"))).await.ok();
    let token = welcome["token"].as_str().unwrap();
    assert_eq!(welcome["tokenHash"], Secret::new(token).hash().short());
    assert_eq!(welcome["setup"]["url"], "https://log.example/t/acme/");

    let overview = ada.get("/api/overview").await.ok();
    assert_eq!(overview["keys"][0]["hash"], welcome["tokenHash"]);
    assert_eq!(overview["audit"][0]["actor"], "portal:ada@example.com");
    assert_eq!((&overview["used"], &overview["quota"]), (&json!(0), &json!(10_000)));
    let kept = portal.dump().await.concat() + &overview.to_string() + &ada.get("/").await.text;
    assert!(kept.contains("$argon2id$") && !kept.contains(token) && !kept.contains(PASSWORD));
}

#[tokio::test]
async fn a_bad_registration_names_its_field_and_leaves_nothing_behind() {
    let portal = TestPortal::new().await;
    portal.owner("taken").await;
    let before = portal.dump().await;
    for (field, value, status) in [
        ("email", json!("ada"), 400),
        ("email", json!("Ada <ada@example.com>"), 400),
        ("email", json!("аda@example.com"), 400),
        ("email", json!(7), 400),
        ("email", json!("OWNER@taken.example"), 409),
        ("password", json!("123456789"), 400),
        ("password", Value::Null, 400),
        ("name", json!(" "), 400),
        ("company", json!("a\0b"), 400),
        ("tenant", json!("ab"), 400),
        ("tenant", json!("shop.refunds"), 400),
        ("tenant", json!("Acme"), 400),
        ("tenant", json!("a".repeat(41)), 400),
        ("tenant", json!("default"), 409),
        ("tenant", json!("taken"), 409),
    ] {
        let mut form = registration("ada@example.com", json!("acme"));
        form[field] = value;
        let reply = portal.client().post("/api/register", form.clone()).await;
        assert_eq!(reply.error(), (status, field), "{form}");
    }
    assert_eq!(portal.dump().await, before);
}

#[tokio::test]
async fn an_account_without_a_tenant_can_found_one_and_only_one() {
    let portal = TestPortal::new().await;
    let mut ada = portal.client();
    ada.post("/api/register", registration("ada@example.com", Value::Null)).await.ok();
    assert!(ada.get("/account").await.text.contains("/api/onboard"));
    assert_eq!(ada.post("/api/onboard", json!({"tenant": "acme"})).await.ok()["plan"], "free");
    assert_eq!(ada.me().await["role"], "owner");
    assert_eq!(ada.post("/api/onboard", json!({"tenant": "more"})).await.status, 409);
}

#[tokio::test]
async fn closed_registration_admits_only_the_invited() {
    let portal = TestPortal::with(|options| options.open_registration = false).await;
    let mut stranger = portal.client();
    let form = registration("ada@example.com", json!("acme"));
    assert_eq!(stranger.post("/api/register", form).await.status, 403);
    assert_eq!(stranger.get("/register").await.status, 403);
    assert_eq!(stranger.join("guess").await.status, 404);

    portal.accounts.registry().add_tenant("test", "acme", &Default::default()).await.unwrap();
    assert_eq!(
        portal.member("acme", "ada@example.com", Role::Owner).await.me().await["role"],
        "owner"
    );
}

#[tokio::test]
async fn an_address_registers_five_times_and_names_itself_only_behind_a_proxy() {
    for (trust_proxy, sixth) in [(false, 429), (true, 200)] {
        let portal = TestPortal::with(|options| options.trust_proxy = trust_proxy).await;
        let mut client = portal.client();
        for n in 1..=6 {
            let request = Request::post("/api/register")
                .header(CONTENT_TYPE, "application/json")
                .header("x-forwarded-for", format!("192.0.2.99, 192.0.2.{n}"));
            let form = registration(&format!("{n}@example.com"), Value::Null);
            let reply = client.send(request, form.to_string()).await;
            assert_eq!(reply.status, if n < 6 { 200 } else { sixth });
        }
    }
}

#[tokio::test]
async fn keys_policies_and_the_trail_refuse_bad_input_by_field() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    let policy = json!({"name": "refunds", "text": "permit (principal, action, resource);\r\n"});
    let digest = owner.post("/api/policies", policy.clone()).await.string("digest");
    let with_mark =
        json!({"name": "again", "text": format!("\u{feff}{}", policy["text"].as_str().unwrap())});
    for (path, body, error) in [
        ("/api/keys", json!({"label": "two\nlines"}), (400, "label")),
        ("/api/keys", json!({"label": "declared"}), (400, "label")),
        ("/api/keys/%25%25%25%25%25%25/revoke", json!({}), (400, "")),
        ("/api/policies", json!({"text": "x"}), (400, "name")),
        ("/api/policies", json!({"name": "x"}), (400, "text")),
        ("/api/policies", with_mark, (409, "text")),
        ("/api/policies/7/remove", json!({}), (404, "")),
        ("/api/members", json!({"email": "a@example.com", "role": "king"}), (400, "role")),
        ("/api/members", json!({"email": "owner@acme.example", "role": "admin"}), (409, "email")),
        ("/api/login/sso", json!({"email": "a@example.com"}), (404, "email")),
        ("/api/checkout", json!({}), (503, "")),
    ] {
        assert_eq!(owner.post(path, body).await.error(), error, "{path}");
    }
    assert_eq!(owner.get("/api/audit?limit=101").await.error(), (400, "limit"));
    let found = owner.get(&format!("/api/policies?digest={digest}")).await.ok();
    assert_eq!(found["match"]["text"], policy["text"]);
}

#[tokio::test]
async fn the_trail_comes_in_pages_without_gap_or_repeat() {
    let portal = TestPortal::new().await;
    let mut owner = portal.owner("acme").await;
    owner.post("/api/keys", json!({"label": "second"})).await.ok();
    let first = owner.get("/api/audit?limit=2").await.ok();
    let second = owner.get(&format!("/api/audit?limit=2&before={}", first["next"])).await.ok();
    let entries =
        [&first, &second].into_iter().flat_map(|page| page["entries"].as_array().unwrap());
    let actions: Vec<_> = entries.map(|entry| &entry["action"]).collect();
    assert_eq!(actions, ["token.add", "token.add", "member.join", "tenant.add"]);
    assert_eq!(second["next"], Value::Null);
}

#[tokio::test]
async fn what_users_type_stays_text_on_every_page() {
    const MARKUP: &str = r#""><img src=x>"#;
    let portal = TestPortal::new().await;
    let (mut owner, mut form) = (portal.client(), registration("ada@example.com", json!("acme")));
    form["name"] = MARKUP.into();
    owner.post("/api/register", form).await.ok();
    owner.post("/api/keys", json!({"label": MARKUP})).await.ok();
    owner.post("/api/policies", json!({"name": MARKUP, "text": MARKUP})).await.ok();
    let callback = "/auth/sso/acme/callback?code=%22%3E%3Cimg%20src%3Dx%3E";
    for path in ["/", "/keys", "/members", "/policies", "/activity", "/account", callback] {
        let page = owner.get(path).await.text;
        assert!(page.contains("img src=x") && !page.contains("<img src=x"), "{path}");
    }
}

#[tokio::test]
async fn a_disabled_tenant_reads_and_revokes_but_adds_nothing() {
    let portal = TestPortal::with_stripe().await;
    let mut owner = portal.owner("acme").await;
    let hash = owner.post("/api/keys", json!({"label": "old"})).await.string("tokenHash");
    portal.accounts.registry().disable_tenant("test", "acme").await.unwrap();
    assert_eq!(owner.me().await["disabled"], true);
    for path in ["/api/keys", "/api/members", "/api/policies", "/api/checkout"] {
        assert_eq!(owner.post(path, json!({})).await.status, 403, "{path}");
    }
    assert_eq!(owner.post(&format!("/api/keys/{hash}/revoke"), json!({})).await.ok()["revoked"], 1);
}
