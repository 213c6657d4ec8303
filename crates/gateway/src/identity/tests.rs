use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use custody_evidence::encoding::base64url;
use custody_evidence::{Json, Object, PrivateKey, Time, object};
use custody_settings::{self as settings, Oidc};

use super::issuer::IdentityClaims;
use super::*;
use crate::{Authenticator, Identity};

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

/// Publishes key 1 as `k1`, a shared secret as `shared`, and a key of an unknown kind.
#[derive(Clone, Default)]
struct Source(Arc<AtomicUsize>);

#[async_trait]
impl KeySource for Source {
    async fn fetch(&self) -> Result<PublishedKeys, String> {
        self.0.fetch_add(1, Ordering::Relaxed);
        let x = base64url(key(1).public().as_bytes());
        let keys = vec![
            object! {"kty": "AKP", "kid": "new", "alg": "ML-DSA-44"},
            object! {"kty": "oct", "kid": "shared", "k": base64url("secret")},
            object! {"kty": "OKP", "crv": "Ed25519", "kid": "k1", "x": x},
        ];
        Ok(PublishedKeys { issuer: "https://issuer".into(), jwks: object! {"keys": keys}.into() })
    }
}

fn claims() -> Object {
    let exp = Time::now().millis() / 1000 + 600;
    object! {"iss": "https://issuer", "aud": "us", "exp": exp, "sub": "system:serviceaccount:a:b"}
}

fn token(kid: &str, claims: Object, key: &PrivateKey) -> String {
    let part = |part: Object| base64url(Json::from(part).to_compact());
    let signed = format!("{}.{}", part(object! {"alg": "EdDSA", "kid": kid}), part(claims));
    format!("{signed}.{}", base64url(key.sign(signed.as_bytes())))
}

fn cluster(source: Source) -> Issuer {
    Issuer::of_service_accounts(source, "us".into())
}

#[tokio::test]
async fn a_projected_token_names_its_service_account() {
    let issuer = cluster(Source::default());
    let account = Identity::ServiceAccount { namespace: "a".into(), name: "b".into() };
    assert_eq!(issuer.identify(&token("k1", claims(), &key(1))).await, Ok(Some(account)));
    let foreign = token("k1", claims().with("iss", "https://other"), &key(1));
    assert_eq!(issuer.identify(&foreign).await, Ok(None));
}

#[tokio::test]
async fn a_token_that_is_wrong_in_any_way_is_refused() {
    let without = |name| {
        let mut claims = claims();
        claims.remove(name);
        claims
    };
    let header = jsonwebtoken::Header { kid: Some("shared".into()), ..Default::default() };
    let secret = jsonwebtoken::EncodingKey::from_secret(b"secret").unwrap();
    let cases = [
        (token("k1", claims(), &key(2)), "invalid"),
        (token("k1", claims().with("aud", "them"), &key(1)), "audience \"us\""),
        (token("k1", claims().with("exp", 1000_i64), &key(1)), "expired"),
        (token("k1", claims().with("nbf", 99_999_999_999_i64), &key(1)), "invalid"),
        (token("k1", claims().with("sub", "alice"), &key(1)), "\"sub\""),
        (token("k1", without("aud"), &key(1)), "aud"),
        (token("k1", without("exp"), &key(1)), "exp"),
        (jsonwebtoken::encode(&header, &Json::from(claims()), &secret).unwrap(), "issuer"),
        ("a.b.c".to_owned(), "invalid"),
    ];
    let authenticator = cluster(Source::default());
    for (token, words) in cases {
        let error = authenticator.identify(&token).await.unwrap_err();
        assert!(error.contains(words), "{error} lacks {words}");
    }
}

#[tokio::test]
async fn unknown_key_ids_do_not_flood_the_issuer() {
    let source = Source::default();
    let authenticator = cluster(source.clone());
    for id in ["x", "y", "z"] {
        authenticator.identify(&token(id, claims(), &key(1))).await.unwrap_err();
    }
    assert_eq!(source.0.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_user_is_named_by_the_chosen_claims_but_not_by_an_unverified_address() {
    let naming = IdentityClaims::User { name: "email".into(), groups: "roles".into() };
    let issuer = Issuer::new(Source::default(), vec!["us".into()], naming);
    let claims = claims().with("email", "ada@example.com").with("roles", "support");
    let groups = Groups { listed: vec!["support".into()], is_complete: true };
    let ada = Identity::User { name: "ada@example.com".into(), groups };
    assert_eq!(issuer.identify(&token("k1", claims.clone(), &key(1))).await, Ok(Some(ada)));
    let unverified = token("k1", claims.with("email_verified", false), &key(1));
    assert!(issuer.identify(&unverified).await.unwrap_err().contains("email"));
}

#[test]
fn the_challenge_and_the_metadata_lie_beneath_the_public_url() {
    let oidc: Oidc = Json::from(object! {"issuer": "https://sso"}).decode().unwrap();
    let mut settings = settings::Identity { oidc: Some(oidc), ..Default::default() };
    assert!(matches!(provider(&settings), Err(IdentityError::NoAudience)));
    settings.public_url = Some("https://tools.example.com/shop/".into());
    let challenge = provider(&settings).unwrap().unwrap().challenge().unwrap();
    let metadata = format!("https://tools.example.com/shop{METADATA_PATH}");
    assert_eq!(challenge, format!("Bearer resource_metadata=\"{metadata}\""));
    let document = resource_metadata(&settings).unwrap();
    assert_eq!(document["resource"], "https://tools.example.com/shop/mcp");
}
