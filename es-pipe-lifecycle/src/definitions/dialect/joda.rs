//! Date formats of an index from before Elasticsearch 7, which are Joda's, as later servers need
//! them. No I/O.
//!
//! Some letters mean something else there: `YYYY` is the week-based year. Joda also takes `3` for
//! `MM`, and any spelling of an offset for `Z`. So a pattern becomes two: the first prints as the
//! old one did, and the second parses the rest of what that took.

/// The words that the names of built-in formats are made of.
const NAME_WORDS: [&str; 19] = [
    "basic", "date", "day", "epoch", "fraction", "hour", "millis", "minute", "month", "no",
    "optional", "ordinal", "second", "strict", "t", "time", "week", "weekyear", "year",
];

#[derive(Debug, PartialEq)]
enum Token {
    /// A letter, and how often it stands in a row.
    Field(char, usize),
    /// Text as a later server spells it.
    Literal(String),
}

/// The format that reads the same dates, or else the part of it that has no equal.
pub(super) fn rewrite(format: &str) -> Result<String, &'static str> {
    // That is how 6.8 is asked for the later syntax.
    if let Some(modern) = format.strip_prefix('8') {
        return Ok(modern.into());
    }
    let mut parts = Vec::new();
    for part in format.split("||") {
        if let Some(name) = built_in_name(part) {
            parts.push(name);
            continue;
        }
        let tokens = tokens(part);
        check(&tokens)?;
        parts.extend([exact(&tokens), lenient(&tokens)]);
    }
    parts.dedup();
    Ok(parts.join("||"))
}

/// Elasticsearch 8 knows these only in snake case.
fn built_in_name(part: &str) -> Option<String> {
    let mut name = String::new();
    for letter in part.chars() {
        name.extend(letter.is_ascii_uppercase().then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name.split('_').all(|word| NAME_WORDS.contains(&word)).then_some(name)
}

fn tokens(pattern: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut is_quoted = false;
    for next in pattern.chars() {
        is_quoted ^= next == '\'';
        let is_letter = next.is_ascii_alphabetic() && !is_quoted;
        match tokens.last_mut() {
            Some(Token::Field(letter, count)) if is_letter && *letter == next => *count += 1,
            _ if is_letter => tokens.push(Token::Field(next, 1)),
            _ if !is_quoted && "[]{}#".contains(next) => {
                tokens.push(Token::Literal(format!("'{next}'")));
            }
            _ => tokens.push(Token::Literal(next.into())),
        }
    }
    tokens
}

fn check(tokens: &[Token]) -> Result<(), &'static str> {
    let has_half_day = tokens.iter().any(|token| matches!(token, Token::Field('a', _)));
    tokens.iter().try_for_each(|token| match token {
        Token::Field('y' | 'Y', 2) => Err("a year of two digits"),
        Token::Field('x' | 'w' | 'e', _) => Err("weeks"),
        Token::Field('C', _) => Err("a century"),
        Token::Field('h' | 'K', _) if !has_half_day => Err("12 hours without AM or PM"),
        _ => Ok(()),
    })
}

fn exact(tokens: &[Token]) -> String {
    tokens.iter().map(spelled).collect()
}

fn spelled(token: &Token) -> String {
    match *token {
        Token::Literal(ref text) => text.clone(),
        Token::Field('Y', count) => "y".repeat(count),
        Token::Field('Z', 2) => "xxx".into(),
        Token::Field('Z', 3..) => "VV".into(),
        Token::Field('a', _) => "a".into(),
        Token::Field(letter, count) => letter.to_string().repeat(count),
    }
}

fn lenient(tokens: &[Token]) -> String {
    let is_number = |token: Option<&Token>| {
        matches!(token, Some(&Token::Field(letter, count))
            if "yYdDHhKkmsS".contains(letter) || (letter == 'M' && count < 3))
    };
    let mut pattern = String::new();
    for (at, token) in tokens.iter().enumerate() {
        // Only their widths tell numbers apart that have nothing between them.
        let stands_alone = !is_number(tokens.get(at + 1)) && !is_number(tokens[..at].last());
        match *token {
            Token::Field('Z', 1 | 2) => pattern += "[XXX][X]",
            Token::Field('S', count @ 2..=9) if stands_alone => {
                pattern.extend((1..=count).rev().map(|digits| format!("[{}]", "S".repeat(digits))));
            }
            Token::Field(letter @ ('M' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's'), 2)
                if stands_alone =>
            {
                pattern.push(letter);
            }
            _ => pattern += &spelled(token),
        }
    }
    pattern
}
