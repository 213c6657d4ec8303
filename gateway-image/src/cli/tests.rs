//! Checks that all commands and flags of both programs follow the same conventions, and that the
//! manual matches them.

use std::collections::{BTreeMap, BTreeSet};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command, CommandFactory};
use custody_e2e::manual::Page;

use super::{NAME, definition};
use crate::help::TOPICS;

/// What a flag's value may be called, unless its possible values are listed.
const VALUE_NAMES: &str = "ADDRESS DAYS DIGEST DIR DOMAIN FILE HOURS ID N NAME NAME=URL NAMESPACE/NAME \
    PATH PORT SECONDS TEXT TIME TOOL URL VARIABLE VERIFIER-KEY VERIFIER-KEY=URL YYYY-MM";
/// The suffixes of flags' names, each with the value that such a flag takes.
const SUFFIXES: [(&str, &str); 7] = [
    ("env", "VARIABLE"),
    ("url", "URL"),
    ("dir", "DIR"),
    ("file", "FILE"),
    ("key", "FILE"),
    ("port", "PORT"),
    ("host", "ADDRESS"),
];
/// Flags whose value differs by command, as it does in agent-custody.
const AMBIGUOUS_FLAGS: [&str; 5] = ["from", "out", "policy", "receipt", "to"];

/// Every command of both programs with its full path, except those that clap adds.
fn commands() -> Vec<(String, Command)> {
    fn walk(path: String, command: &Command, found: &mut Vec<(String, Command)>) {
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            walk(format!("{path} {}", inner.get_name()), inner, found);
        }
        found.push((path, command.clone()));
    }
    let mut found = Vec::new();
    for mut root in [definition(NAME), custody_operator::Options::command()] {
        root.build();
        walk(root.get_name().to_owned(), &root, &mut found);
    }
    assert!(found.len() > 80);
    found
}

fn value_name(arg: &Arg) -> Option<&str> {
    arg.get_value_names().filter(|_| arg.get_action().takes_values()).map(|names| names[0].as_str())
}

fn is_a_sentence(text: &str, longest: usize) -> bool {
    text.starts_with(char::is_uppercase) && !text.ends_with('.') && text.len() <= longest
}

#[track_caller]
fn assert_none(failures: impl IntoIterator<Item = String>) {
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Fails and names each flag or argument that breaks `rule`.
#[track_caller]
fn assert_each_arg(rule: impl Fn(&Arg) -> bool) {
    assert_none(commands().iter().flat_map(|(path, command)| {
        command.get_arguments().filter(|arg| !rule(arg)).map(move |arg| format!("{path} {arg}"))
    }));
}

#[test]
fn the_first_page_lists_every_command_once() {
    let mut listed: Vec<_> = TOPICS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
    let root = definition(NAME);
    let mut defined: Vec<_> = root.get_subcommands().map(Command::get_name).collect();
    defined.retain(|name| *name != "help");
    listed.sort_unstable();
    defined.sort_unstable();
    assert_eq!(listed, defined);
}

#[test]
fn no_two_commands_are_described_alike() {
    let (root, mut seen) = (definition(NAME), BTreeSet::new());
    let abouts = root.get_subcommands().map(|it| it.get_about().unwrap_or_default().to_string());
    assert_none(abouts.filter(|about| !seen.insert(about.clone())));
}

#[test]
fn a_command_says_in_one_line_what_it_does_and_ends_with_its_exit_statuses() {
    assert_none(commands().into_iter().filter_map(|(path, command)| {
        let about = command.get_about().unwrap_or_default().to_string();
        let ending = command.get_after_help().unwrap_or_default().to_string();
        let has_statuses = command.has_subcommands() || ending.starts_with("Exit status: 0 ");
        (!is_a_sentence(&about, 90) || !has_statuses).then_some(path)
    }));
}

#[test]
fn every_flag_and_argument_is_explained_in_one_line() {
    assert_each_arg(|arg| is_a_sentence(&arg.get_help().unwrap_or_default().to_string(), 110));
}

#[test]
fn a_flag_names_its_value_from_one_vocabulary_and_leaves_the_unit_to_it() {
    assert_each_arg(|arg| {
        let Some((long, name)) = arg.get_long().zip(value_name(arg)) else { return true };
        let ending = SUFFIXES.iter().find(|(ending, _)| long.rsplit('-').next() == Some(ending));
        let is_known = VALUE_NAMES.split(' ').any(|known| known == name);
        ending.is_none_or(|(_, expected)| *expected == name)
            && (is_known || !arg.get_possible_values().is_empty())
            && !long.ends_with("-seconds")
    });
}

#[test]
fn a_flag_takes_the_same_kind_of_value_in_every_command() {
    let (commands, mut kinds) = (commands(), BTreeMap::<_, BTreeSet<_>>::new());
    for arg in commands.iter().flat_map(|(_, command)| command.get_arguments()) {
        if let Some(long) = arg.get_long().filter(|long| !AMBIGUOUS_FLAGS.contains(long)) {
            kinds.entry(long).or_default().insert(value_name(arg));
        }
    }
    kinds.retain(|_, names| names.len() > 1);
    assert_none(kinds.iter().map(|(long, names)| format!("--{long}: {names:?}")));
}

#[test]
fn a_flag_that_takes_several_values_says_how() {
    assert_each_arg(|arg| {
        let help = arg.get_help().unwrap_or_default().to_string();
        let said = format!("{help} {}", arg.get_help_heading().unwrap_or_default());
        let way = if arg.get_value_delimiter().is_some() { "commas" } else { "may be repeated" };
        arg.is_positional() || !matches!(arg.get_action(), ArgAction::Append) || said.contains(way)
    });
}

#[test]
fn wherever_a_custody_policy_is_named_gateway_names_it() {
    assert_each_arg(|arg| {
        (arg.get_long(), value_name(arg)) != (Some("policy"), Some("NAME"))
            || arg.get_visible_aliases() == Some(vec!["gateway"])
    });
}

#[test]
fn help_exits_0_and_an_unknown_flag_exits_2() {
    for (path, command) in commands() {
        let end = |flag| command.clone().try_get_matches_from(["custody", flag]).unwrap_err();
        assert_eq!((end("--help").exit_code(), end("--unknown").exit_code()), (0, 2), "{path}");
    }
}

/// The arguments of each `custody` in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let line = line.replace("$(", " ; ").replace(')', " ; ");
    let words = shlex::split(&line).unwrap_or_default();
    let is_operator = |word: &String| word.starts_with(['|', '&', ';', '>', '<']);
    let arguments = |command: &[String]| {
        let at = command.iter().position(|word| word == "custody")?;
        let leads_to_it = |word: &String| word == "kubectl" || word == "--" || word.contains('=');
        command[..at]
            .last()
            .is_none_or(leads_to_it)
            .then(|| command[at..].iter().map(|word| sample(word)).collect())
    };
    words.split(is_operator).filter_map(arguments).collect()
}

