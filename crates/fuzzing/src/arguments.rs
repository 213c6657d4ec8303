//! Fuzzes the parsers of arguments, and redaction. An input is the text of one argument.

use std::path::{Component, Path};
use std::sync::LazyLock;

use custody_evidence::Json;
use custody_policy::parsed::Kind;
use custody_policy::redact::{Counts, Redactor};
use custody_settings::Redact;

static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
    let patterns = [("badge".into(), "EMP-[0-9]{6}|é+".into())].into();
    Redactor::new(&Redact { secrets: true, cards: true, patterns }).expect("the pattern is sound")
});

pub fn seeds() -> Vec<Vec<u8>> {
    crate::bytes_of([
        "/ws/./a//b.txt",
        "https://Docs.example.com:8443/a?b#c",
        "http://[::ffff:10.0.0.1]/",
        "Ada <ada@example.com>, bob@example.org",
        "WITH a AS (SELECT lower('x;') FROM t) SELECT * FROM a /* b */ -- c",
        "-12.50001",
        "EMP-123456 pays with 4242 4242 4242 4242, see www.example.com and TOKEN=abcdefgh1",
    ])
}

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let parse = |kind: Kind| kind.parse(&Json::from(&*text)).ok();
    let [path, url, _, sql, _, decimal] = Kind::ALL.map(parse);
    for folder in path.iter().flat_map(|it| it["within"].items()) {
        let path = Path::new(&*text);
        assert!(
            path.starts_with(folder.to_plain_text())
                && path.components().all(|it| it != Component::ParentDir)
        );
    }
    // The gateway's HTTP library has a parser of its own.
    if let Some((url, uri)) =
        url.zip(text.parse::<axum::http::Uri>().ok()).filter(|it| !it.0["private"].is_true())
    {
        let host = uri.host().unwrap_or_default().trim_end_matches('.').to_lowercase();
        assert!(host.starts_with('[') || url["hosts"].items() == [Json::from(host)]);
    }
    if let Some(sql) = sql.filter(|it| it["readOnly"].is_true()) {
        assert!(
            !sql["statements"]
                .items()
                .iter()
                .any(|it| ["drop", "delete", "insert", "update"].iter().any(|write| it == *write))
        );
    }
    if let Some(decimal) = decimal {
        let [given, rounded] =
            [&*text, &decimal.to_plain_text()].map(|it| it.parse::<f64>().expect("it is a number"));
        assert!(rounded.abs() >= given.abs());
    }
    let mut counts = Counts::new();
    let redacted = REDACTOR.redacted(&text, &mut counts);
    assert_eq!(redacted.is_none(), counts.is_empty());
    assert!(!redacted.unwrap_or(text.into()).contains('é'));
    true
}
