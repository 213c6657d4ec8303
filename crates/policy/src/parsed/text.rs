//! Free text, in which links and credentials are looked for. Any value parses.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use custody_evidence::{Json, Object, object};
use regex_automata::meta::Regex;
use url::Host;

use super::{is_invisible, set};
use crate::redact::secrets;

/// Chat programs and mail readers make a link of a bare name with one of these endings. Those that
/// are also common endings of files, such as `md`, `py` and `zip`, are left out.
const COMMON_DOMAINS: [&str; 42] = [
    "com", "net", "org", "edu", "gov", "info", "biz", "io", "co", "ai", "app", "dev", "xyz", "me",
    "site", "online", "top", "link", "cloud", "tech", "shop", "store", "ly", "gg", "tv", "us",
    "uk", "eu", "de", "fr", "nl", "ch", "it", "es", "ru", "cn", "jp", "br", "ca", "au", "tk",
    "fun",
];

/// What follows the slashes of a link, or else a bare name with dots.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    let after_slashes = r#"(?:(?i-u:https?|ftp|wss?):[/\\]*|[/\\]{2,})[^\s/?#<>"`]+"#;
    let bare = r"[\pL\pN_-]+(?:[.。．][\pL\pN_-]+)+";
    Regex::new_many(&[after_slashes, bare]).expect("the patterns are sound")
});

pub fn parse(argument: &Json) -> Object {
    let (mut hosts, mut kinds) = (BTreeSet::new(), BTreeSet::new());
    each_text(argument, &mut |text| {
        let visible = text.contains(is_hidden).then(|| text.replace(is_hidden, ""));
        let text = visible.as_deref().unwrap_or(text);
        hosts.extend(hosts_in(text));
        kinds.extend(secrets::find(text).map(|(kind, _)| kind));
    });
    object! {"hosts": set(hosts), "secrets": set(kinds)}
}

fn is_hidden(character: char) -> bool {
    is_invisible(character) && !character.is_whitespace()
}

fn each_text(value: &Json, visit: &mut impl FnMut(&str)) {
    match value {
        Json::String(text) => visit(text),
        Json::IllFormedString(units) => visit(&String::from_utf16_lossy(units)),
        Json::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Json::Object(members) => members.iter().for_each(|(key, member)| {
            visit(key);
            each_text(member, visit);
        }),
        Json::Null | Json::Bool(_) | Json::Number(_) => {}
    }
}

/// Where readers would disagree about a link's host, each candidate is given.
fn hosts_in(text: &str) -> Vec<String> {
    let mut hosts = Vec::new();
    for found in LINK.find_iter(text) {
        let (before, link, after) =
            (&text[..found.start()], &text[found.range()], &text[found.end()..]);
        if found.pattern().as_usize() == 1 {
            hosts.extend(is_bare_link(before, link, after).then(|| host(link)));
            continue;
        }
        let has_scheme = !link.starts_with(['/', '\\']);
        let authority = link.split_once(':').filter(|_| has_scheme).map_or(link, |(_, rest)| rest);
        // Without a scheme, two slashes more often begin a comment.
        if has_scheme || before.ends_with(':') || authority.contains('.') {
            let parts = authority.split(['@', '\\', '(', ')', '\'', '|', ',', '*']);
            hosts.extend(
                parts
                    .filter(|part| !begins_next_link(part))
                    .map(host)
                    .filter(|host| host.contains(char::is_alphanumeric)),
            );
        }
    }
    hosts
}

/// Whether `part` is the label or the scheme of a Markdown link that follows without a space.
fn begins_next_link(part: &str) -> bool {
    matches!(part, "http:" | "https:")
        || (part.starts_with('[') && part.ends_with(']') && !part.contains([':', '.']))
}

fn is_bare_link(before: &str, name: &str, after: &str) -> bool {
    let name = name.to_lowercase();
    let ending = name.rsplit(['.', '。', '．']).next().unwrap_or_default();
    let is_mail_address = before.ends_with('@') || after.starts_with('@');
    let has_path = after.starts_with('/')
        && !before.ends_with('/')
        && (ending.contains(char::is_alphabetic) || name.split('.').count() == 4);
    name.starts_with("www.") || has_path || (COMMON_DOMAINS.contains(&ending) && !is_mail_address)
}

/// The host in `part` of an authority as a browser reads it, or else as it is written.
fn host(part: &str) -> String {
    let part = part.trim_start_matches('/');
    let name = match part.split_inclusive(']').next().filter(|it| it.starts_with('[')) {
        Some(ipv6) => ipv6,
        None => {
            part.split(':').next().unwrap_or_default().trim_end_matches(['.', '!', ';', ']', '}'])
        }
    };
    // Punycode takes time that grows with the square of a name's length.
    let parsed = Some(name).filter(|it| it.len() <= 1024).and_then(|it| Host::parse(it).ok());
    parsed.map_or_else(|| name.to_lowercase(), |host| host.to_string())
}
