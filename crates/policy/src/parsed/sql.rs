//! SQL of PostgreSQL, MySQL and SQLite.
//!
//! The database's dialect is unknown. So a text must be cut into the same strings and comments by all
//! three, and each dialect that can parse it adds what it finds.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::ControlFlow;

use custody_evidence::{Object, object};
use sqlparser::ast::{
    Expr, ObjectName, Query, Select, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;

use super::{Problem, is_invisible, refuse_if, set};

const DIALECTS: [&dyn Dialect; 3] = [&PostgreSqlDialect {}, &MySqlDialect {}, &SQLiteDialect {}];
/// The parser backtracks, so its time can double with each level.
const MAX_DEPTH: usize = 24;
/// A chain of operators is as deep as it is long, and takes stack to drop.
const MAX_BYTES: usize = 16 << 10;
/// Each pair after a type nests it once more, and the parser does not count those levels.
const MAX_BRACKETS: usize = 100;

#[derive(Default)]
struct Summary {
    writes: bool,
    statements: BTreeSet<String>,
    tables: BTreeSet<String>,
    functions: BTreeSet<String>,
}

pub fn parse(values: &[&str]) -> Result<Object, Problem> {
    if values.iter().map(|it| it.len()).sum::<usize>() > MAX_BYTES {
        return Err(Problem::Not("SQL of at most 16 KiB"));
    }
    let mut summary = Summary::default();
    for text in values {
        check_quoting(text)?;
        if text.matches('[').count() > MAX_BRACKETS {
            return Err(Problem::Not("SQL with at most 100 square brackets"));
        }
        let parse = |dialect| {
            Parser::new(dialect)
                .with_recursion_limit(MAX_DEPTH)
                .try_with_sql(text)?
                .parse_statements()
        };
        let readings: Vec<_> = DIALECTS.into_iter().filter_map(|it| parse(it).ok()).collect();
        if readings.is_empty() {
            return Err(Problem::Not(
                "SQL that the gateway can parse as PostgreSQL, MySQL or SQLite, nested at most 24 deep",
            ));
        }
        readings.iter().for_each(|statements| _ = statements.visit(&mut summary));
    }
    let Summary { writes, statements, tables, functions } = summary;
    Ok(object! {
        "readOnly": !writes && !statements.is_empty(),
        "statements": set(statements),
        "tables": set(tables),
        "functions": set(functions),
    })
}

/// Refuses whatever begins or ends a string or a comment in one dialect and not in another.
fn check_quoting(text: &str) -> Result<(), Problem> {
    refuse_if(text.contains('\\'), "a backslash")?;
    let text = text.replace("\r\n", "\n");
    refuse_if(
        text.contains(|it| is_invisible(it) && !matches!(it, '\n' | '\t')),
        "a control character",
    )?;
    let mut rest = text.as_str();
    while let Some(start) = rest.find(['\'', '"', '`', '[', '-', '/', '#', '$', '&']) {
        let (opening, inner) = rest[start..].split_at(1);
        rest = match opening {
            "'" | "\"" => inner.split_once(opening).map_or("", |(_, after)| after),
            "`" => after_inert(inner, "`")?,
            "[" => after_brackets(inner)?,
            "-" if inner.starts_with('-') => {
                // MySQL reads two minus signs unless a space follows.
                refuse_if(
                    inner[1..].starts_with(|it| !matches!(it, ' ' | '\t' | '\n')),
                    "`--` without a space after it",
                )?;
                inner.split_once('\n').map_or("", |(_, after)| after)
            }
            "/" if inner.starts_with('*') => after_comment(&inner[1..])?,
            "#" => return Err(Problem::Ambiguous("`#` outside a string")),
            "$" if !is_parameter(inner) => return Err(Problem::Ambiguous("`$` outside a string")),
            "&" if inner.starts_with(['"', '\'']) => {
                return Err(Problem::Ambiguous("a Unicode escape"));
            }
            _ => inner,
        };
    }
    Ok(())
}

/// Whether `text` follows the `$` of a parameter such as `$1`. SQLite reads `$1(` as one word with all
/// up to the next `)`.
fn is_parameter(text: &str) -> bool {
    let after = text.trim_start_matches(|it: char| it.is_ascii_digit());
    after.len() < text.len()
        && !after.starts_with(|it: char| it.is_alphabetic() || "_$(".contains(it))
}

/// Skips a name between quotes that only some dialects know. To the others it must mean nothing.
fn after_inert<'a>(text: &'a str, closing: &str) -> Result<&'a str, Problem> {
    let (name, after) = text.split_once(closing).unwrap_or((text, ""));
    let is_inert = !name.contains(['\'', '"', '`', ';', '#', '$', '(', ')'])
        && !name.contains("--")
        && !name.contains("/*");
    refuse_if(!is_inert, "punctuation in a quoted name")?;
    Ok(after)
}

