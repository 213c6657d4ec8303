//! Tells whether every validator can compile a schema's `pattern`.
//!
//! Documents are written in the regular expressions of Java, Ruby, Go and .NET. Hosts and model APIs
//! compile them as JavaScript or as Python, and refuse all tools over one that does not compile.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, GroupKind, HexLiteralKind, Literal, LiteralKind,
    SpecialLiteralKind,
};

/// The characters that JavaScript lets a backslash escape, apart from the dash in a class.
const ESCAPABLE: &str = r"^$\.*+?()[]{}|/";

/// Whether `pattern` has only syntax that JavaScript and Python share.
pub fn is_portable(pattern: &str) -> bool {
    // The parser knows no lookahead. A group with a flag stands in for it, since neither can repeat.
    let has_flags = pattern.contains("(?x");
    let pattern = pattern.replace("(?=", "(?x:").replace("(?!", "(?x:");
    !has_flags && Parser::new().parse(&pattern).is_ok_and(|ast| is_shared(&ast, &pattern))
}

fn is_shared(ast: &Ast, pattern: &str) -> bool {
    use AssertionKind::{EndLine, NotWordBoundary, StartLine, WordBoundary};
    let text = |span: &regex_syntax::ast::Span| &pattern[span.start.offset..span.end.offset];
    let is_lookahead = |ast: &Ast| text(ast.span()).starts_with("(?x:");
    match ast {
        Ast::Empty(_) | Ast::Dot(_) | Ast::ClassPerl(_) => true,
        Ast::Flags(_) | Ast::ClassUnicode(_) => false,
        Ast::Literal(literal) => is_shared_literal(literal, false),
        Ast::Assertion(it) => {
            matches!(it.kind, StartLine | EndLine | WordBoundary | NotWordBoundary)
        }
        Ast::ClassBracketed(it) => matches!(&it.kind, ClassSet::Item(item) if is_shared_item(item)),
        Ast::Repetition(it) => {
            let can_repeat = !matches!(*it.ast, Ast::Repetition(_) | Ast::Assertion(_))
                && !is_lookahead(&it.ast);
            can_repeat && !text(&it.op.span).contains(' ') && is_shared(&it.ast, pattern)
        }
        Ast::Group(it) => {
            let is_plain = match &it.kind {
                GroupKind::CaptureIndex(_) => true,
                GroupKind::CaptureName { .. } => false,
                GroupKind::NonCapturing(flags) => flags.items.is_empty() || is_lookahead(ast),
            };
            is_plain && is_shared(&it.ast, pattern)
        }
        Ast::Alternation(it) => it.asts.iter().all(|ast| is_shared(ast, pattern)),
        Ast::Concat(it) => it.asts.iter().all(|ast| is_shared(ast, pattern)),
    }
}

fn is_shared_item(item: &ClassSetItem) -> bool {
    match item {
        ClassSetItem::Empty(_) | ClassSetItem::Perl(_) => true,
        ClassSetItem::Ascii(_) | ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_) => false,
        ClassSetItem::Literal(literal) => is_shared_literal(literal, true),
        ClassSetItem::Range(it) => {
            [&it.start, &it.end].iter().all(|it| is_shared_literal(it, true))
        }
        ClassSetItem::Union(it) => it.items.iter().all(is_shared_item),
    }
}

fn is_shared_literal(Literal { kind, c, .. }: &Literal, is_in_class: bool) -> bool {
    match kind {
        LiteralKind::Verbatim => *c != ']' && (is_in_class || !matches!(c, '{' | '}')),
        LiteralKind::Meta | LiteralKind::Superfluous => {
            ESCAPABLE.contains(*c) || (is_in_class && *c == '-')
        }
        LiteralKind::HexFixed(kind) => *kind != HexLiteralKind::UnicodeLong,
        LiteralKind::Special(kind) => {
            !matches!(kind, SpecialLiteralKind::Bell | SpecialLiteralKind::Space)
        }
        LiteralKind::Octal | LiteralKind::HexBrace(_) => false,
    }
}
