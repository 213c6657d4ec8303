//! Tests of the tokens that an upstream receives instead of the caller's credential, and of proxies.

use std::collections::HashMap;

use custody_e2e::{Answer, Server, Site};
use custody_evidence::encoding::base64url;
use custody_evidence::grant::{Holder, Subject};
use custody_evidence::{Digest, PrivateKey, Time};
use serde_json::{Value, json};

use super::recorder::{Recorder, Seen};

fn key() -> PrivateKey {
    PrivateKey::from_seed(&[1; 32])
}

fn form(seen: &Seen) -> HashMap<String, String> {
    url::form_urlencoded::parse(seen.body.as_bytes()).into_owned().collect()
}

/// An OIDC provider and a token endpoint. Each token that it gives names the request that got it.
fn provider(seen: &Seen) -> Value {
    let issuer = format!("http://{}", seen.headers["host"].to_str().unwrap());
    let x = base64url(key().public().as_bytes());
    match seen.uri.path() {
        "/token" => json!({"access_token": exchanged(form(seen).get("subject_token"))}),
        "/keys" => json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": x}]}),
        _ => json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys")}),
    }
}

fn exchanged(subject: Option<&String>) -> String {
    subject.map_or("own".into(), |token| Digest::of(token).to_string())
}

fn sign_in(issuer: &str, user: &str) -> String {
    sign_in_with(issuer, user, json!({"groups": ["staff"]}))
}

fn sign_in_with(issuer: &str, user: &str, mut claims: Value) -> String {
    let exp = Time::now().millis() / 1000 + 3600;
    let usual = json!({"iss": issuer, "aud": "custody", "exp": exp, "sub": user});
    claims.as_object_mut().unwrap().extend(usual.as_object().unwrap().clone());
    let parts = [json!({"alg": "EdDSA", "kid": "k"}), claims];
    let signed = parts.map(|part| base64url(part.to_string())).join(".");
    format!("{signed}.{}", base64url(key().sign(signed.as_bytes())))
}

/// A site whose one tool, `me`, is at `origin`, as is its token endpoint.
fn site_at(origin: &str, flow: &str) -> Site {
    let mut site = Site::default();
    site.config["upstream"] = json!({
        "rest": {"baseUrl": origin, "tools": [{"name": "me", "path": "/me"}]},
        "oauth": {"tokenUrl": format!("{origin}/token"), "clientId": "custody", "clientSecretEnv": "SHOP_TOKEN", "flow": flow},
    });
    site.grant(&["me"]);
    site
}

