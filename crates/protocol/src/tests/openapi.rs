//! REST upstreams from an OpenAPI document.

use custody_policy::settings::{OpenApi, Rest, Transport};
use url::Url;

use super::support::*;
use crate::upstream::Upstreams;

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
    connect(&[upstream(
        "api",
        Transport::Rest(Rest { endpoint: endpoint(url), tools: Vec::new(), openapi }),
    )])
    .await
}

#[tokio::test]
async fn chosen_operations_become_tools_however_the_file_was_saved() {
    let (_socket, url) = closed_port();
    let as_json =
        custody_policy::yaml::documents::<custody_evidence::Json>(DOCUMENT).unwrap()[0].to_pretty();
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
    let server = Recorder::start(|_| "").await;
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
            "a=x%20y&m%5Bk%5D%5B0%5D=5",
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
