//! Enums whose variants are spelled as fixed words in receipts, reports and stored rows.

/// Declares such an enum, with its conversions to and from those words.
#[macro_export]
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every variant, in ascending order.
            pub const ALL: [Self; [$($word),*].len()] = [$(Self::$variant),*];

            /// The variant that is spelled `word`.
            pub fn named(word: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|variant| variant.as_str() == word)
            }

            /// Its spelling.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl From<$name> for $crate::Json {
            fn from(variant: $name) -> Self {
                variant.as_str().into()
            }
        }

        impl $crate::receipt::FromJson<'_> for $name {
            fn from_json(json: &$crate::Json) -> Option<Self> {
                Self::named(json.as_str()?)
            }
        }
    };
}
