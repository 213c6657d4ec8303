//! Tests of the `/admin` API and page.

use super::*;

impl TestServer {
    async fn admin(&self, path: &str, body: Value) -> (u16, Value) {
        send(self.post(&format!("admin/{path}"), &body).bearer_auth(ADMIN)).await
    }

    async fn actions(&self, tenant: &str) -> Vec<String> {
        let entries = self.service.registry.audit(Some(tenant), 100).await.unwrap();
        entries.into_iter().rev().map(|entry| entry.action).collect()
    }
}

#[tokio::test]
async fn a_tenants_life_is_recorded_and_its_token_opens_only_its_own_tree() {
    let log =
        TestServer::with(|options| options.public_url = "https://log.example".parse().ok()).await;
    let tenant = log.admin("tenants", json!({"id": "acme", "logId": "=acme"})).await.1;
    assert_eq!((&tenant["plan"], &tenant["tokens"]), (&json!("free"), &json!(0)));
    assert_eq!(log.admin("tenants", json!({"id": "acme"})).await.0, 400);
    assert_eq!(log.admin("tenants/nobody/tokens", json!({})).await.0, 404);
    assert_eq!(log.admin("tenants/acme/plan", json!({"plan": "gold"})).await.0, 400);
    assert_eq!(log.admin("tenants/acme/plan", json!({"plan": "team"})).await.1["plan"], "team");

    let minted = log.admin("tenants/acme/tokens", json!({})).await.1;
    let (token, hash) = (minted["token"].as_str().unwrap(), minted["tokenHash"].as_str().unwrap());
    assert!(minted["welcome"].as_str().unwrap().contains("https://log.example/t/acme/"));
    assert_eq!(log.append("t/acme/append", token).await.0, 200);
    assert_eq!(log.append("append", token).await.0, 401);
    assert_eq!(log.append("t/acme/append", TOKEN).await.0, 401);
    let own = send(log.get("t/acme/audit?tenant=default").bearer_auth(token)).await.1;
    assert!(own["entries"].as_array().unwrap().iter().all(|entry| entry["tenantId"] == "acme"));
    assert_eq!(own["entries"][0]["actor"], "admin:bearer@127.0.0.1");

    let csv =
        log.get("admin/usage.csv").bearer_auth(ADMIN).send().await.unwrap().text().await.unwrap();
    assert!(
        csv.contains(&format!(
            "\n{},acme,'=acme,team,1000000,1,1,1,false\n",
            crate::Month::current()
        )),
        "{csv}"
    );
    let stored = std::fs::read(log.dir.path().join("log.jsonl.db")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains(token));

    assert_eq!(log.admin("tenants/acme/tokens/%25%25%25%25%25%25/revoke", json!({})).await.0, 400);
    assert_eq!(
        log.admin(&format!("tenants/acme/tokens/{}/revoke", &hash[..8]), json!({})).await.1["revoked"],
        1
    );
    assert_eq!(log.append("t/acme/append", token).await.0, 401);
    log.admin("tenants/acme/disable", json!({})).await;
    assert_eq!(send(log.get("t/acme/head")).await.0, 404);
    assert_eq!(log.reader().tenants().await.unwrap().unwrap().tenants, ["default"]);
    assert_eq!(
        log.actions("acme").await,
        ["tenant.add", "tenant.plan", "token.add", "token.revoke", "tenant.disable"]
    );
}

#[tokio::test]
async fn declaring_a_tenant_again_changes_and_records_only_what_differs() {
    let log = TestServer::start().await;
    for _ in 0..2 {
        assert_eq!(log.put_tenant("acme", json!({"plan": "enterprise"})).await.1["tokens"], 1);
    }
    assert_eq!(log.append("t/acme/append", "acme").await.0, 200);
    log.put_tenant(
        "acme",
        json!({"plan": "enterprise", "tokenHashes": [Secret::new("next").hash()]}),
    )
    .await;
    assert_eq!(log.append("t/acme/append", "next").await.0, 200);
    assert_eq!(log.append("t/acme/append", "acme").await.0, 401);
    assert_eq!(log.put_tenant("acme", json!({"logId": "other"})).await.0, 400);
    assert_eq!(log.actions("acme").await, ["tenant.add", "token.add", "token.add", "token.revoke"]);
}

