//! A random chain verifies exactly when each link narrows the one before.

use std::cell::Cell;

use custody_evidence::grant::{Claims, Grant, MAX_LINKS, PAYLOAD_TYPE, Validity};
use custody_evidence::{Envelope, Json, PrivateKey, Time};
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

const TOOLS: [&str; 4] = ["read", "write", "Read", "read.all"];

#[derive(Clone, Debug)]
struct Link {
    /// One bit for each of [`TOOLS`].
    scopes: u8,
    window: (i64, i64),
    is_for_the_same_principal: bool,
    is_signed_by_the_right_key: bool,
    is_delegable: bool,
}

/// Each link is drawn as a change to the one before, so that long sound chains are common.
fn any_chain() -> impl Strategy<Value = Vec<Link>> {
    let narrowing = || prop_oneof![1 => Just(-1_i64), 7 => Just(0), 7 => Just(1)];
    let scopes = (prop_oneof![Just(0), 0..16_u8], prop_oneof![7 => Just(0), 1 => 0..16_u8]);
    let flags = [0.95; 3].map(weighted);
    vec((scopes, narrowing(), narrowing(), flags), 1..=MAX_LINKS + 1).prop_map(|changes| {
        let (mut scopes, mut window) = (0b0111, (100, 200));
        let links =
            changes.into_iter().map(|((dropped, added), start, end, [same, right, may])| {
                (scopes, window) = (scopes & !dropped | added, (window.0 + start, window.1 - end));
                Link {
                    scopes,
                    window,
                    is_for_the_same_principal: same,
                    is_signed_by_the_right_key: right,
                    is_delegable: may,
                }
            });
        links.collect()
    })
}

fn is_valid(chain: &[Link]) -> bool {
    let narrows = |[parent, child]: &[Link; 2]| {
        parent.is_delegable
            && child.is_for_the_same_principal == parent.is_for_the_same_principal
            && child.scopes & !parent.scopes == 0
            && parent.window.0 <= child.window.0
            && child.window.1 <= parent.window.1
    };
    chain.len() <= MAX_LINKS
        && chain.iter().all(|link| link.is_signed_by_the_right_key && link.scopes != 0)
        && chain.array_windows().all(narrows)
}

fn key(depth: usize) -> PrivateKey {
    PrivateKey::from_seed(&[depth as u8; 32])
}

fn has(link: &Link, tool: usize) -> bool {
    link.scopes >> tool & 1 == 1
}

/// Signs without the checks of `Claims::sign`, as a dishonest agent would.
fn sign(parent: Option<Envelope>, (depth, link): (usize, &Link)) -> Option<Envelope> {
    let scopes = (0..TOOLS.len()).filter(|tool| has(link, *tool)).map(|tool| TOOLS[tool].into());
    let principal = if link.is_for_the_same_principal { "user" } else { "User" };
    let [start, end] = [link.window.0, link.window.1].map(Time::from_millis);
    let claims = Claims {
        agent_key: link.is_delegable.then(|| key(depth + 1).public()),
        parent,
        ..Claims::new(principal, "agent", scopes.collect(), start, end)
    };
    // The wrong key is still one of the chain's: the link's own, or the principal's.
    let wrong = if depth.is_multiple_of(2) { depth + 1 } else { 0 };
    let signer = key(if link.is_signed_by_the_right_key { depth } else { wrong });
    let payload = Json::encode(&claims).into_object()?.with("version", "0.1");
    Some(Envelope::sign(PAYLOAD_TYPE, &payload, &signer))
}

#[test]
fn a_chain_verifies_exactly_when_every_link_narrows_and_then_allows_what_all_do() {
    let longest_valid = Cell::new(0);
    let outcome = TestRunner::default().run(&any_chain(), |chain| {
        let envelope = chain.iter().enumerate().fold(None, sign).unwrap();
        let grant = Grant::verify(&envelope, &[key(0).public()]);
        prop_assert_eq!(grant.is_ok(), is_valid(&chain), "{:?}", grant.err());
        let Ok(grant) = grant else { return Ok(()) };
        longest_valid.set(longest_valid.get().max(grant.links().len()));
        for (tool, name) in TOOLS.iter().enumerate() {
            prop_assert_eq!(grant.allows(name), chain.iter().all(|link| has(link, tool)));
        }
        for instant in 90..210 {
            let inside = |link: &Link| (link.window.0..link.window.1).contains(&instant);
            let is_in_force = grant.validity(Time::from_millis(instant)) == Validity::InForce;
            prop_assert_eq!(is_in_force, chain.iter().all(inside));
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(longest_valid.get(), MAX_LINKS, "the chains that were drawn show too little");
}