/// Brackets quote a name in SQLite, and hold an array in PostgreSQL. Both must end at the same place.
fn after_brackets(text: &str) -> Result<&str, Problem> {
    let (inner, after) = text.split_once(']').unwrap_or((text, ""));
    let mut outside_strings = inner.split('\'').step_by(2);
    refuse_if(inner.matches('\'').count() % 2 == 1, "a string that holds `]` between brackets")?;
    outside_strings.try_for_each(|part| after_inert(part, "]").map(drop))?;
    Ok(after)
}

fn after_comment(text: &str) -> Result<&str, Problem> {
    let end = text.find("*/").ok_or(Problem::Ambiguous("a comment without an end"))?;
    let is_special =
        text.starts_with(['!', '+']) || text.starts_with("M!") || text.starts_with("T!");
    refuse_if(is_special, "a comment that MySQL runs")?;
    refuse_if(text[..=end].contains("/*"), "a comment within a comment")?;
    Ok(&text[end + 2..])
}

/// A name as it is written, and also without its schema, so that a rule about either catches it.
fn spellings(name: &ObjectName) -> [String; 2] {
    let parts =
        name.0.iter().map(|it| it.as_ident().map_or_else(|| it.to_string(), |it| it.value.clone()));
    let parts: Vec<_> = parts.map(|part| part.to_lowercase()).collect();
    [parts.join("."), parts.last().cloned().unwrap_or_default()]
}

impl Summary {
    /// Adds the tables of `TABLE name`, which the visitor does not report.
    fn add_whole_tables(&mut self, body: &SetExpr) {
        let mut unread = vec![body];
        while let Some(body) = unread.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => unread.extend([&**left, &**right]),
                SetExpr::Table(table) => {
                    let name = table
                        .table_name
                        .iter()
                        .map(|it| it.value.to_lowercase())
                        .collect::<String>();
                    self.tables.extend(
                        table
                            .schema_name
                            .iter()
                            .map(|it| format!("{}.{name}", it.value.to_lowercase())),
                    );
                    self.tables.insert(name);
                }
                _ => {}
            }
        }
    }
}

/// Ends the printing of a statement at its first space, since printing the rest recurses without a limit.
#[derive(Default)]
struct FirstWord(String);

impl FirstWord {
    fn of(statement: &Statement) -> String {
        let mut word = Self::default();
        write!(word, "{statement}").ok();
        word.0.to_lowercase()
    }
}

impl Write for FirstWord {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend(text.chars().take_while(|it| !it.is_whitespace()));
        if text.contains(char::is_whitespace) { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Visitor for Summary {
    type Break = ();

    /// This also meets the statements within others, as in `WITH gone AS (DELETE ...)` and `EXPLAIN`.
    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        let verb = match statement {
            Statement::Query(_) => "select".into(),
            other => FirstWord::of(other),
        };
        self.writes |=
            !matches!(verb.as_str(), "select" | "explain" | "describe" | "desc" | "show");
        self.statements.insert(verb);
        if let Statement::Drop { names, .. } = statement {
            self.tables.extend(names.iter().flat_map(spellings));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.writes |= !query.locks.is_empty();
        self.add_whole_tables(&query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        if select.into.is_some() {
            self.writes = true;
            self.statements.insert("create".into());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ObjectName) -> ControlFlow<()> {
        self.tables.extend(spellings(relation));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } =
            factor
        {
            self.functions.extend(spellings(name));
        }
        // The parser takes the ONLY of PostgreSQL for a table, and the table for its alias.
        if let TableFactor::Table { name, alias: Some(alias), .. } = factor
            && spellings(name)[0] == "only"
        {
            self.tables.insert(alias.name.value.to_lowercase());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let Expr::Function(function) = expr {
            self.functions.extend(spellings(&function.name));
        }
        ControlFlow::Continue(())
    }
}
