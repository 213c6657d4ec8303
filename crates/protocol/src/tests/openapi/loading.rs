//! Which operations of a document become tools, and where the document comes from.

use axum::response::{IntoResponse, Redirect};
use custody_evidence::{Digest, Secret};
use http::StatusCode;

use super::*;
use crate::upstream::openapi::{Document, Tools};

const TAGGED: &str = "openapi: 3.1.0
paths:
  /pets:
    get: {operationId: pets/list, tags: [Pets]}
    post: {operationId: pets/add, tags: [Pets, Admin]}
  /pets/{id}/toys:
    get: {}
  /shops:
    get: {operationId: pets/list, tags: [Shops]}";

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

#[test]
fn operations_are_chosen_by_id_route_or_tag_and_each_has_a_name() {
    let document = Document::parse(TAGGED).unwrap();
    for (chosen, expected) in [
        (selection(&["*"], &[]), "get_pets_id_toys get_shops pets/add pets/list"),
        (selection(&["pets/*"], &[]), "pets/add pets/list"),
        (selection(&["GET /pets*"], &[]), "get_pets_id_toys pets/list"),
        (selection(&["get_shops"], &["Adm*"]), "get_shops pets/add"),
    ] {
        let tools = Tools::new(&document, &chosen);
        let names = Vec::from_iter(tools.definitions().map(|it| it["name"].to_plain_text()));
        assert_eq!(names.join(" "), expected);
    }
}

