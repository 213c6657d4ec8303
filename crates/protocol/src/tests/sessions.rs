//! A session or a child for each party.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use custody_evidence::{Digest, Json, Object, Secret};
use custody_settings::{Endpoint, Protocol, SessionMode, Sessions, Transport, Upstream};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::children::{NO_SUCH_METHOD, child, is_alive, running};
use super::support::*;
use crate::upstream::{CallError, Claim, Party, Request, SessionDirectory, SweepResult, Upstreams};
use crate::wire::mcp::{CALL, DISCOVER, INITIALIZE, LIST};
use crate::{Bridge, Limits, Relay};

const REPORT_PID: &str = r#"answer "{\"place\":$$}""#;

fn party(name: &str) -> Party {
    Party::new(Digest::of(name))
}

/// The session or process that serves `party`.
async fn try_session_of(upstreams: &Upstreams, party: Party) -> Result<Json, CallError> {
    let (arguments, relay) = (Object::new(), Relay::default());
    let request = Request { party: Some(party), ..Request::new(&arguments, &relay) };
    Ok(upstreams.tool("t").unwrap().call(request).await?["place"].clone())
}

async fn session_of(upstreams: &Upstreams, name: &str) -> Json {
    try_session_of(upstreams, party(name)).await.unwrap()
}

fn with(sessions: Sessions, upstream: Upstream) -> Upstream {
    Upstream { sessions, ..upstream }
}

fn at_most(max: u32) -> Sessions {
    Sessions { max: NonZeroU32::new(max), ..Sessions::default() }
}

fn short_lived() -> Sessions {
    Sessions { idle: Some(Duration::from_secs(1)), ..Sessions::default() }
}

/// A server with legacy sessions, whose tool `t` names the session of the call.
struct StatefulServer {
    recorder: RecordingServer,
    open: Arc<Mutex<Vec<String>>>,
}

impl StatefulServer {
    async fn start(also_modern: bool) -> Self {
        let open = Arc::<Mutex<Vec<String>>>::default();
        let known = open.clone();
        let answer =
            move |seen: &RecordedRequest| Self::answer(seen, &mut known.lock(), also_modern);
        Self { recorder: RecordingServer::start(answer).await, open }
    }

