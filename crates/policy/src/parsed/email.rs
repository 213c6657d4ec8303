//! Mail addresses, as they stand in the header `To`.

use custody_evidence::{Object, object};
use email_address::EmailAddress;

use super::{Problem, is_invisible, refuse_if, set};

const NOT_AN_ADDRESS: Problem = Problem::Not("a mail address such as ada@example.com");

pub fn parse(values: &[&str]) -> Result<Object, Problem> {
    refuse_if(values.iter().any(|it| it.contains(is_invisible)), "a control character")?;
    let mailboxes = values.iter().flat_map(|list| list.split(',')).map(|it| it.trim_matches(' '));
    let addresses: Vec<_> =
        mailboxes.filter(|it| !it.is_empty()).map(mailbox).collect::<Result<_, _>>()?;
    let domains = addresses.iter().filter_map(|it| Some(it.split_once('@')?.1));
    Ok(object! {"domains": set(domains), "addresses": set(addresses.iter().map(String::as_str))})
}

/// The address of `ada@example.com` or `Ada <ada@example.com>`.
fn mailbox(text: &str) -> Result<String, Problem> {
    let Some((name, rest)) = text.split_once('<') else { return address(text) };
    let name = name.trim_end_matches(' ');
    let name = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(name);
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || " .'-_".contains(it));
    refuse_if(!is_plain, "punctuation in the name before an address")?;
    address(rest.strip_suffix('>').ok_or(NOT_AN_ADDRESS)?)
}

/// `text` in lower case. Quotes, comments and the routes `%` and `!` can each make a server deliver
/// to another domain than the one after the last `@`.
pub fn address(text: &str) -> Result<String, Problem> {
    let (local, domain) = text.split_once('@').ok_or(NOT_AN_ADDRESS)?;
    let has_only = |text: &str, signs: &[u8]| {
        text.bytes().all(|it| it.is_ascii_alphanumeric() || signs.contains(&it))
    };
    let is_plain = has_only(local, b".+-_'=&#") && has_only(domain, b".-");
    refuse_if(!is_plain, "an unusual character in an address")?;
    EmailAddress::is_valid(text).then(|| text.to_ascii_lowercase()).ok_or(NOT_AN_ADDRESS)
}
