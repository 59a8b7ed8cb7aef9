//! Where the marks of a chart go, in the units of its SVG.

use chrono::NaiveDate;

use crate::incident::trends::{Figure, Ranking, Weekly};

pub const WIDTH: f64 = 640.0;
pub const LEFT: f64 = 44.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 160.0;
const MAX_LABELS: usize = 13;

/// Weeks as stacked bars.
pub struct Plot<'a> {
    /// Each grid line's height and label.
    pub lines: Vec<(f64, String)>,
    /// Each label's middle and week.
    pub labels: Vec<(f64, NaiveDate)>,
    pub bars: Vec<Bar<'a>>,
}

pub struct Bar<'a> {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    pub series: usize,
    pub figure: &'a Figure,
}

pub fn plot<'a>(chart: &'a Weekly, days: &[NaiveDate]) -> Plot<'a> {
    let weeks = days.len();
    let stack = |week: usize| {
        chart.series.iter().enumerate().filter_map(move |(index, series)| Some((index, series.weeks[week].as_ref()?)))
    };
    let highest = (0..weeks).map(|week| stack(week).map(|(_, figure)| figure.value).sum()).fold(1.0, f64::max);
    let step = round_step(highest);
    let steps = (highest / step).ceil();
    let (scale, slot) = ((BOTTOM - TOP) / (steps * step), (WIDTH - LEFT) / weeks as f64);
    let mut bars = Vec::new();
    for week in 0..weeks {
        let mut y = BOTTOM;
        for (series, figure) in stack(week) {
            let height = figure.value * scale;
            y -= height;
            bars.push(Bar { x: LEFT + slot * (week as f64 + 0.18), y, width: slot * 0.64, height, series, figure });
        }
    }
    let lines = (0..=steps as u32).map(|line| f64::from(line) * step);
    let labelled = (0..weeks).step_by(weeks.div_ceil(MAX_LABELS).max(1));
    Plot {
        lines: lines.map(|value| (BOTTOM - value * scale, number(&value))).collect(),
        labels: labelled.map(|week| (LEFT + slot * (week as f64 + 0.5), days[week])).collect(),
        bars,
    }
}

/// The length of a ranking's bar, out of 100.
pub fn share(ranking: &Ranking, figure: &Figure) -> f64 {
    100.0 * figure.value / ranking.rows.iter().map(|row| row.figure.value).fold(1.0, f64::max)
}

/// With one decimal, where that tells something.
pub fn number(value: &f64) -> String {
    if *value >= 100.0 { format!("{value:.0}") } else { format!("{value:.1}").trim_end_matches(".0").into() }
}

/// A whole 1, 2 or 5 times a power of ten, of which at most four reach `highest`.
fn round_step(highest: f64) -> f64 {
    let mut steps = (0..300).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    steps.find(|step| step * 4.0 >= highest).unwrap_or(highest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::incident::trends::Series;

    #[test]
    fn bars_stack_to_the_scale_of_the_grid() {
        let series = |values: [Option<f64>; 2]| Series {
            name: String::new(),
            weeks: values.map(|value| Some(Figure { value: value?, incidents: 1, link: String::new() })).into(),
            whole: None,
        };
        let series = vec![series([Some(5.0), None]), series([Some(7.5), Some(10.0)])];
        let chart = Weekly { id: "", title: "", unit: "", series };
        let plot = plot(&chart, &[NaiveDate::MIN; 2]);
        let lines: Vec<_> = plot.lines.iter().map(|(y, label)| (*y, label.as_str())).collect();
        assert_eq!(lines, [(160.0, "0"), (110.0, "5"), (60.0, "10"), (10.0, "15")]);
        let bars: Vec<_> = plot.bars.iter().map(|bar| (bar.series, bar.y, bar.height)).collect();
        assert_eq!(bars, [(0, 110.0, 50.0), (1, 35.0, 75.0), (1, 60.0, 100.0)]);
    }
}
