//! Which configured values are credentials.
//!
//! Headers, variables, arguments and URLs hold both secrets and harmless values, such as
//! `NODE_ENV=production`. Masking a harmless one would damage results, so each is judged by its
//! name, by its shape and by whether it was kept outside the configuration.

use std::collections::BTreeMap;
use std::env;

use custody_evidence::encoding::from_base64;
use custody_evidence::{Json, Secret};
use custody_settings::{Endpoint, Program, Settings, Transport, Upstream};
use percent_encoding::percent_decode_str;
use url::{Url, form_urlencoded};

use super::escapes::is_base64;
use super::matcher::SHORTEST_SECRET;

/// How the names of credentials end, in lower case and without punctuation.
const CREDENTIAL_NAMES: &str = "auth authentication authorization bearer cookie credential \
    credentials dsn jwt key pass passphrase passwd password pat pwd secret secretid session \
    sessionid sig signature token webhook webhookurl";
/// How the names of identifiers and options end. Of two endings that fit, the longer decides.
const HARMLESS_NAMES: &str = "accept account agent beta branch bucket bypass cachekey commit \
    compat database db digest dir domain email encoding env environment file format host id \
    idempotencykey ids lang language level locale mode model name namespace options org \
    organization partitionkey path primarykey profile project projectkey projectref publickey \
    region repo revision sha sid sortkey spacekey team tenant type user version workspace zone";
/// Words that turn up as placeholders and default passwords, and far more often as words.
const ORDINARY_WORDS: &str = "api_token changeme default development disabled enabled example \
    optional password postgres production required secret x-oauth-basic";
const SCHEMES: [&str; 4] = ["apikey", "basic", "bearer", "token"];
/// The variables from which the gateway's own HTTP clients take credentials.
const CLIENT_VARIABLES: [&str; 6] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "http_proxy",
    "https_proxy",
];
/// Generated keys are at least this long.
const SHORTEST_KEY: usize = 16;

/// The credentials that have been found so far.
#[derive(Default)]
pub struct Credentials(Vec<Secret>);

/// How likely a value is to be a credential, before looking at it.
#[derive(Clone, Copy, PartialEq)]
enum Likelihood {
    /// Its name says that it is something else.
    Unlikely,
    Unknown,
    /// It was kept in a variable or a Secret, or its name mentions a secret.
    Likely,
    /// Its name says so.
    Certain,
}

impl From<Credentials> for Vec<Secret> {
    fn from(Credentials(mut secrets): Credentials) -> Self {
        secrets.sort_by(|a, b| a.expose().cmp(b.expose()));
        secrets.dedup();
        secrets
    }
}

impl Credentials {
    /// Those of a gateway with these `settings`.
    pub fn of_gateway(settings: &Settings) -> Self {
        let mut found = Self::default();
        settings.upstreams.iter().for_each(|upstream| found.add_upstream(upstream));
        for name in CLIENT_VARIABLES {
            found.add_named(name, &env::var(name).unwrap_or_default(), Likelihood::Unknown);
        }
        let (otel, splunk) = (&settings.exports.otel, &settings.exports.splunk);
        otel.iter().for_each(|otel| found.add_all(&otel.headers, Likelihood::Likely));
        let urls = otel.iter().flat_map(|it| &it.url).chain(splunk.iter().map(|it| &it.url));
        urls.for_each(|url| found.add_named("url", url, Likelihood::Unknown));
        let webhook = settings.approvals.iter().flat_map(|approvals| &approvals.webhook);
        for secret in webhook.chain(&settings.capture_key).chain(splunk.iter().map(|it| &it.token))
        {
            found.add_value(secret.expose(), Likelihood::Certain);
        }
        found
    }

    /// Those that it takes to reach `upstream`.
    pub(crate) fn of_upstream(upstream: &Upstream) -> Self {
        let mut found = Self::default();
        found.add_upstream(upstream);
        found
    }

    /// Adds what is secret in a value that was kept in a variable or a Secret, and is used as `name`.
    pub fn add_confidential(&mut self, name: &str, value: &Secret) {
        self.add_named(name, value.expose(), Likelihood::Likely);
    }

