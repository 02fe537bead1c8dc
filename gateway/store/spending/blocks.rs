//! The stored sums of the log's full blocks.

use std::ops::Range;

use anyhow::Result;

use super::amounts::Amounts;
use super::scan::{Dimension, Scan};
use crate::store::sql::{Db, ToValue, Value, equals, values};

/// Of positions. It is part of the store's format.
const BLOCK_LENGTH: u64 = 16_384;

pub(super) struct Block {
    pub number: u64,
    pub earliest: String,
    pub latest: String,
    /// Those that had a principal or were erased when it was added up.
    pub events: u64,
}

pub(super) fn positions_of(block: u64) -> Range<u64> {
    block * BLOCK_LENGTH..(block + 1) * BLOCK_LENGTH
}

/// The numbers of the blocks that have events, in order.
pub(super) fn in_log(db: &mut dyn Db) -> Result<Vec<u64>> {
    let (mut numbers, mut next) = (Vec::new(), 0);
    let known = stored(db)?;
    let sql = "SELECT min(position) FROM events WHERE position >= ?1";
    while let Some(position) = db.one::<Option<u64>>(sql, values![next])?.flatten() {
        let mut number = position / BLOCK_LENGTH;
        numbers.push(number);
        while known.binary_search_by_key(&(number + 1), |own| own.number).is_ok() {
            number += 1;
            numbers.push(number);
        }
        next = positions_of(number).end;
    }
    Ok(numbers)
}

/// In order. Retention may have cut the log's first block, so sums of that one never count.
pub(super) fn stored(db: &mut dyn Db) -> Result<Vec<Block>> {
    let sql = "SELECT block, earliest, latest, events FROM spending_blocks
        WHERE block > (SELECT min(position) FROM events) / ?1 ORDER BY block";
    db.all(sql, values![BLOCK_LENGTH], |row| {
        Ok(Block { number: row.take()?, earliest: row.take()?, latest: row.take()?, events: row.take()? })
    })
}

/// Those to which no event can be added any more, and which have no sums yet.
pub(super) fn missing(db: &mut dyn Db) -> Result<Vec<u64>> {
    let (all, known) = (in_log(db)?, stored(db)?);
    let inner = all.get(1..all.len().saturating_sub(1)).unwrap_or_default().iter().copied();
    let mut missing: Vec<_> =
        inner.filter(|number| known.binary_search_by_key(number, |own| own.number).is_err()).collect();
    if !missing.is_empty() {
        let complete = db.complete_through()?;
        missing.retain(|number| positions_of(*number).end <= complete);
    }
    Ok(missing)
}

pub(super) fn is_stored(db: &mut dyn Db, number: u64) -> Result<bool> {
    Ok(db.one::<i64>("SELECT block FROM spending_blocks WHERE block = ?1", values![number])?.is_some())
}

/// Does nothing if another gateway has been first, or if somebody has been erased since the scan.
pub(super) fn write(db: &mut dyn Db, number: u64, scan: &Scan) -> Result<()> {
    let sql =
        format!("SELECT position FROM events WHERE position = ?1 AND principal = ?2 {}", db.unless_locked());
    for (principal, position) in &scan.samples {
        if db.one::<i64>(&sql, values![position, principal])?.is_none() {
            return Ok(());
        }
    }
    let (earliest, latest) = scan.times.clone().unwrap_or_default();
    let events = scan.erased_events + scan.rows.values().map(|(events, _)| events).sum::<u64>();
    let sql = "INSERT INTO spending_blocks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (block) DO NOTHING";
    if db.count(sql, values![number, earliest, latest, events])? == 0 {
        return Ok(());
    }
    let columns = 2 + Dimension::ALL.len() + Amounts::COUNTS.len() + Amounts::COSTS.len();
    let places: Vec<_> = (1..=columns).map(|number| format!("?{number}")).collect();
    let sql = format!("INSERT INTO spending VALUES ({})", places.join(", "));
    for (names, (events, amounts)) in &scan.rows {
        let mut row = vec![number.to_value()];
        row.extend(names.iter().map(ToValue::to_value).chain([events.to_value()]));
        row.extend(amounts.counts().map(|count| count.to_value().to_static()));
        row.extend(amounts.costs().map(Value::Real));
        db.run(&sql, &row)?;
    }
    Ok(())
}

/// Of some blocks: each name with its number of events, and its amounts.
pub(super) fn sums(
    db: &mut dyn Db,
    numbers: Range<u64>,
    by: Dimension,
    principal: &Option<String>,
) -> Result<Vec<(String, u64, Amounts)>> {
    let counts = ["events"].iter().chain(Amounts::COUNTS).map(|name| format!("CAST(sum({name}) AS BIGINT)"));
    let sums: Vec<_> = counts.chain(Amounts::COSTS.iter().map(|name| format!("sum({name})"))).collect();
    let sql = format!(
        "SELECT {column}, {} FROM spending WHERE block >= ?1 AND block < ?2 AND {} GROUP BY {column}",
        sums.join(", "),
        equals("principal", 3, principal),
        column = by.column(),
    );
    db.all(&sql, values![numbers.start, numbers.end, principal], |row| {
        Ok((row.take()?, row.take()?, Amounts::read(row)?))
    })
}

/// The sums name people and folders, so they go when their events do.
pub(in crate::store) fn prune(db: &mut dyn Db, through: u64) -> Result<()> {
    db.run("DELETE FROM spending_blocks WHERE block <= ?1", values![through / BLOCK_LENGTH])?;
    db.run("DELETE FROM spending WHERE block <= ?1", values![through / BLOCK_LENGTH])
}
