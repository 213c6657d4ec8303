//! The requests that the operations of a document send.

use super::*;
use crate::upstream::CallError;

#[tokio::test]
async fn requests_follow_the_document() {
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url, DOCUMENT, &["show", "update", "patch", "form"]).await;
    for (tool, arguments, line, body) in [
        (
            "show",
            r#"{"pet-id":1,"tag":["a","b"],"only":["x","y,z"]}"#,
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
    }
}

#[tokio::test]
async fn an_argument_that_the_api_would_not_get_stops_the_call() {
    let parameters = "parameters: [{name: dryRun, in: query}, {name: X-Admin, in: header}]";
    let with_body = |schema| {
        format!(
            "{parameters}, requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}"
        )
    };
    for (operation, arguments, words) in [
        (parameters.into(), r#"{"X-Admin":1}"#, "would not be sent"),
        (with_body("{type: array}"), r#"{"body":[],"force":1}"#, "would not be sent"),
        (with_body("{type: object}"), r#"{"dry_run":1}"#, r#"it has "dryRun""#),
    ] {
        let why = send("/p", &operation, arguments).await.err().unwrap();
        assert!(why.contains(words), "{why}");
    }
    assert_eq!(
        send("/p", &with_body("{type: object}"), r#"{"a":1}"#).await.unwrap().body,
        r#"{"a":1}"#
    );
}

#[tokio::test]
async fn an_upload_is_sent_as_multipart_and_with_the_version_that_the_document_requires() {
    let file = "{schema: {properties: {file: {type: string, format: binary}}}}";
    let operation = format!(
        "parameters: [{{name: Accept, in: header, required: true, schema: {{default: 'a/b;version=2'}}}}], \
         requestBody: {{content: {{application/json: {file}, multipart/form-data: {file}}}}}"
    );
    let seen = send("/p", &operation, r#"{"file":"aGk="}"#).await.unwrap();
    assert!(seen.body.contains("\r\n\r\nhi\r\n"), "{}", seen.body);
    assert_eq!(seen.headers["accept"], "a/b;version=2");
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
        (
            body("application/json-patch+json"),
            r#"{"body":[]}"#,
            "application/json-patch+json",
            "[]",
        ),
        (body("'*/*'"), r#"{"body":{"a":1}}"#, "application/json", r#"{"a":1}"#),
        (body("'text/*'"), r#"{"body":"a"}"#, "text/plain; charset=utf-8", "a"),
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

const UPLOAD: &str = "requestBody: {content: {application/octet-stream: {}, multipart/form-data: {
    schema: {properties: {file: {type: string, format: binary}, about: {type: object}, tags: {}}}}}}";

#[tokio::test]
async fn a_multipart_body_has_its_fields_and_then_its_files() {
    let arguments = r#"{"file":{"content":"aGk=","filename":"é.txt","contentType":"text/plain"},
        "about":{"size":2},"tags":["a b","c"]}"#;
    let seen = send("/x", UPLOAD, arguments).await.unwrap();
    let content_type = seen.headers["content-type"].to_str().unwrap();
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    let parts = [
        "\"about\"\r\nContent-Type: application/json\r\n\r\n{\"size\":2}",
        "\"tags\"\r\n\r\na b",
        "\"tags\"\r\n\r\nc",
        "\"file\"; filename=\"é.txt\"\r\nContent-Type: text/plain\r\n\r\nhi",
    ];
    let parts =
        parts.map(|it| format!("--{boundary}\r\nContent-Disposition: form-data; name={it}\r\n"));
    assert_eq!(seen.body, format!("{}--{boundary}--\r\n", parts.concat()));
}

#[tokio::test]
async fn no_value_changes_the_headers_of_a_part() {
    for (arguments, words) in [
        (r#"{"file":"not base64"}"#, "is a file"),
        (r#"{"file":{"content":"","filename":"../a"}}"#, "without a slash"),
        (r#"{"file":{"content":"","filename":"a\"; name=\"b"}}"#, "leave out quotes"),
        (r#"{"file":{"content":"","contentType":"a/b\r\nX: y"}}"#, "is a file"),
        (r#"{"a\r\nb":1}"#, "control characters"),
        (r#"{"FILE":"x"}"#, r#"belongs to the argument "file""#),
    ] {
        let why = send("/x", UPLOAD, arguments).await.map(|seen| seen.body).unwrap_err();
        assert!(why.contains(words), "{arguments}: {why}");
    }
}

#[tokio::test]
async fn an_argument_with_an_odd_name_is_listed_under_a_plain_one_and_sent_under_its_own() {
    let server = RecordingServer::start(|_| "").await;
    let own = ["Due<", "Due>", "ids[]", "ids", "$top", "ü"];
    let parameters = own.map(|name| format!("{{name: '{name}', in: query}}")).join(",");
    let document = format!(
        "openapi: 3.1.0\npaths: {{/: {{get: {{operationId: t, parameters: [{parameters}]}}}}}}"
    );
    let upstreams = api(&server.url, &document, &["t"]).await;
    let tool = upstreams.tool("t").unwrap();
    let listed = tool.definition["inputSchema"]["properties"].as_object().unwrap();
    assert_eq!(
        Vec::from_iter(listed.keys()),
        ["Due_lt", "Due_gt", "ids_2", "ids", "top", "argument"]
    );
    assert_eq!(listed["ids_2"]["description"], "The API calls this `ids[]`.");

    let send = async |arguments| {
        let mut arguments = object(arguments);
        tool.restore_argument_names(&mut arguments);
        call(&upstreams, "t", &arguments.to_compact()).await
    };
    send(r#"{"Due>":1,"top":2}"#).await.unwrap();
    assert_eq!(server.last().line, "GET /?Due%3E=1&%24top=2");
    let twice = send(r#"{"$top":1,"top":2}"#).await.unwrap_err();
    assert!(twice.to_string().contains(r#"is another name for "$top""#), "{twice}");
}

#[tokio::test]
async fn a_swagger_document_gives_the_same_kinds_of_request() {
    let document = "swagger: '2.0'
paths:
  /pets:
    get: {operationId: list, parameters: [{name: tag, in: query, type: array, collectionFormat: pipes}]}
    put: {operationId: put, parameters: [{name: pet, in: body, schema: {$ref: '#/definitions/Pet'}}]}
    post: {operationId: post, parameters: [{name: age, in: formData, type: integer}]}
definitions: {Pet: {properties: {name: {type: string}}}}";
    let server = RecordingServer::start(|_| "").await;
    let upstreams = api(&server.url, document, &["*"]).await;
    for (tool, arguments, line, body) in [
        ("list", r#"{"tag":["a","b"]}"#, "GET /pets?tag=a%7Cb", ""),
        ("put", r#"{"name":"Rex"}"#, "PUT /pets", r#"{"name":"Rex"}"#),
        ("post", r#"{"age":3}"#, "POST /pets", "age=3"),
    ] {
        call(&upstreams, tool, arguments).await.unwrap();
        let seen = server.last();
        assert_eq!((&*seen.line, &*seen.body), (line, body));
    }
}