    fn answer(seen: &RecordedRequest, open: &mut Vec<String>, also_modern: bool) -> Response {
        let session = seen.headers.get("mcp-session-id").map(|id| id.to_str().unwrap());
        match (seen.json()["method"].as_str(), session) {
            (Some(INITIALIZE), _) => {
                let id = uuid::Uuid::new_v4().to_string();
                open.push(id.clone());
                let reply = seen.reply(r#"{"protocolVersion":"2025-06-18"}"#);
                ([("mcp-session-id", id)], reply).into_response()
            }
            (_, None) if !also_modern => StatusCode::BAD_REQUEST.into_response(),
            (_, Some(id)) if !open.iter().any(|it| it == id) => {
                StatusCode::NOT_FOUND.into_response()
            }
            (Some(DISCOVER), _) => seen.reply(r#"{"supportedVersions":["2026-07-28"]}"#),
            (Some(LIST), _) => seen.reply(r#"{"tools":[{"name":"t"}]}"#),
            (Some(CALL), id) => seen.reply(&format!(r#"{{"place":"{}"}}"#, id.unwrap_or("none"))),
            (None, Some(id)) if seen.line.starts_with("DELETE") => {
                open.retain(|it| it != id);
                StatusCode::OK.into_response()
            }
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }

    fn settings(&self) -> Upstream {
        mcp("u", &self.recorder.url)
    }

    fn is_open(&self, session: &Json) -> bool {
        self.open.lock().iter().any(|id| *session == id.as_str())
    }

    fn count(&self, method: &str) -> usize {
        self.recorder.all().iter().filter(|seen| seen.json()["method"] == method).count()
    }
}

/// The directory of one upstream.
#[derive(Default)]
struct Tickets(Mutex<HashMap<Digest, (String, Instant)>>);

impl SessionDirectory for Tickets {
    fn claim(&self, claim: Claim) -> BoxFuture<'_, Result<Option<String>, String>> {
        let mut tickets = self.0.lock();
        let kept = tickets.remove(&claim.key).map(|(ticket, _)| ticket);
        let kept = kept.filter(|kept| Some(kept) != claim.stale.as_ref()).or(claim.offered);
        tickets.extend(kept.clone().map(|it| (claim.key, (it, Instant::now() + claim.lifetime))));
        async { Ok(kept) }.boxed()
    }

    fn sweep(
        &self,
        _: Digest,
        used: Vec<Digest>,
        lifetime: Duration,
    ) -> BoxFuture<'_, Result<SweepResult, String>> {
        let (mut swept, now) = (SweepResult::default(), Instant::now());
        self.0.lock().retain(|key, (ticket, until)| {
            if used.contains(key) {
                *until = now + lifetime;
            }
            let list = if now < *until { &mut swept.live } else { &mut swept.expired };
            list.push(ticket.clone());
            now < *until
        });
        async { Ok(swept) }.boxed()
    }
}

async fn replica(settings: &Upstream, tickets: &Arc<Tickets>) -> Upstreams {
    let upstreams = Upstreams::with_directory(tickets.clone());
    upstreams.configure(std::slice::from_ref(settings), Limits::default()).await;
    upstreams
}

#[tokio::test]
async fn each_party_keeps_its_own_session_or_child_unless_they_are_shared() {
    let server = StatefulServer::start(false).await;
    for settings in [server.settings(), child(NO_SUCH_METHOD, REPORT_PID)] {
        let apart = running(settings.clone(), Limits::default()).await;
        let names = ["ada", "bob", "ada", "bob", "bob"];
        let places = join_all(names.map(|name| session_of(&apart, name))).await;
        assert_ne!(places[0], places[1]);
        assert_eq!(places[2..], [0, 1, 1].map(|first| places[first].clone()));
        assert!(!places.contains(&call(&apart, "t", "{}").await.unwrap()["place"]));

        let shared = Sessions { mode: SessionMode::Shared, ..at_most(1) };
        let shared = running(with(shared, settings), Limits::default()).await;
        assert_eq!(session_of(&shared, "ada").await, session_of(&shared, "bob").await);
    }
}

#[tokio::test]
async fn the_first_caller_takes_over_the_session_that_listed_the_tools() {
    let server = StatefulServer::start(false).await;
    let upstreams = connect(&[with(at_most(2), server.settings())]).await;
    let ada = session_of(&upstreams, "ada").await;
    assert_eq!(server.count(INITIALIZE), 1);

    // A call that is not sent has the tools listed again, now on a session that is nobody's.
    let (bob, listings) = (session_of(&upstreams, "bob").await, server.count(LIST));
    try_session_of(&upstreams, party("eve")).await.unwrap_err();
    until("the tools are listed again", || server.count(LIST) > listings).await;
    let listing = server.recorder.all().into_iter().rfind(|seen| seen.json()["method"] == LIST);
    let spare = listing.unwrap().headers["mcp-session-id"].to_str().unwrap().to_owned();
    assert!(ada != spare.as_str() && bob != spare.as_str());
}

#[tokio::test]
async fn a_server_without_sessions_has_no_bound_and_needs_no_directory() {
    let (server, tickets) = (StatefulServer::start(true).await, Arc::default());
    let upstreams = replica(&with(at_most(1), server.settings()), &tickets).await;
    for name in ["ada", "bob", "eve"] {
        assert_eq!(session_of(&upstreams, name).await, "none");
    }
    assert_eq!((server.count(DISCOVER), server.count(INITIALIZE)), (1, 0));
    assert!(tickets.0.lock().is_empty());
}

#[tokio::test]
async fn no_grant_or_principal_takes_every_place_and_a_refusal_names_the_cause() {
    let server = StatefulServer::start(false).await;
    let upstreams = connect(&[with(at_most(4), server.settings())]).await;
    for (name, grant, principal, refusal) in [
        ("a", "g1", "p1", None),
        ("b", "g1", "p1", None),
        ("c", "g1", "p1", Some("under this grant hold 2")),
        ("d", "g2", "p1", None),
        ("e", "g3", "p1", Some("for this principal hold 3")),
        ("f", "g4", "p2", None),
        ("g", "g5", "p3", Some("all 4 of its sessions")),
        ("a", "g1", "p1", None),
    ] {
        let party =
            Party { grant: Digest::of(grant), principal: Digest::of(principal), ..party(name) };
        match (try_session_of(&upstreams, party).await, refusal) {
            (Ok(_), None) => {}
            (Err(CallError::NotSent(why)), Some(cause))
                if why.contains(cause) && why.contains("maxSessions") => {}
            (outcome, _) => panic!("{name}: {outcome:?}"),
        }
    }
}

#[tokio::test]
async fn an_idle_session_or_child_is_ended_and_its_place_is_free_again() {
    let sessions = Sessions { max: NonZeroU32::new(1), ..short_lived() };
    let server = StatefulServer::start(false).await;
    let upstreams = connect(&[with(sessions, server.settings())]).await;
    let session = session_of(&upstreams, "ada").await;
    until("the session is deleted", || !server.is_open(&session)).await;
    assert_ne!(session_of(&upstreams, "bob").await, session);

    let grandchild = r#"sleep 600 & answer "{\"place\":$!}""#;
    let settings = with(sessions, child(NO_SUCH_METHOD, grandchild));
    let upstreams = running(settings, Limits::default()).await;
    let pid = session_of(&upstreams, "ada").await.as_u64().unwrap();
    until("the process group is gone", || !is_alive(pid)).await;
    session_of(&upstreams, "bob").await;
}

#[tokio::test]
async fn neither_a_call_in_flight_nor_a_lone_caller_loses_its_child_to_idleness() {
    let slow = format!("sleep 2; {REPORT_PID}");
    let settings = with(short_lived(), child(NO_SUCH_METHOD, &slow));
    let upstreams = running(settings, Limits::default()).await;
    let alone = Party { is_alone: true, ..party("ada") };
    let (first, pid) =
        tokio::join!(try_session_of(&upstreams, alone), session_of(&upstreams, "bob"));
    until("the other child has idled out", || !is_alive(pid.as_u64().unwrap())).await;
    assert_eq!(try_session_of(&upstreams, alone).await.unwrap(), first.unwrap());
}

#[tokio::test]
async fn a_child_that_dies_takes_only_its_own_partys_state_along() {
    let upstreams = running(child(NO_SUCH_METHOD, REPORT_PID), Limits::default()).await;
    let (ada, bob) = (session_of(&upstreams, "ada").await, session_of(&upstreams, "bob").await);
    let kill = std::process::Command::new("sh").args(["-c", &format!("kill {bob}")]).status();
    assert!(kill.unwrap().success());
    let again = loop {
        match try_session_of(&upstreams, party("bob")).await {
            Ok(again) if again != bob => break again,
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    };
    assert_ne!(again, ada);
    assert_eq!(session_of(&upstreams, "ada").await, ada);
}

#[tokio::test]
async fn replicas_agree_on_a_session_also_when_they_race_restart_or_the_server_forgets() {
    let (server, tickets) = (StatefulServer::start(false).await, Arc::default());
    let settings = server.settings();
    let (one, two) = (replica(&settings, &tickets).await, replica(&settings, &tickets).await);
    let (ada, again) = tokio::join!(session_of(&one, "ada"), session_of(&two, "ada"));
    assert_eq!(ada, again);
    assert_ne!(session_of(&two, "bob").await, ada);

    one.close().await;
    let three = replica(&settings, &tickets).await;
    assert_eq!(session_of(&three, "ada").await, ada);

    server.open.lock().clear();
    let renewed = session_of(&two, "ada").await;
    assert!(renewed != ada && session_of(&three, "ada").await == renewed);
}

#[tokio::test]
async fn the_session_of_a_replica_that_has_stopped_is_ended_by_another() {
    let (server, tickets) = (StatefulServer::start(false).await, Arc::default());
    let settings = with(short_lived(), server.settings());
    let one = replica(&settings, &tickets).await;
    let session = session_of(&one, "ada").await;
    one.close().await;
    let _two = replica(&settings, &tickets).await;
    until("the session is deleted", || !server.is_open(&session)).await;
}

#[tokio::test]
async fn a_legacy_client_gets_a_legacy_session_where_there_is_one_unless_the_era_is_pinned() {
    let legacy = |name| Party {
        client: crate::Profile { is_legacy: true, ..Default::default() },
        ..party(name)
    };
    let server = StatefulServer::start(true).await;
    let pinned = async |protocol| connect(&[Upstream { protocol, ..server.settings() }]).await;
    let upstreams = pinned(None).await;
    let ada = try_session_of(&upstreams, legacy("ada")).await.unwrap();
    assert!(server.is_open(&ada));
    assert_eq!(try_session_of(&upstreams, legacy("ada")).await.unwrap(), ada);
    assert_ne!(try_session_of(&upstreams, legacy("bob")).await.unwrap(), ada);
    assert_eq!(session_of(&upstreams, "ada").await, "none");

    let modern = pinned(Some(Protocol::Modern)).await;
    assert_eq!(try_session_of(&modern, legacy("ada")).await.unwrap(), "none");
    let always_legacy = pinned(Some(Protocol::Legacy)).await;
    assert!(server.is_open(&session_of(&always_legacy, "ada").await));

    let only_modern = RecordingServer::start(|seen| match seen.json()["method"].as_str() {
        Some(INITIALIZE) => StatusCode::BAD_REQUEST.into_response(),
        _ => StatefulServer::answer(seen, &mut Vec::new(), true),
    })
    .await;
    let upstreams = connect(&[mcp("u", &only_modern.url)]).await;
    for name in ["ada", "bob"] {
        assert_eq!(try_session_of(&upstreams, legacy(name)).await.unwrap(), "none");
    }
    let offers = only_modern.all().into_iter().filter(|seen| seen.json()["method"] == INITIALIZE);
    assert_eq!(offers.count(), 1);
}

#[tokio::test]
async fn a_server_that_lacks_the_pinned_era_is_reported() {
    let server = StatefulServer::start(false).await;
    for settings in [server.settings(), child(NO_SUCH_METHOD, REPORT_PID)] {
        let upstreams = connect(&[Upstream { protocol: Some(Protocol::Modern), ..settings }]).await;
        until("it is reported", || problem(&upstreams).contains("protocol: modern")).await;
    }
}

#[tokio::test]
async fn a_bridge_gives_each_party_one_child_whichever_replica_calls() {
    let Transport::Stdio(program) = child(NO_SUCH_METHOD, REPORT_PID).transport else {
        unreachable!()
    };
    let bridge = Bridge::start(program, at_most(2), None, Secret::new("token")).await;
    let headers = [("authorization".into(), Secret::new("Bearer token"))].into();
    let endpoint = Endpoint { headers, ..endpoint(&serve(Arc::new(bridge)).await) };
    let settings = [Upstream::new("u", Transport::Mcp(endpoint))];
    let (one, two) = (connect(&settings).await, connect(&settings).await);
    until("both list the tool", || one.tool("t").is_some() && two.tool("t").is_some()).await;

    let (ada, bob) = (session_of(&one, "ada").await, session_of(&one, "bob").await);
    assert_ne!(ada, bob);
    assert_eq!([session_of(&two, "ada").await, session_of(&two, "bob").await], [ada, bob]);
    let refused = try_session_of(&two, party("eve")).await;
    assert!(
        matches!(&refused, Err(CallError::NotSent(why)) if why.contains("all 2")),
        "{refused:?}"
    );
}
