//! From a pattern to its tree. What it does not know, it refuses.

use regex_syntax::hir::ClassUnicode;

use super::class::{self, Class};
use super::{Anchor, Flags, Flaw};

const DEEPEST: usize = 50;
const LONGEST_BYTES: usize = 100_000;
const MOST_CLASSES: usize = 500;

pub(super) enum Node {
    Text {
        text: String,
        ignores_case: bool,
    },
    /// The number of one of the pattern's classes.
    Class(usize),
    Anchor(Anchor),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Group(usize, Box<Node>),
    Repeat {
        body: Box<Node>,
        least: usize,
        most: Option<usize>,
        is_greedy: bool,
    },
    Atomic(Box<Node>),
    Look {
        body: Box<Node>,
        is_behind: bool,
        is_negated: bool,
    },
    BackReference {
        group: usize,
        ignores_case: bool,
    },
}

pub(super) struct Parser<'p> {
    pattern: &'p str,
    rest: &'p str,
    flags: Flags,
    depth: usize,
    pub(super) classes: Vec<Class>,
    pub(super) names: Vec<Option<String>>,
}

type Parsed<T = Node> = Result<T, Flaw>;

/// What an escape, or a member of brackets, stands for.
enum Member {
    Letter(char),
    Set(ClassUnicode),
}

fn invalid<T>(flaw: &str) -> Parsed<T> {
    Err(Flaw::Invalid(format!("Regex failure: {flaw}")))
}

impl<'p> Parser<'p> {
    pub(super) fn new(pattern: &'p str, flags: Flags) -> Self {
        Self { pattern, rest: pattern, flags, depth: 0, classes: Vec::new(), names: Vec::new() }
    }

    pub(super) fn parse(&mut self) -> Parsed {
        if self.pattern.len() > LONGEST_BYTES {
            return self.unsupported("more than 100,000 bytes");
        }
        let node = self.choice()?;
        if self.rest.is_empty() { Ok(node) } else { invalid("unmatched close parenthesis") }
    }

    pub(super) fn unsupported<T>(&self, what: &str) -> Parsed<T> {
        let start: String = self.pattern.chars().take(60).collect();
        Err(Flaw::Unsupported(format!("the regular expression {start:?} cannot have {what}")))
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// Takes all up to `end`, and that too.
    fn until(&mut self, end: &str) -> Parsed<&'p str> {
        let Some((before, rest)) = self.rest.split_once(end) else {
            return invalid("premature end of pattern");
        };
        self.rest = rest;
        Ok(before)
    }

    fn skip_comments(&mut self) -> Parsed<()> {
        loop {
            if self.flags.ignores_spaces {
                self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r', '\u{c}']);
            }
            if self.take("(?#") {
                self.until(")")?;
            } else if self.flags.ignores_spaces && self.take("#") {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            } else {
                return Ok(());
            }
        }
    }

    fn choice(&mut self) -> Parsed {
        let mut choices = vec![self.sequence()?];
        while self.take("|") {
            choices.push(self.sequence()?);
        }
        Ok(if choices.len() == 1 { choices.remove(0) } else { Node::Choice(choices) })
    }

