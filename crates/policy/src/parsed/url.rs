//! URLs that have a host.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use custody_evidence::{Object, object};
use url::{Host, Url};

use super::{Problem, common, is_invisible, refuse_if, set};

const NOT_A_URL: Problem =
    Problem::Not("a URL with a scheme and a host, such as https://example.com/");
const MAX_HOST_BYTES: usize = 254;
/// The endings of names that only a private resolver knows.
const PRIVATE_DOMAINS: [&str; 7] =
    [".localhost", ".localdomain", ".local", ".internal", ".home.arpa", ".lan", ".svc"];

struct Origin {
    scheme: String,
    host: String,
    is_address: bool,
    is_private: bool,
}

pub fn parse(values: &[&str]) -> Result<Object, Problem> {
    let origins: Vec<_> = values.iter().map(|it| Origin::of(it)).collect::<Result<_, _>>()?;
    Ok(object! {
        "hosts": set(origins.iter().map(|it| it.host.as_str())),
        "schemes": set(origins.iter().map(|it| it.scheme.as_str())),
        "within": common(origins.iter().map(Origin::domains)),
        "private": origins.iter().any(|it| it.is_private),
    })
}

impl Origin {
    fn of(text: &str) -> Result<Self, Problem> {
        refuse_if(
            text.contains(|it: char| it.is_whitespace() || is_invisible(it)),
            "a space or a control character",
        )?;
        refuse_if(text.contains('\\'), "a backslash")?;
        let url = Url::parse(text).map_err(|_| NOT_A_URL)?;
        let rest = text[url.scheme().len()..].strip_prefix("://").ok_or(NOT_A_URL)?;
        let written = written_host(rest.split(['/', '?', '#']).next().unwrap_or_default())?;
        // Under an unknown scheme the crate leaves the host as it is, but a client still resolves it.
        let host = Host::parse(&written).map_err(|_| NOT_A_URL)?;
        let (is_private, name) = (is_private(&host), host.to_string());
        // To some, 010.0.0.1 is a public address, and to others it is 10.0.0.1.
        let is_respelled = matches!(host, Host::Ipv4(_)) && name != written;
        refuse_if(is_respelled && !is_private, "an IP address in an unusual spelling")?;
        let is_address = !matches!(host, Host::Domain(_));
        Ok(Self { scheme: url.scheme().into(), host: name, is_address, is_private })
    }

    /// The host, and each domain above it.
    fn domains(&self) -> BTreeSet<&str> {
        let dots = self.host.match_indices('.').filter(|_| !self.is_address);
        dots.map(|(at, _)| &self.host[at + 1..]).chain([self.host.as_str()]).collect()
    }
}

/// The host of `authority` in lower case, without its port and a dot at its end.
fn written_host(authority: &str) -> Result<String, Problem> {
    refuse_if(authority.contains('@'), "a user name")?;
    let host = match authority.split_inclusive(']').next().filter(|it| it.starts_with('[')) {
        Some(ipv6) => ipv6,
        None => {
            let name = authority.split(':').next().unwrap_or_default();
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            refuse_if(
                !name.bytes().all(is_plain),
                "a host with more than ASCII letters, digits, dashes and dots",
            )?;
            name.strip_suffix('.').unwrap_or(name)
        }
    };
    if host.len() > MAX_HOST_BYTES || host.split('.').any(str::is_empty) {
        return Err(NOT_A_URL);
    }
    Ok(host.to_ascii_lowercase())
}

fn is_private(host: &Host) -> bool {
    match host {
        // A name without a dot is looked up in the domains of the local network.
        Host::Domain(name) => {
            !name.contains('.') || PRIVATE_DOMAINS.iter().any(|it| name.ends_with(it))
        }
        Host::Ipv4(address) => is_private_v4(*address),
        Host::Ipv6(address) => is_private_v6(*address),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // These are "this network", carriers' shared space, IETF protocols, benchmarking, and all from
    // multicast on. Clouds have their metadata services in several of them.
    let is_special = matches!(
        address.octets(),
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
    );
    is_special || address.is_private() || address.is_loopback() || address.is_link_local()
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    let embedded =
        |high: u16, low: u16| is_private_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => embedded(high, low),
        // Teredo hides an IPv4 address.
        [0x2001, 0, ..] => true,
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}
