//! Tests of statements, revocations, fact ids and notes.

use custody_evidence::{Digest, Time};
use custody_store::{Database, Kind, Revoked, Statement, Store};

use super::samples::envelope;
use super::{new_location, open};

#[tokio::test]
async fn a_statement_is_kept_only_when_it_says_something_new() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    let state = async |store: &Database, kind, value: &str| {
        let (key, time, envelope) = (String::new(), Time::now(), envelope(value));
        store
            .record_statement(Statement { kind, key, value: value.into(), time, envelope })
            .await
            .unwrap()
    };
    assert_eq!(state(&first, Kind::Policy, "a").await, Some(1));
    assert_eq!(state(&second, Kind::Policy, "a").await, None);
    assert_eq!(state(&second, Kind::Grant, "a").await, Some(2));
    assert_eq!(state(&second, Kind::Policy, "b").await, Some(3));
    assert_eq!(state(&first, Kind::Policy, "a").await, Some(4));
}

#[tokio::test]
async fn tombstones_outlive_their_writer() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let tombstones = vec![Revoked::Digest(Digest::of("grant")), Revoked::Name("shop/agent".into())];
    store.revoke(tombstones.clone()).await.unwrap();
    store.revoke(tombstones.clone()).await.unwrap();
    store.close().await;
    assert_eq!(open(&location).await.revoked().await.unwrap(), tombstones);
}

#[tokio::test]
async fn a_poll_returns_each_revocation_of_another_owner_once() {
    let (location, _guard) = new_location();
    let (polling, revoking) = (open(&location).await, open(&location).await);
    let revoked = |name: &str| vec![Revoked::Digest(Digest::of(name))];
    for name in ["first", "second", "third"] {
        revoking.revoke([revoked("first"), revoked(name)].concat()).await.unwrap();
        assert!(polling.revoked().await.unwrap().contains(&revoked(name)[0]));
        assert_eq!(polling.newly_revoked().await.unwrap(), revoked(name));
        assert_eq!(polling.newly_revoked().await.unwrap(), []);
    }
}

#[tokio::test]
async fn fact_ids_are_per_session_in_order_of_first_sight_and_bounded() {
    let (location, _guard) = new_location();
    let (store, session) = (open(&location).await, Digest::of("session"));
    store.remember_facts(session, vec!["b".into(), "a\0".into()]).await.unwrap();
    store.remember_facts(session, vec!["c".into(), "b".into()]).await.unwrap();
    assert_eq!(store.facts(session).await.unwrap(), ["b", "a\0", "c"]);
    assert!(store.facts(Digest::of("another")).await.unwrap().is_empty());
    store.remember_facts(session, (0..1200).map(|n| n.to_string()).collect()).await.unwrap();
    assert_eq!(store.facts(session).await.unwrap().len(), 1000);
}

#[tokio::test]
async fn a_note_is_taken_once_and_a_sender_crowds_out_only_its_own() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    let leave = async |key: &str, sender: &str, text: &str| {
        first.leave_note(Digest::of(key), Digest::of(sender), text.into()).await.unwrap();
    };
    let take = async |key: &str| second.take_note(Digest::of(key)).await.unwrap();
    leave("key", "ada", "old").await;
    leave("key", "ada", "new").await;
    let keys: Vec<_> = (0..70).map(|n| n.to_string()).collect();
    for key in &keys {
        leave(key, "bob", "").await;
    }
    assert_eq!([take("key").await, take("key").await], [Some("new".into()), None]);
    let mut kept = Vec::new();
    for key in &keys {
        kept.extend(take(key).await.map(|_| key.as_str()));
    }
    assert_eq!((kept.len(), kept.last()), (64, Some(&"69")));
}
