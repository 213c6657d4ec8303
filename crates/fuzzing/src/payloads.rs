//! Fuzzes signed payloads, as the holder of the key could write them: receipts, grants, approvals,
//! tree heads and a gateway's other statements.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::time::Duration;

use custody_evidence::approval::{self, Approval};
use custody_evidence::capture::{OpenWith, Opened, Salts};
use custody_evidence::grant::{self, Claims, Grant};
use custody_evidence::head::{self, TreeHead};
use custody_evidence::receipt::{self, Predicate};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::verify::{Options, Report, Verifier};
use custody_evidence::{Digest, Envelope, Json, PrivateKey, Time, object};
use custody_specimens::{Kind, World};

/// More leaves than the log of the seeds has, so that a receipt comes after the bundles that it
/// embeds.
const EARLIER_LEAVES: usize = 32;

static VERIFIER: LazyLock<Verifier> = LazyLock::new(|| {
    let world = World::default();
    let options =
        Options { capture_keys: vec![World::capture_key()], log: None, ..world.options() };
    Verifier::with_options(world.trust(), options)
});
static PRINCIPAL: LazyLock<PrivateKey> = LazyLock::new(|| World::default().principal);

thread_local! {
    static WORLD: RefCell<World> = RefCell::default();
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut world = World::default();
    let mut envelopes = Vec::from(Kind::ALL.map(|kind| world.specimen(kind).envelope));
    let sign = |claims: Claims| claims.sign(&PRINCIPAL).expect("the claims are valid");
    let claims = World::claims("planner", world.now);
    let parent = sign(Claims { agent_key: Some(PRINCIPAL.public()), ..claims.clone() });
    let args = &object! { "amount": 1, "currency": "USD" }.into();
    let call = approval::Call { principal: "p", agent: "a", tool: "t", args, fields: None };
    let approval = Approval::of(&call, world.now, Duration::from_secs(60));
    envelopes.extend([
        sign(Claims { parent: Some(parent.clone()), ..claims }),
        Statement::now(Event::Grant { envelope: world.grant.clone() }).sign(&PRINCIPAL),
        approval.expect("the call can be approved").sign(&PRINCIPAL),
        world.head().sign(&PRINCIPAL),
        parent,
    ]);
    crate::bytes_of(envelopes.iter().map(Envelope::payload))
}

pub fn check(input: &[u8]) -> bool {
    let Ok(payload) = Json::parse(input) else { return false };
    let signed = |payload_type| Envelope::sign_bytes(payload_type, input.to_vec(), &PRINCIPAL);
    if let Some(predicate) = payload["predicate"].as_object() {
        disclosure_opens_what_the_key_does(Predicate(predicate));
        let statement = signed(receipt::PAYLOAD_TYPE);
        return receipt(input) | round_trips(&statement, Statement::read, Statement::sign);
    }
    // We write times to the millisecond, which can close a window that was read as open.
    let end = payload["expiresAt"].parse_str::<Time>();
    let is_writable = end.is_none_or(|end| end == Time::from_millis(end.millis()));
    check_grant(&signed(grant::PAYLOAD_TYPE))
        | round_trips(&signed(head::PAYLOAD_TYPE), TreeHead::read, TreeHead::sign)
        | (is_writable
            && round_trips(&signed(approval::PAYLOAD_TYPE), Approval::read, Approval::sign))
}

fn round_trips<T, E>(
    envelope: &Envelope,
    read: fn(&Envelope) -> Result<T, E>,
    sign: fn(&T, &PrivateKey) -> Envelope,
) -> bool {
    let written = |envelope| read(envelope).ok().map(|value| sign(&value, &PRINCIPAL));
    let Some(ours) = written(envelope) else { return false };
    assert_eq!(written(&ours).as_ref(), Some(&ours));
    true
}

fn check_grant(envelope: &Envelope) -> bool {
    let Ok(grant) = Grant::verify(envelope, &[PRINCIPAL.public()]) else { return false };
    let (first, last) = (&grant.links()[0].claims, grant.claims());
    assert!(first.principal == last.principal && first.issued_at <= last.issued_at);
    assert!(last.expires_at <= first.expires_at);
    assert!(last.scopes.iter().all(|scope| first.scopes.contains(scope)));
    true
}

fn receipt(statement: &[u8]) -> bool {
    let bundle = WORLD.with_borrow_mut(|world| {
        world.leaves = vec![Digest([0; 32]); EARLIER_LEAVES];
        world.append(Envelope::sign_bytes(receipt::PAYLOAD_TYPE, statement.into(), &world.gateway))
    });
    let report = VERIFIER.receipt(&bundle);
    if report.ok() {
        assert_coherent(&report);
    }
    report.ok()
}

/// Asserts what every reader of a verified receipt assumes.
fn assert_coherent(report: &Report) {
    let view @ Predicate(predicate) =
        report.predicate().expect("a verified receipt has a predicate");
    let request = &predicate["request"];
    if predicate.get("capture").is_none() {
        assert_eq!(request["argsDigest"].parse_str(), Some(request["args"].digest()));
    }
    let ran = view.summary().filter(|call| call.status.is_some_and(|it| it.is_forwarded()));
    if let Some((call, grant)) = ran.zip(report.grant.as_ref()) {
        assert_eq!(call.agent, grant.claims().agent);
        assert!(grant.allows(&call.tool) || predicate.get("reconciliation").is_some());
    }
}

fn disclosure_opens_what_the_key_does(predicate: Predicate<'_>) {
    let keys = &[World::capture_key()];
    let Some(by_key) = Opened::new(predicate, OpenWith { keys, disclosure: None }) else { return };
    let disclosure = by_key.disclosure(&Salts::default()).into();
    let disclosed = Opened::new(predicate, OpenWith { keys: &[], disclosure: Some(&disclosure) });
    assert_eq!(disclosed.map(|opened| opened.predicate), Some(by_key.predicate));
}
