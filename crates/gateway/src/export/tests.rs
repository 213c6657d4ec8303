use ::http::{HeaderMap, Uri};
use axum::Router;
use axum::extract::State;
use custody_evidence::{Json, Object, Secret, object};
use custody_settings::{Otel, Splunk};
use tokio::net::TcpListener;

use super::*;

const ID: &str = "0b9f6c1e-52a4-4d37-8f10-6c2d9e7a41b3";
const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

type Request = (Uri, HeaderMap, String);

fn receipt(execution: Object) -> Object {
    object! {
        "receiptId": ID,
        "timestamp": "2026-10-14T17:18:42.250Z",
        "agent": object! {"id": "support"},
        "tool": object! {"name": "stripe.refund"},
        "request": object! {"args": object! {"card": "4242-marker"}, "argsDigest": "ab"},
        "policy": object! {"decision": "deny", "reasons": vec!["policy1"]},
        "execution": execution,
    }
}

fn splunk(url: String) -> Splunk {
    let (token, index) = (Secret::new("hec\n"), Some("agents".into()));
    Splunk { url, token, index, source: None, sourcetype: None, host: None }
}

async fn collector() -> (String, mpsc::UnboundedReceiver<Request>) {
    let (sender, requests) = mpsc::unbounded_channel();
    let keep = async |State(sender): State<mpsc::UnboundedSender<Request>>, uri, headers, body| {
        sender.send((uri, headers, body)).unwrap();
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(keep).with_state(sender)).into_future(),
    );
    (url, requests)
}

async fn span_of(receipt: &Object, traceparent: Option<&str>) -> Json {
    let (url, mut requests) = collector().await;
    let headers = [("x-api-key".to_owned(), Secret::new("k"))].into();
    let otel = Otel { url: Some(url), headers, ..Otel::default() };
    let exporters = Exporters::start(&Exports { otel: Some(otel), splunk: None }).unwrap();
    exporters.offer(Some(Event::new(Predicate(receipt), traceparent)), None);
    let (uri, headers, body) = requests.recv().await.unwrap();
    assert_eq!((uri.path(), headers["x-api-key"].to_str().unwrap()), ("/v1/traces", "k"));
    assert!(!body.contains("4242-marker"));
    let body = Json::parse(body).unwrap();
    body["resourceSpans"].items()[0]["scopeSpans"].items()[0]["spans"].items()[0].clone()
}

#[tokio::test]
async fn a_span_is_named_by_its_receipt_and_a_denial_is_no_error() {
    let span = span_of(&receipt(object! {"status": "denied"}), Some("nonsense")).await;
    assert_eq!(span["traceId"], *ID.replace('-', ""));
    assert_eq!(span["spanId"], "0b9f6c1e52a44d37");
    assert_eq!(span["name"], "stripe.refund");
    assert_eq!((span["kind"].as_u64(), span["status"]["code"].as_u64()), (Some(3), Some(1)));
    let attribute = |key: &str| span["attributes"].items().iter().find(|item| item["key"] == *key);
    assert_eq!(attribute("agent_custody.policy.decision").unwrap()["value"]["stringValue"], "deny");
    assert_eq!(attribute("agent_custody.log.leaf_index"), None);
}

#[tokio::test]
async fn a_span_joins_the_callers_trace() {
    let span = span_of(&receipt(object! {"status": "failed"}), Some(TRACEPARENT)).await;
    assert_eq!(span["traceId"], TRACEPARENT[3..35]);
    assert_eq!(span["parentSpanId"], TRACEPARENT[36..52]);
    assert_eq!(span["status"]["code"].as_u64(), Some(2));
}

#[tokio::test]
async fn splunk_gets_plain_fields_and_no_withheld_text() {
    let (url, mut requests) = collector().await;
    let exporters = Exporters::start(&Exports { otel: None, splunk: Some(splunk(url)) }).unwrap();
    let execution = object! {"status": "error", "error": object! {"capture": "digest"}};
    let logged = Inclusion { leaf_index: 6, tree_size: 7, hashes: vec![] };
    exporters.offer(Some(Event::new(Predicate(&receipt(execution)), None)), Some(&logged));
    exporters.finish().await;

    let (uri, headers, body) = requests.try_recv().unwrap();
    assert_eq!(uri.path(), "/services/collector/event");
    assert_eq!(headers["authorization"], "Splunk hec");
    assert!(body.contains("\"time\":1791998322.25") && !body.contains("4242-marker"), "{body}");
    let body = Json::parse(body).unwrap();
    assert_eq!(body["index"], "agents");
    assert_eq!(body["sourcetype"], "agent-custody:receipt");
    assert_eq!(body["event"]["reason"], "(withheld under the capture rule)");
    assert_eq!(body["event"]["log_leaf_index"].as_u64(), Some(6));
    assert_eq!(body["event"].get("model"), Some(&Json::Null));
}

#[tokio::test]
async fn a_collector_that_hangs_loses_its_own_events_and_holds_up_no_other() {
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, mut requests) = collector().await;
    let otel =
        Otel { url: Some(format!("http://{}", hung.local_addr().unwrap())), ..Otel::default() };
    let exporters =
        Exporters::start(&Exports { otel: Some(otel), splunk: Some(splunk(url)) }).unwrap();
    let receipt = receipt(object! {"status": "executed"});
    for _ in 0..=QUEUE_LENGTH {
        exporters.offer(Some(Event::new(Predicate(&receipt), None)), None);
    }
    assert_eq!(EVENTS.with_label_values(&["otlp", "dropped"]).get(), 1);
    assert_eq!(requests.recv().await.unwrap().2.lines().count(), BATCH_LENGTH);
}

#[test]
fn a_queue_of_long_texts_is_full_before_it_is_long() {
    let (events, _receiver) = mpsc::channel(QUEUE_LENGTH);
    let queue = Queue { name: "test", events, room: Semaphore::new(QUEUE_BYTES).into() };
    let long = "x".repeat(5000);
    let event =
        Event::new(Predicate(&receipt(object! {"status": "error", "error": &long})), Some(&long));
    let event = Arc::new(event);
    let taken = std::iter::from_fn(|| queue.push(&event)).count();
    assert!((1500..2048).contains(&taken), "{taken}");
}
