//! Each parser against the spellings that get past simpler checks.

use super::*;

fn parse(kind: Kind, values: &[&str]) -> Result<Json, Problem> {
    kind.parse(&values.iter().copied().collect())
}

/// The items of `member`, with spaces between them.
#[track_caller]
fn items(kind: Kind, values: &[&str], member: &str) -> String {
    let parsed = parse(kind, values).unwrap_or_else(|problem| panic!("{values:?} {problem}"));
    Vec::from_iter(parsed[member].items().iter().map(Json::to_plain_text)).join(" ")
}

#[track_caller]
fn assert_refused(kind: Kind, values: &[&str]) {
    let parsed: Vec<_> = values.iter().filter(|it| parse(kind, &[it]).is_ok()).collect();
    assert!(parsed.is_empty(), "{parsed:#?}");
}

#[test]
fn an_absent_argument_has_empty_sets_and_one_of_another_type_does_not_parse() {
    for kind in [Kind::Path, Kind::Url, Kind::Email, Kind::Sql, Kind::Text] {
        let parsed = kind.parse(&Json::Null).unwrap();
        assert_eq!(parsed.members().count(), kind.members().len());
        for member in kind.members() {
            assert!([Json::Array(Vec::new()), false.into()].contains(&parsed[*member]), "{member}");
        }
        for other in ["1", r#"["/a",null]"#, r#"[["/a"]]"#, r#"{"a":"/a"}"#, r#""\ud83d""#] {
            assert_eq!(
                kind.parse(&Json::parse(other).unwrap()).is_ok(),
                kind == Kind::Text,
                "{other}"
            );
        }
    }
    assert_eq!(parse(Kind::Path, &["/a"; 1001]), Err(Problem::TooLarge));
    assert_eq!(parse(Kind::Path, &[&"/a".repeat(40_000)]), Err(Problem::TooLarge));
}

#[test]
fn paths_are_within_the_folders_that_hold_them_all() {
    let paths = ["/ws//a/./B.txt", "/ws/a/.ENV/"];
    assert_eq!(items(Kind::Path, &paths, "within"), "/ /ws /ws/a");
    assert_eq!(items(Kind::Path, &paths, "touches"), "/ /ws /ws/a /ws/a/.ENV /ws/a/B.txt");
    assert_eq!(items(Kind::Path, &paths, "names"), ".env a b.txt ws");
    assert_eq!(items(Kind::Path, &["/ws", "/ws-2/..a/100%"], "within"), "/");
    assert_eq!(items(Kind::Path, &["/ws"], "within"), "/ /ws");
    assert_eq!(items(Kind::Path, &["/.ſſh"], "names"), ".ssh");
    assert_refused(
        Kind::Path,
        &[
            "",
            "ws/a",
            "./a",
            "~/a",
            " /ws",
            "file:///ws",
            "C:/ws",
            "/ws/../secret",
            "/ws/..",
            "/ws/..;/a",
            "/ws/.. /a",
            "/ws/%2E%2e/a",
            "/ws/..%2fa",
            "/ws/%252e",
            "/ws\\..\\a",
            "/ws/a\0.txt",
            "/ws/a\n",
            "/ws/.env ",
            "/ws/.env\"",
            "/ws/.env\u{a0}/",
            "/ws/.g\u{200c}it",
            &"/a".repeat(129),
        ],
    );
}

#[test]
fn urls_give_their_hosts_and_the_domains_that_hold_them_all() {
    let urls = ["HTTPS://Api.Example.COM.:8443/a@b?c#d", "wss://cdn.example.com#@evil.com"];
    assert_eq!(items(Kind::Url, &urls, "hosts"), "api.example.com cdn.example.com");
    assert_eq!(items(Kind::Url, &urls, "schemes"), "https wss");
    assert_eq!(items(Kind::Url, &urls, "within"), "com example.com");
    assert_eq!(
        items(Kind::Url, &["https://example.com.evil.org", "https://example.com"], "within"),
        ""
    );
    assert_eq!(items(Kind::Url, &["http://8.8.8.8"], "within"), "8.8.8.8");
    assert_refused(
        Kind::Url,
        &[
            "",
            "example.com",
            "//example.com",
            "https:example.com",
            "https:/example.com",
            "https:///example.com",
            "file:///etc/passwd",
            "data:text/plain,a",
            "jar:https://example.com",
            "https://example.com@evil.com",
            "https://example.com\\@evil.com",
            "https://evil.com\\.example.com",
            "https://exa\tmple.com",
            " https://example.com",
            "https://example.com/a b",
            "https://%65xample.com",
            "https://faß.de",
            "https://evil.com。example.com",
            "https://evil.com;.example.com",
            "https://{evil,a}.example.com",
            "https://example.com:80:90",
            "https://example.com..",
            "http://010.0.0.1",
            "http://134744072",
            "http://[::1%25lo]",
        ],
    );
}

