use super::*;

fn redactor(patterns: &[(&str, &str)]) -> Result<Redactor, FieldError> {
    let patterns = patterns.iter().map(|(name, it)| (name.to_string(), it.to_string())).collect();
    Redactor::new(&Redact { secrets: true, cards: true, patterns })
}

/// `text` after redaction, with `_` for each mask.
fn redacted(patterns: &[(&str, &str)], text: &str) -> String {
    let redacted = redactor(patterns).unwrap().redacted(text, &mut Counts::new());
    redacted.map_or(text.into(), |it| it.replace(MASK, "_"))
}

#[test]
fn each_kind_of_credential_is_removed_whole_also_after_an_escape() {
    let filler = |length: usize| "aB3".repeat(length)[..length].to_owned();
    let pem = format!(
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n{}\n-----END RSA PRIVATE KEY-----",
        filler(3000)
    );
    for (kind, secret) in [
        ("privateKey", pem.replace('\n', "\\n")),
        ("privateKey", pem),
        ("awsKey", format!("AKIA{}", "Q7".repeat(8))),
        ("githubToken", format!("ghp_{}", filler(36))),
        ("gitlabToken", format!("glpat-{}", filler(20))),
        ("slackToken", format!("xoxb-12-{}", filler(24))),
        ("stripeKey", format!("sk_live_{}", filler(99))),
        ("anthropicKey", format!("sk-ant-api03-{}", filler(95))),
        ("openaiKey", format!("sk-proj-{}", filler(900))),
        ("googleKey", format!("AIza{}", filler(35))),
        ("npmToken", format!("npm_{}", filler(36))),
        ("pypiToken", format!("pypi-Ag{}", filler(80))),
        ("huggingFaceToken", format!("hf_{}", filler(34))),
        ("jwt", format!("eyJ{}.eyJ{}.{}", filler(20), filler(700), filler(342))),
    ] {
        assert_eq!(secrets::find(&secret).map(|it| it.0).collect::<Vec<_>>(), [kind]);
        assert_eq!(
            redacted(&[], &format!("é {secret}\"\\n{secret}\" k%3D{secret}")),
            "é _\"\\n_\" k%3D_",
            "{kind}"
        );
    }
    for (text, expected) in [
        (format!("aws_secret_access_key = {}\n", filler(40)), "aws_secret_access_key = _\n"),
        (format!("Authorization: Bearer {}.", filler(30)), "Authorization: Bearer _"),
        ("postgres://app:s3cret@db/shop".into(), "postgres://app:_@db/shop"),
        (
            "DB_PASSWORD=\"correct-horse\"\nTOKEN=$FROM_ELSEWHERE".into(),
            "DB_PASSWORD=\"_\"\nTOKEN=$FROM_ELSEWHERE",
        ),
        (format!("task-{} https://example.com:8443/a@b", "x".repeat(40)), ""),
    ] {
        assert_eq!(redacted(&[], &text), if expected.is_empty() { &text } else { expected });
    }
}

#[test]
fn a_card_is_known_by_its_issuer_and_its_check_digit() {
    for card in [
        "4242424242424242",
        "4242 4242 4242 4242",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "6011111111111117",
    ] {
        for lead in ["", "a ", "12 ", "1999 ", "é\\n"] {
            assert_eq!(
                redacted(&[], &format!("{lead}{card} 12/30, {card}")),
                format!("{lead}_ 12/30, _")
            );
        }
    }
    for other in [
        "4242424242424241",
        "1700000000000004",
        "0.4242424242424242",
        "id4242424242424242",
        "42424242424242424242",
        "2026-01-05",
    ] {
        assert_eq!(redacted(&[], other), other);
    }
}

#[test]
fn text_is_redacted_wherever_a_result_has_it_and_each_match_is_counted() {
    let (file, image) = (base64("EMP-000003"), base64(b"\xff EMP-000004"));
    let result = |a: &str, b: &str, card: &str, file: &str| {
        format!(
            r#"{{"content":[{{"text":"{a}!"}},{{"resource":{{"blob":"{file}"}}}},{{"mimeType":"image/png","data":"{image}"}}],"structuredContent":{{"{a}":{card},"{b}":2}}}}"#
        )
    };
    let given = result("EMP-000001", "EMP-000002", "4242424242424242", &file);
    let (mut given, mut counts) =
        (Json::parse(given).unwrap().into_object().unwrap(), Counts::new());
    assert!(redactor(&[("badge", "EMP-[0-9]{6}")]).unwrap().redact(&mut given, &mut counts));
    assert_eq!(given.to_compact(), result(MASK, "[REDACTED]#1", "\"[REDACTED]\"", &base64(MASK)));
    assert_eq!(counts, [("badge".into(), 4), ("cards".into(), 1)].into());
}

#[test]
fn a_pattern_matches_as_much_as_it_can_and_overlaps_share_a_mask() {
    assert_eq!(
        redacted(&[("id", r"id-\w+")], &format!("a id-{} é id-é.", "é".repeat(5000))),
        "a _ é _."
    );
    assert_eq!(redacted(&[("a", "abc"), ("b", "bcd"), ("c", "b")], "abcd abcde"), "_ _e");
    assert_eq!(
        redacted(&[("block", "(?s)<a>.*?</a>")], &format!("<a>{}</a>b<a></a>", "x".repeat(5000))),
        "_b_"
    );
}

/// Each would take minutes if a search read on to the end of the text for each match.
#[test]
fn no_pattern_takes_quadratic_time() {
    let text = "a".repeat(100_000);
    assert_eq!(redacted(&[("one", ".*!|a{10}"), ("other", "(a+)+b")], &text), "_");
    let lookalikes = "AAKIAQQQQQQQQQQQQQQQQ://eyJ4242 ".repeat(10_000);
    assert_eq!(redacted(&[], &lookalikes), lookalikes);
}

#[test]
fn a_pattern_that_cannot_be_used_is_refused_by_name() {
    for (pattern, words) in [
        ("(a", "unclosed group"),
        ("(?=a)b", "look-around"),
        ("a*", "empty text"),
        (r"\w{1000}", "too large"),
    ] {
        let error = redactor(&[("mine", pattern)]).err().unwrap().to_string();
        assert!(error.starts_with("redact.patterns.mine") && error.contains(words), "{error}");
    }
}

#[test]
fn no_part_of_a_key_or_a_password_is_left_however_it_is_framed() {
    let redactor =
        Redactor::new(&Redact { secrets: true, cards: true, ..Redact::default() }).unwrap();
    let [begin, end] = ["BEGIN", "END"].map(|it| format!("-----{it} RSA PRIVATE KEY-----"));
    for text in [
        format!("JWT_SECRET=\"{begin}\\nzzzz\\n{end}\""),
        format!("# {begin}\n# Comment: Ann <a@x.org>\n# zzzz\n# {end}"),
        format!("zzzz\nzzzz==\n{end}\n"),
        format!("{begin}\nzzzz"),
        "DB_PASSWORD=\"a long zzzz phrase\"".into(),
        "postgres://app:hun@zzzz@db/app".into(),
    ] {
        let redacted = redactor.redacted(&text, &mut Counts::new()).unwrap();
        assert!(!redacted.contains("zzzz"), "{redacted}");
    }
    assert!(
        redactor.redact(&mut Object::new().with("blob", "4111111111111111"), &mut Counts::new())
    );
}
