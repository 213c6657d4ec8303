//! Ready-made fragments of a CustodyPolicy, from the most lenient to the strictest.

use custody_evidence::Json;

/// Settings that suit one kind of use. None makes a system compliant by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset {
    /// The preset's name.
    pub name: &'static str,
    /// What the preset is for.
    pub description: &'static str,
    /// The fragment, with comments. It holds `spec` and nothing else.
    pub yaml: &'static str,
}

/// Every preset.
pub const PRESETS: [Preset; 4] = [
    Preset {
        name: "development",
        description: "Record what the rules would decide, without blocking calls",
        yaml: include_str!("development.yaml"),
    },
    Preset {
        name: "standard",
        description: "Enforce the rules",
        yaml: include_str!("standard.yaml"),
    },
    Preset {
        name: "regulated",
        description: "Enforce the rules, and log each call before it runs",
        yaml: include_str!("regulated.yaml"),
    },
    Preset {
        name: "hipaa",
        description: "As regulated, with arguments, results and facts encrypted in receipts",
        yaml: include_str!("hipaa.yaml"),
    },
];

/// A name that no preset has.
#[derive(Debug, thiserror::Error)]
#[error("there is no such preset; choose one of: {}", PRESETS.map(|preset| preset.name).join(", "))]
pub struct UnknownPreset;

impl Preset {
    /// The preset called `name`.
    pub fn named(name: &str) -> Result<Self, UnknownPreset> {
        PRESETS.into_iter().find(|preset| preset.name == name).ok_or(UnknownPreset)
    }

    /// The fields that the preset sets in a CustodyPolicy's `spec`.
    pub fn spec(&self) -> Json {
        serde_saphyr::from_str::<Json>(self.yaml).expect("a preset is YAML")["spec"].clone()
    }

    /// The names of the protections that the preset turns on, sorted.
    pub fn enabled(&self) -> Vec<&'static str> {
        let spec = self.spec();
        let guards = [
            ("capture", !spec["capture"].is_null()),
            ("enforce", spec["mode"] == "enforce"),
            ("strict", spec["strict"] == Json::Bool(true)),
        ];
        guards.into_iter().filter_map(|(guard, is_on)| is_on.then_some(guard)).collect()
    }
}

/// The fragment `yaml`, with `cedar` as its rules.
pub fn with_rules(yaml: &str, cedar: &str) -> String {
    let indented = |line: &str| format!("      {line}").trim_end().to_owned() + "\n";
    format!("{yaml}  cedar:\n    inline: |\n{}", cedar.lines().map(indented).collect::<String>())
}
