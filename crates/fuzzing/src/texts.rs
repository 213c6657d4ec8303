//! Fuzzes the short text formats: keys, trust files, signed notes and times.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use custody_evidence::encoding::base64;
use custody_evidence::note::{Note, NoteHead, VerifierKey};
use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Json, PrivateKey, PublicKey, Secret, Time, capture};
use custody_log::{Month, PushWitness, Tile};
use custody_log_client::witness::Push;
use custody_specimens::{CAPTURE_KEY, World};
use custody_verifier::{jwk, pins};

const ORIGIN: &str = "example.com/log";

static KEY: LazyLock<PrivateKey> = LazyLock::new(|| PrivateKey::from_seed(&[1; 32]));

fn head() -> NoteHead {
    NoteHead { origin: ORIGIN.into(), tree: (7, Digest::of("root")) }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut note = head().sign(&KEY);
    note.signatures.push(note.cosignature("witness", &KEY, Time::from_millis(0)));
    let witness = VerifierKey::witness("witness", KEY.public());
    let short = ["2026-10-14T19:18:42.214+02:00", "2026-10", "tile/1/x001/234.p/5", CAPTURE_KEY];
    crate::bytes_of(short.map(String::from).into_iter().chain([
        KEY.to_pem().expose().into(),
        KEY.public().to_pem(),
        format!(r#"{{"log":[{}]}}"#, jwk::of(&KEY.public())),
        World::default().trust().to_file(),
        witness.to_string(),
        format!("{witness}=https://witness.example/"),
        format!("old 3\n{}\n\n{note}", base64([7; 32])),
        note.to_string(),
    ]))
}

pub fn check(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let tile = Tile::parse(text).inspect(|tile| assert!(!tile.range().is_empty()));
    let month = round_trips::<Month>(text).inspect(|month| {
        assert_eq!(month.to_string(), text);
        assert!(month.previous().end() < month.end());
    });
    let push = Push::parse(text).inspect(|push| assert_only_our_head_verifies(&push.note));
    let note = text.parse().inspect(|note: &Note| {
        assert_eq!(note.to_string(), text);
        assert_only_our_head_verifies(note);
    });
    [tile.is_some(), month.is_some(), push.is_ok(), note.is_ok()].contains(&true)
        | round_trips::<Time>(text).is_some()
        | round_trips::<Digest>(text).is_some()
        | round_trips::<VerifierKey>(text).is_some()
        | text.parse::<PushWitness>().is_ok()
        | keys(text)
}

fn round_trips<T: FromStr<Err: Debug> + Display>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    let written = value.to_string();
    assert_eq!(written.parse::<T>().expect("what we write is read").to_string(), written);
    Some(value)
}

fn assert_only_our_head_verifies(note: &Note) {
    if note.signature_of(&VerifierKey::log(ORIGIN, KEY.public())).is_some() {
        assert_eq!(NoteHead::read(note), Ok(head()));
    }
}

fn keys(text: &str) -> bool {
    let public = PublicKey::from_pem(text).inspect(|key| {
        assert_eq!(PublicKey::from_pem(&key.to_pem()).ok(), Some(*key));
    });
    let private = PrivateKey::from_pem(text).inspect(|key| {
        assert!(public.is_err() && key.public().verifies(b"text", &key.sign(b"text")));
    });
    let pinned = pins::read(&Json::from(text)).inspect(|trust| {
        let read = Trust::parse(trust.to_file()).expect("what we write is read");
        assert_eq!(read.fingerprint(), trust.fingerprint());
    });
    private.is_ok() | pinned.is_ok() | capture::Key::parse(&Secret::new(text)).is_ok()
}
