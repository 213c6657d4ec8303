//! Builds the parts of the help text that all commands share.

use std::fmt::Write;

use clap::builder::{PossibleValuesParser, Resettable, StyledStr, TypedValueParser};
use clap::{Arg, Command, ValueHint};

/// The commands as the first page lists them.
pub const TOPICS: [(&str, &[&str]); 9] = [
    ("Try it", &["demo", "dev", "shop"]),
    ("Run a gateway", &["gateway", "check", "tools", "openapi", "policy", "connect", "bridge"]),
    (
        "Allow and stop",
        &["keygen", "grant", "delegate", "approvals", "history", "revoke", "suspend", "resume"],
    ),
    ("Operate", &["status", "keys", "reconcile", "pod"]),
    ("Find and explain", &["receipts", "explain", "blast", "review", "console", "reveal"]),
    ("Verify", &["trust", "export", "verify", "audit", "verifier", "verdict", "attest", "trace"]),
    ("Keep evidence", &["archive", "unarchive", "prune", "backup", "restore", "store"]),
    ("Run a log", &["log", "signer", "witness", "log-admin", "log-check", "log-export", "portal"]),
    ("Set up a shell", &["completions"]),
];

/// The last line of the help of a command that can end in [`crate::outcome::Outcome::Failure`].
pub fn exits_1_if(condition: &str) -> String {
    format!("Exit status: 0 done, 1 if {condition}, 2 could not run.")
}

/// Parses a value that is one of a few, which the help and the shell's completion then list.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name))
        .try_map(move |given| all.into_iter().find(|it| name(*it) == given).ok_or("not listed"))
}

/// Restores the description of `command` from `outline`. When clap builds a deferred command, it
/// overwrites that with the comment of a flattened group of flags.
pub fn restore_description(outline: &Command, command: Command) -> Command {
    let Some(own) = outline.find_subcommand(command.get_name()) else { return command };
    let text = |text: Option<&StyledStr>| Resettable::from(text.cloned());
    command.about(text(own.get_about())).long_about(text(own.get_long_about()))
}

/// Adds the overview page, the exit statuses and the completion hints to the derived definition.
pub fn finish(root: Command) -> Command {
    let template = first_page(&root);
    root.help_template(template).mut_subcommands(finish_command)
}

fn finish_command(command: Command) -> Command {
    let command = command.mut_args(hint).mut_subcommands(finish_command);
    if command.has_subcommands() || command.get_after_help().is_some() {
        return command;
    }
    command.after_help("Exit status: 0 done, 2 could not run.")
}

/// A shell offers files only for a value that names one.
fn hint(arg: Arg) -> Arg {
    let Some([name]) = arg.get_value_names().filter(|_| arg.get_action().takes_values()) else {
        return arg;
    };
    let hint = match name.as_str() {
        "FILE" => ValueHint::FilePath,
        "DIR" => ValueHint::DirPath,
        "PATH" => ValueHint::AnyPath,
        _ => ValueHint::Other,
    };
    arg.value_hint(hint)
}

fn first_page(root: &Command) -> StyledStr {
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut page = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (topic, names) in TOPICS {
        writeln!(page, "\n{heading}{topic}:{heading:#}").ok();
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            writeln!(page, "  {literal}{name:12}{literal:#} {about}").ok();
        }
    }
    write!(page, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}").ok();
    page
}
