//! Maui's `showres`, with a row for each reservation, or with `-n` for each of its nodes.

use indexmap::IndexMap;

use crate::cluster::pasted::{Cells, Format, Line, Record, Sheet, is_number, pattern};

pub const FORMAT: Format = Format {
    kind: "showres",
    command: "showres",
    begins: |lines| is_heading(lines[0].text()) || footer(lines[0].text()).is_some() || row(&lines[0]).is_some(),
    fits: is_title,
    in_blocks: false,
    read,
};

fn is_title(text: &str) -> bool {
    text == "Reservations" || text.starts_with("reservations on ")
}

fn is_heading(text: &str) -> bool {
    pattern!(r"^(ReservationID\s+Type|NodeName\s+Type\s+ReservationID)\s").is_match(text)
}

fn footer(text: &str) -> Option<usize> {
    pattern!("^([0-9]+) (reservations? located|nodes? reserved)$").captures(text)?[1].parse().ok()
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "reservation";
    let (mut found, mut rows, mut open) = (IndexMap::<_, (Record, Vec<&str>)>::new(), 0, false);
    for line in lines.iter().filter(|line| !is_title(line.text())) {
        if is_heading(line.text()) {
            (rows, open) = (0, true);
        } else if let Some(counted) = footer(line.text()) {
            sheet.footer(line, counted, rows);
            open = false;
        } else if let Some((name, node, record)) = row(line) {
            rows += 1;
            let (known, nodes) = found.entry(name).or_insert_with(|| (record.clone(), Vec::new()));
            for (key, value) in record.values {
                known.values.entry(key).or_insert(value);
            }
            nodes.extend(node);
        } else {
            sheet.skip([line], "It is not a row of showres.");
        }
    }
    if let (Some(last), true) = (lines.last(), open) {
        sheet.lacks(last, "The count that ends showres is missing, so the list is cut off.");
    }
    found.into_values().for_each(|(record, nodes)| sheet.add(record.with("nodes", nodes), None));
}

/// The reservation's name, the node if the row is about one, and the rest.
fn row(line: &Line) -> Option<(&str, Option<&str>, Record)> {
    let mut cells = Cells(line.without_remark());
    let (first, kind) = (cells.take(1), cells.take(1));
    if !["Job", "User"].contains(&kind) {
        return None;
    }
    let is_span = |text: &str| pattern!(r"^-?(INFINIT[EY]|[0-9]+(:[0-9]+)+|[0-9]+days)$").is_match(text);
    let named = |name: &str| Record::at(line).with("name", name).with("type", kind);
    let (name, node, record) = if is_span(cells.peek(1)) && cells.peek(4).contains('/') {
        let [state, start, end, duration, size] = [(); 5].map(|()| cells.take(1));
        let (nodes, cores) = size.split_once('/')?;
        let record = named(first).with("state", state).with("starts_in", start).with("ends_in", end);
        (first, None, record.with("duration", duration).printed("node_count", nodes).printed("cores", cores))
    } else if is_number(cells.peek(2)) && is_span(cells.peek(3)) && is_span(cells.peek(4)) {
        let [name, state, _tasks, start, duration] = [(); 5].map(|()| cells.take(1));
        (name, Some(first), named(name).with("state", state).with("starts_in", start).with("duration", duration))
    } else {
        return None;
    };
    let date = cells.rest();
    pattern!("[0-9]:[0-9]{2}:[0-9]{2}( [0-9]{4})?$")
        .is_match(date)
        .then(|| (name, node, record.with("start_time", date)))
}
