//! Decides whether a tool call succeeded, as far as the agent's event shows it.

use custody_evidence::Json;

use crate::Agent;

/// `None` if the event shows neither success nor failure.
pub fn succeeded(agent: Agent, event: &Json, response: &Json) -> Option<bool> {
    let failure_flags = [
        &event["tool_output_is_error"],
        &response["is_error"],
        &response["isError"],
        &response["interrupted"],
    ];
    if event["hook_event_name"] == "PostToolUseFailure"
        || failure_flags.contains(&&Json::Bool(true))
        || response["success"] == Json::Bool(false)
    {
        return Some(false);
    }
    exit_code(response).map(|code| code == 0).or_else(|| match agent {
        Agent::ClaudeCode => claude_code(event, response),
        Agent::Codex => codex(event["tool_name"].as_str()?, response),
    })
}

fn exit_code(response: &Json) -> Option<i64> {
    [&response["exit_code"], &response["exitCode"], &response["metadata"]["exit_code"]]
        .into_iter()
        .find_map(Json::as_i64)
}

/// Claude Code has another event for failures. But it sends this one for work that has only begun
/// in the background, and for an exit status other than 0 that it thinks harmless.
fn claude_code(event: &Json, response: &Json) -> Option<bool> {
    let is_running = event["tool_input"]["run_in_background"] == Json::Bool(true)
        || !response["backgroundTaskId"].is_null()
        || response["status"] == "async_launched";
    (!is_running && response["returnCodeInterpretation"].is_null()).then_some(true)
}

/// Codex sends one event for successes and failures. The response of a shell command is whatever
/// the command printed, so nothing in that text is believed.
fn codex(tool: &str, response: &Json) -> Option<bool> {
    match tool {
        "apply_patch" => patch_report(response.as_str()?),
        // An MCP result is a success unless it says `isError`.
        _ => {
            (tool.starts_with("mcp__") && response["content"].as_array().is_some()).then_some(true)
        }
    }
}

/// Reads Codex's own report of a patch, which has one of three forms.
fn patch_report(text: &str) -> Option<bool> {
    let first_line = text.lines().next()?;
    let code = match first_line.strip_prefix("Exit code: ") {
        Some(code) => code.parse().ok(),
        None if first_line == "Success. Updated the following files:" => Some(0),
        None => exit_code(&Json::parse(text).ok()?),
    };
    code.map(|code| code == 0)
}

#[cfg(test)]
mod tests {
    use custody_evidence::object;

    use super::*;

    #[test]
    fn success_is_claimed_only_where_the_event_shows_it() {
        use Agent::{ClaudeCode, Codex};
        let cases = [
            (Codex, "Bash", r#""ls: cannot access 'x'""#, None),
            (Codex, "Bash", r#""Exit code: 0\nProcess exited with code 0""#, None),
            (Codex, "Bash", r#""{\"metadata\":{\"exit_code\":0}}""#, None),
            (Codex, "Bash", r#"{"metadata":{"exit_code":1}}"#, Some(false)),
            (Codex, "Bash", r#"{"exit_code":0}"#, Some(true)),
            (Codex, "apply_patch", r#""Exit code: 0\nWall time: 0 seconds""#, Some(true)),
            (Codex, "apply_patch", r#""Exit code: 1\nOutput:\nExit code: 0""#, Some(false)),
            (Codex, "apply_patch", r#""Success. Updated the following files:\nM a""#, Some(true)),
            (Codex, "apply_patch", r#""{\"metadata\":{\"exit_code\":1}}""#, Some(false)),
            (Codex, "apply_patch", r#""aborted by user""#, None),
            (Codex, "mcp__docs__find", r#"{"content":[]}"#, Some(true)),
            (Codex, "mcp__docs__find", r#"{"content":[],"isError":true}"#, Some(false)),
            (Codex, "a_new_tool", "null", None),
            (ClaudeCode, "Bash", r#"{"stdout":"","interrupted":false}"#, Some(true)),
            (ClaudeCode, "Bash", r#"{"interrupted":true}"#, Some(false)),
            (ClaudeCode, "Bash", r#"{"backgroundTaskId":"b1"}"#, None),
            (ClaudeCode, "Bash", r#"{"returnCodeInterpretation":"Files differ"}"#, None),
            (ClaudeCode, "Agent", r#"{"status":"async_launched"}"#, None),
            (ClaudeCode, "Write", r#"{"success":false}"#, Some(false)),
        ];
        for (agent, tool, response, expected) in cases {
            let event = object! { "hook_event_name": "PostToolUse", "tool_name": tool }.into();
            let found = succeeded(agent, &event, &Json::parse(response).unwrap());
            assert_eq!(found, expected, "{agent} {tool} {response}");
        }
    }
}
