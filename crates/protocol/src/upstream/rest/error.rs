//! Why arguments cannot be sent as the values that they are.

/// An argument that the upstream would not receive as the value that the policy saw.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the argument {argument:?} {problem}")]
pub struct ArgumentError {
    /// Its name.
    pub argument: String,
    /// What is wrong with it.
    pub problem: Problem,
}

/// The end of the sentence "the argument ...".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("is missing or empty, and the path needs it")]
    MissingFromPath,
    #[error("makes the path segment `.` or `..`, which would leave the tool's route")]
    DotSegment,
    #[error("holds {0:?}, which separates values where it is sent; leave that out of the value")]
    Separator(String),
    #[error(
        "follows another in the path with nothing between them; separate them in the tool's path"
    )]
    Unseparated,
    #[error(
        "holds {found} where the tool's schema has {expected}, and the upstream may convert it; send {expected}"
    )]
    Type { found: &'static str, expected: String },
    #[error("holds {0}, which cannot be written where it is sent; leave that out")]
    Unrepresentable(&'static str),
    #[error("holds half a surrogate pair, which has no form in UTF-8; send whole characters")]
    IllFormed,
    #[error(
        "has the key {0:?}, which the upstream would read as another structure; nest values instead of writing brackets or indexes"
    )]
    Key(String),
    #[error("would be sent as {name:?}, which belongs to the argument {owner:?}; give it there")]
    Taken { name: String, owner: String },
    #[error("would be sent as {0:?}, which the tool's URL sets already; leave it out")]
    Fixed(String),
    #[error("is not one that this operation has, and would not be sent; leave it out")]
    Unknown,
    #[error("is not one that this operation has; it has {0:?}")]
    Misspelled(String),
    #[error("is set by the gateway; leave it out")]
    SetByGateway,
    #[error("is made from {0}, which this call lacks; give it")]
    Unfilled(String),
    #[error("has the key {0:?}, which its schema does not list; leave it out")]
    Unlisted(String),
    #[error(
        "makes the query or form longer than {0} bytes; send less, or raise limits.maxRequestBytes"
    )]
    TooLong(usize),
    #[error("is the request's body, and must be {0}")]
    Body(&'static str),
    #[error("is another name for {0:?}; give it once, under that name")]
    OtherName(String),
    #[error(
        "is a file; give padded base64, or an object with that as `content`, a `filename` without a slash, and a media type as `contentType`"
    )]
    File,
    #[error(
        "has the name {0:?}, which servers read in different ways; leave out quotes, backslashes, percent escapes and control characters"
    )]
    PartName(String),
}

impl Problem {
    pub fn of(self, argument: &str) -> ArgumentError {
        ArgumentError { argument: argument.into(), problem: self }
    }
}
