//! Fuzzes Cedar policies and their test cases. An input has both, with a line of dashes between them.

use custody_policy::{Policy, cases};

/// Decides nothing, but makes Cedar be given the whole context instead of the parts that are read.
const READS_ALL: &str = "\nforbid (principal, action, resource) when { false && context == {} };";

pub fn seeds() -> Vec<Vec<u8>> {
    let conditions = [
        r#"context.args.n < 9 && context.args has a.b && context.args.s like "a*""#,
        r#"(if context has facts then context.args else {}).a == {b: [1]}"#,
        r#"context["args"].a.b.contains(context.args.n) || context.caller.kind != "token""#,
        r#"context.text.s.secrets.isEmpty() && context.decimal.n.lessThan(decimal("1.5")) && context.time.hour < 13"#,
    ];
    crate::bytes_of(conditions.map(|condition| {
        format!(
            "permit (principal, action in [Action::\"t\"], resource) when {{ {condition} }};\n---\n\
             - {{name: a, tool: t, args: {{n: 1, s: ab, a: {{b: [1]}}}}, expect: allow}}"
        )
    }))
}

pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let Some((cedar, yaml)) = text.split_once("\n---\n") else { return false };
    let (Ok(cases), Ok(policy)) = (cases::parse(yaml), Policy::compile(cedar)) else {
        return false;
    };
    let reading_all = Policy::compile(&[cedar, READS_ALL].concat()).expect("a rule can be added");
    let settings = Default::default();
    let [plain, reading_all] = [&policy, &reading_all]
        .map(|it| cases::Runner::new(it, &settings).expect("the defaults are sound"));
    cases.iter().all(|case| {
        let passes = plain.run(case).is_ok();
        assert_eq!(passes, reading_all.run(case).is_ok());
        passes
    })
}
