//! An operation's request body, as a payload and as arguments.

use custody_evidence::{Json, Object, object};
use http::{HeaderValue, Method};
use smol_str::SmolStr;

use super::document::{ALL_OF, COMBINATORS};
use super::error::SkipReason;
use super::input::Input;
use super::route::{Builder, described};
use super::schema::required;
use super::style::form_fields;
use crate::upstream::rest::media::{MediaKind, kind_of};
use crate::upstream::rest::multipart::{self, Multipart};
use crate::upstream::rest::route::{Content, Payload};
use crate::wire::headers::JSON;

/// The argument for a body whose members cannot be arguments themselves, and its name if a
/// parameter has the first.
const BODY: [&str; 2] = ["body", "requestBody"];
const JSON_PATCH: &str = "application/json-patch+json";

impl Builder<'_> {
    /// The members of an object body become arguments, so that a policy reads `context.args.amount`.
    pub fn payload(
        &mut self,
        method: &Method,
        body: &Json,
        input: &mut Input,
    ) -> Result<Option<Payload>, SkipReason> {
        let document = self.document;
        let body = document.resolve(body)?;
        let Some((content_type, kind, media)) = self.preferred(body)? else { return Ok(None) };
        let schema = &media["schema"];
        let (is_plain, mut members) = (self.is_plain_object(schema)?, self.members(schema));
        // Stripe gives every GET an empty form.
        let is_empty = is_plain && members.properties.is_empty() && !body["required"].is_true();
        if is_empty && matches!(*method, Method::GET | Method::HEAD) {
            return Ok(None);
        }
        let content = match kind {
            MediaKind::Json => Content::Json,
            MediaKind::Form => Content::Form(form_fields(&members.properties, &media["encoding"])),
            MediaKind::Multipart => Content::Multipart(self.multipart(media, &mut members)),
            MediaKind::Text => Content::Text,
            _ => Content::Binary,
        };
        let has_members = is_plain && !matches!(content, Content::Text | Content::Binary);
        if has_members && !members.properties.keys().any(|name| input.has(name)) {
            let description = document.resolve(schema)?["description"].as_str();
            add_members(input, members, description.or(body["description"].as_str()));
            return Ok(Some(Payload { content_type, content, argument: None }));
        }
        let argument = BODY[usize::from(input.has(BODY[0]))];
        let whole = self.whole_body(&content, &content_type, schema, members);
        input.add(argument, described(whole, body), body["required"].is_true());
        Ok(Some(Payload { content_type, content, argument: Some(argument) }))
    }

    /// Of a body's media types, the one in which a rule sees most of what is sent.
    fn preferred<'a>(
        &self,
        body: &'a Json,
    ) -> Result<Option<(HeaderValue, MediaKind, &'a Json)>, SkipReason> {
        let offered = body["content"].members().filter_map(|(name, media)| {
            let (content_type, kind) = sendable(name, media)?;
            // Kubernetes describes all of its patches as objects, but a JSON Patch is an array.
            let misfits = name == JSON_PATCH && self.is_plain_object(&media["schema"]) == Ok(true);
            let is_json =
                content_type.as_bytes().split(|it| *it == b';').next() == Some(JSON.as_bytes());
            // A document may list JSON for an upload, although only a form can carry its files.
            let has_files = kind == MediaKind::Multipart && self.files(media).next().is_some();
            Some(((!has_files, kind, !is_json, misfits), (content_type, kind, media)))
        });
        let names: Vec<_> = body["content"].members().map(|(name, _)| name.to_string()).collect();
        match offered.min_by_key(|(rank, _)| *rank) {
            Some((_, choice)) => Ok(Some(choice)),
            None if names.is_empty() && !body["required"].is_true() => Ok(None),
            None => Err(SkipReason::MediaTypes(names)),
        }
    }

    /// Whether `schema` and all parts of its `allOf` describe an object, and offer no choice.
    fn is_plain_object(&self, schema: &Json) -> Result<bool, SkipReason> {
        self.document.combined(schema, ALL_OF).into_iter().try_fold(true, |is_plain, part| {
            let part = self.document.resolve(part)?;
            let is_object =
                part["type"] == "object" || part.get("properties").or(part.get("allOf")).is_some();
            Ok(is_plain && is_object && part.get("oneOf").or(part.get("anyOf")).is_none())
        })
    }

    /// The members of `schema` and of its `allOf`. A later part refines what an earlier one says.
    fn members(&mut self, schema: &Json) -> Input {
        let unlisted = self.translator.read_only(schema).into_keys().collect();
        let mut members = Input { unlisted, ..Input::default() };
        for part in self.document.combined(schema, ALL_OF) {
            for (name, property) in part["properties"].members() {
                let earlier =
                    members.properties[name.as_str()].as_object().cloned().unwrap_or_default();
                let later = self.translator.translate(property);
                members.add(name, earlier.into_iter().chain(later).collect(), false);
            }
            required(part).into_iter().for_each(|name| members.require(name));
            members.others = match &part["additionalProperties"] {
                others @ Json::Object(_) => Some(self.translator.translate(others).into()),
                Json::Bool(allowed) => Some((*allowed).into()),
                _ => members.others,
            };
        }
        members
    }

    /// Finds the members that are files, and gives each the schema of a file.
    fn multipart(&mut self, media: &Json, members: &mut Input) -> Multipart {
        let mut files = Vec::new();
        for (name, schema) in self.files(media) {
            members.add(name, schema, false);
            files.push(name.clone());
        }
        let content_types = media["encoding"].members().filter_map(|(name, encoding)| {
            let only = encoding["contentType"].as_str().filter(|it| !it.contains([',', '*']))?;
            Some((name.clone(), multipart::media_type(only)?))
        });
        let fields = form_fields(&members.properties, &media["encoding"]);
        Multipart { fields, files, content_types: content_types.collect() }
    }

    /// The members of a multipart body that are files, each with its schema.
    fn files<'a>(&'a self, media: &'a Json) -> impl Iterator<Item = (&'a SmolStr, Object)> {
        let parts = self.document.combined(&media["schema"], COMBINATORS).into_iter();
        let members = parts.flat_map(|part| part["properties"].members());
        members.filter_map(|(name, it)| Some((name, described(self.file_schema(it)?, it))))
    }

    /// The schema of a member that is a file, a list of files, or either.
    fn file_schema(&self, member: &Json) -> Option<Object> {
        let is_file =
            |schema| self.document.combined(schema, COMBINATORS).into_iter().any(is_binary);
        let one = is_file(member).then(multipart::file_schema);
        let mut choices = self.document.combined(member, COMBINATORS).into_iter();
        let list = choices.any(|it| is_file(&it["items"]));
        match (one, list.then(|| object! {"type": "array", "items": multipart::file_schema()})) {
            (Some(one), Some(list)) => Some(object! {"anyOf": vec![one, list]}),
            (one, list) => one.or(list),
        }
    }

    /// The schema of an argument that is the whole body.
    fn whole_body(
        &mut self,
        content: &Content,
        content_type: &HeaderValue,
        schema: &Json,
        members: Input,
    ) -> Object {
        let media_type = content_type.to_str().unwrap_or_default().split(';').next();
        let string = object! {"type": "string", "contentMediaType": media_type};
        match content {
            Content::Multipart(multipart) if !multipart.files.is_empty() => {
                let Input { mut properties, mut required, unlisted, .. } = members;
                properties.retain(|name, _| unlisted.iter().all(|it| it != name));
                required.retain(|name| !unlisted.contains(name));
                object! {"type": "object", "properties": properties, "required": required}
            }
            Content::Json | Content::Form(_) | Content::Multipart(_) => {
                self.translator.translate(schema)
            }
            Content::Text => described(string, schema),
            Content::Binary => described(string.with("contentEncoding", "base64"), schema),
        }
    }
}