#[tokio::test]
async fn an_operation_that_cannot_be_served_is_named_and_the_others_serve() {
    let (_socket, url) = closed_port();
    let body = |media| format!("requestBody: {{content: {{{media}}}}}");
    for (path, method, fields, words) in [
        ("/a", "get", "parameters: [{$ref: 'other.yaml#/p'}]".into(), "bundle it into one file"),
        ("/a", "put", body("application/json: {schema: {items: {$ref: '#/x'}}}"), "leads nowhere"),
        ("/a", "put", body("application/json: {schema: {$ref: '#/loop'}}"), "leads in a circle"),
        ("/a", "put", body("multipart/mixed: {}"), r#"["multipart/mixed"] cannot be sent"#),
        ("/a", "get", "parameters: [{in: query}]".into(), "a parameter has no name"),
        ("/a", "trace", String::new(), "does not send the method TRACE"),
        ("/{a", "get", String::new(), "has a `{` without a `}`"),
    ] {
        let document = format!(
            "openapi: 3.1.0\nloop: {{$ref: '#/loop'}}\npaths: {{/: {{get: {{operationId: good}}}}, \
             '{path}': {{{method}: {{operationId: bad, {fields}}}}}}}"
        );
        let upstreams = api(&url, &document, &["*"]).await;
        assert_eq!((names(&upstreams), problem(&upstreams)), (vec!["good".into()], String::new()));
        let [warning] = &warnings(&upstreams)[..] else { panic!("{:?}", upstreams.status()) };
        assert!(warning.contains(r#"skipped "bad": "#) && warning.contains(words), "{warning}");
    }
}

#[tokio::test]
async fn what_only_the_settings_can_mend_is_a_warning() {
    let document = "openapi: 3.1.0
servers: [{url: 'https://api.example'}]
paths:
  /a: {get: {operationId: a, parameters: [{name: From, in: header, required: true}]}}
  /b: {get: {operationId: b, servers: [{url: 'https://upload.example'}]}}";
    let (_socket, url) = closed_port();
    let found = warnings(&api(&url, document, &["a", "b", "c*"]).await);
    let expected = [r#"no operation matches "c*""#, r#""from" for "a""#, r#"example" for "b""#];
    assert_eq!(found.len(), expected.len(), "{found:?}");
    found.iter().zip(expected).for_each(|(it, words)| assert!(it.contains(words), "{it}"));

    let headers = [("from".into(), Secret::new("ada@example.com"))].into();
    let with_header = upstream(Endpoint { headers, ..endpoint(&url) }, settings(document, &["a"]));
    assert_eq!(warnings(&connect(&with_header).await), [""; 0]);
}

#[tokio::test]
async fn a_document_that_gives_no_tool_is_a_problem_with_a_remedy() {
    let (_socket, url) = closed_port();
    for (document, operation, words) in [
        (DOCUMENT, "shwo", r#"no operation matches "shwo"; the nearest is "show""#),
        (DOCUMENT, "zzz", "`custody openapi list` shows"),
        (DOCUMENT, "outside", "bundle it into one file"),
        ("a:\n\tb: 1", "show", "line 2"),
        ("{\"openapi\":", "show", "line 1"),
        ("<html></html>", "show", "is a web page"),
        ("", "show", "has no `openapi` or `swagger` field"),
        ("swagger: '2.0'", "show", "has no `paths`"),
    ] {
        let found = problem(&api(&url, document, &[operation]).await);
        assert!(found.contains(words), "{found}");
    }
}

#[test]
fn a_trimmed_document_gives_the_same_tools_and_holds_nothing_else() {
    let text = DOCUMENT
        .replace("{type: array}}\n", "{$ref: '#/components/schemas/Pet/properties/name'}}\n");
    let (whole, chosen) = (Document::parse(&text).unwrap(), selection(&["show", "update"], &[]));
    let mut operations = whole.operations();
    operations.retain(|operation| operation.is_in(&chosen));
    let trimmed = whole.trim(&operations).to_compact();
    assert!(!trimmed.contains("Unused") && trimmed.contains("x-parts"), "{trimmed}");
    let all = Tools::new(&Document::parse(&trimmed).unwrap(), &selection(&["*"], &[]));
    let expected = Tools::new(&whole, &chosen);
    assert_eq!(Vec::from_iter(all.definitions()), Vec::from_iter(expected.definitions()));
}

/// Serves [`DOCUMENT`] at `/api.yaml`, and redirects `/to?URL` to that URL.
async fn document_server() -> RecordingServer {
    RecordingServer::start(|request| match request.line.split_once("/to?") {
        Some((_, target)) => Redirect::temporary(target).into_response(),
        None if request.line == "GET /api.yaml" => DOCUMENT.into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    })
    .await
}

fn pinned(base: &Url, url: &str, text: &str, token: &str) -> [Upstream; 1] {
    let (url, sha256) = (Some(url.parse().unwrap()), Some(Digest::of(text)));
    let openapi = OpenApi { document: None, url, sha256, ..settings("", &["show"]) };
    let headers = [("authorization".into(), Secret::new(token))].into();
    upstream(Endpoint { headers, ..endpoint(base) }, openapi)
}

#[tokio::test]
async fn only_a_download_that_stays_at_the_api_gets_its_credentials() {
    let (api, other) = (document_server().await, document_server().await);
    let (own, foreign) = (&api.url, &other.url);
    for (url, source, has_token) in [
        (format!("{own}to?/api.yaml"), &api, true),
        (format!("{own}to?{foreign}api.yaml"), &other, false),
        (format!("{foreign}to?{own}api.yaml"), &api, false),
    ] {
        let upstreams = connect(&pinned(own, &url, DOCUMENT, "Bearer one-token")).await;
        assert_eq!(names(&upstreams), ["show"], "{}", problem(&upstreams));
        assert_eq!(source.last().headers.contains_key("authorization"), has_token, "{url}");
    }
}

#[tokio::test]
async fn a_document_is_downloaded_once_even_if_the_credentials_change() {
    let server = document_server().await;
    let url = format!("{}api.yaml", server.url);
    let upstreams = connect(&pinned(&server.url, &url, DOCUMENT, "Bearer old-token")).await;
    let renewed = pinned(&server.url, &url, DOCUMENT, "Bearer new-token");
    upstreams.configure(&renewed, crate::Limits::default()).await;
    assert_eq!((problem(&upstreams), server.all().len()), (String::new(), 1));
}

#[tokio::test]
async fn a_download_that_fails_or_differs_from_its_pin_gives_no_tool() {
    let (server, (_socket, closed)) = (document_server().await, closed_port());
    let base = &server.url;
    for (url, words) in [
        (format!("{base}api.yaml"), format!("has the sha256 {}, and not", Digest::of(DOCUMENT))),
        (format!("{base}missing"), "was answered with 404 Not Found".into()),
        (format!("{base}to?"), "redirects more than 5 times".into()),
        (closed.to_string(), "cannot be downloaded".into()),
    ] {
        let upstreams = connect(&pinned(base, &url, "another text", "Bearer one-token")).await;
        assert!(problem(&upstreams).contains(&words), "{}", problem(&upstreams));
        assert!(upstreams.tools().is_empty());
    }
}

#[tokio::test]
async fn fixed_arguments_go_to_the_operations_that_have_them_and_are_not_listed() {
    let (_socket, url) = closed_port();
    let with = async |fixed_args| {
        let fixed_args = parse(fixed_args).decode().unwrap();
        let openapi = OpenApi { fixed_args, ..settings(DOCUMENT, &["show", "update"]) };
        connect(&upstream(endpoint(&url), openapi)).await
    };
    let upstreams = with(r#"{"*":{"pet-id":1,"name":"Rex"},"show":{"pet-id":2}}"#).await;
    for (name, fixed) in [("show", r#"{"pet-id":2}"#), ("update", r#"{"pet-id":1,"name":"Rex"}"#)] {
        let (tool, mut arguments) = (upstreams.tool(name).unwrap(), object("{}"));
        tool.add_fixed_arguments(&mut arguments, object("{}")).unwrap();
        assert_eq!(arguments, object(fixed));
        let listed = &tool.definition["inputSchema"];
        assert!(listed["properties"].get("pet-id").or(listed.get("required")).is_none());
    }
    let misspelled = problem(&with(r#"{"*":{"pet_id":1}}"#).await);
    assert!(misspelled.contains(r#"fixedArgs sets "pet_id" for "*""#), "{misspelled}");
}
