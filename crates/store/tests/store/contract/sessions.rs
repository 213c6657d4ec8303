//! Tests of the upstream sessions and catalogs that replicas share.

use std::time::Duration;

use custody_evidence::Digest;
use custody_store::{Database, Guards, SessionClaim, Store};

use super::{new_location, open};

const HOUR: Duration = Duration::from_secs(3600);

fn claim(key: &str, stale: Option<&str>, offered: Option<&str>) -> SessionClaim {
    SessionClaim {
        upstream: Digest::of("upstream"),
        key: Digest::of(key),
        stale: stale.map(Into::into),
        offered: offered.map(Into::into),
        lifetime: HOUR,
    }
}

#[tokio::test]
async fn the_first_session_offered_stands_until_it_is_named_as_stale() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    for (store, stale, offered, kept) in [
        (&first, None, None, None),
        (&first, None, Some("a"), Some("a")),
        (&second, None, Some("b"), Some("a")),
        (&second, Some("a"), Some("c"), Some("c")),
        (&first, Some("a"), None, Some("c")),
    ] {
        let claimed = store.claim_session(claim("ada", stale, offered)).await.unwrap();
        assert_eq!(claimed.as_deref(), kept);
    }
}

#[tokio::test]
async fn an_expired_session_goes_to_one_sweep_of_its_upstream_unless_it_was_used() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    for name in ["used", "idle"] {
        let expired = SessionClaim { lifetime: Duration::ZERO, ..claim(name, None, Some(name)) };
        first.claim_session(expired).await.unwrap();
    }
    let sweep = async |store: &Database, upstream: &str, used: &[&str]| {
        let used = used.iter().map(Digest::of).collect();
        let swept = store.sweep_sessions(Digest::of(upstream), used, HOUR).await.unwrap();
        [swept.live.concat(), swept.expired.concat()]
    };
    assert_eq!(sweep(&first, "another", &[]).await, ["", ""]);
    assert_eq!(sweep(&second, "upstream", &["used"]).await, ["used", "idle"]);
    assert_eq!(sweep(&first, "upstream", &[]).await, ["used", ""]);
}

#[tokio::test]
async fn each_upstream_has_its_latest_catalog_until_that_is_removed() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    for (upstream, sealed) in [("a", Some("1")), ("b", Some("2")), ("a", Some("3")), ("b", None)] {
        first.set_catalog(upstream.into(), sealed.map(Into::into)).await.unwrap();
    }
    assert_eq!(second.catalogs().await.unwrap(), [("a".into(), "3".into())]);
}
