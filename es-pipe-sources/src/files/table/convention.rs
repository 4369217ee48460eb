//! What `1,250` or `05/01/2025` means in a column, as its other cells show it.

use std::borrow::Cow;
use std::cell::Cell;

use super::cell::CellType;
use super::number::{self, Decimals};

pub(super) const OTHER_MARK: &str = "has another decimal mark than the cells above it";
pub(super) const OTHER_ORDER: &str = "has day and month in another order than the cells above it";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Habit {
    DecimalMark(char),
    DayFirst,
    MonthFirst,
}

enum Evidence {
    None,
    Shows(Habit),
    /// The cell has two meanings.
    NeedsHabit,
}

/// That of one column of numbers or dates.
#[derive(Debug, Default)]
pub(super) struct Convention {
    has_dates: bool,
    /// The first that a cell showed.
    habit: Option<Habit>,
    is_mixed: bool,
    is_needed: bool,
    is_given_up: bool,
    /// It has decided a cell's meaning, so a cell that goes against it must not pass unnoticed.
    is_relied_on: Cell<bool>,
}

impl Convention {
    /// `None` if no cell of this type has two meanings.
    pub(super) fn of(cell_type: &CellType, decimals: Decimals) -> Option<Self> {
        match (cell_type, decimals) {
            (CellType::Date, _) => Some(Self { has_dates: true, ..Self::default() }),
            (_, Decimals::After(_)) => None,
            (CellType::Int | CellType::Float, _) => Some(Self::default()),
            _ => None,
        }
    }

    pub(super) fn learn(&mut self, cell: &str) {
        match self.evidence(cell) {
            Evidence::None => {}
            Evidence::NeedsHabit => self.is_needed = true,
            Evidence::Shows(habit) => self.is_mixed |= *self.habit.get_or_insert(habit) != habit,
        }
    }

    /// Whether a cell is waiting for a later one to show what it means.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_needed && self.habit.is_none() && !self.is_given_up
    }

    /// No cell waits for this convention any more.
    pub(super) fn give_up(&mut self) {
        self.is_given_up = true;
    }

    /// The cell and its decimal mark, with only one meaning left if the column gives it one. `Err`
    /// completes "the cell …".
    pub(super) fn apply<'a>(
        &self,
        cell: &'a str,
        decimals: Decimals,
    ) -> Result<(Cow<'a, str>, Decimals), &'static str> {
        match (self.evidence(cell), self.habit) {
            (Evidence::Shows(own), Some(habit)) if own != habit && self.is_relied_on.get() => {
                Err(if self.has_dates { OTHER_ORDER } else { OTHER_MARK })
            }
            (Evidence::NeedsHabit, Some(habit)) if !self.is_mixed => {
                self.is_relied_on.set(true);
                Ok(match habit {
                    Habit::DecimalMark(mark) => (cell.into(), Decimals::After(mark)),
                    _ => (year_first(cell.trim(), habit).map_or(cell.into(), Cow::Owned), decimals),
                })
            }
            _ => Ok((cell.into(), decimals)),
        }
    }

    fn evidence(&self, cell: &str) -> Evidence {
        let cell = cell.trim();
        if self.has_dates {
            return match split_date(cell) {
                Some((13..=31, 1..=12, ..)) => Evidence::Shows(Habit::DayFirst),
                Some((1..=12, 13..=31, ..)) => Evidence::Shows(Habit::MonthFirst),
                Some((first @ 1..=12, second @ 1..=12, ..)) if first != second => {
                    Evidence::NeedsHabit
                }
                _ => Evidence::None,
            };
        }
        if number::may_have_thousands(cell) {
            return Evidence::NeedsHabit;
        }
        let Some(mark) = number::mark_shown_by(cell) else { return Evidence::None };
        let habit = Habit::DecimalMark(mark);
        // Text that is no number shows nothing. It is checked only where it would be news.
        match self.habit == Some(habit) || number::float(cell, Decimals::After(mark)).is_ok() {
            true => Evidence::Shows(habit),
            false => Evidence::None,
        }
    }
}

fn year_first(cell: &str, habit: Habit) -> Option<String> {
    let (first, second, year, time) = split_date(cell)?;
    let (day, month) = if habit == Habit::DayFirst { (first, second) } else { (second, first) };
    Some(format!("{year}/{month}/{day}{time}"))
}

/// The two numbers of a date such as `05/01/2025 09:30`, its year, and the rest.
fn split_date(cell: &str) -> Option<(u8, u8, &str, &str)> {
    let (first, rest) = cell.split_once(['/', '-'])?;
    let (second, rest) = rest.split_once(['/', '-'])?;
    let (year, time) = rest.split_at_checked(4)?;
    year.parse::<u16>().ok()?;
    Some((first.parse().ok()?, second.parse().ok()?, year, time))
}
