//! Builds the journal row of one tool call. Only what this file selects is ever published.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object, object};

use crate::{Agent, outcome};

const MAX_COMMAND_HEAD: usize = 32;

/// A tool call, reduced to what may be published.
pub struct ToolCall {
    /// The members of its row.
    pub row: Object,
    /// The files in the project that it wrote, relative to the root. One that failed has none.
    pub written: Vec<String>,
}

impl ToolCall {
    /// Reads a `PostToolUse` or `PostToolUseFailure` event of a session in the project `root`.
    pub fn of(event: &Json, agent: Agent, root: &Path) -> Self {
        let (tool, input) = (event["tool_name"].as_str().unwrap_or_default(), &event["tool_input"]);
        let has_failed = event["hook_event_name"] == "PostToolUseFailure";
        let response = event.get("tool_response").unwrap_or(&event["tool_output"]);
        let ok = outcome::succeeded(agent, event, response);
        let command = input["command"].as_str().filter(|_| matches!(tool, "Bash" | "shell"));
        let mut row = object! {
            "event": "tool_call",
            "tool": tool,
            "tool_use_id": event["tool_use_id"].as_str().unwrap_or_default(),
            "input_sha256": hash(input),
            "output_sha256": hash(if has_failed { &event["error"] } else { response }),
            "ok": ok,
        }
        .with_some("agent_id", event["agent_id"].as_str())
        .with_some("agent_type", event["agent_type"].as_str())
        .with_some("command_head", command.and_then(command_head));

        let cwd = root.join(event["cwd"].as_str().unwrap_or_default());
        let mut seen = HashSet::new();
        let paths =
            written_paths(agent, tool, input).into_iter().map(|path| normalized(&cwd.join(path)));
        let paths: Vec<_> = paths.filter(|path| seen.insert(path.clone())).collect();
        add_paths(&mut row, &paths, root);
        let written = paths.iter().filter(|_| ok != Some(false));
        Self { row, written: written.filter_map(|path| relative_to_project(root, path)).collect() }
    }
}

/// A string is hashed as it is, and anything else as `JSON.stringify` writes it.
pub fn hash(value: &Json) -> Digest {
    match value {
        Json::String(text) => Digest::of(text.as_bytes()),
        Json::IllFormedString(units) => Digest::of(String::from_utf16_lossy(units)),
        _ => Digest::of(value.to_text(Style::JAVASCRIPT)),
    }
}

/// The name of the program that a shell command runs. `None` if the word might be a secret.
fn command_head(command: &str) -> Option<String> {
    let mut words = command.split_whitespace();
    let program = loop {
        let word = words.next()?;
        match word.split_once('=').filter(|(name, _)| is_variable(name)) {
            // The value may go on beyond the space, and then the next word is part of a secret.
            Some((_, value)) if !is_complete_word(value) => return None,
            None if word != "env" => break word,
            _ => {}
        }
    };
    let program = program.split([';', '|', '&', '<', '>']).next()?;
    let name = program.rsplit('/').next().filter(|_| !program.contains(['=', ':', '@']))?;
    (!name.is_empty()).then(|| name.chars().take(MAX_COMMAND_HEAD).collect())
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Whether a shell word leaves no quote, escape or substitution open.
fn is_complete_word(word: &str) -> bool {
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote));
    !quoted.unwrap_or(word).contains(['"', '\'', '`', '\\', '(', '{', '<'])
}

fn written_paths<'a>(agent: Agent, tool: &str, input: &'a Json) -> Vec<&'a str> {
    match (agent, tool) {
        (Agent::ClaudeCode, "Write" | "Edit" | "MultiEdit") => {
            Vec::from_iter(input["file_path"].as_str())
        }
        (Agent::ClaudeCode, "NotebookEdit") => Vec::from_iter(input["notebook_path"].as_str()),
        (Agent::Codex, "apply_patch" | "write_file") => {
            let members =
                input.as_object().into_iter().flat_map(Object::iter).map(|(_, value)| value);
            let texts = members.chain([input]).filter_map(Json::as_str);
            texts.flat_map(patched_paths).chain(input["path"].as_str()).collect()
        }
        _ => vec![],
    }
}