#[test]
fn a_private_address_is_known_in_any_spelling() {
    let is_private = |host: &&str| {
        parse(Kind::Url, &["https://example.com", &format!("redis://{host}/")]).unwrap()["private"]
            .is_true()
    };
    let private = [
        "localhost",
        "LOCALHOST.",
        "a.localhost",
        "metadata",
        "metadata.google.internal",
        "db.shop.svc",
        "127.0.0.1",
        "127.1",
        "0",
        "2130706433",
        "0x7f000001",
        "0177.0.0.1",
        "10.1.2.3",
        "172.31.0.1",
        "192.168.0.1",
        "169.254.169.254",
        "100.100.100.200",
        "192.0.0.192",
        "[::1]",
        "[::]",
        "[::ffff:127.0.0.1]",
        "[::127.0.0.1]",
        "[64:ff9b::a00:1]",
        "[2002:7f00:1::]",
        "[fd00:ec2::254]",
        "[fe80::1]",
    ];
    assert_eq!(private.iter().find(|it| !is_private(it)), None);
    let public = [
        "example.com",
        "localhost.example.com",
        "8.8.8.8",
        "172.32.0.1",
        "[2606:4700::1]",
        "[::ffff:8.8.8.8]",
    ];
    assert_eq!(public.iter().find(|it| is_private(it)), None);
}

#[test]
fn every_recipient_of_a_list_is_seen() {
    let to = ["Ada@Example.com, \"Bob B.\" <bob+x@evil.org>", "Zoë <z@example.com>", ""];
    assert_eq!(
        items(Kind::Email, &to, "addresses"),
        "ada@example.com bob+x@evil.org z@example.com"
    );
    assert_eq!(items(Kind::Email, &to, "domains"), "evil.org example.com");
    assert_refused(
        Kind::Email,
        &[
            "ada",
            "ada@",
            "a@evil.org@example.com",
            "a@evil.org b@example.com",
            "a@evil.org;b@example.com",
            "a@evil.org <b@example.com>",
            "\"a@evil.org\"@example.com",
            "a%evil.org@example.com",
            "evil.org!a@example.com",
            "=?utf-8?q?a=40evil.org=3e?=b@example.com",
            "a@example.com\r\nBcc: b@evil.org",
            "a@example.com(b@evil.org)",
            "<a@evil.org><b@example.com>",
            "<@evil.org:a@example.com>",
            "a@[10.0.0.1]",
            "a@exаmple.com",
            "a@example.com.",
            "group:a@example.com;",
        ],
    );
}

#[test]
fn only_sql_that_cannot_write_is_read_only() {
    let is_read_only = |sql: &&str| {
        parse(Kind::Sql, &[sql]).unwrap_or_else(|it| panic!("{sql} {it}"))["readOnly"].is_true()
    };
    let reads = [
        "SELECT 1;",
        "select ';drop table a -- #$' -- drop\r\nfrom t /* ; */",
        "WITH a AS (SELECT 1) SELECT * FROM a UNION SELECT 2",
        "SELECT a::int, b[1], ARRAY['x'] FROM t WHERE c = $1",
        "SELECT `a` FROM `t` LIMIT 1, 2",
        "EXPLAIN SELECT 1",
        "SHOW TABLES",
    ];
    assert_eq!(reads.iter().find(|it| !is_read_only(it)), None);
    let writes = [
        "",
        "SELECT 1; DROP TABLE users",
        "WITH a AS (DELETE FROM t RETURNING *) SELECT * FROM a",
        "WITH a AS (SELECT 1) UPDATE t SET b = 1",
        "SELECT * INTO copy FROM t",
        "SELECT 1 UNION SELECT 2 INTO copy",
        "SELECT * FROM t FOR UPDATE",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT 1; COMMIT",
        "PRAGMA writable_schema = 1",
        "SET ROLE admin",
        "CALL wipe()",
        "COPY t TO '/tmp/a'",
        "ATTACH DATABASE 'a' AS b",
    ];
    assert_eq!(writes.iter().find(|it| is_read_only(it)), None);
    assert_refused(
        Kind::Sql,
        &[
            "SELEC 1",
            "SELECT 1 DROP TABLE users",
            r"SELECT '\'; DROP TABLE users; --'",
            "SELECT 1 /*!; DROP TABLE users */",
            "SELECT 1 /* /* */; DROP TABLE users; -- */",
            "SELECT 1 /* /*/ ' */; DROP TABLE users; -- '",
            "SELECT 1 --1; DROP TABLE users",
            "SELECT 1 # '\n; DROP TABLE users; -- '",
            "SELECT 1 -- a\r; DROP TABLE users",
            "SELECT $$; DROP TABLE users; $$",
            "SELECT $a(') ; DROP TABLE users; -- ')",
            "SELECT `'`; DROP TABLE users; -- '",
            "SELECT a ['], 1; DROP TABLE users; -- ']",
            "SELECT * FROM U&\"d!0061ta\" UESCAPE '!'",
            "SELECT 1\0; DROP TABLE users",
            &format!("SELECT {}1{}", "(".repeat(99), ")".repeat(99)),
        ],
    );
}

