//! The little that the store needs of a database. Statements number their values as `?1`.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use crate::event::Id;

/// One connection. Its calls block.
pub(super) trait Db: Send {
    /// A failure may show only at a later call of the same transaction.
    fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()>;

    /// Runs a statement at once, and returns how many rows it has changed.
    fn count(&mut self, sql: &str, values: &[Value<'_>]) -> Result<usize>;

    /// Goes on while `take` returns true.
    fn each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        take: &mut dyn FnMut(Row) -> Result<bool>,
    ) -> Result<()>;

    /// Starts a transaction that writes, and that will log about so many events.
    fn begin(&mut self, events: usize) -> Result<()>;

    fn next_position(&mut self) -> Result<u64>;

    /// A position up to which no further event can appear.
    fn complete_through(&mut self) -> Result<u64> {
        Ok(u64::MAX - 1)
    }

    fn commit(&mut self) -> Result<()>;

    fn is_closed(&self) -> bool {
        false
    }

    /// What makes a query leave out the rows that another transaction is changing.
    fn unless_locked(&self) -> &'static str {
        ""
    }

    /// Lets the database drop what has been deleted from its files. Returns false if a reader was in the way.
    fn scrub(&mut self) -> Result<bool>;

    /// Goes further than `scrub`, and can take as long as reading the whole store.
    fn vacuum(&mut self) -> Result<()>;

    /// The store's own tables that have such a column.
    fn tables_with(&mut self, column: &str) -> Result<Vec<String>>;
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

pub(super) struct Row(pub std::vec::IntoIter<Value<'static>>);

pub(super) trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub(super) trait FromValue: Sized {
    fn from_value(value: Value<'static>) -> Result<Self>;
}

macro_rules! values {
    ($($value:expr),*) => { &[$($crate::store::sql::ToValue::to_value(&$value)),*] };
}
pub(super) use values;

impl dyn Db + '_ {
    pub fn all<T>(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, values, &mut |mut row| read(&mut row).map(|own| all.push(own)).map(|()| true))?;
        Ok(all)
    }

    /// The first column of the one row, if there is a row.
    pub fn one<T: FromValue>(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Option<T>> {
        Ok(self.all(sql, values, Row::take)?.pop())
    }
}

/// Those of a database's `migrations` that a store with this format still needs. The format is the number of them
/// that have run, and released ones never change.
pub(super) fn migrations_after<'a>(migrations: &'a [&'a str], format: usize) -> Result<&'a [&'a str]> {
    ensure!(
        format <= migrations.len(),
        "it has format {format}, from a newer toolgate, and this one reads up to {}; upgrade toolgate",
        migrations.len()
    );
    Ok(&migrations[format..])
}

/// A condition that always holds if nothing is `wanted`, and that can use an index otherwise.
pub(super) fn equals(column: &str, number: usize, wanted: &Option<String>) -> String {
    if wanted.is_some() {
        format!("{column} = ?{number}")
    } else {
        format!("CAST(?{number} AS TEXT) IS NULL")
    }
}

impl Value<'_> {
    pub fn to_static(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Real(number) => Value::Real(*number),
            Self::Text(text) => Value::Text(text.to_string().into()),
            Self::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
        }
    }
}

impl Row {
    /// The next column.
    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        T::from_value(self.0.next().context("a column is missing")?)
    }
}

macro_rules! to_values {
    ($($kind:ty: $own:ident => $value:expr;)*) => {$(
        impl ToValue for $kind {
            fn to_value(&self) -> Value<'_> {
                let $own = self;
                $value
            }
        }
    )*};
}

to_values! {
    str: text => Value::Text(text.into());
    String: text => Value::Text(text.into());
    Cow<'_, str>: text => Value::Text(Cow::Borrowed(text));
    Id: id => Value::Text(id.as_str().into());
    [u8]: bytes => Value::Blob(bytes.into());
    i64: number => Value::Integer(*number);
    u64: number => Value::Integer(i64::try_from(*number).unwrap_or(i64::MAX));
    bool: flag => Value::Integer((*flag).into());
    f64: number => Value::Real(*number);
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

macro_rules! from_values {
    ($($kind:ty: $pattern:pat => $value:expr;)*) => {$(
        impl FromValue for $kind {
            fn from_value(value: Value<'static>) -> Result<Self> {
                let $pattern = value else { bail!("a column holds the wrong kind of value") };
                Ok($value)
            }
        }
    )*};
}

from_values! {
    String: Value::Text(text) => text.into_owned();
    Id: Value::Text(text) => text.parse()?;
    Vec<u8>: Value::Blob(bytes) => bytes.into_owned();
    i64: Value::Integer(number) => number;
    u64: Value::Integer(number) => number.try_into()?;
    f64: Value::Real(number) => number;
}

impl<const N: usize> FromValue for [u8; N] {
    fn from_value(value: Value<'static>) -> Result<Self> {
        Ok(Vec::from_value(value)?[..].try_into()?)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value<'static>) -> Result<Self> {
        if let Value::Null = value { Ok(None) } else { T::from_value(value).map(Some) }
    }
}
