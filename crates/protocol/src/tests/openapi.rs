//! REST upstreams from an OpenAPI document.

use custody_settings::{OpenApi, Rest, Transport, Upstream};
use url::Url;

use super::support::*;
use crate::upstream::{CallError, Upstreams};

const DOCUMENT: &str = r##"
openapi: 3.1.0
paths:
  /pets/{pet-id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: show
      summary: Shows a pet
      parameters:
        - {name: tag, in: query, schema: {type: array}}
        - {name: only, in: query, explode: false}
        - {name: X-Admin, in: header}
      responses: {200: {description: ok}}
    put:
      operationId: update
      requestBody: {content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Pet"}]}}}}
    patch:
      operationId: patch
      requestBody: {required: true, content: {application/json: {schema: {type: array}}}}
    post:
      operationId: form
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {type: object}}}}
    delete:
      operationId: outside
      parameters: [{$ref: "other.yaml#/p"}]
components:
  parameters:
    Id: {name: pet-id, in: path, description: Its id, schema: {type: integer}}
  schemas:
    Pet: {type: object, required: [name], properties: {name: {type: string}, mother: {$ref: "#/components/schemas/Pet"}}}
    Unused: {type: string}
"##;

async fn api(url: &Url, document: &str, operations: &[&str]) -> Upstreams {
    let openapi = Some(OpenApi {
        document: document.into(),
        operations: operations.iter().map(|id| (*id).into()).collect(),
    });
    connect(&[Upstream::new(
        "api",
        Transport::Rest(Rest { endpoint: endpoint(url), tools: Vec::new(), openapi }),
    )])
    .await
}

#[tokio::test]
async fn chosen_operations_become_tools_however_the_file_was_saved() {
    let (_socket, url) = closed_port();
    let as_json = custody_settings::yaml::documents::<custody_evidence::Json>(DOCUMENT).unwrap()[0]
        .to_pretty();
    let members = r##"{"name":{"type":"string"},"mother":{"$ref":"#/$defs/Pet"}}"##;
    let schema = format!(
        r#"{{"type":"object","required":["pet-id","name"],"properties":{{"pet-id":{{"type":"integer","description":"Its id"}},{},
            "$defs":{{"Pet":{{"type":"object","required":["name"],"properties":{members}}}}}}}"#,
        &members[1..]
    );
    for document in
        [DOCUMENT.into(), format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n")), as_json]
    {
        let upstreams = api(&url, &document, &["show", "update"]).await;
        assert_eq!(names(&upstreams), ["show", "update"], "{}", problem(&upstreams));
        assert_eq!(upstreams.tool("show").unwrap().definition["description"], "Shows a pet");
        assert_eq!(upstreams.tool("update").unwrap().definition["inputSchema"], parse(&schema));
    }
}

