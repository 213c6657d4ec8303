//! Enums whose variants a receipt spells as fixed words.

/// Declares such an enum, with its conversions to and from those words.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: [Self; [$($word),*].len()] = [$(Self::$variant),*];

            /// The variant that a receipt spells `word`.
            pub fn named(word: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|variant| variant.as_str() == word)
            }

            /// The spelling in a receipt.
            pub const fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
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
pub(crate) use keywords;
