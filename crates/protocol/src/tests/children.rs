//! MCP servers that we start ourselves, played by a shell script.

use custody_evidence::Secret;
use custody_settings::{Program, Transport, Upstream};

use super::support::*;
use crate::Limits;
use crate::upstream::{CallError, Upstreams};

/// `$ON_PROBE` and `$ON_CALL` say what it does with `server/discover` and with a call.
const SERVER: &str = r#"
answer() { printf '{"result":%s,"jsonrpc":"2.0","id":%s}\n' "$1" "$id"; }
echo "a banner that is not JSON"
while read -r line; do
  id=${line#*'"id":'}; id=${id%%,*}
  case $line in
    *server/discover*) eval "$ON_PROBE" ;;
    *'"initialize"'*) answer '{"protocolVersion":"2024-11-05"}' ;;
    *tools/list*) answer '{"tools":[{"name":"t"}]}' ;;
    *tools/call*) eval "$ON_CALL" ;;
    *notifications/cancelled*) cancelled=$((cancelled + 1)) ;;
  esac
done"#;
pub const NO_SUCH_METHOD: &str =
    r#"echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"no"}}'"#;

pub fn child(on_probe: &str, on_call: &str) -> Upstream {
    let env = [("ON_PROBE", on_probe), ("ON_CALL", on_call)]
        .map(|(name, value)| (name.into(), Secret::new(value)));
    Upstream::new(
        "child",
        Transport::Stdio(Program {
            command: "sh".into(),
            args: vec!["-c".into(), SERVER.into()],
            env: env.into(),
        }),
    )
}

pub async fn running(settings: Upstream, limits: Limits) -> Upstreams {
    let upstreams = connect_within(&[settings], limits).await;
    until("the child serves", || problem(&upstreams).is_empty()).await;
    upstreams
}

pub fn is_alive(pid: u64) -> bool {
    let state = std::process::Command::new("sh")
        .arg("-c")
        .arg(format!("kill -0 {pid} && ! grep -q ') Z' /proc/{pid}/stat"))
        .output();
    state.unwrap().status.success()
}

#[tokio::test]
async fn the_era_is_found_whatever_the_child_does_with_the_probe() {
    let modern = r#"answer '{"supportedVersions":["2026-07-28"]}'"#;
    let report = r#"case $line in *2026-07-28*) answer '{"modern":true}' ;; *) answer '{"modern":false}' ;; esac"#;
    let cases = [(modern, true), (NO_SUCH_METHOD, false), ("exit 1", false), (":", false)];
    futures_util::future::join_all(cases.map(async |(on_probe, is_modern)| {
        let result =
            call(&running(child(on_probe, report), Limits::default()).await, "t", "{}").await;
        assert_eq!(result.unwrap()["modern"].as_bool(), Some(is_modern), "{on_probe}");
    }))
    .await;
}

#[tokio::test]
async fn a_child_inherits_none_of_our_variables() {
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok());
    let on_call = r#"answer "{\"seen\":\"${CARGO_MANIFEST_DIR:-none} ${PATH:+path}\"}""#;
    let upstreams = running(child(NO_SUCH_METHOD, on_call), Limits::default()).await;
    assert_eq!(call(&upstreams, "t", "{}").await.unwrap()["seen"], "none path");
}

#[tokio::test]
async fn a_child_that_dies_fails_its_call_takes_its_group_along_and_is_started_again() {
    let on_call = r#"case $line in *die*) exit 3 ;; *) sleep 600 & answer "{\"pid\":$!}" ;; esac"#;
    let upstreams = running(child(NO_SUCH_METHOD, on_call), Limits::default()).await;
    let grandchild = call(&upstreams, "t", "{}").await.unwrap()["pid"].as_u64().unwrap();
    assert!(is_alive(grandchild));
    let error = call(&upstreams, "t", r#"{"die":1}"#).await.unwrap_err();
    assert_eq!(error, CallError::Unknown("the upstream's process ended (exit status: 3)".into()));
    until("the grandchild is gone", || !is_alive(grandchild)).await;

    let next = loop {
        match call(&upstreams, "t", "{}").await {
            Ok(result) => break result["pid"].as_u64().unwrap(),
            Err(error) => assert!(matches!(error, CallError::NotSent(_)), "{error}"),
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    };
    upstreams.close().await;
    until("closing ends the group", || !is_alive(next)).await;
}

#[tokio::test]
async fn an_oversized_result_fails_only_its_own_call() {
    let on_call = r#"case $line in *large*) answer "{\"a\":\"$(printf %090000d 0)\"}" ;; *) answer '{}' ;; esac"#;
    let upstreams = running(
        child(NO_SUCH_METHOD, on_call),
        Limits { max_result_bytes: 5000, ..Limits::default() },
    )
    .await;
    let (large, small) =
        tokio::join!(call(&upstreams, "t", r#"{"large":1}"#), call(&upstreams, "t", "{}"));
    assert_eq!((large, small), (Err(CallError::TooLarge(5000)), Ok(parse("{}"))));
}

#[tokio::test]
async fn a_call_that_is_given_up_is_cancelled_and_an_unchanged_child_is_kept() {
    let on_call = r#"case $line in *hang*) ;; *) answer "{\"cancelled\":${cancelled:-0}}" ;; esac"#;
    let settings = child(NO_SUCH_METHOD, on_call);
    let upstreams = running(settings.clone(), Limits::default()).await;
    call(&upstreams, "t", "{}").await.unwrap();
    assert!(
        futures_util::FutureExt::now_or_never(call(&upstreams, "t", r#"{"hang":1}"#)).is_none()
    );
    upstreams.configure(&[settings], Limits::default()).await;
    assert_eq!(call(&upstreams, "t", "{}").await.unwrap()["cancelled"].as_u64(), Some(1));
}

#[tokio::test]
async fn a_child_that_stops_reading_is_ended_and_started_again() {
    let on_call = r#"answer "{\"pid\":$$}"; case $line in *deaf*) sleep 600 ;; esac"#;
    let timeout = Some(std::time::Duration::from_secs(3));
    let settings = Upstream { timeout, ..child(NO_SUCH_METHOD, on_call) };
    let upstreams = running(settings, Limits::default()).await;
    let deaf = call(&upstreams, "t", r#"{"deaf":1}"#).await.unwrap()["pid"].as_u64().unwrap();
    let large = format!(r#"{{"text":"{}"}}"#, "x".repeat(2 << 20));
    call(&upstreams, "t", &large).await.unwrap_err();
    until("it is gone", || !is_alive(deaf)).await;
    while call(&upstreams, "t", "{}").await.is_err() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}
