//! What each name means at the place that the parser has reached.

use super::Parsed;
use crate::transform::jq::builtins;
use crate::transform::jq::syntax::{Function, Kind, Parameter, Results, Term, most_results};

/// Each but a function stands for one binding of the running program.
pub(super) enum Name<'s> {
    /// With its `$`. It is empty for a part of a pattern that has no name.
    Variable(&'s str),
    Label(&'s str),
    Parameter {
        name: &'s str,
        function: usize,
        at: usize,
    },
    Function {
        name: &'s str,
        function: usize,
        is_within_function: bool,
    },
}

#[derive(Default)]
pub(super) struct Names<'s> {
    pub(super) visible: Vec<Name<'s>>,
    pub(super) functions: Vec<Function>,
}

impl<'s> Names<'s> {
    /// From the latest on, each with the number of bindings after it.
    fn latest_first(&self) -> impl Iterator<Item = (usize, &Name<'s>)> {
        self.visible.iter().rev().scan(0, |bindings, name| {
            let ago = *bindings;
            *bindings += usize::from(!matches!(name, Name::Function { .. }));
            Some((ago, name))
        })
    }

    pub(super) fn variable(&self, wanted: &str) -> Parsed {
        match self
            .latest_first()
            .find(|(_, name)| matches!(name, Name::Variable(name) if *name == wanted))
        {
            Some((ago, _)) => Ok(Kind::Variable(ago).into()),
            None if wanted == "$ENV" => builtins::call("env", Vec::new()),
            None => Err(format!("there is no such variable as {wanted}")),
        }
    }

    pub(super) fn label(&self, wanted: &str) -> Parsed {
        let found = self
            .latest_first()
            .find(|(_, name)| matches!(name, Name::Label(name) if *name == wanted));
        found
            .map(|(ago, _)| Kind::Variable(ago).into())
            .ok_or_else(|| format!("there is no such label as {wanted}"))
    }

    /// Makes a function visible, and then its parameters. Its body is still to be filled in.
    pub(super) fn declare(&mut self, name: &'s str, parameters: &[&'s str]) -> usize {
        let function = self.functions.len();
        let is_within_function =
            self.visible.iter().any(|name| matches!(name, Name::Parameter { .. }));
        self.visible.push(Name::Function { name, function, is_within_function });
        for (at, parameter) in parameters.iter().enumerate() {
            self.visible.push(Name::Parameter {
                name: parameter.trim_start_matches('$'),
                function,
                at,
            });
            if parameter.starts_with('$') {
                self.visible.push(Name::Variable(parameter));
            }
        }
        let parameters = parameters
            .iter()
            .map(|name| Parameter { is_value: name.starts_with('$'), is_called: false });
        // Until the body is known, a recursive call must count on many results.
        let body = Kind::Comma(Vec::new()).into();
        self.functions.push(Function { parameters: parameters.collect(), body });
        function
    }

    pub(super) fn call(&mut self, wanted: &str, arguments: Vec<Term>) -> Parsed {
        let found = self.latest_first().find(|(_, name)| match name {
            Name::Parameter { name, .. } => *name == wanted && arguments.is_empty(),
            Name::Function { name, function, .. } => {
                *name == wanted && self.functions[*function].parameters.len() == arguments.len()
            }
            _ => false,
        });
        match found {
            Some((ago, &Name::Parameter { function, at, .. })) => {
                self.functions[function].parameters[at].is_called = true;
                Ok(Kind::Argument(ago).into())
            }
            Some((hidden, &Name::Function { function, is_within_function, .. })) => {
                let Function { parameters, body } = &self.functions[function];
                let results = match body.results {
                    Results::AtMostOne => {
                        let values =
                            parameters.iter().zip(&arguments).filter(|(it, _)| it.is_value);
                        most_results(values.map(|(_, argument)| argument))
                    }
                    Results::AsArguments if !is_within_function => most_results(&arguments),
                    _ => Results::Many,
                };
                Ok(Kind::Call { function, hidden, arguments, results }.into())
            }
            _ => builtins::call(wanted, arguments),
        }
    }
}