/// A value of the right form for a word that the reader fills in.
fn sample(word: &str) -> String {
    let value = match word.trim_start_matches('$') {
        "ID" => "0a7e3b52-6c1d-4f0e-9a55-3d2b8c7e4f10",
        "FROM" | "TO" => "2026-10-01",
        "URL" | "WITNESS" => "https://example.com/",
        "RETAIN" => "90d",
        "EMAIL" => "ada@example.com",
        _ => word,
    };
    value.to_owned()
}

#[test]
fn every_command_in_the_manual_parses() {
    let (mut root, mut failures, mut count) = (definition(NAME), Vec::new(), 0);
    let mut parse = |place: &str, words: Vec<String>, is_whole: bool| {
        count += 1;
        let Err(error) = root.try_get_matches_from_mut(&words) else { return };
        let is_cut_short = matches!(
            error.kind(),
            ErrorKind::MissingRequiredArgument
                | ErrorKind::MissingSubcommand
                | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        );
        if error.exit_code() != 0 && (is_whole || !is_cut_short) {
            failures.push(format!("{place}: {}\n{error}", words.join(" ")));
        }
    };
    for page in Page::all() {
        for words in page.spans.iter().flat_map(|span| invocations(span)) {
            parse(&page.path.display().to_string(), words, false);
        }
        for block in &page.blocks {
            for words in block.commands().iter().flat_map(|line| invocations(line)) {
                parse(&block.place, words, true);
            }
            let servers = (block.mark("is") == Some("mcp.json")).then(|| block.json());
            for server in
                servers.iter().flat_map(|it| it["mcpServers"].as_object().unwrap().values())
            {
                let args = server["args"].as_array().unwrap().iter();
                let words = [&server["command"]].into_iter().chain(args);
                parse(
                    &block.place,
                    words.map(|word| word.as_str().unwrap().into()).collect(),
                    true,
                );
            }
        }
    }
    assert_none(failures);
    assert!(count > 100, "only {count} commands were found");
}

#[test]
fn every_flag_that_the_manual_mentions_exists() {
    let commands = commands();
    let args = commands.iter().flat_map(|(_, command)| command.get_arguments());
    let known: BTreeSet<_> = args.filter_map(Arg::get_long_and_visible_aliases).flatten().collect();
    assert_none(Page::all().iter().flat_map(|page| {
        let words =
            page.spans.iter().filter(|span| span.starts_with("--")).flat_map(|it| it.split(' '));
        let unknown =
            words.filter_map(|word| word.strip_prefix("--")).filter(|it| !known.contains(it));
        unknown.map(|flag| format!("{}: --{flag}", page.path.display()))
    }));
}
