//! From a pattern's tree to the instructions that a search follows.

use super::parse::{Node, Parser};
use super::{Anchor, Flags, Flaw, Regex, fold_case};

const MOST_INSTRUCTIONS: usize = 100_000;

/// Each goes on to the next, unless it names another by its number.
pub(super) enum Instruction {
    Text(String),
    /// Text that went through [`fold_case`].
    FoldedText(String),
    Class(usize),
    Anchor(Anchor),
    BackReference {
        group: usize,
        ignores_case: bool,
    },
    /// Keeps the position in a slot.
    Save(usize),
    Jump(usize),
    /// Tries `first`, and `second` if that fails.
    Fork {
        first: usize,
        second: usize,
    },
    /// Leaves a loop whose last round began at the position in `slot`, and so was empty.
    LeaveIfEmpty {
        slot: usize,
        exit: usize,
    },
    /// Runs the instructions up to `exit` as a search of their own.
    Atomic {
        exit: usize,
    },
    /// The same, but it moves nothing. Looking `behind`, they match at most that many characters.
    Look {
        behind: Option<usize>,
        is_negated: bool,
        exit: usize,
    },
    Done,
}

pub(super) fn compile(pattern: &str, flags: Flags) -> Result<Regex, Flaw> {
    let mut parser = Parser::new(pattern, flags);
    let tree = Node::Group(0, parser.parse()?.into());
    let slots = 2 * (parser.names.len() + 1);
    let mut compiler = Compiler {
        instructions: Vec::new(),
        slots,
        is_memoizable: !flags.skips_empty_matches,
        size: 0,
    };
    if compiler.search(&tree).is_none() {
        return parser.unsupported("counts that make it this large");
    }
    let Compiler { instructions, slots, is_memoizable, .. } = compiler;
    let Parser { classes, names, .. } = parser;
    Ok(Regex {
        pattern: pattern.to_owned(),
        flags,
        instructions,
        classes,
        names,
        slots,
        is_memoizable,
    })
}

/// Its methods give `None` if the pattern is too large.
struct Compiler {
    instructions: Vec<Instruction>,
    slots: usize,
    is_memoizable: bool,
    size: usize,
}

impl Compiler {
    fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    /// Holds a place for an instruction that has to name a later one.
    fn reserve(&mut self) -> usize {
        self.push(Instruction::Done)
    }

    /// Adds `body` as a search of its own, and gives the number of the instruction after it.
    fn search(&mut self, body: &Node) -> Option<usize> {
        self.node(body)?;
        Some(self.push(Instruction::Done) + 1)
    }

    fn node(&mut self, node: &Node) -> Option<()> {
        self.size += if let Node::Text { text, .. } = node { text.len() } else { 1 };
        if self.size > MOST_INSTRUCTIONS {
            return None;
        }
        match *node {
            Node::Text { ref text, ignores_case: false } => {
                _ = self.push(Instruction::Text(text.clone()))
            }
            Node::Text { ref text, .. } => {
                _ = self.push(Instruction::FoldedText(text.chars().flat_map(fold_case).collect()))
            }
            Node::Class(class) => _ = self.push(Instruction::Class(class)),
            Node::Anchor(anchor) => _ = self.push(Instruction::Anchor(anchor)),
            Node::BackReference { group, ignores_case } => {
                self.is_memoizable = false;
                self.push(Instruction::BackReference { group, ignores_case });
            }
            Node::Sequence(ref nodes) => nodes.iter().try_for_each(|node| self.node(node))?,
            Node::Choice(ref choices) => self.choice(choices)?,
            Node::Group(number, ref body) => {
                self.push(Instruction::Save(2 * number));
                self.node(body)?;
                self.push(Instruction::Save(2 * number + 1));
            }
            Node::Repeat { ref body, least, most, is_greedy } => {
                self.repeat(body, least, most, is_greedy)?
            }
            Node::Atomic(ref body) => {
                let start = self.reserve();
                self.instructions[start] = Instruction::Atomic { exit: self.search(body)? };
            }
            Node::Look { ref body, is_behind, is_negated } => {
                let start = self.reserve();
                let behind = is_behind.then(|| longest(body));
                self.instructions[start] =
                    Instruction::Look { behind, is_negated, exit: self.search(body)? };
            }
        }
        Some(())
    }

    fn choice(&mut self, choices: &[Node]) -> Option<()> {
        let (last, others) = choices.split_last()?;
        let mut jumps = Vec::new();
        for choice in others {
            let fork = self.reserve();
            self.node(choice)?;
            jumps.push(self.reserve());
            self.instructions[fork] =
                Instruction::Fork { first: fork + 1, second: self.instructions.len() };
        }
        self.node(last)?;
        for jump in jumps {
            self.instructions[jump] = Instruction::Jump(self.instructions.len());
        }
        Some(())
    }

    fn repeat(
        &mut self,
        body: &Node,
        least: usize,
        most: Option<usize>,
        is_greedy: bool,
    ) -> Option<()> {
        for _ in 0..least {
            self.node(body)?;
        }
        let mut forks = Vec::new();
        if let Some(most) = most {
            for _ in least..most {
                forks.push(self.reserve());
                self.node(body)?;
            }
        } else {
            forks.push(self.reserve());
            self.loop_body(body)?;
            self.push(Instruction::Jump(forks[0]));
        }
        let exit = self.instructions.len();
        for fork in forks {
            let (first, second) = if is_greedy { (fork + 1, exit) } else { (exit, fork + 1) };
            self.instructions[fork] = Instruction::Fork { first, second };
        }
        Some(())
    }

    fn loop_body(&mut self, body: &Node) -> Option<()> {
        if !can_be_empty(body) {
            return self.node(body);
        }
        let slot = self.slots;
        self.slots += 1;
        self.is_memoizable = false;
        self.push(Instruction::Save(slot));
        self.node(body)?;
        self.push(Instruction::LeaveIfEmpty { slot, exit: self.instructions.len() + 2 });
        Some(())
    }
}

fn can_be_empty(node: &Node) -> bool {
    match node {
        Node::Text { .. } | Node::Class(_) => false,
        Node::Anchor(_) | Node::Look { .. } | Node::BackReference { .. } => true,
        Node::Sequence(nodes) => nodes.iter().all(can_be_empty),
        Node::Choice(choices) => choices.iter().any(can_be_empty),
        Node::Group(_, body) | Node::Atomic(body) => can_be_empty(body),
        Node::Repeat { body, least, .. } => *least == 0 || can_be_empty(body),
    }
}

/// No match of `node` has more characters.
fn longest(node: &Node) -> usize {
    match node {
        Node::Text { text, .. } => text.chars().flat_map(fold_case).count(),
        Node::Class(_) => 1,
        Node::Anchor(_) | Node::Look { .. } => 0,
        Node::BackReference { .. } => usize::MAX,
        Node::Sequence(nodes) => nodes.iter().map(longest).fold(0, usize::saturating_add),
        Node::Choice(choices) => choices.iter().map(longest).max().unwrap_or(0),
        Node::Group(_, body) | Node::Atomic(body) => longest(body),
        Node::Repeat { body, most, .. } => longest(body).saturating_mul(most.unwrap_or(usize::MAX)),
    }
}
