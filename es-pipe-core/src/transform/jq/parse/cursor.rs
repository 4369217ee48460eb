//! The tokens of a program, read as the parser asks for them.

use super::Parsed;
use crate::transform::jq::limits;

/// Longer ones come first.
const SYMBOLS: [&str; 14] =
    ["?//", "//=", "//", "|=", "+=", "-=", "*=", "/=", "%=", "==", "!=", "<=", ">=", ".."];

pub(super) struct Cursor<'s> {
    pub(super) rest: &'s str,
}

pub(super) fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

pub(super) fn is_number(token: &str) -> bool {
    token.strip_prefix('.').unwrap_or(token).starts_with(|first: char| first.is_ascii_digit())
}

impl<'s> Cursor<'s> {
    /// The next token, which is empty at the end. Of a string, it is only the opening quote.
    pub(super) fn peek(&mut self) -> &'s str {
        limits::step();
        self.skip_blanks();
        let rest = self.rest;
        let after_sigil = rest.strip_prefix(['.', '$', '@']).unwrap_or(rest);
        let after = if is_name(after_sigil) {
            after_sigil.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_')
        } else if is_number(rest) {
            after_number(rest)
        } else {
            let symbol = SYMBOLS.iter().find_map(|symbol| rest.strip_prefix(symbol));
            symbol.unwrap_or(&rest[rest.ceil_char_boundary(1)..])
        };
        &rest[..rest.len() - after.len()]
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
            if !self.rest.starts_with('#') {
                return;
            }
            // An odd number of backslashes at the end of a line continues the comment.
            loop {
                let (line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
                self.rest = rest;
                let line = line.strip_suffix('\r').unwrap_or(line);
                if (line.len() - line.trim_end_matches('\\').len()).is_multiple_of(2) {
                    break;
                }
            }
        }
    }

    pub(super) fn advance(&mut self) -> &'s str {
        let token = self.peek();
        self.rest = &self.rest[token.len()..];
        token
    }

    pub(super) fn take(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.rest = &self.rest[token.len()..];
        }
        is_next
    }

    /// Takes a `?`, also from the start of `?//`.
    pub(super) fn take_question_mark(&mut self) -> bool {
        let is_next = self.peek().starts_with('?');
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    pub(super) fn expect(&mut self, token: &str) -> Parsed<()> {
        match token {
            _ if self.take(token) => Ok(()),
            ")" => Err(self.expected("closing parenthesis")),
            _ => Err(self.expected(&format!("`{token}`"))),
        }
    }

    /// Takes `$name`, and gives it with its `$`.
    pub(super) fn variable(&mut self) -> Parsed<&'s str> {
        match self.peek().strip_prefix('$') {
            Some(name) if is_name(name) => Ok(self.advance()),
            _ => Err(self.expected("variable")),
        }
    }

    pub(super) fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at its end"),
            rest if rest.starts_with('\'') => "text goes in double quotes, not single ones".into(),
            rest if rest.starts_with("?//") => {
                "alternative patterns with ?// are not supported".into()
            }
            rest => format!("expected {what} at {:?}", rest.chars().take(30).collect::<String>()),
        }
    }
}

fn after_number(text: &str) -> &str {
    fn after_digits(text: &str) -> &str {
        text.trim_start_matches(|c: char| c.is_ascii_digit())
    }
    let rest = after_digits(text);
    let rest = rest.strip_prefix('.').map_or(rest, after_digits);
    let exponent =
        rest.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    exponent.filter(|digits| after_digits(digits) != *digits).map_or(rest, after_digits)
}
