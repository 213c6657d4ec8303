//! Compares our JSON parser with `serde_json`, and checks that each style of writing parses back.

use custody_evidence::Json;
use custody_evidence::json::{ParseErrorKind, Style};
use serde_json::Value;

/// As deep as `serde_json` goes.
const DEPTH: usize = 127;
const STYLES: [Style; 5] =
    [Style::JCS, Style::JCS_BY_CODE_POINT, Style::PYTHON, Style::PYTHON_UNICODE, Style::JAVASCRIPT];

pub fn seeds() -> Vec<Vec<u8>> {
    crate::bytes_of([
        r#"{"b":[true,false,null],"10":{"":"é\n\u00e9\ud83d\ude00"},"9":[], "\uffff":{}}"#,
        "[0,-0.0,2.50,1e21,1E-7,9007199254740993,-12345678901234567890123,5e-324]",
        "\u{feff}\r\n\"half a pair \\ud83d, and text that is longer than a block\"",
    ])
}

pub fn check(input: &[u8]) -> bool {
    let ours = Json::parse_to_depth(input, DEPTH);
    let unmarked = str::from_utf8(input).map_or("", |text| text.trim_start_matches('\u{feff}'));
    match (&ours, serde_json::from_str::<Json>(unmarked)) {
        (Ok(ours), Ok(theirs)) => assert_eq!(*ours, theirs),
        (Ok(ours), Err(error)) => assert!(has_lone_surrogate(ours), "{error}"),
        (Err(error), Ok(_)) => {
            assert!(matches!(error.kind, ParseErrorKind::DuplicateKey(_)), "{error}")
        }
        (Err(_), Err(_)) => {}
    }
    let like_python = Json::parse_like_python(input, DEPTH);
    let Ok(json) = ours else { return false };
    assert_eq!(like_python.ok(), Some((json.clone(), None)));
    round_trips(&json);
    if !has_lone_surrogate(&json) {
        assert_eq!(Json::from(Value::from(&json)), json);
        assert_eq!(json.decode().ok(), Some(json));
    }
    true
}

fn round_trips(json: &Json) {
    let canonical = json.to_canonical();
    let holds = |write: &dyn Fn(&Json) -> String| {
        let read = Json::parse(write(json)).expect("what we write is JSON");
        assert_eq!((&read, write(&read)), (json, write(json)));
        assert_eq!(read.to_canonical(), canonical);
    };
    [Json::to_compact, Json::to_exact, Json::to_canonical].iter().for_each(|write| holds(write));
    STYLES.into_iter().for_each(|style| holds(&|json| json.to_text(style)));
    assert!(json.to_text(Style::PYTHON).is_ascii());
}

fn has_lone_surrogate(json: &Json) -> bool {
    match json {
        Json::IllFormedString(_) => true,
        Json::Object(object) => object.iter().any(|(_, member)| has_lone_surrogate(member)),
        _ => json.items().iter().any(has_lone_surrogate),
    }
}
