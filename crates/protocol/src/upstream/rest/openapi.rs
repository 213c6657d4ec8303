//! Operations of an OpenAPI 3 document, as routes.

use std::collections::{BTreeSet, HashMap, HashSet};

use custody_evidence::{Json, Object, object};
use custody_settings::OpenApi;
use custody_settings::yaml;
use http::{HeaderValue, Method};
use percent_encoding::percent_decode_str;

use super::fields::{Field, Fields};
use super::format::{Format, Media, Style, Styled};
use super::media::{MediaKind, kind_of};
use super::route::{Content, Payload, Route};
use super::template::Template;
use crate::wire::headers::JSON;

const METHODS: [(&str, Method); 5] = [
    ("get", Method::GET),
    ("post", Method::POST),
    ("put", Method::PUT),
    ("patch", Method::PATCH),
    ("delete", Method::DELETE),
];
/// The argument for a body whose members cannot be arguments themselves, and its name if a
/// parameter has the first.
const BODY: [&str; 2] = ["body", "requestBody"];
/// The styles that OpenAPI allows in each place. The first is the default.
const PATH_STYLES: [(&str, Style); 3] =
    [("simple", Style::Simple), ("label", Style::Label), ("matrix", Style::Matrix)];
const QUERY_STYLES: [(&str, Style); 4] = [
    ("form", Style::Form),
    ("spaceDelimited", Style::SpaceDelimited),
    ("pipeDelimited", Style::PipeDelimited),
    ("deepObject", Style::DeepObject),
];
const MAX_REFERENCE_CHAIN: usize = 16;

pub fn routes(settings: &OpenApi) -> Result<Vec<Route>, String> {
    let document = Document::parse(&settings.document)?;
    let route =
        |id: &String| document.route(id).map_err(|problem| format!("operation {id:?}: {problem}"));
    settings.operations.iter().map(route).collect()
}

struct Document(Json);

/// A tool's input schema, as it is gathered.
#[derive(Default)]
struct Input {
    properties: Object,
    required: Vec<String>,
    /// The schemas whose members are in, by address. Each is read once, however often it is named.
    gathered: HashSet<*const Json>,
}

impl Input {
    fn add(&mut self, name: &str, schema: Json, required: bool) {
        self.properties.insert(name, schema);
        if required {
            self.require(name);
        }
    }

    fn require(&mut self, name: &str) {
        if !self.required.iter().any(|known| known == name) {
            self.required.push(name.into());
        }
    }
}

