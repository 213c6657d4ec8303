//! Writes a starter policy for the tools that upstreams offer.

use custody_evidence::Json;

use crate::cedar::declared_type;
use crate::circumstances::Hints;
use crate::parsed::Kind;

const HEADER: &str = "\
// A starter policy. A call is denied unless a rule permits it, and a grant must name the tool too.
// Check what the tools claim about themselves. A line with comment marks is a suggestion: put in your
// own values and take the marks away.
";

/// Each label, whether it is for the tools that reach the outside, what those do, and the calls that
/// need an approval after it.
const LABELS: [(&str, bool, &str, &str); 2] = [
    (
        "untrusted",
        true,
        "may return what strangers have written. Add any other that does, such as one for shared files",
        "!context.tool.readOnly || context.tool.openWorld",
    ),
    ("private", false, "reach only your own data", "context.tool.openWorld"),
];

const INJECTION_APPROVALS: &str = r#"  approvals:
    # Add each approver's public key, from `custody keygen`.
    trustedKeys: []
    tools:
      # After untrusted content, a person decides on every change and on every call to the outside.
      # After private content, a person decides on every call to the outside, since even a URL carries data.
      - tool: "*"
        when: >-
          "#;

/// A tool that an upstream offers.
pub struct OfferedTool<'a> {
    /// Its MCP definition.
    pub definition: &'a Json,
    /// The schema of the arguments that rules see.
    pub arguments: &'a Json,
    /// What it says of itself.
    pub hints: Hints,
}

/// What a starter policy does with the tools that change something.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Their rules are only suggested.
    Suggested,
    /// They are permitted, because approvals guard them.
    Permitted,
}

/// A starter policy.
pub fn starter(tools: &[OfferedTool<'_>], writes: Writes) -> String {
    tools.iter().fold(HEADER.to_owned(), |text, tool| format!("{text}\n{}", tool.section(writes)))
}

/// The `spec` of a CustodyPolicy, as YAML, under which an agent that has read untrusted or private
/// content asks before anything goes out.
pub fn injection_settings(tools: &[OfferedTool<'_>]) -> String {
    let mut text =
        "spec:\n  mode: enforce\n  redact: {secrets: true, cards: true}\n  history:\n    labels:\n"
            .to_owned();
    let mut conditions = Vec::new();
    for (label, is_open_world, what, is_risky) in LABELS {
        let marked = tools.iter().filter(|tool| tool.hints.open_world == is_open_world);
        let names = Json::from_iter(marked.map(|tool| &tool.definition["name"]));
        if !names.items().is_empty() {
            text += &format!(
                "      # These tools {what}.\n      {label}:\n        for: 8h\n        tools: {}\n",
                names.to_compact()
            );
            conditions
                .push(format!("(context.history.labels.contains({label:?}) && ({is_risky}))"));
        }
    }
    text + INJECTION_APPROVALS + &conditions.join(" ||\n          ") + "\n"
}

impl OfferedTool<'_> {
    /// These texts come from upstreams, so each is escaped to keep it inside its comment or string.
    fn section(&self, writes: Writes) -> String {
        let name = self.definition["name"].as_str().unwrap_or_default().escape_debug();
        let summary = self.definition["description"].as_str().and_then(|text| text.lines().next());
        let mut lines = vec![format!(
            "// {name}: {}",
            summary.unwrap_or_default().replace(char::is_control, " ")
        )];
        let mut rule = vec![
            format!("@id(\"{name}\")"),
            format!("permit (principal, action == Action::\"{name}\", resource)"),
        ];
        for (argument, schema) in self.arguments["properties"].members() {
            let kind = declared_type(schema).unwrap_or("any").escape_debug();
            lines.push(format!("//   context.args.{}: {kind}", argument.escape_debug()));
            rule.extend(self.condition(argument, schema));
        }
        rule.push(";".into());
        let is_permitted = self.hints.read_only || writes == Writes::Permitted;
        lines.extend(
            rule.into_iter().map(|line| if is_permitted { line } else { format!("// {line}") }),
        );
        lines.join("\n") + "\n"
    }

    /// A condition that needs a value of the user's is only suggested.
    fn condition(&self, argument: &str, schema: &Json) -> Option<String> {
        let kind = Kind::suggested_by(argument, schema)?;
        let value = format!("context.{}[\"{}\"]", kind.name(), argument.escape_debug());
        Some(match kind {
            Kind::Path => format!(r#"// when {{ {value}.within.contains("/project") }}"#),
            Kind::Url => format!("unless {{ {value}.private }}"),
            Kind::Email => format!(r#"// when {{ ["example.com"].containsAll({value}.domains) }}"#),
            Kind::Sql if self.hints.read_only => format!("when {{ {value}.readOnly }}"),
            Kind::Sql => format!("// when {{ {value}.readOnly }}"),
            Kind::Text if self.hints.open_world => format!("when {{ {value}.secrets.isEmpty() }}"),
            Kind::Decimal if !self.hints.read_only => {
                format!(r#"// when {{ {value}.lessThanOrEqual(decimal("100.0")) }}"#)
            }
            Kind::Text | Kind::Decimal => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use custody_evidence::object;

    use super::*;
    use crate::Policy;

    #[test]
    fn only_reads_are_permitted_whatever_an_upstream_writes() {
        let breakout = "x\", resource);\rpermit (principal, action, resource);\n//";
        let schema =
            object! { "properties": object! {}.with(breakout, object! { "type": breakout }) };
        let write: Json =
            object! { "name": breakout, "description": breakout, "inputSchema": schema }.into();
        let read =
            object! { "name": "read", "annotations": object! { "readOnlyHint": true } }.into();
        let offered = |definition, is_known_to_read| OfferedTool {
            definition,
            arguments: &definition["inputSchema"],
            hints: Hints::of(&definition["annotations"], is_known_to_read),
        };
        let rules = |tools: &[_]| Policy::compile(&starter(tools, Writes::Suggested)).unwrap();
        let policy = rules(&[offered(&write, false), offered(&read, false)]);
        assert_eq!(
            policy.rules().iter().map(|rule| rule.name().unwrap()).collect::<Vec<_>>(),
            ["read"]
        );
        let policy = rules(&[offered(&write, true)]);
        assert!(policy.rules().len() == 1 && policy.rules()[0].covers(breakout));
    }
}
