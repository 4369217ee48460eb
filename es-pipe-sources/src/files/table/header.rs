//! Tells a header from a first row of data, by what its cells look like.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Empty,
    Word,
    /// Both a number and a common name for a column.
    Year,
    Number,
    /// A date, a time or an IP address.
    Dated,
    Email,
}

impl Look {
    pub(super) fn of(cell: &[u8]) -> Self {
        let cell = cell.trim_ascii();
        let digits = cell.strip_prefix(b"-").unwrap_or(cell);
        let is_made_of = |marks: &[u8]| {
            digits.first().is_some_and(u8::is_ascii_digit)
                && digits.iter().all(|byte| byte.is_ascii_digit() || marks.contains(byte))
        };
        let points = digits.iter().filter(|&&byte| byte == b'.').count();
        match cell {
            [] => Self::Empty,
            [b'1', b'9', _, _] | [b'2', b'0', _, _] if is_made_of(b"") => Self::Year,
            _ if is_made_of(b".,") && points < 2 => Self::Number,
            _ if is_made_of(b".,-/:+ TZ") && cell.len() >= 8 => Self::Dated,
            [first, rest @ ..]
                if *first != b'@' && rest.contains(&b'@') && !rest.contains(&b' ') =>
            {
                Self::Email
            }
            _ => Self::Word,
        }
    }

    fn is_numeric(self) -> bool {
        matches!(self, Self::Year | Self::Number)
    }
}

/// Whether some cell of `first` is a value like those under it, and none is a name above values.
pub(super) fn is_data(first: &[Look], below: &[&[Look]]) -> bool {
    let mut has_a_value = false;
    for (column, &look) in first.iter().enumerate() {
        let under = below.iter().filter_map(|row| row.get(column).copied());
        let under: Vec<_> = under.filter(|&it| it != Look::Empty).collect();
        let are_all = |is_so: &dyn Fn(Look) -> bool| under.iter().all(|&it| is_so(it));
        let are_values = !under.is_empty() && are_all(&|it| it != Look::Word);
        match look {
            Look::Word if are_values => return false,
            // A data frame's index has no name.
            Look::Empty if are_values && column == 0 => return false,
            Look::Dated if are_values && are_all(&Look::is_numeric) => return false,
            Look::Word | Look::Empty => {}
            Look::Number => has_a_value |= are_all(&Look::is_numeric),
            Look::Year => has_a_value |= are_values && are_all(&|it| it == look),
            Look::Dated | Look::Email => has_a_value |= are_all(&|it| it == look),
        }
    }
    has_a_value
}
