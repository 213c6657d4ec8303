//! The lines of a report, and the verdict that follows from them.

use std::fmt;

use custody_evidence::PublicKey;
use custody_evidence::trust::{Role, Trust};
use serde::Serialize;

/// Defines an enum whose variants are written, in JSON and in text, as the given words.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// The word in a report.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;

words! {
    /// How one check ended.
    Outcome {
        /// It holds.
        Ok = "ok",
        /// It does not hold.
        Fail = "fail",
        /// It cannot be made with what was given.
        Unverifiable = "unverifiable",
        /// It does not apply.
        Skipped = "skipped",
    }
}

words! {
    /// What a list of checks comes to.
    Verdict {
        /// The evidence is intact and signed.
        Valid = "valid",
        /// A check failed.
        Invalid = "invalid",
        /// The input cannot be read, or its signature cannot be checked.
        Unverifiable = "unverifiable",
    }
}

words! {
    /// Why the key of a good signature was believed.
    KeyTrust {
        /// Whoever asked for the check named this key.
        Pinned = "pinned",
        /// The evidence named it. Anybody can sign anew under another key.
        Embedded = "embedded",
    }
}

impl KeyTrust {
    /// Judges a signer, which is `None` if it is not an Ed25519 key. Once any key is trusted, only
    /// an issuer's will do, and not a retired one: nothing here shows when it signed.
    pub(crate) fn of(signer: Option<PublicKey>, trust: &Trust) -> Result<Self, String> {
        let mut current = trust.in_role(Role::Issuer).filter(|pin| pin.valid_to.is_none());
        if trust.keys.is_empty() {
            Ok(Self::Embedded)
        } else if current.any(|pin| Some(pin.key) == signer) {
            Ok(Self::Pinned)
        } else {
            Err("the signature is good, but its key is not a pinned issuer key in current use"
                .into())
        }
    }

    /// What this means, as a sentence.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Pinned => "The signing key is one of the pinned keys.",
            Self::Embedded => {
                "The signing key is only embedded: anybody can sign anew with a key of their own. \
                 Pin the producer's key to learn who signed."
            }
        }
    }
}

/// One line of a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// How it ended.
    pub outcome: Outcome,
    /// More about it, for people.
    pub detail: String,
}

/// The checks of one piece of evidence, in the order in which they were made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Checks(pub Vec<Check>);

impl Checks {
    pub(crate) fn note(&mut self, name: &str, outcome: Outcome, detail: impl Into<String>) {
        self.0.push(Check { name: name.into(), outcome, detail: detail.into() });
    }

    /// Notes a pass or a failure, and hands on what a pass found.
    pub(crate) fn take<T>(&mut self, name: &str, result: Result<T, impl ToString>) -> Option<T> {
        match &result {
            Ok(_) => self.note(name, Outcome::Ok, ""),
            Err(fault) => self.note(name, Outcome::Fail, fault.to_string()),
        }
        result.ok()
    }

    /// The first check that failed.
    pub fn failing(&self) -> Option<&Check> {
        self.0.iter().find(|check| check.outcome == Outcome::Fail)
    }

    pub(crate) fn failing_name(&self) -> Option<String> {
        self.failing().map(|check| check.name.clone())
    }

    /// The verdict where every check counts: one that could not be made is never a pass.
    pub(crate) fn verdict(&self) -> Verdict {
        if self.failing().is_some() {
            Verdict::Invalid
        } else if self.0.iter().any(|check| check.outcome == Outcome::Unverifiable) {
            Verdict::Unverifiable
        } else {
            Verdict::Valid
        }
    }
}

/// One line for each check. Details quote the evidence, so control characters are left out.
impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Check { name, outcome, detail }| {
            let line = format!("  {outcome:<12}  {name:<21}  {detail}");
            writeln!(f, "{}", line.trim_end().replace(char::is_control, " "))
        })
    }
}

/// `Ok` if the rule holds, else its `fault`.
pub(crate) fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}