    /// Adds a credential. Each line of a key file counts alone, since it may be quoted alone.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.contains('\n') {
            let is_content = |line: &&str| line.len() >= SHORTEST_KEY && !line.starts_with("-----");
            secret.lines().filter(is_content).for_each(|line| self.add(line));
        }
        let is_ordinary = ORDINARY_WORDS.split(' ').any(|word| secret.eq_ignore_ascii_case(word));
        let is_small_number = secret.len() < 8 && secret.bytes().all(|byte| byte.is_ascii_digit());
        if secret.len() >= SHORTEST_SECRET && !is_ordinary && !is_small_number {
            self.0.push(Secret::new(secret));
        }
    }

    fn add_upstream(&mut self, upstream: &Upstream) {
        match &upstream.transport {
            Transport::Stdio(program) => self.add_program(program),
            Transport::Mcp(endpoint) => {
                self.add_endpoint(endpoint);
                // Hosted MCP servers often have their key in the path. A REST API has account ids there.
                self.add_path(&endpoint.url);
            }
            Transport::A2a(agent) => self.add_endpoint(&agent.endpoint),
            Transport::Rest(rest) => {
                self.add_endpoint(&rest.endpoint);
                let queries = rest.tools.iter().filter_map(|tool| tool.path.split_once('?'));
                queries.for_each(|(_, query)| self.add_query(query));
            }
        }
    }

    fn add_endpoint(&mut self, endpoint: &Endpoint) {
        self.add_url(&endpoint.url);
        self.add_all(&endpoint.headers, Likelihood::Unknown);
        if let Some(oauth) = &endpoint.oauth {
            self.add_url(&oauth.token_url);
            self.add_login(&oauth.client_id, oauth.client_secret.expose().trim());
        }
    }

    fn add_program(&mut self, program: &Program) {
        self.add_all(&program.env, Likelihood::Unknown);
        let mut flag = "";
        for argument in &program.args {
            let header = argument.split_once(':').filter(|_| matches!(flag, "-H" | "--header"));
            let (name, value) = header.unwrap_or((flag, argument));
            if argument.starts_with('-') {
                self.add_pairs(argument, Likelihood::Unknown);
            } else {
                self.add_named(name, value, Likelihood::Unknown);
            }
            flag = if argument.starts_with('-') && !argument.contains('=') { argument } else { "" };
        }
    }

    fn add_all(&mut self, values: &BTreeMap<String, Secret>, likelihood: Likelihood) {
        values.iter().for_each(|(name, value)| self.add_named(name, value.expose(), likelihood));
    }

    /// `otherwise` holds if the name says nothing.
    fn add_named(&mut self, name: &str, value: &str, otherwise: Likelihood) {
        let name = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
        if name.ends_with("authorization") {
            return self.add_authorization(value.trim());
        }
        if name.ends_with("cookie") {
            self.add_pairs(value, Likelihood::Likely);
        }
        self.add_value(value, Likelihood::of(&name).unwrap_or(otherwise));
    }

    fn add_value(&mut self, value: &str, likelihood: Likelihood) {
        let value = value.trim();
        let scheme = value.split_once(' ').map(|(scheme, _)| scheme.to_ascii_lowercase());
        if scheme.is_some_and(|scheme| SCHEMES.contains(&&*scheme)) {
            self.add_authorization(value);
        } else if let Ok(json @ Json::Object(_)) = Json::parse(value) {
            self.add_json("", &json);
        } else if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
            self.add_url(&url);
            if likelihood == Likelihood::Certain {
                self.add(value);
                self.add_path(&url);
            }
        } else {
            let has_pairs = self.add_pairs(value, Likelihood::Unknown);
            if likelihood.holds_for(value) && (!has_pairs || likelihood != Likelihood::Unknown) {
                self.add(value);
            }
        }
    }

    /// Adds what is secret in `a=1; b=2` or `a=1 b=2`, and says whether `text` is of that form.
    fn add_pairs(&mut self, text: &str, likelihood: Likelihood) -> bool {
        let parts = text.split([';', ',']).flat_map(|part| {
            let is_terminated = text.contains(';') && part.matches('=').count() == 1;
            part.split(move |c| c == ' ' && !is_terminated)
        });
        let pairs: Vec<_> = parts.filter_map(as_pair).collect();
        pairs.iter().for_each(|(name, value)| self.add_named(name, value, likelihood));
        !pairs.is_empty()
    }

    fn add_json(&mut self, name: &str, json: &Json) {
        match json {
            Json::String(text) => self.add_named(name, text, Likelihood::Unknown),
            Json::Object(members) => members.iter().for_each(|(key, it)| self.add_json(key, it)),
            _ => json.items().iter().for_each(|item| self.add_json(name, item)),
        }
    }

    fn add_authorization(&mut self, value: &str) {
        let (scheme, token) = value.split_once(' ').unwrap_or(("", value));
        let token = token.trim();
        self.add(if token.len() < SHORTEST_SECRET { value } else { token });
        self.add_pairs(token, Likelihood::Unknown);
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(login) = from_base64(token)
            && let Some((user, password)) = String::from_utf8_lossy(&login).split_once(':')
        {
            self.add_login(user, password);
        }
    }

    /// A password that cannot be masked alone is masked beside its user, who may be the real key.
    fn add_login(&mut self, user: &str, password: &str) {
        let before = self.0.len();
        self.add(password);
        if self.0.len() > before {
            return;
        }
        if !password.is_empty() {
            self.add(&format!("{user}:{password}"));
        }
        if looks_generated(user) || (password.len() <= 1 && user.len() >= 12) {
            self.add(user);
        }
    }

    fn add_url(&mut self, url: &Url) {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        self.add_login(&decode(url.username()), &decode(url.password().unwrap_or_default()));
        self.add_query(url.query().unwrap_or_default());
    }

    fn add_query(&mut self, query: &str) {
        // A server may read a plus sign as itself or as a space.
        for query in [query, &query.replace('+', "%2B")] {
            for (name, value) in form_urlencoded::parse(query.as_bytes()) {
                match &*value {
                    "" => self.add_value(&name, Likelihood::Unknown),
                    placeholder if placeholder.starts_with('{') => {}
                    value => self.add_named(&name, value, Likelihood::Unknown),
                }
            }
        }
    }

    fn add_path(&mut self, url: &Url) {
        url.path().split('/').filter(|it| looks_generated(it)).for_each(|it| self.add(it));
    }
}

