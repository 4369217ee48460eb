//! The terms between a program's operators.

use super::cursor::{is_name, is_number};
use super::{Parsed, Parser};
use crate::transform::jq::builtins;
use crate::transform::jq::json::read_escape;
use crate::transform::jq::number::Number;
use crate::transform::jq::operators::Operator;
use crate::transform::jq::syntax::{Infix, Kind, Results, Term};
use crate::transform::jq::value::{Array, Value};

/// None of these can start a term.
const KEYWORDS: [&str; 10] =
    ["and", "as", "catch", "def", "elif", "else", "end", "label", "or", "then"];

fn identity() -> Term {
    Kind::Identity.into()
}

fn is_field(token: &str) -> bool {
    token.strip_prefix('.').is_some_and(is_name)
}

impl Parser<'_> {
    /// A term with its suffixes, such as `.a[0]?`.
    pub(super) fn term(&mut self) -> Parsed {
        let mut term = self.head()?;
        loop {
            term = match self.cursor.peek() {
                token if is_field(token) => {
                    let key = Term::constant(&self.cursor.advance()[1..]);
                    term.index(key, self.cursor.take_question_mark())
                }
                "." => {
                    self.cursor.advance();
                    if self.cursor.peek() == "[" { term } else { self.quoted_field(term)? }
                }
                "[" => self.brackets(term)?,
                _ if self.cursor.take_question_mark() => {
                    Kind::Try { body: term.into(), handler: None }.into()
                }
                _ => return Ok(term),
            };
        }
    }

    fn head(&mut self) -> Parsed {
        let token = self.cursor.peek();
        if is_field(token) {
            return Ok(identity());
        }
        if token == "\"" {
            return self.string("@text");
        }
        let is_word = is_name(token.trim_start_matches(['$', '@'])) && !KEYWORDS.contains(&token);
        if !is_word && !is_number(token) && ![".", "..", "-", "(", "[", "{"].contains(&token) {
            return Err(self.cursor.expected("term"));
        }
        match self.cursor.advance() {
            "." if self.cursor.peek() == "\"" => self.quoted_field(identity()),
            "." => Ok(identity()),
            ".." => self.names.call("recurse", Vec::new()),
            "-" => self.negation(),
            "(" => self.pipeline_before(")"),
            "[" if self.cursor.take("]") => Ok(Term::constant(Array::empty())),
            "[" => self.pipeline_before("]").map(|elements| Kind::Array(elements.into()).into()),
            "{" => self.object(),
            "if" => self.conditional(),
            "try" => self.attempt(),
            "reduce" | "foreach" => self.fold(token == "foreach"),
            _ => self.word(token),
        }
    }

    fn word(&mut self, token: &str) -> Parsed {
        match token {
            "import" | "include" | "module" => Err("it cannot import or include".into()),
            "break" => Ok(self
                .names
                .label(self.cursor.variable()?)?
                .pipe(builtins::call("error", Vec::new())?)),
            "null" => Ok(Term::constant(Value::Null)),
            "true" | "false" => Ok(Term::constant(token == "true")),
            _ if token.starts_with('$') => self.names.variable(token),
            _ if token.starts_with('@') && self.cursor.peek() == "\"" => self.string(token),
            _ if is_number(token) => {
                let number =
                    Number::parse(token).ok_or_else(|| format!("{token} is not a number"))?;
                Ok(Term::constant(Value::Number(number)))
            }
            _ => {
                let mut arguments = Vec::new();
                if self.cursor.take("(") {
                    arguments = self.separated(";", Self::pipeline)?;
                    self.cursor.expect(")")?;
                }
                self.names.call(token, arguments)
            }
        }
    }

    fn negation(&mut self) -> Parsed {
        let term = self.term()?;
        Ok(match &term.kind {
            Kind::Constant(Value::Number(number)) => {
                Term::constant(Value::Number(number.negated()))
            }
            _ => term.pipe(builtins::call("-", Vec::new())?),
        })
    }

    fn attempt(&mut self) -> Parsed {
        let body = self.term()?.into();
        let handler = if self.cursor.take("catch") { Some(self.term()?.into()) } else { None };
        Ok(Kind::Try { body, handler }.into())
    }

    /// What follows `if` or `elif`.
    fn conditional(&mut self) -> Parsed {
        let test = self.pipeline_before("then")?;
        let then = self.pipeline()?;
        let otherwise = if self.cursor.take("elif") {
            self.conditional()?
        } else if self.cursor.take("else") {
            self.pipeline_before("end")?
        } else {
            self.cursor.expect("end")?;
            identity()
        };
        Ok(Kind::If { test: test.into(), then: then.into(), otherwise: otherwise.into() }.into())
    }

    fn quoted_field(&mut self, target: Term) -> Parsed {
        let key = self.string("@text")?;
        Ok(target.index(key, self.cursor.take_question_mark()))
    }

    /// `[]`, `[key]` or `[start:end]`.
    fn brackets(&mut self, target: Term) -> Parsed {
        self.cursor.expect("[")?;
        if self.cursor.take("]") {
            return Ok(Kind::Iterate {
                target: target.into(),
                is_optional: self.cursor.take_question_mark(),
            }
            .into());
        }
        let mut key = self.bound_before(":")?;
        if self.cursor.take(":") {
            let end = self.bound_before("]")?;
            key = Kind::Object(vec![(Term::constant("start"), key), (Term::constant("end"), end)])
                .into();
        }
        self.cursor.expect("]")?;
        Ok(target.index(key, self.cursor.take_question_mark()))
    }

    fn bound_before(&mut self, end: &str) -> Parsed {
        if self.cursor.peek() == end { Ok(Term::constant(Value::Null)) } else { self.pipeline() }
    }

    /// What follows `{`.
    fn object(&mut self) -> Parsed {
        let mut members = Vec::new();
        while !self.cursor.take("}") {
            members.push(self.member()?);
            if self.cursor.peek() != "}" && !self.cursor.take(",") {
                return Err(self.cursor.expected("`,` or `}`"));
            }
        }
        Ok(Kind::Object(members).into())
    }

    fn member(&mut self) -> Parsed<(Term, Term)> {
        let start = self.cursor.rest;
        let is_computed = self.cursor.peek() == "(";
        let variable = self.cursor.variable().ok();
        let key = if let Some(variable) = variable {
            self.names.variable(variable)?
        } else {
            self.key()?
        };
        if self.cursor.take(":") {
            let mut value = self.expression(0)?;
            while self.cursor.take("|") {
                value = value.pipe(self.expression(0)?);
            }
            return Ok((key, value));
        }
        if let Some(variable) = variable {
            return Ok((Term::constant(&variable[1..]), key));
        }
        if is_computed || key.results != Results::AtMostOne {
            return Err(self.cursor.expected("`:`"));
        }
        // `{a}` is short for `{a: .a}`.
        self.cursor.rest = start;
        Ok((self.key()?, identity().index(key, false)))
    }

    /// A key in an object or a pattern.
    pub(super) fn key(&mut self) -> Parsed {
        match self.cursor.peek() {
            "\"" => self.string("@text"),
            token if token.starts_with('@') => {
                self.cursor.advance();
                self.string(token)
            }
            token if is_name(token) => Ok(Term::constant(self.cursor.advance())),
            _ if self.cursor.take("(") => self.pipeline_before(")"),
            _ => Err(self.cursor.expected("key")),
        }
    }

    /// A string, in which `format` is applied to each `\(...)`.
    fn string(&mut self, format: &str) -> Parsed {
        self.cursor.expect("\"")?;
        let join = |left: Term, right| left.binary(Infix::Operator(Operator::Add), right);
        let mut term = Term::constant(self.literal_text()?);
        while let Some(rest) = self.cursor.rest.strip_prefix("\\(") {
            self.cursor.rest = rest;
            term = join(term, self.pipeline_before(")")?.pipe(builtins::call(format, Vec::new())?));
            let text = self.literal_text()?;
            if !text.is_empty() {
                term = join(term, Term::constant(text));
            }
        }
        self.cursor.expect("\"")?;
        Ok(term)
    }

    /// Reads up to the closing quote, or to `\(`.
    fn literal_text(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let end =
                self.cursor.rest.find(['"', '\\']).ok_or("expected closing quote at its end")?;
            let (plain, rest) = self.cursor.rest.split_at(end);
            text.push_str(plain);
            self.cursor.rest = rest;
            if rest.starts_with('"') || rest.starts_with("\\(") {
                return Ok(text);
            }
            let mut after = &rest[1..];
            let escaped = read_escape(&mut after);
            text.push(
                escaped
                    .map_err(|_| self.cursor.expected("an escape of JSON, or two backslashes,"))?,
            );
            self.cursor.rest = after;
        }
    }
}
