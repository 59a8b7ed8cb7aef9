//! `qstat -f` as text, with `-explain` and `-F`, and the plain list of jobs.

use super::{Listed, Listing, Queue};
use crate::cluster::pasted::{Cells, Format, Line, Record, Sheet, is_number, pattern};

pub const FORMAT: Format = Format {
    kind: "qstat-f-sge",
    command: "qstat -f (Grid Engine)",
    begins: |lines| is_heading(lines[0].text()) || queue(&lines[0]).is_some() || job(&lines[0]).is_some(),
    fits: is_rule,
    in_blocks: false,
    read,
};

fn is_heading(text: &str) -> bool {
    pattern!(r"^(queuename\s+qtype|job-ID\s+prior)\s").is_match(text)
}

fn is_rule(text: &str) -> bool {
    pattern!("^(-{20,}|#{20,})$").is_match(text)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    let (mut listing, mut in_queue) = (Listing::default(), false);
    for line in lines {
        let text = line.text();
        let current = listing.queues.last_mut().filter(|_| in_queue);
        if is_heading(text) || is_rule(text) || pattern!("^(- +[A-Z]+ JOBS ?)+-?$").is_match(text) {
            in_queue = false;
        } else if let Some(found) = queue(line) {
            listing.queues.push(found);
            in_queue = true;
        } else if let Some(listed) = job(line) {
            match current.filter(|_| listed.started.is_some()) {
                Some((_, queue)) => queue.job_list.push(listed),
                None => listing.jobs.push((Record::at(line), listed)),
            }
        } else if let Some((record, queue)) = current {
            if let Some(resource) = pattern!("^[ghq][a-zA-Z]:([^ =]+)=(.*)$").captures(text) {
                record.values["attributes"][&resource[1]] = resource[2].into();
            } else if pattern!("^(alarm |error: |queue .* marked |[Qq]ueue .*ambiguous|admin msg)").is_match(text) {
                queue.message.push(text.into());
            } else {
                sheet.skip([line], "It is not a queue instance, a job or an explanation.");
                // If it was a queue instance, the jobs below are not this one's.
                in_queue = !text.contains('@');
            }
        } else {
            sheet.skip([line], "It is not a queue instance or a job.");
        }
    }
    if let Some(last) = lines.last().filter(|last| last.text().starts_with("---") && !listing.queues.is_empty()) {
        sheet.lacks(last, "No queue instance follows this rule, so the list is cut off.");
    }
    listing.write(sheet);
}

/// Releases before 6.2 print no reserved slots.
fn queue(line: &Line) -> Option<(Record, Queue)> {
    let mut cells = Cells(line.without_remark());
    let [name, qtype, slots, load, arch, state] = [(); 6].map(|()| cells.take(1));
    let counts: Vec<u32> = slots.split('/').map(|count| count.parse().ok()).collect::<Option<_>>()?;
    let ([_, used, total] | [used, total]) = counts[..] else { return None };
    let load_avg = load.replace(',', ".").parse().ok();
    let sound = !qtype.is_empty()
        && qtype.chars().all(|letter| "BIPCTN".contains(letter))
        && (load_avg.is_some() || load == "-NA-")
        && !arch.is_empty()
        && state.chars().all(|letter| letter.is_ascii_alphabetic())
        && cells.rest().is_empty();
    let queue = Queue {
        name: name.into(),
        qtype: qtype.into(),
        arch: arch.into(),
        state: state.into(),
        slots_used: used,
        slots_total: total,
        load_avg,
        ..Queue::default()
    };
    sound.then(|| (Record::at(line).attributes([("slots", slots), ("load_avg", load)]), queue))
}

/// After the time come the queue and the job class, where those are columns, then the slots and the tasks.
fn job(line: &Line) -> Option<Listed> {
    let mut cells = Cells(line.without_remark());
    let number = cells.take(1).parse().ok()?;
    cells.take(1).replace(',', ".").parse::<f64>().ok()?;
    let is_date = |word: &str| pattern!("^([0-9]{2}/[0-9]{2}/[0-9]{4}|[0-9]{4}-[0-9]{2}-[0-9]{2})$").is_match(word);
    let name_words = (1..6).find(|words| is_date(cells.peek(words + 2)))?;
    let (name, owner, state, time) = (cells.take(name_words), cells.take(1), cells.take(1), cells.take(2));
    let words: Vec<_> = cells.rest().split_whitespace().collect();
    let slots_at = words.iter().position(|word| is_number(word));
    // With `-g t`, a row is one slot, and says MASTER or SLAVE instead.
    let one_slot = words.iter().any(|word| ["MASTER", "SLAVE"].contains(word));
    let tasks = if one_slot { slots_at } else { slots_at.map(|at| at + 1) };
    let waits = state.contains(['q', 'w']);
    Some(Listed {
        number,
        name: name.into(),
        owner: owner.into(),
        state: state.into(),
        started: (!waits).then(|| time.into()),
        submitted: waits.then(|| time.into()),
        queue_name: words.iter().find(|word| word.contains('@')).map(|&name| name.into()),
        slots: if one_slot { 1 } else { words[slots_at?].parse().ok()? },
        tasks: tasks.and_then(|at| words.get(at)).map(|&tasks| tasks.into()),
    })
}
