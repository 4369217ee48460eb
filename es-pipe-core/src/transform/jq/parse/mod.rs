//! From a program's text to its terms. This file has the operators and what binds a name.

mod cursor;
mod names;
mod terms;

use self::cursor::{Cursor, is_name};
use self::names::{Name, Names};
use super::builtins::PRELUDE;
use super::limits::within_budget;
use super::operators::Operator;
use super::syntax::{Assignment, Fold, Infix, Kind, Pattern, Program, Term};
use crate::{Error, Result};

/// `Err` says what is wrong with the program.
pub(super) type Parsed<T = Term> = Result<T, String>;

pub(super) fn parse(text: &str) -> Result<Program> {
    let parsed = within_budget(text.len(), || {
        let mut parser = Parser { cursor: Cursor { rest: PRELUDE }, names: Names::default() };
        while parser.cursor.take("def") {
            parser.definition()?;
        }
        parser.cursor.rest = text;
        let main = parser.pipeline()?;
        if !parser.cursor.take("") {
            return Err(parser.cursor.expected("an operator or the end"));
        }
        Ok(Program { main, functions: parser.names.functions })
    });
    let parsed = parsed.unwrap_or_else(|_| Err("it is too large, or nested too deeply".into()));
    parsed.map_err(|flaw| Error::usage(format!("the jq program is not valid: {flaw}")))
}

struct Parser<'s> {
    cursor: Cursor<'s>,
    names: Names<'s>,
}

/// The operator, and how tightly it binds.
fn infix(token: &str) -> Option<(Infix, u8)> {
    let arithmetic = |token: &str| match token {
        "+" => Some((Operator::Add, 6)),
        "-" => Some((Operator::Subtract, 6)),
        "*" => Some((Operator::Multiply, 7)),
        "/" => Some((Operator::Divide, 7)),
        "%" => Some((Operator::Remainder, 7)),
        _ => None,
    };
    Some(match token {
        "//" => (Infix::Alternative, ALTERNATIVE),
        "=" => (Infix::Assign(Assignment::Set), ASSIGNMENT),
        "|=" => (Infix::Assign(Assignment::Update), ASSIGNMENT),
        "//=" => (Infix::Assign(Assignment::Default), ASSIGNMENT),
        "or" => (Infix::Or, 3),
        "and" => (Infix::And, 4),
        "==" => (Infix::Operator(Operator::Equal), COMPARISON),
        "!=" => (Infix::Operator(Operator::NotEqual), COMPARISON),
        "<" => (Infix::Operator(Operator::Less), COMPARISON),
        "<=" => (Infix::Operator(Operator::LessOrEqual), COMPARISON),
        ">" => (Infix::Operator(Operator::Greater), COMPARISON),
        ">=" => (Infix::Operator(Operator::GreaterOrEqual), COMPARISON),
        _ => match token.strip_suffix('=') {
            Some(token) => {
                (Infix::Assign(Assignment::Arithmetic(arithmetic(token)?.0)), ASSIGNMENT)
            }
            None => {
                arithmetic(token).map(|(operator, power)| (Infix::Operator(operator), power))?
            }
        },
    })
}

const ALTERNATIVE: u8 = 1;
const ASSIGNMENT: u8 = 2;
const COMPARISON: u8 = 5;

impl<'s> Parser<'s> {
    /// `a, b | c`, which is as much as parentheses can hold.
    fn pipeline(&mut self) -> Parsed {
        let mut stages = Vec::new();
        let mut term = self.list()?;
        while self.cursor.take("|") {
            stages.push(std::mem::replace(&mut term, self.list()?));
        }
        while let Some(stage) = stages.pop() {
            term = stage.pipe(term);
        }
        Ok(term)
    }

    fn list(&mut self) -> Parsed {
        let mut terms = self.separated(",", Self::binding)?;
        Ok(if terms.len() == 1 { terms.remove(0) } else { Kind::Comma(terms).into() })
    }

    fn separated<T>(&mut self, separator: &str, one: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.cursor.take(separator) {
            all.push(one(self)?);
        }
        Ok(all)
    }

    /// An expression, or `def`, `label` or `as` with all that follows it.
    fn binding(&mut self) -> Parsed {
        let outer = self.names.visible.len();
        let term = if self.cursor.peek() == "def" {
            while self.cursor.take("def") {
                self.definition()?;
            }
            self.pipeline()?
        } else if self.cursor.take("label") {
            self.names.visible.push(Name::Label(self.cursor.variable()?));
            self.cursor.expect("|")?;
            Kind::Label(self.pipeline()?.into()).into()
        } else {
            let source = self.expression(0)?;
            if !self.cursor.take("as") {
                return Ok(source);
            }
            let pattern = self.pattern()?;
            self.cursor.expect("|")?;
            Kind::Bind { source: source.into(), pattern, body: self.pipeline()?.into() }.into()
        };
        self.names.visible.truncate(outer);
        Ok(term)
    }

