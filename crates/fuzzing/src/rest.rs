//! Fuzzes OpenAPI documents and the path templates of REST tools.

use custody_evidence::Json;
use custody_protocol::upstream::openapi::{Document, Tools};
use custody_protocol::upstream::rest::template::Template;
use custody_settings::Selection;
use url::Url;

const DOCUMENT: &str = r##"{"openapi":"3.1.0","paths":{"/pets/{id}":{
"parameters":[{"$ref":"#/components/parameters/Id"}],
"put":{"operationId":"t","parameters":[{"name":"tag","in":"query","required":true,"style":"deepObject"}],
"requestBody":{"content":{"application/json":{"schema":{"allOf":[{"$ref":"#/components/schemas/Pet"}]}}}}}}},
"components":{"parameters":{"Id":{"name":"id","in":"path","schema":{"$ref":"#/components/schemas/Pet/properties/a~1b"}}},
"schemas":{"Pet":{"required":["name"],"properties":{"name":{},"a/b":{"type":"integer"},"mother":{"$ref":"#/components/schemas/Pet"}}}}}}"##;
const YAML: &str = "openapi: 3.0.3\npaths:\n  /a:\n    get:\n      operationId: t\n      \
                    parameters: [&p {name: a, in: query}, *p]\n";

pub fn seeds() -> Vec<Vec<u8>> {
    crate::bytes_of([DOCUMENT, YAML, "/pets/{id}/%2e{b}?view={c}\n.a/b?c#d"])
}

pub fn check(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let all = Selection { operations: vec!["*".into()], tags: Vec::new() };
    let tools = Document::parse(text).map(|document| {
        document.trim(&document.operations());
        Tools::new(&document, &all)
    });
    let tools = tools.unwrap_or_default();
    tools.definitions().for_each(|definition| assert_valid_schema(&definition["inputSchema"]));
    let template = text.split_once('\n').and_then(|(path, value)| check_template(path, value));
    tools.definitions().len() > 0 || template.is_some()
}

/// Clients refuse a whole list of tools over one schema that repeats a name or refers to nothing.
fn assert_valid_schema(schema: &Json) {
    let required = schema["required"].items();
    assert!(required.iter().all(|name| name.as_str().is_some()), "{schema}");
    assert!((0..required.len()).all(|at| !required[..at].contains(&required[at])), "{schema}");
    assert_references_resolve(schema, &schema["$defs"]);
}

fn assert_references_resolve(schema: &Json, definitions: &Json) {
    if let Some(pointer) = schema["$ref"].as_str() {
        let name = pointer.strip_prefix("#/$defs/");
        assert!(name.and_then(|name| definitions.get(name)).is_some(), "{pointer}");
    }
    // These keywords hold plain data, whatever it looks like.
    let is_data = |key: &str| ["const", "default", "enum", "examples"].contains(&key);
    let members = schema.members().filter(|(key, _)| !is_data(key)).map(|(_, member)| member);
    members.chain(schema.items()).for_each(|inner| assert_references_resolve(inner, definitions));
}

/// To a server, no argument makes more or fewer segments or parameters than a plain word does.
fn check_template(path: &str, value: &str) -> Option<()> {
    let template = Template::parse(path).ok()?;
    let shape = |value: &str| {
        let path = template.fill(&template.names().map(|name| (name, value)).collect()).ok()?;
        let url = Url::parse(&format!("http://api.example/base{path}")).expect("it is an address");
        assert!(url.path().starts_with("/base/") && url.fragment().is_none(), "{url}");
        Some((url.path().matches('/').count(), url.query().map(|it| it.matches('&').count())))
    };
    assert_eq!(shape(value)?, shape("word")?);
    Some(())
}
