//! Outside libraries read from a request what the agent gave, and accept the listed schemas.

use custody_e2e::{Run, Server, Site, python};
use serde_json::{Map, Value, json};

use super::assert_outside_verifier_accepts;

/// Where a value goes, its style, whether it is exploded, and the kinds of value that this allows.
///
/// `spaceDelimited` is missing because `openapi-core` looks for `%20` in text that it has decoded.
const STYLES: [(&str, &str, bool, &[&str]); 13] = [
    ("path", "simple", false, &["string", "array", "object"]),
    ("path", "simple", true, &["string", "array", "object"]),
    ("path", "label", false, &["string", "array", "object"]),
    ("path", "label", true, &["string", "array", "object"]),
    ("path", "matrix", false, &["string", "array", "object"]),
    ("path", "matrix", true, &["string", "array", "object"]),
    ("query", "form", false, &["string", "array", "object"]),
    ("query", "form", true, &["string", "array"]),
    ("query", "pipeDelimited", false, &["array", "object"]),
    ("query", "deepObject", true, &["object"]),
    ("body", "form", false, &["string", "array", "object"]),
    ("body", "form", true, &["string", "array"]),
    ("body", "deepObject", true, &["object"]),
];

/// A schema, and a value for it.
fn sample(kind: &str) -> (Value, Value) {
    let members = json!({"size": {"type": "integer"}, "town": {"type": "string"}});
    match kind {
        "string" => (json!({"type": kind}), json!("Köln & 100% +more?")),
        "array" => (json!({"type": kind, "items": {"type": "string"}}), json!(["a&b", "ü", "+"])),
        _ => (json!({"type": kind, "properties": members}), json!({"size": 7, "town": "Köln"})),
    }
}

fn operation(id: &str, place: &str, style: &str, explode: bool, schema: &Value) -> Value {
    let mut operation = json!({"operationId": id, "responses": {"200": {"description": ""}}});
    if place == "body" {
        operation["requestBody"] = json!({"content": {"application/x-www-form-urlencoded": {
            "schema": {"type": "object", "properties": {"p": schema}},
            "encoding": {"p": {"style": style, "explode": explode}},
        }}});
    } else {
        operation["parameters"] = json!([
            {"name": "p", "in": place, "required": true, "style": style, "explode": explode, "schema": schema},
        ]);
    }
    json!({"post": operation})
}

#[tokio::test]
async fn every_style_is_read_back_as_the_value_that_was_given() {
    let (mut paths, mut calls) = (Map::new(), Vec::new());
    for (place, style, explode, kinds) in STYLES {
        for kind in kinds {
            let (id, (schema, value)) = (format!("{place}-{style}-{explode}-{kind}"), sample(kind));
            let path = if place == "path" { format!("/{id}/{{p}}") } else { format!("/{id}") };
            paths.insert(path, operation(&id, place, style, explode, &schema));
            calls.push((id, json!({"p": value})));
        }
    }
    let mut site = Site::default();
    let info = json!({"title": "styles", "version": "1"});
    site.write("api.json", json!({"openapi": "3.1.0", "info": info, "paths": paths}).to_string());
    let server = Server::start(python("openapi/server.py").arg(site.path("api.json")));
    let operations: Vec<_> = calls.iter().map(|(id, _)| id.as_str()).collect();
    site.grant(&operations);
    site.config["upstream"] = json!({"rest": {
        "baseUrl": server.url(""),
        "openapi": {"file": "api.json", "operations": operations},
    }});

    let (_gateway, agent) = site.gateway();
    let mut misread = Vec::new();
    for (id, arguments) in &calls {
        let answer = agent.call(id, arguments.clone()).await;
        site.receipt(answer.receipt());
        if serde_json::from_str::<Value>(answer.text()).ok().as_ref() != Some(arguments) {
            misread.push(format!("{id}: {}", answer.text()));
        }
    }
    assert!(misread.is_empty(), "{misread:#?}");
    assert_outside_verifier_accepts(&site, calls.len());
}

/// An operation in the manner of OpenAPI 3.0, whose schemas are not JSON Schema.
const UPLOAD: &str = r"openapi: 3.0.3
paths:
  /files:
    post:
      operationId: upload
      parameters:
        - {name: 'size<', in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
      requestBody:
        content:
          multipart/form-data:
            schema:
              required: [id, file]
              properties:
                id: {type: string, readOnly: true}
                file: {type: string, format: binary}
                note: {type: string, nullable: true, pattern: '\A\p{L}+\z', required: false}
                tags: {type: array, items: {type: string}}
";

#[tokio::test]
async fn an_upload_has_a_valid_schema_and_is_read_back_byte_for_byte() {
    let server = Server::start(&mut python("openapi/upload.py"));
    let mut site = Site::default();
    site.write("api.yaml", UPLOAD);
    site.grant(&["upload"]);
    let openapi = json!({"file": "api.yaml", "operations": ["*"]});
    site.config["upstream"] = json!({"rest": {"baseUrl": server.url(""), "openapi": openapi}});
    let (_gateway, agent) = site.gateway();
    let file = json!({"content": "AP8NCi0t", "filename": "Köln.png", "contentType": "image/png"});
    let arguments = json!({"size_lt": 1, "file": file, "note": null, "tags": ["a&b", "ü\r\n--"]});

    let (_, mut listing) = agent.request("tools/list", json!({})).await.unwrap();
    let tools = &mut listing["result"]["tools"];
    tools[0]["valid"] = arguments.clone();
    tools[0]["invalid"] = json!({"size_lt": 0, "file": file});
    site.write("tools.json", tools.to_string());
    python("openapi/check_schemas.py").arg(site.path("tools.json")).ok();

    let answer = agent.call("upload", arguments).await;
    let read =
        json!({"tags": ["a&b", "ü\r\n--"], "file": ["Köln.png", "image/png", "00ff0d0a2d2d"]});
    assert_eq!(serde_json::from_str::<Value>(answer.text()).ok(), Some(read), "{answer:?}");
    site.receipt(answer.receipt());
    assert_outside_verifier_accepts(&site, 1);
}
