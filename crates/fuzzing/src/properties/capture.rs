//! Under random rules a receipt shows exactly what they leave in clear, and opens to the original.

use std::collections::BTreeMap;

use custody_evidence::capture::{
    Capture, Lookup, Mode, OpenWith, Opened, Path, REST, Rule, Rules, Salts, Side,
};
use custody_evidence::receipt::Predicate;
use custody_evidence::verify::Verifier;
use custody_evidence::{Json, Object, object};
use custody_specimens::{World, json};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

const TOOL: &str = "stripe.refund";
const FIELDS: &[&str] = &["amount", "0", "a.b", "é", "_meta", "isError", REST, "$custody"];
/// Where the arguments, the result and the fact are in a predicate.
const SIDES: [&[&str]; 3] =
    [&["request", "args"], &["execution", "result"], &["facts", "f", "value"]];

/// The text of a value, in which `@` is at least one key or string.
fn any_value() -> impl Strategy<Value = String> {
    let leaves = [r#""@""#, r#"{"@":null}"#, r#"["@\ud83d",1.50,12345678901234567890]"#];
    select(leaves.to_vec()).prop_map(String::from).prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 1..3).prop_map(|items| format!("[{}]", items.join(","))),
            (select(FIELDS), inner).prop_map(|(key, value)| format!(r#"{{"{key}":{value}}}"#)),
        ]
    })
}

fn any_fields() -> impl Strategy<Value = BTreeMap<&'static str, String>> {
    btree_map(select(FIELDS), any_value(), 0..5)
}

fn any_side() -> impl Strategy<Value = Option<Side>> {
    let side =
        (select(vec![Mode::Clear, Mode::Digest, Mode::Encrypted]), subsequence(FIELDS, 0..6));
    let side = side.prop_map(|(mode, clear)| Side {
        mode,
        clear: clear.into_iter().map(String::from).collect(),
    });
    proptest::option::weighted(0.75, side)
}

fn marker(side: usize, field: &str) -> String {
    format!("<{side} {field}>")
}

/// The rules as the manual states them.
fn is_shown(sides: &[Option<Side>; 3], side: usize, field: &str) -> bool {
    let is_result = side == 1;
    match &sides[side] {
        _ if is_result && field == "_meta" => false,
        None => false,
        Some(Side { mode: Mode::Clear, .. }) => true,
        // Only a boolean `isError` stays, and a marker is none.
        Some(_) if field == REST || (is_result && field == "isError") => false,
        Some(Side { clear, .. }) => clear.iter().any(|name| name == field),
    }
}

fn predicate(world: &World, [args, result, fact]: &[Object; 3]) -> Object {
    let (fact, nothing) = (Json::from(fact), object! {});
    let fact =
        object! { "tool": "t", "args": nothing, "resultDigest": fact.digest(), "value": fact };
    (world.call(TOOL, &args.into()).with("facts", object! { "f": fact }))
        .with("execution", World::executed(result.clone()))
}

/// What `custody reveal` writes, with the values that only have a digest filled in from `original`.
fn disclosure(captured: &Object, salts: &Salts, original: &Object) -> Json {
    let keys = &[World::capture_key()];
    let opened = Opened::new(Predicate(captured), OpenWith { keys, disclosure: None }).unwrap();
    let mut disclosure = opened.disclosure(salts);
    for path in opened.hidden(&[]) {
        let keys: Vec<_> = path.keys().iter().map(|key| key.as_str()).collect();
        let value = match &keys[..] {
            [side @ .., REST] => {
                let side = Path::new(side);
                let mut rest = side.get(original).unwrap().as_object().unwrap().clone();
                rest.retain(|key, _| key == REST || side.join(key).get(captured).is_none());
                rest.into()
            }
            [.., "resultDigest"] => Path::new(SIDES[2]).get(original).unwrap().clone(),
            _ => path.get(original).unwrap().clone(),
        };
        path.get_mut(&mut disclosure).unwrap().as_object_mut().unwrap().insert("value", value);
    }
    disclosure.into()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn nothing_withheld_shows_and_everything_comes_back(
        fields in [any_fields(), any_fields(), any_fields()],
        sides in [any_side(), any_side(), any_side()],
    ) {
        let [args, result, facts] = sides.clone();
        let rules = Rules([("*".into(), Rule { args, result, facts })].into());
        let capture = Capture::new(&rules, Some(&World::capture_key()), TOOL, true);
        prop_assert_eq!(capture.is_some(), sides.iter().flatten().any(|it| it.mode != Mode::Clear));
        let Some(mut capture) = capture else { return Ok(()) };

        let values: [Object; 3] = std::array::from_fn(|side| {
            let marked = |field, text: &str| json(&text.replace('@', &marker(side, field)));
            fields[side].iter().map(|(field, text)| (*field, marked(field, text))).collect()
        });
        let mut world = World::default();
        let original = predicate(&world, &values);
        let mut captured = original.clone();
        let execution = captured.remove("execution");
        let lookup = Lookup { name: "f", templates: &BTreeMap::new(), result: &Json::from(&values[2]) };
        let mut salts = capture.call(&mut captured, &[lookup]);
        captured.insert("execution", execution);
        salts.0.extend(capture.outcome(&mut captured).0);

        let bundle = world.issue(&captured);
        let text = str::from_utf8(bundle.envelope.payload()).unwrap();
        for (side, field) in (0..3).flat_map(|side| fields[side].keys().map(move |key| (side, key))) {
            let shows = text.contains(&marker(side, field));
            prop_assert_eq!(shows, is_shown(&sides, side, field), "{} {}: {}", side, field, text);
        }
        let verifier = Verifier::new(world.trust());
        let sealed = verifier.receipt(&bundle);
        prop_assert!(sealed.ok(), "{:?}", sealed.failing());

        let opened = verifier.disclosed(&bundle.to_json(), Some(&disclosure(&captured, &salts, &original)));
        prop_assert!(opened.ok() && opened.hidden.is_empty(), "{:?}", opened.failing());
        for (side, value) in SIDES.iter().zip(&values) {
            let restored = Path::new(side).get(opened.predicate().unwrap().0).unwrap();
            prop_assert_eq!(restored.to_exact(), value.to_exact());
        }
    }
}