impl Likelihood {
    /// What a name of lower-case letters says.
    fn of(name: &str) -> Option<Self> {
        let longest = |endings: &str| {
            endings.split(' ').filter(|ending| name.ends_with(ending)).map(str::len).max()
        };
        match (longest(CREDENTIAL_NAMES), longest(HARMLESS_NAMES)) {
            (None, None) => {
                let mentions =
                    ["apikey", "password", "secret", "token"].map(|it| name.contains(it));
                mentions.contains(&true).then_some(Self::Likely)
            }
            (credential, harmless) if credential > harmless => Some(Self::Certain),
            _ => Some(Self::Unlikely),
        }
    }

    fn holds_for(self, value: &str) -> bool {
        match self {
            _ if is_file_path(value) => false,
            _ if value.contains("PRIVATE KEY-----") => true,
            Self::Unlikely => false,
            Self::Unknown => looks_generated(value),
            Self::Likely => !is_word_or_number(value),
            Self::Certain => true,
        }
    }
}

/// The name and value in `text`, unless it is padded base64 or a piece of an inline script.
fn as_pair(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let is_code =
        name.ends_with(' ') || text.contains(['\n', '(', '[', '{']) || value.starts_with('$');
    // Each equals sign in a value costs a level of recursion.
    let is_value = !value.trim_matches('=').is_empty() && value.matches('=').count() < 8;
    (is_value && !is_code).then(|| (name, value.trim().trim_matches(['"', '\''])))
}

/// Whether letters and digits are mixed as in a key, and not as in `v2-2024-07-31`.
fn looks_generated(text: &str) -> bool {
    let is_mixed = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let changes = text.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    text.len() >= SHORTEST_KEY
        && !text.contains(char::is_whitespace)
        && (changes.count() >= 4 || words.any(|it| it.len() >= SHORTEST_KEY && is_mixed(it)))
}

fn is_word_or_number(text: &str) -> bool {
    let is_word = text.len() < 12 && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_number = text.len() < SHORTEST_KEY && !text.contains(char::is_alphabetic);
    is_word || is_number || text.len() < 8
}

/// A key in base64 may begin with a slash too.
fn is_file_path(text: &str) -> bool {
    let could_be_key = text.len() >= 32
        && text.trim_end_matches('=').as_bytes().iter().all(is_base64)
        && text.bytes().filter(u8::is_ascii_uppercase).count() >= text.len() / 5;
    ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start)) && !could_be_key
}

#[cfg(test)]
mod tests {
    use custody_evidence::encoding::base64;

    use super::*;

    const KEY: &str = "9f8e7d6c5b4a39281706";

