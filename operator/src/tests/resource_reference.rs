//! Renders docs/reference/resources.md from the CRDs.

use serde_json::Value;

const INTRODUCTION: &str = "# Resource reference

Every field of the four resources in `custody.dev/v1alpha1`. This page is generated from the types in
`crates/api`, and `kubectl explain custodypolicy.spec` shows the same text. `[]` stands for each item
of a list and `*` for each key of a map. A field in bold is required wherever its parent is set.
";

/// Parts that recur, by the end of their path. Their fields are listed once.
const SHARED: [(&str, &[&str]); 2] =
    [("Pod overrides", &[".pod", ".signerPod"]), ("Network", &[".network"])];

pub struct Field<'a> {
    pub path: String,
    pub description: &'a str,
    required: bool,
    schema: &'a Value,
}

pub fn schema(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// The fields below `schema`, each followed by its own fields.
pub fn fields<'a>(schema: &'a Value, path: &str) -> Vec<Field<'a>> {
    let mut found = Vec::new();
    for (name, member) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
        let required = schema["required"]
            .as_array()
            .is_some_and(|names| names.contains(&name.as_str().into()));
        let description = member["description"].as_str().unwrap_or_default();
        found.push(Field { path: path.clone(), description, required, schema: member });
        found.extend(fields(member, &path));
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        found.extend(
            schema.get(key).into_iter().flat_map(|inner| fields(inner, &format!("{path}{suffix}"))),
        );
    }
    found
}

pub fn page(definitions: &[Value]) -> String {
    let mut page = INTRODUCTION.to_owned();
    for definition in definitions {
        let (kind, schema) = (&definition["spec"]["names"]["kind"], schema(definition));
        page += &format!(
            "\n## {}\n\n{}\n",
            kind.as_str().unwrap(),
            schema["description"].as_str().unwrap()
        );
        page += &table(&fields(schema, ""));
    }
    for (title, endings) in SHARED {
        let example = fields(schema(&definitions[0]), "")
            .into_iter()
            .find(|field| field.path == format!("spec{}", endings[0]));
        page += &format!("\n## {title}\n{}", table(&fields(example.unwrap().schema, "")));
    }
    page + "\n## Values from Secrets and ConfigMaps\n\nA field of the type *Secret value* is written `{secretKeyRef: {name: NAME, key: KEY}}`, and names a Secret in\nthe same namespace. A *stored value* may have `configMapKeyRef` instead.\n"
}

fn table(fields: &[Field]) -> String {
    let mut table = "\n| Field | Type | Meaning |\n|---|---|---|\n".to_owned();
    let mut skipped: Option<&str> = None;
    for field in fields.iter().filter(|field| !["spec", "status"].contains(&field.path.as_str())) {
        if skipped.is_some_and(|parent| {
            field.path.strip_prefix(parent).is_some_and(|rest| rest.starts_with(['.', '[']))
        }) {
            continue;
        }
        let summary = summary(field);
        skipped = summary.is_some().then_some(&field.path);
        let emphasis = if field.required { "**" } else { "" };
        let kind = summary.unwrap_or_else(|| type_name(field.schema));
        table += &format!(
            "| {emphasis}`{}`{emphasis} | {kind} | {} |\n",
            field.path,
            field.description.replace('|', "\\|")
        );
    }
    table
}

/// The type of a field whose own fields are not listed in place.
fn summary(field: &Field) -> Option<String> {
    let shared = SHARED
        .iter()
        .find(|(_, endings)| endings.iter().any(|ending| field.path.ends_with(ending)));
    if let Some((title, _)) = shared {
        return Some(format!("[{title}](#{})", title.to_lowercase().replace(' ', "-")));
    }
    let name = type_name(field.schema);
    (name.ends_with(" value") || field.path == "status.conditions").then_some(name)
}

fn type_name(schema: &Value) -> String {
    let has = |name| schema["properties"].get(name).is_some();
    if let Some(values) = schema["enum"].as_array() {
        values
            .iter()
            .filter_map(Value::as_str)
            .map(|value| format!("`{value}`"))
            .collect::<Vec<_>>()
            .join(", ")
    } else if has("secretKeyRef") {
        if has("configMapKeyRef") { "stored value" } else { "Secret value" }.into()
    } else if let Some(items) = schema.get("items") {
        format!("list of {}", type_name(items))
    } else if let Some(values) = schema.get("additionalProperties") {
        format!("map of {}", type_name(values))
    } else {
        schema["type"].as_str().unwrap_or_default().into()
    }
}