#[tokio::test(flavor = "multi_thread")]
async fn each_user_reaches_the_upstream_with_a_token_of_their_own() {
    let server = Recorder::start(provider).await;
    let mut site = site_at(&server.url(""), "tokenExchange");
    site.config["oidc"] = json!({"issuer": server.url(""), "audience": "custody"});
    let (gateway, anonymous) = site.gateway();
    let mut claims = Site::claims(&["me"]);
    claims.holder = Some(Holder::Subjects(vec![Subject::Group("staff".into())]));
    let grant = base64url(claims.sign(&site.principal).unwrap().to_json().to_compact());

    let [ada, bob] = ["ada", "bob"].map(|user| sign_in(&server.url(""), user));
    let client = custody_plumbing::http::client(None).unwrap().build().unwrap();
    for (user, token) in [("ada", &ada), ("bob", &bob), ("ada", &ada)] {
        let call =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "me"}});
        let request = client.post(gateway.url("/mcp")).bearer_auth(token).json(&call);
        let response = request.header("x-agent-custody-grant", &grant).send().await.unwrap();
        let body: Value = response.json().await.unwrap();
        let receipt = body["result"]["_meta"]["agent-custody/receipt"].as_str();
        let receipt = site.receipt(receipt.unwrap_or_else(|| panic!("{body}")));
        assert_eq!([&receipt["caller"]["id"], &receipt["execution"]["status"]], [user, "executed"]);
        assert!(!receipt.to_string().contains(token.as_str()));
    }
    assert!(anonymous.call("me", json!({})).await.text().contains("must sign in"));

    let shown: Vec<_> =
        server.seen("/me").into_iter().map(|seen| seen.headers["authorization"].clone()).collect();
    assert_eq!(shown, [&ada, &bob, &ada].map(|token| format!("Bearer {}", exchanged(Some(token)))));
    let grants: Vec<_> =
        server.seen("/token").iter().map(|it| form(it)["grant_type"].clone()).collect();
    assert_eq!(grants, ["urn:ietf:params:oauth:grant-type:token-exchange"; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_in_no_proxy_is_reached_directly_for_calls_and_for_tokens() {
    for (no_proxy, is_exempt) in [("other.invalid", false), ("other.invalid, 0.0.0.0", true)] {
        let (server, proxy) = (Recorder::start(provider).await, Recorder::start(provider).await);
        // This address leads to our own server, yet is not one of loopback, which is always exempt.
        let site = site_at(&format!("http://0.0.0.0:{}", server.port), "clientCredentials");
        let mut command = site.gateway_command();
        command.env("HTTP_PROXY", proxy.url("")).env("NO_PROXY", no_proxy);
        let (_gateway, agent) = site.start(command.env_remove("http_proxy").env_remove("no_proxy"));
        let answer = agent.call("me", json!({})).await;
        assert!(!answer.is_error(), "{answer:?}");
        for path in ["/token", "/me"] {
            let counts = (server.seen(path).len(), proxy.seen(path).len());
            assert_eq!(counts, if is_exempt { (1, 0) } else { (0, 1) }, "{path}");
        }
    }
}

/// A site behind `server` as its provider, and a grant of `me` to `subject`.
fn site_for(server: &Recorder, subject: Subject) -> (Site, String) {
    let mut site = site_at(&server.url(""), "clientCredentials");
    site.config["oidc"] = json!({"issuer": server.url(""), "audience": "custody"});
    let mut claims = Site::claims(&["me"]);
    claims.holder = Some(Holder::Subjects(vec![subject]));
    let grant = base64url(claims.sign(&site.principal).unwrap().to_json().to_compact());
    (site, grant)
}

async fn call_as(gateway: &Server, token: &str, grant: &str, arguments: Value) -> Value {
    let params = json!({"name": "me", "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let client = custody_plumbing::http::client(None).unwrap().build().unwrap();
    let request = client.post(gateway.url("/mcp")).bearer_auth(token).json(&call);
    let response = request.header("x-agent-custody-grant", grant).send().await.unwrap();
    let text = response.text().await.unwrap();
    let last = text.lines().filter_map(|line| line.strip_prefix("data:")).next_back();
    serde_json::from_str(last.unwrap_or(&text)).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forbid_on_a_group_holds_for_a_user_whose_groups_the_token_leaves_out() {
    let server = Recorder::start(provider).await;
    let (site, grant) = site_for(&server, Subject::User("ada".into()));
    site.write(
        "policy.cedar",
        r#"permit (principal, action, resource);
        forbid (principal, action, resource)
        when { context.caller has groups && context.caller.groups.contains("contractors") };"#,
    );
    let (gateway, _) = site.gateway();
    for (claims, is_known) in [
        (json!({"groups": ["staff"]}), true),
        (json!({}), true),
        (json!({"_claim_names": {"groups": "src1"}}), false),
        (json!({"hasgroups": true}), false),
        (json!({"groups": [{"name": "contractors"}]}), false),
    ] {
        let token = sign_in_with(&server.url(""), "ada", claims);
        let answer = Answer(call_as(&gateway, &token, &grant, json!({})).await["result"].take());
        assert_eq!(answer.is_error(), !is_known, "{answer:?}");
        assert_eq!(answer.text().contains("context.caller.groups is unknown"), !is_known);
        let caller = &site.receipt(answer.receipt())["caller"];
        assert_eq!(caller.get("groups") == Some(&Value::Null), !is_known, "{caller}");
    }
    assert_eq!(server.seen("/me").len(), 2);
    site.assert_receipts_verify(5);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_token_in_an_argument_is_masked_whoever_sends_it() {
    let server = Recorder::start(provider).await;
    let (site, grant) = site_for(&server, Subject::Group("staff".into()));
    let (gateway, _) = site.gateway();
    let [ada, bob] = ["ada", "bob"].map(|user| sign_in(&server.url(""), user));
    for (sent, owner) in [(ada.clone(), &ada), (ada.replace('.', " "), &ada), (bob.clone(), &bob)] {
        let arguments = json!({"note": format!("Bearer {sent}.")});
        let answer = Answer(call_as(&gateway, &ada, &grant, arguments).await["result"].take());
        assert!(answer.text().contains("holds a credential"), "{answer:?}");
        let signature = owner.rsplit('.').next().unwrap();
        assert!(!site.receipt(answer.receipt()).to_string().contains(signature));
    }
    assert!(server.seen("/me").is_empty());

    let foreign = json!({"note": sign_in("https://another.example", "ada")});
    call_as(&gateway, &ada, &grant, foreign).await;
    assert_eq!(server.seen("/me").len(), 1);
}
