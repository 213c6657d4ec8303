//! Fuzzes the MCP server with JSON-RPC messages, their framing and headers, and A2A translation.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Request};
use custody_evidence::{Digest, Json, Object, object};
use custody_protocol::wire::a2a::{self, Version, translate};
use custody_protocol::wire::lines::{self, Line};
use custody_protocol::wire::{headers, mcp, rpc, sse};
use custody_protocol::{
    AuthError, AuthInfo, Call, Channel, Front, Mirrors, Ownership, RpcError, ToolServer,
};
use custody_settings::{Program, Transport, Upstream};
use custody_specimens::json;
use tokio::io::BufReader;

use crate::{block_on, post};

/// Short enough for the fuzzer to pass it often.
const LINE_LIMIT: usize = 40;

/// Answers a call with the arguments that reached it.
struct Echo;

impl ToolServer for Echo {
    type Caller = ();

    const NAME: &'static str = "echo";

    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        Ok(())
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        vec![json(r#"{"name":"t","inputSchema":{"properties":{"region":{"x-mcp-header":"R"}}}}"#)]
    }

    fn mirrors(&self, (): &(), _: &str) -> Mirrors {
        Mirrors::of(&self.tools(&())[0])
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        Ok(object! { "reached": call.arguments })
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let meta = object! {}
        .with(mcp::meta::VERSION, mcp::MODERN)
        .with(mcp::meta::CAPABILITIES, object! { "roots": object! {} });
    let call = object! { "name": "t", "arguments": object! { "id": 7, "region": "é" } };
    let hello = object! { "protocolVersion": mcp::LEGACY[0], "capabilities": object! {} };
    let message = Version::V03.message("user", "hello");
    let task = object! { "status": object! { "state": "working" }, "history": vec![&message] };
    crate::bytes_of([
        rpc::request(1, mcp::CALL, call.clone()).to_compact(),
        rpc::request("a", mcp::CALL, call.with("_meta", &meta)).to_compact(),
        rpc::request(2, mcp::LIST, object! { "_meta": meta }).to_compact(),
        rpc::request(3, mcp::INITIALIZE, hello).to_compact(),
        rpc::notification(mcp::CANCELLED, object! { "requestId": 1 }).to_compact(),
        rpc::request(4, "message/send", object! { "message": message }).to_compact(),
        rpc::response(4.into(), Ok(Version::V03.task_result(task))).to_compact(),
        ": hi\r\nid: 1\r\nevent: message\r\ndata: {\r\ndata:}\r\n\r\n".into(),
    ])
}

pub fn check(input: &[u8]) -> bool {
    block_on(lines_are_those_of_a_split(input));
    if let Ok(text) = str::from_utf8(input) {
        let sent = HeaderMap::from_iter([(headers::NAME, headers::encode(text))]);
        assert_eq!(headers::expect(&sent, &headers::NAME, Some(text)), Ok(()));
    }
    let message = Json::parse(input).unwrap_or_default();
    let salvaged = rpc::salvage_id(input);
    assert!(message.is_null() || salvaged.is_null() || salvaged == message["id"], "{salvaged}");
    delegation(&message);
    block_on(has_events(input)) | front(input, &message) | translates(&message["result"])
}

async fn lines_are_those_of_a_split(input: &[u8]) {
    let mut reader = BufReader::with_capacity(7, input);
    let mut next = async || lines::read(&mut reader, LINE_LIMIT).await.expect("memory is read");
    for line in input.split_inclusive(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        match next().await.expect("no line is lost") {
            Line::Whole(read) => assert!(read == line && line.len() <= LINE_LIMIT),
            Line::TooLong(_) => assert!(line.len() > LINE_LIMIT),
        }
    }
    assert!(next().await.is_none());
}

async fn has_events(input: &[u8]) -> bool {
    let mut unlimited = sse::Events::new(input.to_vec().into(), input.len());
    let mut limited = sse::Events::new(input.to_vec().into(), LINE_LIMIT);
    let mut any = false;
    while let Ok(Some(sse::Event { data: Line::Whole(data), .. })) = limited.next().await {
        assert!((1..=LINE_LIMIT).contains(&data.len()));
        let same = unlimited.next().await.ok().flatten().expect("no event is lost");
        assert_eq!(same.data.bytes(), data);
        any = true;
    }
    any
}

/// Sends `input` as a client would whose headers agree with its body.
fn front(input: &[u8], message: &Json) -> bool {
    static ROUTER: LazyLock<Router> =
        LazyLock::new(|| Front::new(Arc::new(Echo)).router(Channel::Network));
    let params = &message["params"];
    let mirrored = [
        ("mcp-protocol-version", &params["_meta"][mcp::meta::VERSION]),
        ("mcp-method", &message["method"]),
        ("mcp-name", &params["name"]),
        ("mcp-param-r", &params["arguments"]["region"]),
    ];
    let request = Request::builder().uri("/mcp").header("content-type", headers::JSON);
    let request = mirrored.into_iter().fold(request, |request, (name, value)| {
        // A value that looks encoded goes as it is, for the front to decode.
        let raw = |text: &str| HeaderValue::from_str(text).ok().filter(|_| text.starts_with("=?"));
        match value.as_str() {
            Some(text) => request.header(name, raw(text).unwrap_or_else(|| headers::encode(text))),
            None => request,
        }
    });
    let (status, answer) = post(&ROUTER, request, input);
    assert!(!status.is_server_error());
    let answer = if answer.is_empty() { Json::Null } else { json(&answer) };
    if answer.get("result").is_some() {
        assert_eq!(answer["id"], message["id"]);
    }
    if let Some(reached) = answer["result"].get("reached") {
        let sent = params["arguments"].as_object().cloned().unwrap_or_default();
        assert_eq!(
            (reached.to_compact(), reached.first_unsafe_integer()),
            (sent.to_compact(), None)
        );
    }
    status.is_success()
}

/// No task is named without its tag, and the text that a policy saw is the text that is sent.
fn delegation(request: &Json) {
    let Some(params) = request["params"].as_object() else { return };
    let program = Program { command: "agent".into(), args: Vec::new(), env: Default::default() };
    let upstream = Upstream::new("agent", Transport::Stdio(program));
    let mut ownership = Ownership::new(&upstream, |id| Digest::of(id));
    let Ok(admitted) = ownership.prepare_arguments(params.clone()) else { return };
    assert!(admitted["taskId"].is_null() || admitted["taskId"] == "");
    for version in [Version::V1, Version::V03] {
        let mut sent = admitted.clone();
        translate::request("SendMessage", &mut sent, version);
        assert_eq!(a2a::text_of(&sent["message"]), a2a::text_of(&admitted["message"]));
    }
}

/// Translating a result to the other version and back does not change its kind.
fn translates(result: &Json) -> bool {
    let kind = |result: &Json| a2a::payload(&mut result.clone()).map(|(kind, _)| kind);
    let current = translate::result(result.clone(), true, Version::V1);
    let earlier = translate::result(current.clone(), true, Version::V03);
    assert!(kind(&current) == kind(result) && kind(&earlier) == kind(result));
    kind(result).is_some()
}
