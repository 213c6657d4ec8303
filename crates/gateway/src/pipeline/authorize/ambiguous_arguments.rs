//! Withholds a call whose upstream may read its arguments as values that the rules would stop.
//!
//! A URL carries `1` and `"1"` alike, so a rule that forbids the one must stop the other too. But a
//! rule that permits only `1` must not stop `1` just because it would deny `"1"`. The two are told
//! apart with a control: a value like the lookalike that no rule names. If the rules stop the
//! lookalike and pass the control, they single the lookalike out.

use std::collections::HashSet;

use custody_evidence::{Json, Object};
use custody_policy::circumstances::Needs;
use custody_policy::{Condition, Policy, Query};
use custody_protocol::budget;
use custody_protocol::upstream::{ArgumentError, Lookalikes, Tool};
use smol_str::SmolStr;

/// The bounds on how many readings of one call are tried. Large arguments get fewer.
const MIN_READINGS: usize = 8;
const MAX_READINGS: usize = 1024;
const MAX_READINGS_BYTES: usize = 32 << 20;

/// Why the rules cannot be trusted to have seen what the upstream would read.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Ambiguity {
    #[error(transparent)]
    Type(#[from] ArgumentError),
    #[error("the rules depend on the argument {0:?}, which would not be sent; give it a value")]
    Omitted(String),
    #[error(
        "the upstream may read the argument {0:?} as another value, which the rules treat \
         differently; send it in the type and form that the tool expects"
    )]
    SingledOut(String),
    #[error(
        "the upstream may read its arguments in more than {0} ways, which are too many to check; \
         describe the tool's types in an OpenAPI document"
    )]
    TooManyReadings(usize),
    #[error(
        "the rules read the message's text, and it has parts that are not text; send only text, \
         or have a rule read context.args.message"
    )]
    UncheckedParts,
}

/// The rules that have let a call through.
pub struct Rules<'a> {
    /// `None` if the policy is not enforced.
    pub policy: Option<&'a Policy>,
    /// The conditions under which the call would need an approval.
    pub conditions: Vec<&'a Condition>,
    pub query: Query<'a>,
}

/// What the rules make of some arguments, from the mildest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Pass,
    /// A rule cannot be evaluated, as when it expects another type.
    Error,
    Stop,
}