impl Document {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let root = match text.trim_start().starts_with('{') {
            true => Json::parse(text).map_err(|error| error.to_string())?,
            false => {
                yaml::documents(text).map_err(|error| error.to_string())?.pop().unwrap_or_default()
            }
        };
        match root.get("openapi") {
            Some(_) => Ok(Self(root)),
            None => Err("expected an OpenAPI 3 document, which has an `openapi` field; convert a Swagger 2 one first".into()),
        }
    }

    fn route(&self, id: &str) -> Result<Route, String> {
        let (path, item, method, operation) =
            self.find(id).ok_or("the document has no such operationId")?;
        let mut input = Input::default();
        let (mut template, mut query) = (Template::parse(path)?, Fields::default());
        let mut idempotency_header = None;
        for parameter in self.parameters(item, operation)? {
            let name = parameter["name"].as_str().ok_or("a parameter has no name")?;
            match parameter["in"].as_str() {
                Some("path") => {
                    input.add(name, described(parameter), true);
                    template.set_format(name, parameter_format(parameter, &PATH_STYLES));
                }
                Some("query") => {
                    input.add(name, described(parameter), parameter["required"].is_true());
                    let format = parameter_format(parameter, &QUERY_STYLES);
                    query.declared.push(Field { name: name.into(), format });
                }
                Some("querystring") => {
                    return Err("a `querystring` parameter is not supported; declare each of its members as a `query` parameter".into());
                }
                Some("header") if name.eq_ignore_ascii_case("idempotency-key") => {
                    idempotency_header = name.parse().ok()
                }
                // Other headers and cookies are not the agent's to set: they come from the settings.
                _ => {}
            }
        }
        let body =
            operation.get("requestBody").map(|body| self.payload(body, &mut input)).transpose()?;
        let description =
            ["description", "summary"].into_iter().find_map(|key| operation[key].as_str());
        let definition = object! {
            "name": id,
            "description": description.map_or_else(|| format!("{method} {path}"), String::from),
            "inputSchema": self.self_contained(input)?,
        };
        Ok(Route {
            definition,
            method,
            path: template,
            query,
            body,
            accept: self.accept(operation),
            idempotency_header,
            is_typed: true,
        })
    }

    fn find(&self, id: &str) -> Option<(&str, &Json, Method, &Json)> {
        self.0["paths"].as_object()?.iter().find_map(|(path, item)| {
            let item = self.resolve(item).ok()?;
            let (key, method) =
                METHODS.into_iter().find(|(key, _)| item[*key]["operationId"] == id)?;
            Some((path.as_str(), item, method, &item[key]))
        })
    }

    /// The operation's parameters, and those of its path that it does not override.
    fn parameters<'a>(
        &'a self,
        item: &'a Json,
        operation: &'a Json,
    ) -> Result<Vec<&'a Json>, String> {
        let mut found: Vec<&Json> = Vec::new();
        for parameter in item["parameters"].items().iter().chain(operation["parameters"].items()) {
            let parameter = self.resolve(parameter)?;
            found.retain(|earlier| {
                earlier["name"] != parameter["name"] || earlier["in"] != parameter["in"]
            });
            found.push(parameter);
        }
        Ok(found)
    }

    /// The members of an object body become arguments, so that a policy reads `context.args.amount`.
    fn payload(&self, body: &Json, input: &mut Input) -> Result<Payload, String> {
        let body = self.resolve(body)?;
        let (content_type, kind, media) = preferred(&body["content"]).ok_or(
            "its body is multipart, or has no media type; only JSON, URL-encoded forms, text and binary bodies can be sent",
        )?;
        let mut members = Input::default();
        let is_plain = self.gather(&media["schema"], &mut members, 0)?;
        let (content, schema) = match kind {
            MediaKind::Json => (Content::Json, schema_or_any(&media["schema"])),
            MediaKind::Form => {
                let fields = form_fields(&members.properties, &media["encoding"]);
                (Content::Form(fields), schema_or_any(&media["schema"]))
            }
            MediaKind::Text => (Content::Text, object! {"type": "string"}),
            _ => (Content::Binary, object! {"type": "string", "contentEncoding": "base64"}),
        };
        let is_taken = |name: &str| input.properties.get(name).is_some();
        let has_members = is_plain && matches!(content, Content::Json | Content::Form(_));
        if !has_members || members.properties.keys().any(is_taken) {
            let argument = BODY[usize::from(is_taken(BODY[0]))];
            input.add(argument, schema.into(), body["required"].is_true());
            return Ok(Payload { content_type, content, argument: Some(argument) });
        }
        members.properties.into_iter().for_each(|(name, schema)| input.add(&name, schema, false));
        members.required.iter().for_each(|name| input.require(name));
        Ok(Payload { content_type, content, argument: None })
    }

    /// The media types of the operation's successful responses, unless plain JSON is among them.
    fn accept(&self, operation: &Json) -> Option<HeaderValue> {
        let responses = operation["responses"].as_object()?.iter();
        let successes = responses.filter(|(status, _)| status.starts_with('2'));
        let contents =
            successes.filter_map(|(_, it)| self.resolve(it).ok()?["content"].as_object());
        let offered = BTreeSet::from_iter(contents.flat_map(Object::keys));
        if offered.is_empty() || offered.iter().any(|it| it.split(';').next() == Some(JSON)) {
            return None;
        }
        // Errors tend to be JSON whatever a success is.
        let accepted = Vec::from_iter(offered.into_iter().chain(["application/json;q=0.5"]));
        accepted.join(", ").try_into().ok()
    }

    /// Collects the members of an object schema, through `allOf`. False for any other kind of schema.
    fn gather(&self, schema: &Json, members: &mut Input, depth: usize) -> Result<bool, String> {
        let schema = self.resolve(schema)?;
        let is_object = schema["type"] == "object"
            || schema.get("properties").or(schema.get("allOf")).is_some();
        if !is_object || schema.get("oneOf").or(schema.get("anyOf")).is_some() || depth > 4 {
            return Ok(false);
        }
        if !members.gathered.insert(schema) {
            return Ok(true);
        }
        for (name, property) in schema["properties"].members() {
            members.properties.insert(name.clone(), property);
        }
        for name in schema["required"].items().iter().filter_map(Json::as_str) {
            members.require(name);
        }
        let mut parts = schema["allOf"].items().iter();
        parts.try_fold(true, |plain, part| Ok(plain && self.gather(part, members, depth + 1)?))
    }

    /// The input schema, with everything that it refers to copied under `$defs`, once each.
    fn self_contained(&self, Input { properties, required, .. }: Input) -> Result<Object, String> {
        let mut references = References::default();
        let mut properties = Json::from(properties);
        references.rewrite(&mut properties);
        let mut definitions = Vec::new();
        while let Some((pointer, name)) = references.unread.pop() {
            let mut definition = self.target(&pointer)?.clone();
            references.rewrite(&mut definition);
            definitions.push((name, definition));
        }
        Ok(object! {"type": "object", "properties": properties}
            .with_some("required", (!required.is_empty()).then_some(required))
            .with_some("$defs", (!definitions.is_empty()).then(|| Object::from_iter(definitions))))
    }

    fn resolve<'a>(&'a self, mut value: &'a Json) -> Result<&'a Json, String> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            match value["$ref"].as_str() {
                Some(pointer) => value = self.target(pointer)?,
                None => return Ok(value),
            }
        }
        Err(format!("the reference {} leads in a circle", value["$ref"]))
    }

    fn target(&self, pointer: &str) -> Result<&Json, String> {
        let path = pointer.strip_prefix("#/").ok_or_else(|| {
            format!("the reference {pointer:?} leaves the document; bundle it into one file")
        })?;
        let step = |value, key: &str| {
            let key =
                percent_decode_str(key).decode_utf8_lossy().replace("~1", "/").replace("~0", "~");
            Json::get(value, &key).or_else(|| Json::items(value).get(key.parse::<usize>().ok()?))
        };
        path.split('/')
            .try_fold(&self.0, step)
            .ok_or_else(|| format!("the reference {pointer:?} leads nowhere"))
    }
}