    fn found(gather: impl FnOnce(&mut Credentials)) -> Vec<String> {
        let mut credentials = Credentials::default();
        gather(&mut credentials);
        Vec::from(credentials).iter().map(|secret| secret.expose().to_owned()).collect()
    }

    #[test]
    fn a_credential_is_known_by_its_name_or_its_shape() {
        for (name, value, secret) in [
            ("Authorization", "Bearer plain-words\n", "plain-words"),
            ("authorization", "SSWS plain-words", "plain-words"),
            ("authorization", "Bearer sk", "Bearer sk"),
            ("authorization", &format!("Basic {}", base64("ann:hunter2")), "hunter2"),
            ("authorization", &format!("Basic {}", base64("sk_live_words:")), "sk_live_words"),
            ("authorization", "Token token=\"plain-words\"", "plain-words"),
            ("x-api-key", "swordfish", "swordfish"),
            ("cookie", "theme=dark; visit=plain-words", "plain-words"),
            ("x-anything", KEY, KEY),
            ("SECRET_KEY_BASE", "plain-words", "plain-words"),
            (
                "AWS_SECRET_ACCESS_KEY",
                "/AbCdEfGhIjKlMnOpQrStUvWxYz0123456789+/a",
                "/AbCdEfGhIjKlMnOpQrStUvWxYz0123456789+/a",
            ),
            ("DATABASE_URL", "postgres://app:p%40ssword@db/app", "p@ssword"),
            ("DATABASE_URL", "postgres://postgres:postgres@db/app", "postgres:postgres"),
            ("CONNECTION", "host=db password=swordfish user=app", "swordfish"),
            ("CONNECTION", "Server=db;Password=sword fish;", "sword fish"),
            ("HEADERS", r#"{"Authorization":"Bearer plain-words"}"#, "plain-words"),
            (
                "ENDPOINT",
                "https://api.example/v1?version=2024-01-01&api_key=a%2Fb+cdef",
                "a/b+cdef",
            ),
            ("SLACK_WEBHOOK", &format!("https://hooks.example/T0/{KEY}"), KEY),
            ("PEM", &format!("-----BEGIN PRIVATE KEY-----\n{KEY}\n-----END PRIVATE KEY-----"), KEY),
        ] {
            let found = found(|it| it.add_named(name, value, Likelihood::Unknown));
            assert!(found.iter().any(|it| it == secret), "{name}: {found:?}");
        }
    }

    #[test]
    fn harmless_values_are_left_alone_even_if_they_came_from_variables() {
        for (name, value) in [
            ("accept", "application/json"),
            ("user-agent", "shop-gateway/1.2 (linux)"),
            ("notion-version", "2022-06-28"),
            ("x-tenant-id", "3f2b8c1e-9d4a-4c6b-8e2f-1a7d5c9b3e60"),
            ("x-api-key", "1"),
            ("NODE_ENV", "production"),
            ("STAGE", "production"),
            ("NODE_OPTIONS", "key = 'content'; token=params['progressToken']; secret=$SECRET_FILE"),
            ("MAX_TOKENS", "100000"),
            ("TOKEN_URL", "https://sso.example.com/token"),
            ("JIRA_PROJECT_KEY", "PLATFORM"),
            ("POSTGRES_PASSWORD", "postgres"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "/run/secrets/account.json"),
            ("PWD", "/tmp/.tmpa1B2c3D4/projects/shop/data"),
        ] {
            assert_eq!(
                found(|it| it.add_named(name, value, Likelihood::Likely)),
                [""; 0],
                "{name}"
            );
        }
    }

    #[test]
    fn a_value_that_says_nothing_counts_if_it_was_kept_apart() {
        let with = |likelihood| found(|it| it.add_named("x-shop", "plain-words", likelihood));
        assert_eq!(with(Likelihood::Likely), ["plain-words"]);
        assert!(with(Likelihood::Unknown).is_empty());
    }

    #[test]
    fn a_programs_arguments_are_read_as_flags() {
        let args = format!(
            "-y|@example/server-files@2025.8.21|/data|--token|first-one|--api-key=second-one|--mode|\
             read-only|--header|X-Key: third-one|-e|DB_PASSWORD=fourth-one|redis://:fifth-one@db|{KEY}"
        );
        let args = args.split('|').map(String::from).collect();
        let program = Program { command: "npx".into(), args, env: BTreeMap::new() };
        assert_eq!(
            found(|it| it.add_program(&program)),
            [KEY, "fifth-one", "first-one", "fourth-one", "second-one", "third-one"]
        );
    }
}
