//! `custody completions`, and the completion of `kubectl custody`.

use std::iter;

use anyhow::Result;
use clap::builder::{PossibleValue, StyledStr};
use clap::{Arg, Command, ValueHint};
use clap_complete::Shell;

use crate::outcome::Outcome;
use crate::{cli, printing};

/// The last line of an answer to kubectl. It says whether the shell offers files if there is no
/// candidate.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let mut out = printing::stdout();
        clap_complete::generate(self.shell, &mut cli::definition(cli::NAME), cli::NAME, &mut out);
        printing::text(match self.shell {
            Shell::Bash => "complete -F _custody -o bashdefault -o default kubectl-custody\n",
            Shell::Zsh => "compdef _custody kubectl-custody\n",
            Shell::Fish => "complete --command kubectl-custody --wraps custody\n",
            _ => "",
        })?;
        Ok(Outcome::Success)
    }
}

/// Answers kubectl, which passes the words after `kubectl custody`. The last is still being typed.
pub fn for_kubectl(words: &[String]) -> Result<Outcome> {
    let (typed, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let root = cli::definition(cli::NAME);
    let (command, mut pending_flag) = position_after(&root, before);
    let mut typed = typed;
    if let Some((flag, value)) = typed.split_once('=').filter(|_| pending_flag.is_none()) {
        (pending_flag, typed) = (flag_with_value(command, flag), value);
    }
    let (candidates, ending) = match pending_flag {
        Some(flag) => values(flag),
        None if typed.starts_with('-') => (flags(command), NO_FILES),
        None => command.get_positionals().next().map_or((subcommands(command), NO_FILES), values),
    };
    let matching = candidates.into_iter().filter(|candidate| candidate.starts_with(typed));
    printing::text(String::from_iter(matching.chain([ending.into()]).map(|line| line + "\n")))?;
    Ok(Outcome::Success)
}

/// The command that `words` select, and the last flag if it still lacks its value.
fn position_after<'a>(root: &'a Command, words: &[String]) -> (&'a Command, Option<&'a Arg>) {
    words.iter().fold((root, None), |(command, pending_flag), word| match pending_flag {
        Some(_) => (command, None),
        None => (command.find_subcommand(word).unwrap_or(command), flag_with_value(command, word)),
    })
}

fn flag_with_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_meant = |flag: &&Arg| {
        let longs = flag.get_long_and_visible_aliases().into_iter().flatten();
        let mut names = iter::chain(
            longs.map(|long| format!("--{long}")),
            flag.get_short().map(|short| format!("-{short}")),
        );
        names.any(|name| name == word)
    };
    command.get_opts().find(is_meant)
}

fn values(arg: &Arg) -> (Vec<String>, &'static str) {
    let described = |value: &PossibleValue| candidate(value.get_name(), value.get_help());
    let ending = if arg.get_value_hint() == ValueHint::Other { NO_FILES } else { FILES };
    (arg.get_possible_values().iter().map(described).collect(), ending)
}

fn flags(command: &Command) -> Vec<String> {
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let described =
        |flag: &Arg| Some(candidate(&format!("--{}", flag.get_long()?), flag.get_help()));
    shown.filter_map(described).collect()
}

fn subcommands(command: &Command) -> Vec<String> {
    command.get_subcommands().map(|it| candidate(it.get_name(), it.get_about())).collect()
}

fn candidate(word: &str, help: Option<&StyledStr>) -> String {
    help.map_or_else(|| word.to_owned(), |help| format!("{word}\t{help}"))
}