    fn sequence(&mut self) -> Parsed {
        let mut nodes = Vec::new();
        self.skip_comments()?;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let atom = self.atom()?;
            match (nodes.last_mut(), self.repeated(atom)?) {
                (
                    Some(Node::Text { text, ignores_case }),
                    Node::Text { text: more, ignores_case: same },
                ) if *ignores_case == same => {
                    text.push_str(&more);
                }
                (_, node) => nodes.push(node),
            }
        }
        Ok(Node::Sequence(nodes))
    }

    fn repeated(&mut self, body: Node) -> Parsed {
        self.skip_comments()?;
        let Some((least, most)) = self.count() else { return Ok(body) };
        if most.is_some_and(|most| most < least)
            || matches!(body, Node::Anchor(_) | Node::Look { .. })
        {
            return self.unsupported("a count that runs backwards, or that repeats a position");
        }
        let is_greedy = !self.take("?");
        let node = Node::Repeat { body: body.into(), least, most, is_greedy };
        let node = if is_greedy && self.take("+") { Node::Atomic(node.into()) } else { node };
        self.skip_comments()?;
        if self.count().is_some() { self.unsupported("one count after another") } else { Ok(node) }
    }

    /// Takes `*`, `+`, `?` or `{n,m}`. Any other brace is a letter.
    fn count(&mut self) -> Option<(usize, Option<usize>)> {
        for (sign, count) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.take(sign) {
                return Some(count);
            }
        }
        let inside = self.rest.strip_prefix('{')?;
        let after =
            inside.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ',');
        let numbers = &inside[..inside.len() - after.len()];
        let (least, most) = numbers.split_once(',').unwrap_or((numbers, numbers));
        let count =
            (least.parse().ok()?, if most.is_empty() { None } else { Some(most.parse().ok()?) });
        self.rest = after.strip_prefix('}')?;
        Some(count)
    }

    fn atom(&mut self) -> Parsed {
        if self.count().is_some() {
            return invalid("target of repeat operator is not specified");
        }
        let has_lines = self.flags.anchors_match_lines;
        match self.next().unwrap_or_default() {
            '(' => self.group(),
            '[' => self.brackets().and_then(|set| self.class(set)),
            '\\' => self.escape(),
            '^' => Ok(Node::Anchor(if has_lines { Anchor::LineStart } else { Anchor::Start })),
            '$' => Ok(Node::Anchor(if has_lines { Anchor::LineEnd } else { Anchor::LastLineEnd })),
            '.' if self.flags.dot_matches_newline => self.class(class::between('\0', char::MAX)),
            '.' => self.class(negated_if(true, class::between('\n', '\n'))),
            letter => Ok(self.text(letter)),
        }
    }

    fn text(&self, text: impl Into<String>) -> Node {
        Node::Text { text: text.into(), ignores_case: self.flags.ignores_case }
    }

    fn class(&mut self, set: ClassUnicode) -> Parsed {
        if self.classes.len() == MOST_CLASSES {
            return self.unsupported("more than 500 classes");
        }
        self.classes.push(Class::new(set));
        Ok(Node::Class(self.classes.len() - 1))
    }

    /// What follows `(`.
    fn group(&mut self) -> Parsed {
        let looks =
            [("?=", false, false), ("?!", false, true), ("?<=", true, false), ("?<!", true, true)];
        for (start, is_behind, is_negated) in looks {
            if self.take(start) {
                let body = Box::new(self.group_body(self.flags)?);
                if is_behind && fixed_length(&body).is_none() {
                    return self.unsupported("a look-behind that captures, or whose length varies");
                }
                return Ok(Node::Look { body, is_behind, is_negated });
            }
        }
        let name = if self.take("?>") {
            return Ok(Node::Atomic(self.group_body(self.flags)?.into()));
        } else if self.take("?<") {
            Some(self.group_name(">")?)
        } else if self.take("?'") {
            Some(self.group_name("'")?)
        } else if self.take("?") {
            return self.flags_group();
        } else if self.rest.starts_with('*') {
            return self.unsupported("(*");
        } else {
            None
        };
        self.names.push(name);
        Ok(Node::Group(self.names.len(), self.group_body(self.flags)?.into()))
    }

    fn group_name(&mut self, end: &str) -> Parsed<String> {
        let name = self.until(end)?;
        if !name.starts_with(|first: char| class::is_word(first) && !first.is_numeric()) {
            return invalid(&format!("invalid group name <{name}>"));
        }
        Ok(name.to_owned())
    }

    /// Parses the rest of a group with `flags`, and leaves its `)`.
    fn nested(&mut self, flags: Flags) -> Parsed {
        if self.depth == DEEPEST {
            return self.unsupported("groups more than 50 deep");
        }
        let outer = std::mem::replace(&mut self.flags, flags);
        self.depth += 1;
        let body = self.choice()?;
        self.depth -= 1;
        self.flags = outer;
        Ok(body)
    }

    fn group_body(&mut self, flags: Flags) -> Parsed {
        let body = self.nested(flags)?;
        if self.take(")") { Ok(body) } else { invalid("end pattern with unmatched parenthesis") }
    }

    /// What follows the `(?` of `(?i)` or `(?i-s:...)`.
    fn flags_group(&mut self) -> Parsed {
        let mut flags = self.flags;
        let mut is_on = true;
        loop {
            match self.next() {
                Some('-') => is_on = false,
                Some('i') => flags.ignores_case = is_on,
                Some('x') => flags.ignores_spaces = is_on,
                Some('s') => flags.dot_matches_newline = is_on,
                Some('m') => flags.anchors_match_lines = is_on,
                Some(':') => return self.group_body(flags),
                Some(')') => {
                    self.flags = flags;
                    return Ok(Node::Sequence(Vec::new()));
                }
                Some('P') => return self.unsupported("(?P; a named group is written (?<name>...)"),
                other => return self.unsupported(&format!("(?{}", String::from_iter(other))),
            }
        }
    }

    /// What follows a backslash outside of brackets.
    fn escape(&mut self) -> Parsed {
        let before = self.rest;
        let group = match self.next().unwrap_or_default() {
            'A' => return Ok(Node::Anchor(Anchor::Start)),
            'z' => return Ok(Node::Anchor(Anchor::End)),
            'Z' => return Ok(Node::Anchor(Anchor::LastLineEnd)),
            'b' => return Ok(Node::Anchor(Anchor::WordBoundary)),
            'B' => return Ok(Node::Anchor(Anchor::NoWordBoundary)),
            letter @ ('w' | 'W') => return self.class(negated_if(letter == 'W', class::word())),
            digit @ '1'..='9' if !self.rest.starts_with(|next: char| next.is_ascii_digit()) => {
                Some(digit as usize - '0' as usize).filter(|group| *group <= self.names.len())
            }
            'k' if self.take("<") => {
                let wanted = self.until(">")?;
                let mut named =
                    (1..).zip(&self.names).filter(|(_, name)| name.as_deref() == Some(wanted));
                named.next().filter(|_| named.next().is_none()).map(|(group, _)| group)
            }
            _ => {
                self.rest = before;
                return match self.escaped_member()? {
                    Member::Letter(letter) => Ok(self.text(letter)),
                    Member::Set(set) => self.class(set),
                };
            }
        };
        match group {
            Some(group) => Ok(Node::BackReference { group, ignores_case: self.flags.ignores_case }),
            None => self.unsupported("a back-reference to anything but one earlier group"),
        }
    }

    /// The escapes that may also stand within brackets.
    fn escaped_member(&mut self) -> Parsed<Member> {
        let Some(letter) = self.next() else { return invalid("end pattern at escape") };
        let mut is_negated = letter.is_ascii_uppercase();
        let set = match letter {
            'd' | 'D' => class::posix("digit"),
            's' | 'S' => class::posix("space"),
            'w' | 'W' => class::posix("word"),
            'p' | 'P' if self.take("{") => {
                is_negated ^= self.take("^");
                class::property(self.until("}")?)
            }
            _ => return self.escaped_letter(letter).map(Member::Letter),
        };
        match set {
            Some(set) => Ok(Member::Set(negated_if(is_negated, set))),
            None => self.unsupported("that property"),
        }
    }

    fn escaped_letter(&mut self, letter: char) -> Parsed<char> {
        let from_hex = |digits: &str| u32::from_str_radix(digits, 16).ok().and_then(char::from_u32);
        let meant = match letter {
            'a' => Some('\u{7}'),
            'b' => Some('\u{8}'),
            'e' => Some('\u{1b}'),
            'f' => Some('\u{c}'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'x' if self.take("{") => from_hex(self.until("}")?),
            // Above ASCII, jq takes this for one byte of a character.
            'x' => {
                let (digits, rest) = self.rest.split_at_checked(2).unwrap_or_default();
                self.rest = rest;
                from_hex(digits).filter(char::is_ascii)
            }
            _ => Some(letter).filter(|letter| !letter.is_ascii_alphanumeric()),
        };
        meant.map_or_else(|| self.unsupported(&format!("this use of \\{letter}")), Ok)
    }

    /// What follows `[`.
    fn brackets(&mut self) -> Parsed<ClassUnicode> {
        let is_negated = self.take("^");
        let mut set = ClassUnicode::empty();
        loop {
            let first = self.member()?;
            let is_range = !self.rest.starts_with("-]")
                && matches!(first, Member::Letter(_))
                && self.take("-");
            set.union(&match (first, if is_range { Some(self.member()?) } else { None }) {
                (Member::Set(members), _) => members,
                (Member::Letter(only), None) => class::between(only, only),
                (Member::Letter(first), Some(Member::Letter(last))) if first <= last => {
                    class::between(first, last)
                }
                _ => return invalid("empty range in char class"),
            });
            if self.take("]") {
                break;
            }
        }
        if self.flags.ignores_case {
            set.case_fold_simple();
        }
        Ok(negated_if(is_negated, set))
    }

    fn member(&mut self) -> Parsed<Member> {
        if self.take("[:") {
            let is_negated = self.take("^");
            return match self.until(":]").ok().and_then(class::posix) {
                Some(set) => Ok(Member::Set(negated_if(is_negated, set))),
                None => self.unsupported("[: before anything but the name of a class"),
            };
        }
        match self.next() {
            Some('\\') => self.escaped_member(),
            Some(letter) => Ok(Member::Letter(letter)),
            None => invalid("premature end of char-class"),
        }
    }
}

/// How many characters `node` matches, which jq must know to look behind for it.
fn fixed_length(node: &Node) -> Option<usize> {
    match node {
        Node::Text { text, .. } => Some(text.chars().count()),
        Node::Class(_) => Some(1),
        Node::Anchor(_) => Some(0),
        Node::Sequence(nodes) => {
            nodes.iter().try_fold(0_usize, |sum, node| sum.checked_add(fixed_length(node)?))
        }
        Node::Choice(choices) => {
            choices.iter().map(fixed_length).reduce(|a, b| a.filter(|_| a == b))?
        }
        Node::Repeat { body, least, most, .. } if *most == Some(*least) => {
            fixed_length(body)?.checked_mul(*least)
        }
        _ => None,
    }
}

fn negated_if(is_negated: bool, mut set: ClassUnicode) -> ClassUnicode {
    if is_negated {
        set.negate();
    }
    set
}