impl Rules<'_> {
    /// Checks every way in which the upstream of `tool` may read the call's arguments.
    pub fn check(&self, tool: &Tool) -> Result<(), Ambiguity> {
        let Some(args) = self.query.args.as_object() else { return Ok(()) };
        if tool.sends_parts_beside_text(args) && self.read(&["text"]) && !self.read(&["message"]) {
            return Err(Ambiguity::UncheckedParts);
        }
        match tool.lookalikes(args, &|path| self.read(path))? {
            none if none == Lookalikes::default() => Ok(()),
            lookalikes => self.check_lookalikes(args, &lookalikes),
        }
    }

    fn check_lookalikes(&self, args: &Object, lookalikes: &Lookalikes) -> Result<(), Ambiguity> {
        let read = args.iter().filter(|(name, _)| self.read(&[name]));
        let mut sent: Object = read.map(|(name, value)| (name.clone(), value)).collect();
        for path in &lookalikes.omitted {
            sent = with(&sent, path, None);
            if self.outcome(&sent) != Outcome::Pass {
                return Err(Ambiguity::Omitted(path.join(".")));
            }
        }
        self.check_readings(sent, &lookalikes.alternatives)
    }

    /// Tries every mix of `alternatives`. A mix that does not pass is not extended further.
    fn check_readings(
        &self,
        sent: Object,
        alternatives: &[(Vec<SmolStr>, Vec<Json>)],
    ) -> Result<(), Ambiguity> {
        let most = MAX_READINGS_BYTES / budget::cost(sent.size()).max(1);
        let (most, mut tried) = (most.clamp(MIN_READINGS, MAX_READINGS), 0);
        let mut passing = vec![sent];
        for (path, values) in alternatives {
            let given = self.query.args.at(path);
            for (earlier, value) in
                (0..passing.len()).flat_map(|at| values.iter().map(move |it| (at, it)))
            {
                tried += 1;
                if tried > most {
                    return Err(Ambiguity::TooManyReadings(most));
                }
                let reading = with(&passing[earlier], path, Some(value.clone()));
                // The remembered sets were asked only about the values as they were given.
                if !self.lookups(&reading).is_subset(&self.lookups(&passing[0])) {
                    return Err(Ambiguity::SingledOut(path.join(".")));
                }
                let control_passes = |given| {
                    self.outcome(&with(&reading, path, Some(control(value, given))))
                        == Outcome::Pass
                };
                match self.outcome(&reading) {
                    Outcome::Pass => passing.push(reading),
                    // Where nothing was given, the call as it is serves as the control.
                    Outcome::Stop if given.is_none_or(control_passes) => {
                        return Err(Ambiguity::SingledOut(path.join(".")));
                    }
                    Outcome::Stop | Outcome::Error => {}
                }
            }
        }
        Ok(())
    }

    /// Whether a rule reads the argument at `path`.
    fn read(&self, path: &[impl AsRef<str>]) -> bool {
        let path: Vec<_> = ["args"].into_iter().chain(path.iter().map(AsRef::as_ref)).collect();
        self.policy.is_some_and(|policy| policy.reads(&self.query, &path))
            || self
                .conditions
                .iter()
                .any(|condition| condition.as_policy().reads(&self.query, &path))
    }

    /// What the rules would look for in remembered sets.
    fn lookups(&self, args: &Object) -> HashSet<(String, String)> {
        let (query, mut needs) =
            (Query { args: &args.clone().into(), ..self.query }, Needs::default());
        let policies = self.conditions.iter().map(|it| it.as_policy()).chain(self.policy);
        policies.for_each(|policy| policy.add_needs(&query, &mut needs));
        needs.lookups().map(|(name, text)| (name.to_owned(), text)).collect()
    }

    fn outcome(&self, args: &Object) -> Outcome {
        let query = Query { args: &args.clone().into(), ..self.query };
        let of_policy = self.policy.map(|policy| match policy.decide(&query) {
            decision if decision.allowed => Outcome::Pass,
            decision if decision.errors.is_empty() || policy.forbids(&decision) => Outcome::Stop,
            _ => Outcome::Error,
        });
        let of_conditions = self.conditions.iter().map(|it| match it.holds(&query) {
            Ok(false) => Outcome::Pass,
            Ok(true) => Outcome::Stop,
            Err(_) => Outcome::Error,
        });
        of_conditions.chain(of_policy).max().unwrap_or(Outcome::Pass)
    }
}

/// `args` with `value` at `path`, or with nothing there.
fn with(args: &Object, path: &[SmolStr], value: Option<Json>) -> Object {
    let mut args = args.clone();
    let Some((key, parents)) = path.split_last() else { return args };
    let parent = parents.iter().fold(&mut args, |object, key| object.child(key));
    match value {
        Some(value) => parent.insert(key.clone(), value),
        None => drop(parent.remove(key)),
    }
    args
}

/// `lookalike` with a text that no rule names in place of each scalar that `given` lacks. If the two
/// differ only in their structure, every scalar is replaced.
fn control(lookalike: &Json, given: &Json) -> Json {
    let mut kept = HashSet::new();
    map_scalars(given, &mut |scalar| {
        kept.insert(scalar.to_compact());
        Json::Null
    });
    let unnamed = || Json::from("\0");
    let control = map_scalars(lookalike, &mut |it| {
        if kept.contains(&it.to_compact()) { it.clone() } else { unnamed() }
    });
    if control == *lookalike { map_scalars(lookalike, &mut |_| unnamed()) } else { control }
}

fn map_scalars(value: &Json, change: &mut impl FnMut(&Json) -> Json) -> Json {
    match value {
        Json::Array(items) => items.iter().map(|item| map_scalars(item, change)).collect(),
        Json::Object(members) => Json::Object(
            members.iter().map(|(key, it)| (key.clone(), map_scalars(it, change))).collect(),
        ),
        scalar => change(scalar),
    }
}