    /// Terms, joined by the operators that bind at least as tightly as `weakest`.
    fn expression(&mut self, weakest: u8) -> Parsed {
        let mut left = self.term()?;
        let mut previous = None;
        while let Some((infix, power)) =
            infix(self.cursor.peek()).filter(|(_, power)| *power >= weakest)
        {
            if previous.replace(power) == Some(power) && matches!(power, ASSIGNMENT | COMPARISON) {
                return Err(self
                    .cursor
                    .expected("parentheses around what comes before the operator"));
            }
            self.cursor.advance();
            left = left.binary(infix, self.expression(power + u8::from(power != ALTERNATIVE))?);
        }
        Ok(left)
    }

    /// What follows `def`. The function stays visible.
    fn definition(&mut self) -> Parsed<()> {
        let name = self.name()?;
        let mut parameters = Vec::new();
        if self.cursor.take("(") {
            parameters =
                self.separated(";", |parser| parser.cursor.variable().or_else(|_| parser.name()))?;
            self.cursor.expect(")")?;
        }
        self.cursor.expect(":")?;
        let with_function = self.names.visible.len() + 1;
        let function = self.names.declare(name, &parameters);
        self.names.functions[function].body = self.pipeline_before(";")?;
        self.names.visible.truncate(with_function);
        Ok(())
    }

    fn name(&mut self) -> Parsed<&'s str> {
        if is_name(self.cursor.peek()) {
            Ok(self.cursor.advance())
        } else {
            Err(self.cursor.expected("name"))
        }
    }

    fn pipeline_before(&mut self, end: &str) -> Parsed {
        let term = self.pipeline()?;
        self.cursor.expect(end)?;
        Ok(term)
    }

    /// What follows `reduce` or `foreach`.
    fn fold(&mut self, is_foreach: bool) -> Parsed {
        let source = self.expression(0)?;
        self.cursor.expect("as")?;
        let outer = self.names.visible.len();
        let pattern = self.pattern()?;
        let variables = self.names.visible.split_off(outer);
        self.cursor.expect("(")?;
        let start = self.pipeline_before(";")?;
        self.names.visible.extend(variables);
        let update = self.pipeline()?;
        let extract = match is_foreach {
            true if self.cursor.take(";") => Some(self.pipeline()?),
            true => Some(Kind::Identity.into()),
            false => None,
        };
        self.cursor.expect(")")?;
        self.names.visible.truncate(outer);
        Ok(Kind::Fold(Box::new(Fold { source, pattern, start, update, extract })).into())
    }

    /// What follows `as`. Its variables stay visible.
    fn pattern(&mut self) -> Parsed<Pattern> {
        let mut parts = Vec::new();
        self.pattern_into(&mut parts)?;
        Ok(parts)
    }

    /// Names the value that was bound last, and adds a term to `parts` for each part of it.
    fn pattern_into(&mut self, parts: &mut Pattern) -> Parsed<()> {
        let is_array = self.cursor.take("[");
        if !is_array && !self.cursor.take("{") {
            self.names.visible.push(Name::Variable(self.cursor.variable()?));
            return Ok(());
        }
        self.names.visible.push(Name::Variable(""));
        let before = parts.len();
        for at in 0_usize.. {
            let variable = if is_array { None } else { self.cursor.variable().ok() };
            let key = match variable {
                Some(variable) => Term::constant(&variable[1..]),
                None if is_array => Term::constant(at),
                None => self.key()?,
            };
            let whole = Term::from(Kind::Variable(parts.len() - before));
            parts.push(whole.pipe(Term::from(Kind::Identity).index(key, false)));
            if let Some(variable) = variable {
                self.names.visible.push(Name::Variable(variable));
                if self.cursor.take(":") {
                    parts.push(Kind::Variable(0).into());
                    self.pattern_into(parts)?;
                }
            } else {
                if !is_array {
                    self.cursor.expect(":")?;
                }
                self.pattern_into(parts)?;
            }
            if !self.cursor.take(",") {
                break;
            }
        }
        self.cursor.expect(if is_array { "]" } else { "}" })
    }
}
