//! Absolute POSIX paths.

use std::collections::BTreeSet;

use custody_evidence::{Object, object};
use icu_normalizer::ComposingNormalizerBorrowed;

use super::{Problem, common, is_invisible, refuse_if, set};

/// `touches` grows with the square of a path's depth.
const MAX_COMPONENTS: usize = 128;
/// The escapes that give a dot, a slash, a backslash, a NUL or another escape.
const ESCAPES: [&str; 5] = ["%2e", "%2f", "%5c", "%00", "%25"];

pub fn parse(values: &[&str]) -> Result<Object, Problem> {
    let paths: Vec<_> = values.iter().map(|it| normalized(it)).collect::<Result<_, _>>()?;
    // Some file systems and servers take all of Unicode's equivalent spellings for one name.
    let composed: Vec<_> =
        paths.iter().map(|it| ComposingNormalizerBorrowed::new_nfc().normalize(it)).collect();
    let spellings = paths.iter().map(String::as_str).chain(composed.iter().map(|it| &**it));
    let components = composed.iter().flat_map(|path| path.split('/')).filter(|it| !it.is_empty());
    // A file system that ignores case takes `ſ` for `s`, which only the way through upper case shows.
    let names = components.map(|name| name.to_uppercase().to_lowercase());
    Ok(object! {
        "within": common(paths.iter().map(|path| with_ancestors(path))),
        "touches": set(spellings.flat_map(with_ancestors)),
        "names": set(names),
    })
}

/// `path` without empty components, `.` and a slash at its end.
fn normalized(path: &str) -> Result<String, Problem> {
    if !path.starts_with('/') {
        return Err(Problem::Not("an absolute path; give one that begins with /"));
    }
    refuse_if(path.contains('\\'), "a backslash")?;
    refuse_if(path.contains(is_invisible), "a control character")?;
    let is_escape = |at: usize| {
        let start = path.get(at..at + 3).unwrap_or_default();
        ESCAPES.iter().any(|escape| escape.eq_ignore_ascii_case(start))
    };
    refuse_if(path.match_indices('%').any(|(at, _)| is_escape(at)), "a percent escape")?;
    let components: Vec<_> = path.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
    // Servlet containers drop what follows a semicolon, and Windows the spaces that follow a name.
    let climbs = |name: &&str| name.split(';').next().unwrap_or_default().trim() == "..";
    refuse_if(components.iter().any(climbs), "`..`")?;
    // Servers strip these from a whole path, as if it had been typed into a shell.
    let is_stripped = |it: char| it.is_whitespace() || matches!(it, '"' | '\'');
    refuse_if(
        components.last().is_some_and(|it| it.ends_with(is_stripped)),
        "a space or a quote at its end",
    )?;
    if components.len() > MAX_COMPONENTS {
        return Err(Problem::Not("a path of at most 128 components"));
    }
    Ok(format!("/{}", components.join("/")))
}

fn with_ancestors(path: &str) -> BTreeSet<&str> {
    let ancestors = path.match_indices('/').map(|(at, _)| &path[..at.max(1)]);
    ancestors.chain([path]).collect()
}
