//! Writes a starter policy for the tools that upstreams offer.

use custody_evidence::Json;

use crate::cedar::declared_type;

const HEADER: &str = "\
// A starter policy. A call is denied unless a rule permits it, and a grant must name the tool too.
// Tools that claim only to read are permitted: check that claim. For each of the others, write a
// condition and take the comment marks away.
";

/// A starter policy. Each tool is given as its MCP definition, the schema of the arguments that rules
/// see, and whether it is known to be read-only.
pub fn starter<'a>(tools: impl Iterator<Item = (&'a Json, &'a Json, bool)>) -> String {
    tools.fold(HEADER.to_owned(), |text, (definition, schema, reads)| {
        format!("{text}\n{}", section(definition, schema, reads))
    })
}

/// These texts come from upstreams, so each is escaped to keep it inside its comment or string.
fn section(definition: &Json, arguments: &Json, is_known_to_read: bool) -> String {
    let name = definition["name"].as_str().unwrap_or_default().escape_debug();
    let summary =
        definition["description"].as_str().and_then(|text| text.lines().next()).unwrap_or_default();
    let mut lines = vec![format!("// {name}: {}", summary.replace(char::is_control, " "))];
    for (argument, schema) in arguments["properties"].members() {
        let kind = declared_type(schema).unwrap_or("any").escape_debug();
        lines.push(format!("//   context.args.{}: {kind}", argument.escape_debug()));
    }
    let scope = format!("permit (principal, action == Action::\"{name}\", resource)");
    if is_known_to_read || definition["annotations"]["readOnlyHint"].as_bool() == Some(true) {
        lines.push(format!("@id(\"{name}\")\n{scope};\n"));
    } else {
        lines.push(format!("// @id(\"{name}\")\n// {scope}\n// when {{ false }};\n"));
    }
    lines.join("\n")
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
        let policy = Policy::compile(&starter(
            [(&write, &write["inputSchema"], false), (&read, &Json::Null, false)].into_iter(),
        ))
        .unwrap();
        assert_eq!(
            policy.rules().iter().map(|rule| rule.name().unwrap()).collect::<Vec<_>>(),
            ["read"]
        );
        let policy =
            Policy::compile(&starter([(&write, &write["inputSchema"], true)].into_iter())).unwrap();
        assert!(policy.rules().len() == 1 && policy.rules()[0].covers(breakout));
    }
}
