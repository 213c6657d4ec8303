//! Compares our canonical JSON with that of the Python package, on seeded random texts.

use custody_evidence::{Json, object};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::ask_python;

const TEXTS: usize = 5000;

const KEYS: [&str; 16] = [
    "",
    "0",
    "01",
    "1",
    "2",
    "10",
    "-1",
    "1.5",
    "4294967294",
    "4294967295",
    "a",
    "B",
    "__proto__",
    "\\uffff",
    "\\ud83d\\ude00",
    "é",
];
const PIECES: [&str; 14] = [
    "a",
    " ",
    "/",
    "\\/",
    "\\\"",
    "\\\\",
    "\\b\\f\\n\\r\\t",
    "\\u001f",
    "\u{7f}",
    "\u{2028}",
    "😀",
    "\\ud83d",
    "\\ude00",
    "e\u{301}",
];
const NUMBERS: [&str; 14] = [
    "0",
    "-0",
    "-0.0",
    "2.0",
    "1e-6",
    "1e-7",
    "1E20",
    "1e21",
    "5e-324",
    "1.7976931348623157e308",
    "9007199254740991",
    "9007199254740993",
    "12345678901234567890",
    "0.1000000000000000055511151231257827",
];

fn number(random: &mut StdRng) -> String {
    match random.random_range(0..4) {
        0 => NUMBERS.choose(random).unwrap().to_string(),
        1 => (random.random::<i64>() >> random.random_range(0..64)).to_string(),
        2 => format!(
            "{}.{}e{}",
            random.random::<i32>(),
            random.random::<u64>(),
            random.random_range(-40..40)
        ),
        _ => format!(
            "{:e}",
            Some(f64::from_bits(random.random())).filter(|n| n.is_finite()).unwrap_or(1.0)
        ),
    }
}

fn value(random: &mut StdRng, depth: u8) -> String {
    let count = random.random_range(0..6);
    match random.random_range(0..if depth == 0 { 3 } else { 6 }) {
        0 => ["null", "true", "false"].choose(random).unwrap().to_string(),
        1 => number(random),
        2 => format!(
            "\"{}\"",
            (0..count).map(|_| *PIECES.choose(random).unwrap()).collect::<String>()
        ),
        3 => format!(
            "[{}]",
            (0..count).map(|_| value(random, depth - 1)).collect::<Vec<_>>().join(" , ")
        ),
        _ => {
            let keys: Vec<_> = KEYS.sample(random, count).collect();
            let members: Vec<_> =
                keys.iter().map(|key| format!("\"{key}\": {}", value(random, depth - 1))).collect();
            format!("{{{}}}", members.join(",\n"))
        }
    }
}

#[test]
fn both_write_the_same_text() {
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = StdRng::seed_from_u64(seed);
    let texts: Vec<_> = (0..TEXTS).map(|_| value(&mut random, 3)).collect();
    let theirs = ask_python("canonical", object! { "texts": texts.clone() });
    assert_eq!(theirs.items().len(), TEXTS);
    for (text, theirs) in texts.iter().zip(theirs.items()) {
        assert_eq!(*theirs, *Json::parse(text).unwrap().to_canonical(), "{text}");
    }
}
