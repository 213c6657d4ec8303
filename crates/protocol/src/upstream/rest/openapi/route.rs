//! Makes the route of one operation.

use std::collections::BTreeSet;

use custody_evidence::{Json, Object, object};
use http::{HeaderName, HeaderValue, Method};

use super::document::Document;
use super::error::SkipReason;
use super::input::Input;
use super::operation::Operation;
use super::schema::Translator;
use super::style::{PATH_STYLES, QUERY_STYLES, parameter_format};
use super::swagger;
use crate::upstream::rest::fields::{Field, Fields};
use crate::upstream::rest::fixed::FixedArguments;
use crate::upstream::rest::names::ListedNames;
use crate::upstream::rest::route::Route;
use crate::upstream::rest::template::Template;
use crate::wire::headers::JSON;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// OpenAPI says to ignore these headers where a document lists them as parameters.
const IGNORED_HEADERS: [&str; 3] = ["accept", "authorization", "content-type"];
/// Methods whose answer repeats the request with its credentials, or that open a tunnel.
const REFUSED_METHODS: [Method; 2] = [Method::TRACE, Method::CONNECT];

/// Makes the routes of one document, which share their definitions.
pub struct Builder<'a> {
    pub document: &'a Document,
    pub translator: Translator<'a>,
}

/// A route that has no schemas yet.
pub struct Draft {
    pub route: Route,
    pub input: Input,
    pub needs: Vec<Need>,
}

impl Draft {
    /// Has the gateway set those of `arguments` that the operation has, and hides them from agents.
    pub fn fix(&mut self, arguments: &Object) {
        for (name, template) in arguments.iter() {
            if self.input.has(name) {
                self.route.fixed.0.insert(name.clone(), template);
                self.input.unlisted.push(name.clone());
            }
        }
    }
}

/// Something that an operation needs, and that only the upstream's settings can give it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A header, in lower case.
    Header(String),
    /// A server other than that of the document's other operations.
    Server(String),
}

impl<'a> Builder<'a> {
    pub fn new(document: &'a Document) -> Self {
        Self { document, translator: Translator::new(document) }
    }

    pub fn draft(&mut self, operation: &Operation) -> Result<Draft, SkipReason> {
        let document = self.document;
        let upgraded =
            document.is_swagger().then(|| swagger::upgrade(document, operation)).transpose()?;
        let (fields, parameters) = match &upgraded {
            Some(fields) => (fields, fields["parameters"].items().iter().collect()),
            None => (operation.fields, operation.parameters(document)?),
        };
        let (method, mut input) = (method(operation)?, Input::default());
        let path = self.path(operation.path, &parameters, &mut input)?;
        let query = self.query(&parameters, &mut input)?;
        let body = fields.get("requestBody").map(|body| self.payload(&method, body, &mut input));
        let mut texts =
            ["description", "summary"].into_iter().filter_map(|key| operation.fields[key].as_str());
        let description =
            texts.find(|text| !text.is_empty()).map_or_else(|| operation.route(), String::from);
        let route = Route {
            definition: object! {"name": &operation.name, "description": description},
            method,
            path,
            query,
            body: body.transpose()?.flatten(),
            accept: self.required_accept(&parameters).or_else(|| self.accept(fields)),
            idempotency_header: None,
            schema: Json::Null,
            is_documented: true,
            names: ListedNames::new(&input.properties),
            fixed: FixedArguments::default(),
        };
        Ok(Draft { route, input, needs: self.needs(operation, &parameters) })
    }

    fn path(
        &mut self,
        path: &str,
        parameters: &[&Json],
        input: &mut Input,
    ) -> Result<Template, SkipReason> {
        // A document can list one method of a path twice only by adding a fragment, which is not sent.
        let path = path.split('#').next().unwrap_or_default();
        let mut template = Template::parse(path).map_err(SkipReason::Path)?;
        for name in Vec::from_iter(template.names().map(String::from)) {
            match parameters.iter().find(|it| it["in"] == "path" && it["name"] == *name) {
                Some(parameter) => {
                    input.add(&name, self.parameter_schema(parameter), true);
                    template.set_format(&name, parameter_format(parameter, &PATH_STYLES));
                }
                None => input.add(&name, Object::new(), true),
            }
        }
        Ok(template)
    }

