//! The commands `keygen`, `grant` and `delegate`.

use std::os::unix::fs::PermissionsExt;

use custody_e2e::Site;
use custody_evidence::PublicKey;
use custody_evidence::grant::{Credential, Grant, Holder};

use super::Shell;

const GRANT: &str =
    "grant --key principal.key --principal user_456 --agent planner --scopes a,b --out grant.json";

fn with_keys() -> Site {
    let site = Site::default();
    site.ok("keygen --name agent");
    site
}

fn read(site: &Site, name: &str) -> (Grant, Credential) {
    let credential = Credential::parse(site.read(name)).unwrap();
    let key = PublicKey::from_pem(&site.read("principal.pub")).unwrap();
    (Grant::verify(&credential.envelope, &[key]).unwrap(), credential)
}

#[track_caller]
fn assert_refused(site: &Site, line: &str, words: &str) {
    let run = site.run(line);
    assert!(run.code == 2 && run.stderr.contains(words), "{line}: {run:?}");
}

#[test]
fn keygen_keeps_the_private_key_private_and_never_replaces_one() {
    let site = Site::default();
    let output = site.ok("keygen --dir keys --name gateway");
    let (public, private) = (site.read("keys/gateway.pub"), site.read("keys/gateway.key"));
    assert!(output.starts_with(&format!("keyid {}\n", PublicKey::from_pem(&public).unwrap().id())));
    assert_eq!(site.path("keys/gateway.key").metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_refused(&site, "keygen --dir keys --name gateway", "never replaced");
    assert_eq!(site.read("keys/gateway.key"), private);
}

#[test]
fn a_grant_is_bound_to_a_secret_that_no_child_holds() {
    let site = with_keys();
    site.ok(&format!("{GRANT} --ttl-hours 0.5 --agent-key agent.pub --total-calls 3"));
    site.ok(
        "delegate --key agent.key --parent grant.json --agent refunder --scopes b --out child.json",
    );
    let ((parent, credential), (child, _)) = (read(&site, "grant.json"), read(&site, "child.json"));
    let (claims, secret) = (parent.claims(), credential.secret.unwrap());
    assert_eq!(claims.holder, Some(Holder::TokenHash(secret.hash())));
    assert_eq!(claims.expires_at.since(claims.issued_at).as_secs(), 1800);
    assert_eq!(claims.limits.unwrap().total_calls, Some(3));
    assert_eq!((child.links().len(), child.claims().expires_at), (2, claims.expires_at));
    assert!(child.claims().parent.as_ref().unwrap().extra().is_empty());
}

#[test]
fn what_no_gateway_would_take_is_refused_with_its_cause() {
    let site = with_keys();
    let delegate = "delegate --parent grant.json --agent refunder --out child.json";
    assert_refused(&site, &format!("{GRANT} --ttl-hours 0"), "positive number of hours");
    assert_refused(&site, &format!("{GRANT} --scopes *"), "no wildcard");
    assert_refused(
        &site,
        &GRANT.replace("principal.key", "principal.pub"),
        "principal.pub: not an Ed25519 private key",
    );
    site.ok(GRANT);
    assert_refused(&site, &format!("{delegate} --key agent.key --scopes a"), "--agent-key");
    site.ok(&format!("{GRANT} --agent-key agent.pub"));
    assert_refused(&site, &format!("{delegate} --key agent.key --scopes c"), "scope \"c\"");
    assert_refused(
        &site,
        &format!("{delegate} --key agent.key --scopes a --ttl-hours 25"),
        "parent expires",
    );
    assert_refused(&site, &format!("{delegate} --key principal.key --scopes a"), "agentKey");
    assert!(!site.path("child.json").exists());
}

#[test]
fn the_fourth_link_warns_and_the_fifth_is_refused() {
    let site = with_keys();
    site.ok(&format!("{GRANT} --agent-key agent.pub"));
    let line = "delegate --key agent.key --agent-key agent.pub --parent grant.json --agent sub --scopes a --out grant.json";
    let runs = [2, 3, 4, 5]
        .map(|_| site.run(line))
        .map(|run| (run.code, run.stderr.contains("stops at three")));
    assert_eq!(runs, [(0, false), (0, false), (0, true), (2, false)]);
}
