//! An operation of a Swagger 2 document, in the terms of OpenAPI 3.

use custody_evidence::{Json, Object, object};

use super::document::Document;
use super::error::SkipReason;
use super::operation::Operation;
use crate::wire::headers::JSON;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// The operation's `parameters`, `requestBody` and `responses`.
pub fn upgrade(document: &Document, operation: &Operation) -> Result<Json, SkipReason> {
    let all = operation.parameters(document)?;
    let (form, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it["in"] == "formData");
    let (bodies, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it["in"] == "body");
    let media_types = |key| {
        let listed = operation.fields.get(key).unwrap_or(&document.root[key]).items();
        let names: Vec<_> = listed.iter().filter_map(Json::as_str).collect();
        if names.is_empty() { vec![JSON] } else { names }
    };
    let body = match bodies.last() {
        Some(body) => {
            let content = content(&media_types("consumes"), &object! {"schema": &body["schema"]});
            Some(
                object! {"content": content, "required": &body["required"], "description": &body["description"]},
            )
        }
        None if form.is_empty() => None,
        None => Some(form_body(&form, &media_types("consumes"))?),
    };
    let success = object! {"content": content(&media_types("produces"), &Object::new())};
    let parameters: Json = others.into_iter().map(parameter).collect::<Result<_, _>>()?;
    let upgraded = object! {"parameters": parameters, "responses": object! {"200": success}};
    Ok(upgraded.with_some("requestBody", body).into())
}

fn content(media_types: &[&str], media: &Object) -> Object {
    media_types.iter().map(|name| (*name, media)).collect()
}

/// In Swagger, the keywords of a parameter's schema stand in the parameter itself.
fn parameter(old: &Json) -> Result<Object, SkipReason> {
    let new = object! {"name": &old["name"], "in": &old["in"], "required": &old["required"], "schema": schema(old)};
    Ok(new.into_iter().chain(style(old)?).collect())
}

fn schema(parameter: &Json) -> Object {
    let keywords = parameter.members().filter(|(key, _)| *key != "required");
    keywords.map(|(key, value)| (key.clone(), value)).collect()
}

fn form_body(members: &[&Json], consumes: &[&str]) -> Result<Object, SkipReason> {
    let name = |member: &Json| member["name"].to_plain_text();
    let properties: Object = members.iter().map(|it| (name(it), schema(it))).collect();
    let required: Json =
        members.iter().filter(|it| it["required"].is_true()).map(|it| name(it)).collect();
    let encoding: Object =
        members.iter().map(|it| Ok((name(it), style(it)?))).collect::<Result<_, _>>()?;
    let takes = |wanted| consumes.iter().any(|it| it.starts_with(wanted));
    let has_file = members.iter().any(|it| it["type"] == "file");
    let media_type = if has_file || (takes(MULTIPART) && !takes(FORM)) { MULTIPART } else { FORM };
    let schema = object! {"type": "object", "properties": properties, "required": required};
    Ok(
        object! {"content": content(&[media_type], &object! {"schema": schema, "encoding": encoding})},
    )
}

/// The `style` and `explode` that stand for a `collectionFormat`.
fn style(parameter: &Json) -> Result<Object, SkipReason> {
    let format = parameter["collectionFormat"].as_str().unwrap_or("csv");
    let unsupported = || Err(SkipReason::CollectionFormat(format.into()));
    match format {
        _ if parameter["type"] != "array" || parameter["in"] == "header" => Ok(Object::new()),
        "csv" => Ok(object! {"explode": false}),
        _ if parameter["in"] == "path" => unsupported(),
        "multi" => Ok(object! {"explode": true}),
        "ssv" => Ok(object! {"style": "spaceDelimited"}),
        "pipes" => Ok(object! {"style": "pipeDelimited"}),
        _ => unsupported(),
    }
}