fn add_members(input: &mut Input, members: Input, description: Option<&str>) {
    let Input { properties, required, unlisted, others, .. } = members;
    if properties.is_empty() && others != Some(false.into()) {
        let text = description.unwrap_or_default();
        let note = format!("Any other argument is sent as a member of the request's body. {text}");
        input.description = Some(note.trim_end().into());
        input.others = Some(true.into());
    }
    input.others = others.filter(|it| it.as_bool() != Some(false)).or(input.others.take());
    properties.into_iter().for_each(|(name, schema)| input.properties.insert(name, schema));
    required.iter().for_each(|name| input.require(name));
    input.unlisted = unlisted;
}

/// The `Content-Type` to send for a media type or range, unless no such body can be written.
fn sendable(name: &str, media: &Json) -> Option<(HeaderValue, MediaKind)> {
    let name = match name {
        "*/*" | "application/*" if !is_binary(&media["schema"]) => JSON,
        "application/*+json" => JSON,
        "text/*" => "text/plain",
        "multipart/*" => multipart::MEDIA_TYPE,
        range if range.contains('*') => "application/octet-stream",
        name => name,
    };
    let (essence, kind) = (name.split(';').next()?.trim(), kind_of(&name.parse().ok()?));
    // Whatever charset the document names, we write UTF-8.
    let content_type = match kind {
        MediaKind::Multipart if !essence.eq_ignore_ascii_case(multipart::MEDIA_TYPE) => {
            return None;
        }
        MediaKind::Text => format!("{essence}; charset=utf-8"),
        _ if name.to_ascii_lowercase().contains("charset") => essence.into(),
        _ => name.into(),
    };
    Some((content_type.try_into().ok()?, kind))
}

/// Each version of OpenAPI has its own way to say that a value is raw bytes.
fn is_binary(schema: &Json) -> bool {
    schema["type"] == "file"
        || schema["format"] == "binary"
        || (schema.get("contentMediaType").is_some() && schema.get("contentEncoding").is_none())
}