/// The files that a patch in Codex's format adds, changes, moves or deletes.
fn patched_paths(patch: &str) -> Vec<&str> {
    let (mut paths, mut is_in_update) = (Vec::new(), false);
    for line in patch.lines() {
        // Codex accepts an indented header, but in an update a leading space marks a line of context.
        let line = if is_in_update { line } else { line.trim_start() };
        match line.split_once(": ") {
            Some(("*** Add File" | "*** Delete File", path)) => {
                is_in_update = false;
                paths.push(path.trim());
            }
            Some(("*** Update File" | "*** Move to", path)) => {
                is_in_update = true;
                paths.push(path.trim());
            }
            _ => {}
        }
    }
    paths
}

fn add_paths(row: &mut Object, paths: &[PathBuf], root: &Path) {
    let Some((first, others)) = paths.split_first() else { return };
    match relative_to_project(root, first) {
        Some(path) => row.insert("path", path),
        None => row.insert("path_sha256", Digest::of(first.as_os_str().as_encoded_bytes())),
    }
    let mut others: Vec<_> =
        others.iter().filter_map(|path| relative_to_project(root, path)).collect();
    if !others.is_empty() {
        others.sort();
        row.insert("paths_sha256", Digest::of(others.join("\n")));
    }
}

/// Removes `.` and `..` from a path without reading the disk, since the file may be gone.
pub fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normalized, component| {
        match component {
            Component::ParentDir => drop(normalized.pop()),
            Component::CurDir => {}
            other => normalized.push(other),
        }
        normalized
    })
}

/// `path` relative to the project. A session that was started at `/` has none, or every absolute
/// path would be recorded.
fn relative_to_project(root: &Path, path: &Path) -> Option<String> {
    let relative = path.strip_prefix(root).ok()?.to_str()?;
    (root.parent().is_some() && !relative.is_empty()).then(|| relative.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_programs_name_is_taken_from_a_command() {
        let cases = [
            ("env MODE=ci /usr/bin/cargo test", Some("cargo")),
            ("A='x' B=\"y\" make", Some("make")),
            ("ls>/tmp/plans", Some("ls")),
            ("TOKEN=\"correct horse\" curl", None),
            ("TOKEN=$(cat /run/secret) curl", None),
            ("TOKEN=correct\\ horse curl", None),
            ("https://user:password@host/x", None),
            ("A=1", None),
            ("", None),
        ];
        for (command, head) in cases {
            assert_eq!(command_head(command).as_deref(), head, "{command}");
        }
        assert_eq!(command_head(&"é".repeat(40)), Some("é".repeat(32)));
    }

    #[test]
    fn a_patch_writes_every_file_that_it_names_unless_it_failed() {
        let patch = "*** Begin Patch\n  *** Add File: new\n+*** Add File: text\n\
                     *** Update File: old\n*** Move to: moved\n@@\n *** Delete File: context\n-a\n+b\n\
                     *** Delete File: gone\n*** End Patch\n";
        let written = |response: &str| {
            let input = object! { "command": patch };
            let event = object! { "tool_name": "apply_patch", "tool_input": input, "tool_response": response };
            ToolCall::of(&event.into(), Agent::Codex, Path::new("/srv/app")).written
        };
        assert_eq!(written("Exit code: 0"), ["new", "old", "moved", "gone"]);
        assert!(written("Exit code: 1").is_empty());
    }

    #[test]
    fn a_path_outside_the_project_is_only_hashed() {
        let write = |root: &str, path: &str| {
            let event = object! { "tool_name": "Write", "cwd": root, "tool_input": object! { "file_path": path } };
            ToolCall::of(&event.into(), Agent::ClaudeCode, Path::new(root))
        };
        assert_eq!(write("/srv/app", "/srv/app/a/../b.rs").row["path"], "b.rs");
        for (root, path) in
            [("/srv/app", "/srv/app/../key"), ("/srv/app", "/srv/app2/key"), ("/", "/srv/key")]
        {
            let call = write(root, path);
            assert!(call.row["path"].is_null() && call.written.is_empty(), "{path}");
            assert_eq!(
                call.row["path_sha256"],
                *Digest::of(normalized(Path::new(path)).to_str().unwrap()).to_string()
            );
        }
    }
}
