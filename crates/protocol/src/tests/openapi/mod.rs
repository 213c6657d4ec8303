//! REST upstreams from an OpenAPI document.

mod loading;
mod requests;
mod schemas;

use custody_settings::{Endpoint, OpenApi, Rest, Selection, Transport, Upstream};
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

fn selection(operations: &[&str], tags: &[&str]) -> Selection {
    let owned = |entries: &[&str]| entries.iter().map(ToString::to_string).collect();
    Selection { operations: owned(operations), tags: owned(tags) }
}

fn settings(document: &str, operations: &[&str]) -> OpenApi {
    let document = Some(document.to_owned().into());
    OpenApi { document, selection: selection(operations, &[]), ..OpenApi::default() }
}

fn upstream(endpoint: Endpoint, openapi: OpenApi) -> [Upstream; 1] {
    let rest = Rest { endpoint, tools: Vec::new(), openapi: Some(openapi) };
    [Upstream::new("api", Transport::Rest(rest))]
}

async fn api(url: &Url, document: &str, operations: &[&str]) -> Upstreams {
    connect(&upstream(endpoint(url), settings(document, operations))).await
}

fn warnings(upstreams: &Upstreams) -> Vec<String> {
    upstreams.status().upstreams[0].warnings.clone()
}