/// The name under `$defs` of each pointer that has been met.
#[derive(Default)]
struct References {
    names: HashMap<String, String>,
    taken: HashSet<String>,
    unread: Vec<(String, String)>,
}

impl References {
    fn rewrite(&mut self, schema: &mut Json) {
        match schema {
            Json::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item)),
            Json::Object(members) => {
                members.iter_mut().for_each(|(key, value)| match value.as_str() {
                    Some(pointer) if key == "$ref" => {
                        *value = format!("#/$defs/{}", self.name(pointer)).into()
                    }
                    _ => self.rewrite(value),
                })
            }
            _ => {}
        }
    }

    fn name(&mut self, pointer: &str) -> &str {
        self.names.entry(pointer.into()).or_insert_with(|| {
            let short =
                pointer.trim_start_matches("#/components/schemas/").trim_start_matches("#/");
            let mut name = short.replace(['/', '~', '%'], "_");
            while !self.taken.insert(name.clone()) {
                name.push('_');
            }
            self.unread.push((pointer.into(), name.clone()));
            name
        })
    }
}

fn schema_or_any(schema: &Json) -> Object {
    schema.as_object().cloned().unwrap_or_default()
}

fn described(parameter: &Json) -> Json {
    let holder = only_content(parameter).map_or(parameter, |(_, media)| media);
    schema_or_any(&holder["schema"]).with_some("description", parameter.get("description")).into()
}

fn only_content(parameter: &Json) -> Option<(&str, &Json)> {
    parameter["content"].as_object()?.iter().next().map(|(name, media)| (name.as_str(), media))
}

/// Of a body's media types, the one in which a rule sees most of what is sent.
fn preferred(content: &Json) -> Option<(HeaderValue, MediaKind, &Json)> {
    let offered = content.as_object()?.iter().filter_map(|(name, media)| {
        let name = match name.as_str() {
            "*/*" | "application/*" if media["schema"]["format"] != "binary" => JSON,
            "application/*+json" => JSON,
            "text/*" => "text/plain",
            range if range.contains('*') => "application/octet-stream",
            name => name,
        };
        let (essence, kind) = (name.split(';').next()?.trim(), kind_of(&name.parse().ok()?));
        // Whatever charset the document names, we write UTF-8.
        let content_type = match kind {
            MediaKind::Text => format!("{essence}; charset=utf-8"),
            _ if name.to_ascii_lowercase().contains("charset") => essence.into(),
            _ => name.into(),
        };
        Some(((kind, essence != JSON), (content_type.try_into().ok()?, kind, media)))
    });
    let sendable = offered.filter(|((kind, _), _)| *kind != MediaKind::Multipart);
    sendable.min_by_key(|(rank, _)| *rank).map(|(_, choice)| choice)
}

fn parameter_format(parameter: &Json, styles: &[(&str, Style)]) -> Format {
    match only_content(parameter) {
        Some((media_type, _)) => Format::Whole(media(media_type)),
        None => styled(parameter, styles),
    }
}

fn form_fields(properties: &Object, encodings: &Json) -> Fields {
    let field = |name: &str| {
        let encoding = &encodings[name];
        let has_style =
            ["style", "explode", "allowReserved"].iter().any(|it| encoding.get(it).is_some());
        let format = match has_style {
            true => styled(encoding, &QUERY_STYLES),
            false => Format::PerItem(encoding["contentType"].as_str().map_or(Media::Text, media)),
        };
        Field { name: name.into(), format }
    };
    let encoded = encodings.as_object().into_iter().flat_map(Object::keys);
    let names = BTreeSet::from_iter(properties.keys().chain(encoded));
    Fields {
        declared: names.into_iter().map(field).collect(),
        others: Some(Format::PerItem(Media::Text)),
    }
}

/// The format that a parameter or an encoding asks for. A style that is not allowed there counts as none.
fn styled(source: &Json, styles: &[(&str, Style)]) -> Format {
    let (_, style) =
        *styles.iter().find(|(name, _)| source["style"] == *name).unwrap_or(&styles[0]);
    Format::Styled(Styled {
        style,
        explode: source["explode"].as_bool().unwrap_or(style == Style::Form),
        // In a path it would let a value add segments.
        allow_reserved: source["allowReserved"].is_true() && styles == QUERY_STYLES,
    })
}

fn media(media_type: &str) -> Media {
    let is_json = media_type.parse().is_ok_and(|it| kind_of(&it) == MediaKind::Json);
    if is_json { Media::Json } else { Media::Text }
}
