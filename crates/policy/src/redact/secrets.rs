//! Recognizes credentials by their form.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, Match};

use super::{private_keys, search};

/// Each kind of credential, and a form that it has. A form begins with fixed text, which keeps the
/// search fast. If it has a group, only that is the credential.
const FORMS: [(&str, &str); 18] = [
    ("awsKey", r"A[KS]IA[A-Z0-9]{16}"),
    (
        "awsKey",
        r#"(?:secret_access_key|SECRET_ACCESS_KEY|SecretAccessKey)[\\"' ]{0,4}[=:][\\"' ]{0,4}([A-Za-z0-9+/]{40})"#,
    ),
    ("githubToken", r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{22,}"),
    ("gitlabToken", r"glpat-[A-Za-z0-9_-]{20,}"),
    ("slackToken", r"xox[abeprs]-[A-Za-z0-9-]{10,}|xapp-[0-9]-[A-Za-z0-9-]{10,}"),
    ("slackToken", r"hooks\.slack\.com/services/([A-Za-z0-9/]{20,})"),
    ("stripeKey", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9]{24,}"),
    ("anthropicKey", r"sk-ant-[A-Za-z0-9_-]{20,}"),
    ("openaiKey", r"sk-(?:(?:proj|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,})"),
    ("googleKey", r"AIza[A-Za-z0-9_-]{35}|ya29\.[A-Za-z0-9_-]{20,}"),
    ("npmToken", r"npm_[A-Za-z0-9]{36,}"),
    ("pypiToken", r"pypi-Ag[A-Za-z0-9_-]{50,}"),
    ("huggingFaceToken", r"hf_[A-Za-z0-9]{34,}"),
    ("jwt", r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}"),
    ("bearerToken", r"Bearer ([A-Za-z0-9._~+/=-]{20,})"),
    ("password", r#"://[A-Za-z0-9._%+-]{0,64}:([!$-.0-;=@-Z_a-z~]{1,128})@"#),
    (
        "password",
        r#"(?:PASSWORD|SECRET|TOKEN|API_KEY|SECRET_KEY)=\\?["']([!#%&(-;=?-\[\]-~][ !#-&(-\[\]-~]{7,})"#,
    ),
    (
        "password",
        r#"(?:PASSWORD|SECRET|TOKEN|API_KEY|SECRET_KEY)=[\\"']{0,2}([!#%&(-;=?-\[\]-_a-z~][!#-&(-\[\]-~]{7,})"#,
    ),
];

static FORM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new_many(&FORMS.map(|(_, form)| form)).expect("the forms are sound"));

/// The kind and the place of each credential in `text`.
pub fn find(text: &str) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    let has_group = |found: &Match| FORM.group_info().group_len(found.pattern()) > 1;
    let wanted =
        move |found: &Match| has_group(found) || begins_word(text.as_bytes(), found.start());
    let keys = private_keys::find(text).into_iter().map(|range| ("privateKey", range));
    keys.chain(search::matches(&FORM, text, wanted).map(move |found| {
        let group = has_group(&found).then(|| group_of(text, found)).flatten();
        (FORMS[found.pattern()].0, group.unwrap_or(found.range()))
    }))
}

fn group_of(text: &str, found: Match) -> Option<Range<usize>> {
    let input = Input::new(text).range(found.range()).anchored(Anchored::Yes);
    let mut groups = FORM.create_captures();
    FORM.search_captures(&input, &mut groups);
    groups.get_group(1).map(|group| group.range())
}

/// Whether no word goes on across `at`. The end of an escape, as in `\n` or `%3D`, is no word.
pub(super) fn begins_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => {
            true
        }
        [.., last] => !last.is_ascii_alphanumeric() || !text[at].is_ascii_alphanumeric(),
    }
}