    /// Headers and cookies are not the agent's to set. They come from the settings.
    fn query(&mut self, parameters: &[&Json], input: &mut Input) -> Result<Fields, SkipReason> {
        if parameters.iter().any(|it| it["in"] == "querystring") {
            return Err(SkipReason::QueryString);
        }
        let mut query = Fields::default();
        for parameter in parameters.iter().filter(|it| it["in"] == "query") {
            let name = parameter["name"].as_str().ok_or(SkipReason::UnnamedParameter)?;
            let is_required = parameter["required"].is_true();
            if !input.has(name) {
                input.add(name, self.parameter_schema(parameter), is_required);
            } else if is_required {
                return Err(SkipReason::SameName(name.into()));
            }
            let format = parameter_format(parameter, &QUERY_STYLES);
            query.declared.push(Field { name: name.into(), format });
        }
        Ok(query)
    }

    fn parameter_schema(&mut self, parameter: &Json) -> Object {
        let holder = parameter["content"].members().next().map_or(parameter, |(_, media)| media);
        described(self.translator.translate(&holder["schema"]), parameter)
    }

    /// Some APIs choose their version by `Accept`, and say so with the default of a required header.
    fn required_accept(&self, parameters: &[&Json]) -> Option<HeaderValue> {
        let is_accept = |it: &&&Json| it["name"].to_plain_text().eq_ignore_ascii_case("accept");
        let mut required =
            parameters.iter().filter(|it| it["in"] == "header" && it["required"].is_true());
        let schema = self.document.resolve(&required.find(is_accept)?["schema"]).ok()?;
        schema["default"].as_str()?.parse().ok()
    }

    /// The media types of the operation's successful responses, unless plain JSON is among them.
    fn accept(&self, operation: &Json) -> Option<HeaderValue> {
        let responses = operation["responses"].as_object()?.iter();
        let successes = responses.filter(|(status, _)| status.starts_with('2'));
        let contents =
            successes.filter_map(|(_, it)| self.document.resolve(it).ok()?["content"].as_object());
        let offered = BTreeSet::from_iter(contents.flat_map(Object::keys));
        if offered.is_empty() || offered.iter().any(|it| it.split(';').next() == Some(JSON)) {
            return None;
        }
        // Errors tend to be JSON whatever a success is.
        let accepted = Vec::from_iter(offered.into_iter().chain(["application/json;q=0.5"]));
        accepted.join(", ").try_into().ok()
    }

    fn needs(&self, operation: &Operation, parameters: &[&Json]) -> Vec<Need> {
        let required = parameters.iter().filter(|it| it["required"].is_true());
        let headers = required.filter_map(|it| match it["in"].as_str()? {
            "header" => Some(it["name"].as_str()?.to_ascii_lowercase()),
            "cookie" => Some("cookie".into()),
            _ => None,
        });
        let headers = headers
            .filter(|it| !IGNORED_HEADERS.contains(&it.as_str()) && IDEMPOTENCY_KEY != it.as_str());
        let server = |holder: &Json| {
            Some(
                holder["servers"].items().first()?["url"]
                    .as_str()?
                    .trim_end_matches('/')
                    .to_owned(),
            )
        };
        let own = server(operation.fields).or_else(|| server(operation.item));
        let other = own.zip(server(&self.document.root)).filter(|(own, usual)| own != usual);
        headers.map(Need::Header).chain(other.map(|(own, _)| Need::Server(own))).collect()
    }
}

fn method(operation: &Operation) -> Result<Method, SkipReason> {
    let name = operation.method.to_ascii_uppercase();
    let method = name.parse().ok().filter(|method| !REFUSED_METHODS.contains(method));
    method.ok_or(SkipReason::Method(name))
}

/// `schema` with the description of `holder` before its own.
pub fn described(schema: Object, holder: &Json) -> Object {
    let description = match (holder["description"].as_str(), schema["description"].as_str()) {
        (Some(outer), Some(inner)) if !inner.starts_with(outer) => {
            Some(format!("{outer}\n\n{inner}"))
        }
        (outer, inner) => inner.or(outer).map(String::from),
    };
    schema.with_some("description", description)
}
