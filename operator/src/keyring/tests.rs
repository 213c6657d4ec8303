//! Tests of key rotation.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::*;

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

fn day(number: i64) -> Time {
    Time::from_millis(number * 86_400_000)
}

fn stored(keyring: &Keyring) -> Secret {
    let data = keyring.files().into_iter().map(|(name, text)| (name, ByteString(text.into())));
    Secret { data: Some(data.collect()), ..Secret::default() }
}

#[test]
fn a_new_key_is_pinned_before_it_signs_and_the_old_one_is_kept_public() {
    let mut keyring = Keyring::new(KeyRole::Log, key(1), None, day(0));
    keyring.request(None, Some("first"), day(1));
    let next = keyring.next().unwrap();
    assert_eq!(
        (keyring.active().id(), keyring.trusted_keys(day(1))),
        (key(1).id(), vec![key(1).public(), next])
    );

    let mut keyring = Keyring::read(KeyRole::Log, &stored(&keyring)).unwrap();
    keyring.switch(day(2));
    assert_eq!(keyring.active().public(), next);
    assert_eq!((keyring.trusted_keys(day(2)).len(), keyring.trusted_keys(day(4))), (2, vec![next]));
    assert_eq!(keyring.retired().collect::<Vec<_>>(), [key(1).public()]);
    assert!(!keyring.files().contains_key(&private_file(&key(1).public())));
}

#[test]
fn a_gateways_retired_key_is_kept_for_eight_days() {
    let mut keyring = Keyring::new(KeyRole::Gateway, key(1), None, day(0));
    for (seed, number) in [(2, 1), (3, 5)] {
        keyring.request(Some(key(seed)), None, day(number));
        keyring.switch(day(number));
    }
    for (number, kept, days_left) in
        [(8, &[1, 2][..], Some(1)), (9, &[2], Some(4)), (13, &[], None)]
    {
        keyring.expire(day(number));
        keyring = Keyring::read(KeyRole::Gateway, &stored(&keyring)).unwrap();
        let retired_private: Vec<_> =
            keyring.retired_private().iter().map(PrivateKey::id).collect();
        assert_eq!(retired_private, Vec::from_iter(kept.iter().map(|seed| key(*seed).id())));
        assert_eq!(keyring.next_expiry(day(number)).map(|left| left.as_secs() / 86_400), days_left);
    }
    assert_eq!((keyring.active().id(), keyring.retired().count()), (key(3).id(), 2));
}

#[test]
fn an_annotation_rotates_once_even_if_it_is_removed_and_put_back() {
    let mut keyring = Keyring::new(KeyRole::Log, key(1), Some("first"), day(0));
    for rotation in [Some("first"), None, Some("first")] {
        keyring.request(None, rotation, day(1));
        assert_eq!(keyring.next(), None);
    }
}

#[test]
fn a_named_key_is_followed_and_going_back_calls_the_rotation_off() {
    let mut keyring = Keyring::new(KeyRole::Log, key(1), None, day(0));
    keyring.request(Some(key(2)), None, day(1));
    assert_eq!(keyring.next(), Some(key(2).public()));
    keyring.request(Some(key(1)), None, day(1));
    assert_eq!((keyring.next(), keyring.status().len()), (None, 1));
}

#[test]
fn a_secret_without_its_private_key_is_not_read() {
    let mut secret = stored(&Keyring::new(KeyRole::Log, key(1), None, day(0)));
    secret.data.as_mut().unwrap().remove(&private_file(&key(1).public()));
    assert!(Keyring::read(KeyRole::Log, &secret).is_none());
}