#[tokio::test]
async fn requests_follow_the_document() {
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url, DOCUMENT, &["show", "update", "patch", "form"]).await;
    for (tool, arguments, line, body) in [
        (
            "show",
            r#"{"pet-id":1,"tag":["a","b"],"only":["x","y,z"],"X-Admin":1}"#,
            "GET /pets/1?tag=a&tag=b&only=x,y%2Cz",
            "",
        ),
        ("update", r#"{"pet-id":1,"name":"Rex"}"#, "PUT /pets/1", r#"{"name":"Rex"}"#),
        ("patch", r#"{"pet-id":1,"body":[1]}"#, "PATCH /pets/1", "[1]"),
        (
            "form",
            r#"{"pet-id":1,"a":"x y","m":{"k":[5]}}"#,
            "POST /pets/1",
            "a=x%20y&m=%7B%22k%22%3A%5B5%5D%7D",
        ),
    ] {
        call(&upstreams, tool, arguments).await.unwrap();
        let seen = server.last();
        assert_eq!((&*seen.line, &*seen.body), (line, body));
        assert!(!seen.headers.contains_key("x-admin"));
    }
}

#[tokio::test]
async fn a_mistake_is_named() {
    let (_socket, url) = closed_port();
    for (document, operation, words) in [
        (DOCUMENT, "shwo", r#"operation "shwo": the document has no such operationId"#),
        (DOCUMENT, "outside", "bundle it into one file"),
        ("a:\n\tb: 1", "show", "line 2"),
        ("swagger: '2.0'", "show", "Swagger 2"),
        ("{\"openapi\":", "show", "line 1"),
    ] {
        let found = problem(&api(&url, document, &[operation]).await);
        assert!(found.contains(words), "{found}");
    }
}

#[tokio::test]
async fn parts_that_repeat_are_read_once_and_names_that_look_alike_stay_apart() {
    let all_of = |name| format!("{{allOf: [{}]}}", format!("{{$ref: '#/{name}'}},").repeat(200));
    let document = format!(
        "openapi: 3.1.0\nA: {}\nB: {}\nC: {}\n\
         D: {{required: [x, x], properties: {{x: {{$ref: '#/a/b'}}, y: {{$ref: '#/a_b'}}}}}}\n\
         a: {{b: {{enum: [NO]}}}}\na_b: {{type: integer}}\n\
         paths: {{/: {{put: {{operationId: t, requestBody: {{content: {{application/json: {{schema: {}}}}}}}}}}}}}",
        all_of("B"),
        all_of("C"),
        all_of("D"),
        all_of("A"),
    );
    let (_socket, url) = closed_port();
    let upstreams = api(&url, &document, &["t"]).await;
    let schema = r##"{"type":"object","required":["x"],
        "properties":{"x":{"$ref":"#/$defs/a_b"},"y":{"$ref":"#/$defs/a_b_"}},
        "$defs":{"a_b":{"enum":["NO"]},"a_b_":{"type":"integer"}}}"##;
    assert_eq!(upstreams.tool("t").unwrap().definition["inputSchema"], parse(schema));
}

/// Calls an operation, given as YAML, and returns what the server saw or why nothing was sent.
async fn send(path: &str, operation: &str, arguments: &str) -> Result<RecordedRequest, String> {
    let server = RecordingServer::start(|_| "").await;
    let document =
        format!("openapi: 3.1.0\npaths: {{'{path}': {{post: {{operationId: t, {operation}}}}}}}");
    let upstreams = api(&server.url.join("?v=2").unwrap(), &document, &["t"]).await;
    match call(&upstreams, "t", arguments).await {
        Ok(_) => Ok(server.last()),
        Err(CallError::NotSent(why)) if server.all().is_empty() => Err(why),
        Err(error) => panic!("{error}"),
    }
}

fn form(media: &str) -> String {
    format!("requestBody: {{content: {{application/x-www-form-urlencoded: {{{media}}}}}}}")
}

const VALUES: [&str; 3] = [r#""a/é""#, r#"["s","m",1.0]"#, r#"{"w":10,"on":true}"#];

#[tokio::test]
async fn each_path_style_writes_a_string_an_array_and_an_object() {
    for (style, expected) in [
        ("", ["a%2F%C3%A9", "s,m,1", "w,10,on,true"]),
        ("explode: true", ["a%2F%C3%A9", "s,m,1", "w=10,on=true"]),
        ("style: label", [".a%2F%C3%A9", ".s,m,1", ".w,10,on,true"]),
        ("style: label, explode: true", [".a%2F%C3%A9", ".s.m.1", ".w=10.on=true"]),
        ("style: matrix", [";p=a%2F%C3%A9", ";p=s,m,1", ";p=w,10,on,true"]),
        ("style: matrix, explode: true", [";p=a%2F%C3%A9", ";p=s;p=m;p=1", ";w=10;on=true"]),
    ] {
        for (value, expected) in VALUES.into_iter().zip(expected) {
            let operation = format!("parameters: [{{name: p, in: path, {style}}}]");
            let seen = send("/x/{p}", &operation, &format!(r#"{{"p":{value}}}"#)).await.unwrap();
            assert_eq!(seen.line, format!("POST /x/{expected}?v=2"));
        }
    }
}

#[tokio::test]
async fn each_query_style_writes_the_same_in_a_query_and_in_a_form() {
    for (style, expected) in [
        ("style: form", ["p=a%2F%C3%A9", "p=s&p=m&p=1", "w=10&on=true"]),
        ("explode: false", ["p=a%2F%C3%A9", "p=s,m,1", "p=w,10,on,true"]),
        ("allowReserved: true", ["p=a/%C3%A9", "p=s&p=m&p=1", "w=10&on=true"]),
        ("style: spaceDelimited", ["p=a%2F%C3%A9", "p=s%20m%201", "p=w%2010%20on%20true"]),
        ("style: pipeDelimited", ["p=a%2F%C3%A9", "p=s%7Cm%7C1", "p=w%7C10%7Con%7Ctrue"]),
        (
            "style: deepObject",
            ["p=a%2F%C3%A9", "p%5B0%5D=s&p%5B1%5D=m&p%5B2%5D=1", "p%5Bw%5D=10&p%5Bon%5D=true"],
        ),
    ] {
        for (value, expected) in VALUES.into_iter().zip(expected) {
            let arguments = format!(r#"{{"p":{value}}}"#);
            let query = format!("parameters: [{{name: p, in: query, {style}}}]");
            let seen = send("/x", &query, &arguments).await.unwrap();
            assert_eq!(seen.line, format!("POST /x?v=2&{expected}"));
            let body = form(&format!("schema: {{type: object}}, encoding: {{p: {{{style}}}}}"));
            assert_eq!(send("/x", &body, &arguments).await.unwrap().body, expected);
        }
    }
}

#[tokio::test]
async fn special_values_and_media_types_in_a_query() {
    let json = "content: {application/json: {}}";
    for (parameter, value, expected) in [
        ("", "null", ""),
        ("explode: false", "[]", ""),
        ("style: deepObject", "{}", ""),
        ("", r#""""#, "&p="),
        ("allowReserved: true", r#""/?:@%2F%zz&+=#[]""#, "&p=/?:@%2F%25zz%26%2B%3D%23%5B%5D"),
        (json, r#""1""#, "&p=%221%22"),
        (json, "null", "&p=null"),
        ("content: {text/plain: {}}", r#""1""#, "&p=1"),
    ] {
        let operation = format!("parameters: [{{name: p, in: query, {parameter}}}]");
        let seen = send("/x", &operation, &format!(r#"{{"p":{value}}}"#)).await.unwrap();
        assert_eq!(seen.line, format!("POST /x?v=2{expected}"));
    }
}

#[tokio::test]
async fn a_body_is_sent_in_its_media_type() {
    let listed = "schema: {type: object}, encoding: {j: {contentType: application/json}}";
    let body = |media: &str| format!("requestBody: {{content: {{{media}: {{}}}}}}");
    for (operation, arguments, content_type, expected) in [
        (
            form(listed),
            r#"{"a":["x",{"k":1}],"j":"x","n":null}"#,
            "application/x-www-form-urlencoded",
            "a=x&a=%7B%22k%22%3A1%7D&j=%22x%22",
        ),
        (
            body("application/merge-patch+json"),
            r#"{"body":null}"#,
            "application/merge-patch+json",
            "null",
        ),
        (body("text/csv"), r#"{"body":"é,1"}"#, "text/csv; charset=utf-8", "é,1"),
        (body("image/png"), r#"{"body":"AAEC"}"#, "image/png", "\0\u{1}\u{2}"),
    ] {
        let seen = send("/x", &operation, arguments).await.unwrap();
        assert_eq!(
            (seen.headers["content-type"].to_str().unwrap(), &*seen.body),
            (content_type, expected)
        );
    }
}

#[tokio::test]
async fn the_declared_responses_are_asked_for() {
    let responses =
        "responses: {'200': {content: {image/png: {}}}, '404': {content: {text/html: {}}}}";
    let seen = send("/x", responses, "{}").await.unwrap();
    assert_eq!(seen.headers["accept"], "image/png, application/json;q=0.5");
}

#[tokio::test]
async fn what_would_arrive_as_another_value_is_not_sent() {
    let query = "parameters: [{name: admin, in: query, schema: {type: boolean}}, \
        {name: filter, in: query, schema: {type: object}}, \
        {name: page, in: query, schema: {properties: {size: {}}}}, \
        {name: deep, in: query, style: deepObject}, {name: 'deep[own]', in: query}, \
        {name: words, in: query, style: spaceDelimited}, {name: any, in: query}]";
    let fields =
        form("schema: {properties: {payout: {}}}, encoding: {payout: {style: deepObject}}");
    let label = "parameters: [{name: a, in: path, style: label, explode: true}]";
    for (path, operation, arguments, words) in [
        ("/", &*fields, r#"{"payout[account]":"x"}"#, r#"belongs to the argument "payout""#),
        ("/", &fields, r#"{"PAYOUT":"x"}"#, r#"belongs to the argument "payout""#),
        ("/", &fields, r#"{"payout":{"a][b":"x"}}"#, r#"has the key "a][b""#),
        ("/", &fields, r#"{"payout":{"0":"x"}}"#, r#"has the key "0""#),
        ("/", &fields, r#"{"payout":{"a":null}}"#, "holds a null"),
        ("/", &fields, r#"{"payout":{"a":{}}}"#, "an empty array or object"),
        ("/", &form("schema: {}"), r#"{"body":"a=1"}"#, "must be an object"),
        ("/", query, r#"{"filter":{"admin":true}}"#, r#"belongs to the argument "admin""#),
        ("/", query, r#"{"filter":{"size":1}}"#, r#"belongs to the argument "page""#),
        ("/", query, r#"{"page":{"other":1}}"#, r#"belongs to the argument "filter""#),
        ("/", query, r#"{"filter":{"v":1}}"#, "the tool's URL sets already"),
        ("/", query, r#"{"deep":{"own":1}}"#, r#"belongs to the argument "deep[own]""#),
        ("/", query, r#"{"any":{"any":1}}"#, r#"has the key "any""#),
        ("/", query, r#"{"any":[[1]]}"#, "inside another"),
        ("/", query, r#"{"any":"\ud83d"}"#, "half a surrogate pair"),
        ("/", query, r#"{"words":["a b"]}"#, r#"holds " ""#),
        ("/{a}", label, r#"{"a":[1.5]}"#, r#"holds ".""#),
        ("/{a}", label, r#"{"a":""}"#, "segment `.` or `..`"),
        ("/{a}", label, r#"{"a":null}"#, "missing or empty"),
        ("/{a}-{b}", "", r#"{"a":"x-y","b":"z"}"#, r#""a" holds "-""#),
        ("/{a}-{b}", "", r#"{"a":"x","b":"y-z"}"#, r#""b" holds "-""#),
        ("/{a}{b}", "", r#"{"a":"x","b":"y"}"#, "nothing between them"),
    ] {
        let why = send(path, operation, arguments).await.map(|seen| seen.line).unwrap_err();
        assert!(why.contains(words), "{arguments}: {why}");
    }
}

#[tokio::test]
async fn repeated_names_cannot_grow_a_request_without_bound() {
    let arguments = format!(r#"{{"{}":[{}0]}}"#, "k".repeat(1 << 20), "0,".repeat(100));
    let why = send("/", &form("schema: {type: object}"), &arguments).await.err().unwrap();
    assert!(why.ends_with("send less, or raise limits.maxRequestBytes"));
}
