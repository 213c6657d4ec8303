//! The input schemas that the operations of a document are listed with.

use custody_evidence::Json;
use custody_settings::yaml;

use super::*;
use crate::upstream::openapi::{Document, Tools};

fn from_yaml(text: &str) -> Json {
    yaml::documents(text).unwrap().remove(0)
}

/// The input schema of an operation whose JSON body has the schema `body`.
fn listed(body: &str, schemas: &str) -> Json {
    let document = format!(
        "openapi: 3.0.3\ncomponents: {{schemas: {{{schemas}}}}}\n\
         paths: {{/: {{put: {{requestBody: {{content: {{application/json: {{schema: {body}}}}}}}}}}}}}"
    );
    let tools = Tools::new(&Document::parse(&document).unwrap(), &selection(&["*"], &[]));
    let tool = tools.definitions().next().unwrap_or_else(|| panic!("{:?}", tools.skipped));
    tool["inputSchema"].clone()
}

/// What `schema` becomes as the schema of an argument.
fn translated(schema: &str, schemas: &str) -> Json {
    listed(&format!("{{properties: {{a: {schema}}}}}"), schemas)["properties"]["a"].clone()
}

#[test]
fn the_keywords_of_openapi_become_those_of_json_schema() {
    for (old, new) in [
        ("{type: string, nullable: true, enum: [a]}", "{type: [string, 'null'], enum: [a, null]}"),
        ("{const: 1, nullable: true}", "{anyOf: [{const: 1}, {type: 'null'}]}"),
        ("{minimum: 0, exclusiveMinimum: true, exclusiveMaximum: false}", "{exclusiveMinimum: 0}"),
        ("{example: 1, xml: {name: a}, x-internal: true}", "{examples: [1]}"),
        ("{type: string, format: byte}", "{type: string, contentEncoding: base64}"),
        ("{type: string, format: int-or-string}", "{type: [integer, string]}"),
        ("{type: array}", "{type: array, items: {}}"),
        ("{items: [{type: string}]}", "{prefixItems: [{type: string}]}"),
        ("{properties: {b: {required: true}}}", "{properties: {b: {}}, required: [b]}"),
        ("{type: file, maxLength: '9', minItems: -1, multipleOf: 0, enum: [], allOf: []}", "{}"),
    ] {
        assert_eq!(translated(old, ""), from_yaml(new), "{old}");
    }
}

#[test]
fn a_pattern_that_not_every_validator_compiles_moves_to_the_description() {
    for portable in [r"^[a-z\-]{2,}\d+$", "^(?!admin)(?:a|b)+?$", r"\.\/"] {
        assert_eq!(translated(&format!("{{pattern: '{portable}'}}"), "")["pattern"], portable);
    }
    for other in [r"\A\w+\z", r"\p{L}", "(?i)a", "[[:alpha:]]", "(?<n>a)", "a++", r"\_", "(", "a{"]
    {
        let description = format!("It must match the regular expression {other}");
        let expected = from_yaml(&format!("{{description: '{description}'}}"));
        assert_eq!(translated(&format!("{{pattern: '{other}'}}"), ""), expected);
    }
}

#[test]
fn what_only_responses_have_is_neither_listed_nor_required() {
    let pet = "{required: [id, name], properties: {id: {readOnly: true}, name: {writeOnly: true}}}";
    let expected = "required: [name], properties: {name: {}}";
    assert_eq!(listed(pet, ""), from_yaml(&format!("{{type: object, {expected}}}")));
    assert_eq!(translated(pet, ""), from_yaml(&format!("{{{expected}}}")));
}

#[test]
fn a_discriminator_selects_its_choice_and_a_choice_is_never_at_the_top() {
    let body = "{oneOf: [{$ref: '#/components/schemas/Cat'}, {$ref: '#/components/schemas/Dog'}],
        discriminator: {propertyName: kind, mapping: {cat: '#/components/schemas/Cat'}}}";
    let expected = "{type: object, $defs: {Cat: {type: object}, Dog: {type: object}},
        properties: {body: {anyOf: [
            {$ref: '#/$defs/Cat', required: [kind], properties: {kind: {enum: [cat]}}},
            {$ref: '#/$defs/Dog', required: [kind], properties: {kind: {enum: [Dog]}}}]}}}";
    assert_eq!(listed(body, "Cat: {type: object}, Dog: {type: object}"), from_yaml(expected));
}

#[test]
fn a_schema_that_is_too_long_loses_its_descriptions_and_then_its_depth() {
    let chain = |members: &str| {
        let link = |at| {
            let next = format!("next: {{$ref: '#/components/schemas/S{}'}}", (at + 1) % 100);
            format!("S{at}: {{description: {}, properties: {{{members}{next}}}}},", "x".repeat(999))
        };
        listed("{$ref: '#/components/schemas/S0'}", &String::from_iter((0..100).map(link)))
    };
    let whole = chain("");
    assert_eq!(whole["$defs"].members().count(), 100);
    assert!(whole["$defs"]["S1"].get("description").is_none());

    let cut = chain(&String::from_iter((0..50).map(|at| format!("m{at}: {{type: string}},"))));
    assert_eq!((cut["properties"].members().count(), cut["$defs"].members().count()), (51, 7));
    assert!(cut["description"].as_str().unwrap().contains("not described here"));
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
    let schema = &upstreams.tool("t").unwrap().definition["inputSchema"];
    let target = |name: &str| {
        let pointer = schema["properties"][name]["$ref"].as_str().unwrap();
        schema.at(pointer.split('/').skip(1)).unwrap().to_compact()
    };
    assert_eq!(schema["required"], parse(r#"["x"]"#));
    assert_eq!([target("x"), target("y")], [r#"{"enum":["NO"]}"#, r#"{"type":"integer"}"#]);
}
