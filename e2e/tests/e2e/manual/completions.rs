//! Completion as docs/reference/README.md sets it up, in bash, zsh, fish and kubectl.

use std::path::PathBuf;

use custody_e2e::installed;
use custody_e2e::manual::{Page, Session};

/// What is typed, and a word that Tab must then offer.
const CASES: [(&str, &str); 5] = [
    ("custody rece", "receipts"),
    ("custody log-admin ten", "tenant"),
    ("custody verify --issuer-k", "--issuer-key"),
    ("custody receipts list --status den", "denied"),
    ("kubectl-custody keys rot", "rotate"),
];

/// Bash calls the function that is registered for the first word.
const BASH: &str = r#"
source ~/.bashrc
read -ra COMP_WORDS <<<"$1"
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
function=$(complete -p "${COMP_WORDS[0]}" | sed 's/.*-F \([^ ]*\).*/\1/')
"$function" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
echo "${COMPREPLY[@]}"
"#;

/// Zsh completes only on a terminal. There, Tab completes the line, and Ctrl-A makes it an `echo`.
const ZSH: &str = r#"
zmodload zsh/zpty
zpty terminal $2 -f -i
zpty -w terminal 'bindkey -e; autoload -U compinit; compinit -u; source ~/.zshrc; echo $((6 * 7))ready'
zpty -r terminal said '*42ready*'
zpty -w terminal "$1"$'\t\C-aecho $((6 * 7)) \C-e $((7 * 7))done'
zpty -r terminal said '*49done*'
echo ${said##*42 }
"#;

fn set_up() -> (Session, PathBuf) {
    let (mut session, shells) = (Session::after_quickstart(), installed("shells/bin"));
    session.run("export PATH=$HOME/.local/bin:$PATH; unset XDG_CONFIG_HOME ZDOTDIR", "set-up");
    session.follow(&Page::read("docs/reference/README.md"), &[]);
    (session, shells)
}

#[test]
fn bash_zsh_and_fish_complete_commands_flags_and_values() {
    let (mut session, shells) = set_up();
    std::fs::write(session.path("tab.bash"), BASH).unwrap();
    std::fs::write(session.path("tab.zsh"), ZSH).unwrap();
    let (zsh, fish) = (shells.join("zsh"), shells.join("fish"));
    let (zsh, fish) = (zsh.display(), fish.display());
    for (typed, expected) in CASES {
        for command in [
            format!("bash tab.bash '{typed}'"),
            format!("{zsh} -f tab.zsh '{typed}' {zsh}"),
            format!("{fish} -c \"complete -C '{typed}'\""),
        ] {
            let offered = session.run(&command, "Tab");
            assert!(
                offered.split_whitespace().any(|word| word == expected),
                "{command}: {offered}"
            );
        }
    }
}

#[test]
fn kubectl_runs_the_plugin_and_completes_its_commands() {
    let (mut session, shells) = set_up();
    let mut kubectl =
        |words| session.run(&format!("{}/kubectl {words}", shells.display()), "kubectl");
    assert!(kubectl("custody --help").contains("Usage: kubectl custody <COMMAND>"));
    assert!(kubectl("__complete custody susp").contains("suspend\tStop grants"));
    assert!(kubectl("__complete custody receipts list --status den").contains("denied\n:4"));
}