#[tokio::test]
async fn a_token_that_its_holder_withdrew_can_be_declared_again_but_not_one_that_was_revoked() {
    let log = TestServer::start().await;
    log.put_tenant("acme", json!({})).await;
    log.put_tenant("acme", json!({"tokenHashes": []})).await;
    assert_eq!(log.append("t/acme/append", "acme").await.0, 401);
    log.put_tenant("acme", json!({})).await;
    assert_eq!(log.append("t/acme/append", "acme").await.0, 200);

    log.admin(&format!("tenants/acme/tokens/{}/revoke", Secret::new("acme").hash()), json!({}))
        .await;
    log.put_tenant("acme", json!({})).await;
    assert_eq!(log.append("t/acme/append", "acme").await.0, 401);
}

#[tokio::test]
async fn five_wrong_tokens_shut_out_an_address_which_only_a_trusted_proxy_can_name() {
    for trust_proxy in [false, true] {
        let log = TestServer::with(|options| options.trust_proxy = trust_proxy).await;
        let from = |address: &str| {
            log.get("admin/info").header("x-forwarded-for", format!("192.0.2.9, {address}"))
        };
        let challenge = log.get("admin").send().await.unwrap();
        assert!(challenge.headers()["www-authenticate"].to_str().unwrap().starts_with("Basic"));
        for _ in 0..5 {
            assert_eq!(send(from("192.0.2.1").bearer_auth("guess")).await.0, 401);
        }
        assert_eq!(send(from("192.0.2.1").bearer_auth(ADMIN)).await.0, 429);
        assert_eq!(
            send(from("192.0.2.2").bearer_auth(ADMIN)).await.0,
            if trust_proxy { 200 } else { 429 }
        );
    }
}

#[tokio::test]
async fn the_page_shows_a_token_once_keeps_text_as_text_and_takes_no_other_sites_form() {
    let log = TestServer::start().await;
    let submit = |fields: &[(&str, &str)]| {
        log.http.post(log.url.join("admin").unwrap()).basic_auth("<i>ann", Some(ADMIN)).form(fields)
    };
    let add = [("action", "add"), ("tenant", "acme"), ("log_id", "")];
    assert_eq!(send(submit(&add).header("origin", "https://other.example")).await.0, 403);
    assert_eq!(send(submit(&add).header("sec-fetch-site", "same-site")).await.0, 403);
    assert_eq!(send(submit(&add).header("sec-fetch-site", "same-origin")).await.0, 303);
    assert_eq!(send(submit(&add)).await.0, 400);
    assert_eq!(
        send(submit(&[("action", "plan"), ("tenant", "acme"), ("plan", "team")])).await.0,
        303
    );

    let mint = submit(&[("action", "mint"), ("tenant", "acme"), ("label", "<script>")]);
    let page = mint.send().await.unwrap().text().await.unwrap();
    let token = &page.split_once(r#"id="token">"#).unwrap().1[..64];
    assert_eq!(log.append("t/acme/append", token).await.0, 200);
    let page =
        log.get("admin").basic_auth("ann", Some(ADMIN)).send().await.unwrap().text().await.unwrap();
    assert!(page.contains("ann@127.0.0.1") && page.contains(r#"name="tenant" value="acme""#));
    assert!(!page.contains(token) && !page.contains("<script>") && !page.contains("<i>"));
}

#[tokio::test]
async fn the_page_and_its_errors_have_the_shared_policy_and_a_stylesheet_that_is_served() {
    let log = TestServer::start().await;
    for (path, status) in [("admin", 200), ("admin?month=never", 400)] {
        let page = log.get(path).bearer_auth(ADMIN).send().await.unwrap();
        assert_eq!(page.status(), status);
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert!(page.text().await.unwrap().contains(r#"href="/admin/style.css""#));
    }
    let stylesheet = log.get("admin/style.css").bearer_auth(ADMIN).send().await.unwrap();
    assert_eq!(stylesheet.text().await.unwrap(), custody_web::STYLESHEET);
}
