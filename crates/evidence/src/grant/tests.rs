use std::time::Duration;

use super::*;
use crate::{Envelope, Json, PrivateKey, Time};

const HOUR: Duration = Duration::from_secs(3600);

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

/// The claims of link `depth`, signed by key `depth` and delegable with the next.
fn claims(depth: u8, parent: Option<Envelope>) -> Claims {
    let start = Time::from_millis(1_800_000_000_000);
    let scopes = vec!["read".into(), "write".into()];
    let claims = Claims::new("user", &format!("agent-{depth}"), scopes, start, start.plus(HOUR));
    Claims { agent_key: Some(key(depth + 1).public()), parent, ..claims }
}

fn chain(links: u8) -> Envelope {
    (0..links)
        .fold(None, |parent, depth| Some(claims(depth, parent).sign(&key(depth)).unwrap()))
        .unwrap()
}

/// Signs without the checks that `Claims::sign` makes, as a dishonest agent would.
fn forge(claims: &Claims, key: &PrivateKey) -> Envelope {
    Envelope::sign(
        PAYLOAD_TYPE,
        &Json::encode(claims).into_object().unwrap().with("version", "0.1"),
        key,
    )
}

fn verify(envelope: &Envelope) -> Result<Grant, GrantError> {
    Grant::verify(envelope, &[key(0).public()])
}

#[test]
fn a_chain_of_four_leads_back_to_the_principal_and_five_are_too_many() {
    let grant = verify(&chain(4)).unwrap();
    assert_eq!((grant.links().len(), grant.principal_key()), (4, key(0).id()));
    assert_eq!(grant.claims().agent, "agent-3");
    assert!(matches!(
        verify(&forge(&claims(4, Some(chain(4))), &key(4))),
        Err(GrantError::TooLong)
    ));
}

#[test]
fn only_the_first_link_may_be_signed_by_a_principal() {
    assert!(matches!(Grant::verify(&chain(2), &[key(1).public()]), Err(GrantError::Untrusted)));
    assert!(matches!(
        verify(&forge(&claims(1, Some(chain(1))), &key(0))),
        Err(GrantError::WrongSigner(_))
    ));
}

#[test]
fn a_child_cannot_widen_its_parent() {
    let child = claims(1, Some(chain(1)));
    let error = |claims: Claims| verify(&forge(&claims, &key(1))).unwrap_err();
    assert!(matches!(
        error(Claims { scopes: vec!["admin".into()], ..child.clone() }),
        GrantError::WiderScope(_)
    ));
    assert!(matches!(
        error(Claims { principal: "root".into(), ..child.clone() }),
        GrantError::OtherPrincipal(_)
    ));
    let later = Claims { expires_at: child.expires_at.plus(HOUR), ..child.clone() };
    let earlier = Claims { issued_at: child.issued_at.minus(HOUR), ..child };
    assert!(matches!(
        [error(later), error(earlier)],
        [GrantError::WiderWindow(_), GrantError::WiderWindow(_)]
    ));
}

#[test]
fn a_grant_without_an_agent_key_cannot_be_delegated() {
    let parent = Claims { agent_key: None, ..claims(0, None) }.sign(&key(0)).unwrap();
    assert!(matches!(claims(1, Some(parent)).sign(&key(1)), Err(GrantError::NotDelegable(_))));
}

#[test]
fn the_window_includes_its_start_and_not_its_end() {
    let grant = verify(&chain(1)).unwrap();
    let Claims { issued_at, expires_at, .. } = *grant.claims();
    assert_eq!(grant.validity(issued_at.minus(Duration::from_millis(1))), Validity::NotYet);
    assert_eq!(grant.validity(issued_at), Validity::InForce);
    assert_eq!(grant.validity(expires_at), Validity::Expired);
}

#[test]
fn the_secret_travels_in_the_header_and_never_in_the_envelope() {
    let issued = Credential::issue(claims(0, None), &key(0)).unwrap();
    let presented = Credential::from_header(issued.to_header().expose()).unwrap();
    let secret = presented.secret.unwrap();
    assert_eq!(
        verify(&presented.envelope).unwrap().claims().holder,
        Some(Holder::TokenHash(secret.hash()))
    );

    let whole_file = Envelope::parse(issued.to_file().expose()).unwrap();
    assert!(!verify(&whole_file).unwrap().envelope().to_compact().contains(secret.expose()));
    assert!(matches!(
        verify(&forge(&claims(1, Some(whole_file)), &key(1))),
        Err(GrantError::EmbeddedSecret)
    ));
}