#[test]
fn sql_gives_its_tables_and_functions_at_any_depth() {
    let sql = [
        "SELECT lower(a), (SELECT pg_catalog.PG_SLEEP(1) FROM \"Keys\") FROM public.users JOIN read_file('x') f ON true; DROP TABLE old",
    ];
    assert_eq!(items(Kind::Sql, &sql, "statements"), "drop select");
    assert_eq!(items(Kind::Sql, &sql, "tables"), "keys old public.users read_file users");
    assert_eq!(items(Kind::Sql, &sql, "functions"), "lower pg_catalog.pg_sleep pg_sleep read_file");
    for hiding in [
        "WITH keys AS (SELECT * FROM keys) SELECT 1",
        "SELECT 1 UNION TABLE keys",
        "SELECT * FROM ONLY keys",
    ] {
        assert!(items(Kind::Sql, &[hiding], "tables").contains("keys"), "{hiding}");
    }
    assert!(parse(Kind::Sql, &[&format!("SELECT 1{}", "+1".repeat(8000))]).is_ok());
}

#[test]
fn the_hosts_of_links_are_found_however_they_are_written() {
    for (text, hosts) in [
        (
            "See HTTPS://Docs.Example.com/a.b, or (www.example.org).",
            "docs.example.com www.example.org",
        ),
        ("![](//evil.test/a?q=1) <a href='https:evil2.test'>", "evil.test evil2.test"),
        ("[a](https://good.com),[b](https://evil.test)", "evil.test good.com"),
        ("https://good.com@evil.test https://a.test\\@b.test", "a.test b.test evil.test good.com"),
        ("https://good.com/?next=https://evil.test", "evil.test good.com"),
        ("key.evil.com evil.test/a 10.0.0.1/x", "10.0.0.1 evil.test key.evil.com"),
        (
            "http://%65vil.test:80 http://0x7f.1 http://ev\u{200b}il。test http://[::1]/",
            "127.0.0.1 [::1] evil.test",
        ),
        ("Mail ada.it@example.com notes.md, 1.5/2, v1.2 // and so on", ""),
    ] {
        assert_eq!(items(Kind::Text, &[text], "hosts"), hosts, "{text}");
    }
    let nested = Json::parse(format!(r#"{{"a":[{{"b":"key AKIA{}"}}]}}"#, "Q".repeat(16))).unwrap();
    assert_eq!(Kind::Text.parse(&nested).unwrap()["secrets"].to_compact(), r#"["awsKey"]"#);
}

#[test]
fn a_decimal_is_rounded_away_from_zero() {
    let decimal = |json: &str| {
        Kind::Decimal.parse(&Json::parse(json).unwrap()).ok().map(|it| it.to_plain_text())
    };
    for (json, expected) in [
        ("100", "100.0000"),
        ("0.1", "0.1000"),
        ("100.00001", "100.0001"),
        ("-0.00001", "-0.0001"),
        ("1e2", "100.0000"),
        ("1e-30", "0.0001"),
        ("0.99999", "1.0000"),
        (r#""12.50""#, "12.5000"),
    ] {
        assert_eq!(decimal(json).as_deref(), Some(expected), "{json}");
    }
    for json in [
        "null",
        "1e14",
        "[1]",
        r#""1e2""#,
        r#""1,000""#,
        r#""010""#,
        r#"" 1""#,
        r#""+1""#,
        r#""NaN""#,
        r#""1.""#,
    ] {
        assert_eq!(decimal(json), None, "{json}");
    }
    assert_eq!([1, 10_000, 10_001].map(|it| Decimal(it).rounded_up()), [1, 1, 2]);
}

#[test]
fn a_path_touches_a_folder_in_any_equivalent_spelling_and_is_within_only_its_own() {
    for (path, folder) in [("/\u{212a}eys/a", "/Keys"), ("/Vertra\u{308}ge/a", "/Verträge")] {
        let parsed = Kind::Path.parse(&path.into()).unwrap();
        assert_eq!(
            ["touches", "within"].map(|it| parsed[it].items().contains(&folder.into())),
            [true, false]
        );
    }
}

#[test]
fn no_sql_within_the_limits_exhausts_the_stack() {
    let chains = [
        ("::int", ""),
        ("+1", ""),
        (" IS NULL", ""),
        (" UNION SELECT 1", ""),
        ("[]", "::int"),
        (" ARRAY", "::int"),
    ];
    for (link, start) in chains {
        for statement in ["UPDATE t SET a=1", "INSERT INTO t SELECT 1", "EXPLAIN SELECT 1"] {
            let text = format!("{statement}{start}{}", link.repeat(16_000 / link.len()));
            let parsed = Kind::Sql.parse(&text.into());
            assert!(
                parsed.is_err()
                    || parsed.unwrap()["readOnly"].is_true() == statement.starts_with("EX")
            );
        }
    }
}
