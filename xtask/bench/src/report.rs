use std::cell::Cell;
use std::time::Instant;

use anyhow::Result;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    PerSecond,
    Mebibytes,
    Kibibytes,
    Count,
    Bytes,
}

impl Unit {
    fn show(self, figure: f64) -> String {
        let digits =
            |figure: f64| format!("{figure:.*}", if figure.abs() < 10.0 { 2 } else { usize::from(figure < 100.0) });
        match self {
            Self::Seconds if figure < 1e-3 => digits(figure * 1e6) + " µs",
            Self::Seconds => digits(figure * 1e3) + " ms",
            Self::PerSecond => format!("{figure:.0}/s"),
            Self::Mebibytes => digits(figure) + " MiB",
            Self::Kibibytes => digits(figure) + " KiB",
            Self::Bytes => format!("{figure:.0} B"),
            Self::Count => format!("{figure:.0}"),
        }
    }
}

#[derive(Default)]
pub struct Report {
    /// Timed rows that have a peer.
    ratios: Vec<(String, f64)>,
    /// Whether this group's table has its header yet. A group that prints its own tables never needs it.
    has_header: Cell<bool>,
}

impl Report {
    pub fn start_group(&self, name: &str) {
        println!("\n### {name}\n");
        self.has_header.set(false);
    }

    fn row(&self, cells: std::fmt::Arguments<'_>) {
        if !self.has_header.replace(true) {
            println!("| Measure | Ours | Compared with | Its figure | Ratio |\n|---|---|---|---|---|");
        }
        println!("{cells}");
    }

    /// The ratio says how many times better ours is.
    pub fn beside_peer(&mut self, what: &str, unit: Unit, ours: f64, peer: &str, theirs: f64) {
        let ratio = if matches!(unit, Unit::PerSecond) { ours / theirs } else { theirs / ours };
        self.row(format_args!("| {what} | {} | {peer} | {} | **{ratio:.1}x** |", unit.show(ours), unit.show(theirs)));
        if matches!(unit, Unit::Seconds | Unit::PerSecond) {
            self.ratios.push((format!("{what} ({peer})"), ratio));
        }
    }

    /// The ratio is ours over the baseline.
    pub fn beside_baseline(&self, what: &str, unit: Unit, ours: f64, baseline: &str, figure: f64) {
        self.row(format_args!(
            "| {what} | {} | {baseline} | {} | {:.2} |",
            unit.show(ours),
            unit.show(figure),
            ours / figure
        ));
    }

    pub fn alone(&self, what: &str, unit: Unit, ours: f64) {
        self.row(format_args!("| {what} | {} | | | |", unit.show(ours)));
    }

    pub fn chart(&self) -> String {
        let x = |ratio: f64| 440.0 + ratio.log10().max(0.0) * 130.0;
        let height = 60 + 20 * self.ratios.len();
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='{height}' font-family='sans-serif' font-size='12'>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n\
             <text x='440' y='16' font-weight='bold'>Times faster than the peer (logarithmic)</text>\n"
        );
        for mark in [1.0, 2.0, 10.0, 100.0, 1000.0] {
            let (at, colour) = (x(mark), if mark == 2.0 { "#c2410c" } else { "#ccc" });
            svg += &format!(
                "<path d='M{at:.0} 40V{height}' stroke='{colour}'/><text x='{at:.0}' y='36' text-anchor='middle'>{mark}x</text>\n"
            );
        }
        for (row, (what, ratio)) in self.ratios.iter().enumerate() {
            let (y, end) = (58 + 20 * row, x(*ratio));
            svg += &format!(
                "<text x='432' y='{y}' text-anchor='end'>{}</text><path d='M440 {}H{end:.0}' stroke='#0f766e' stroke-width='13'/>\
                 <text x='{:.0}' y='{y}'>{ratio:.1}</text>\n",
                what.replace('`', ""),
                y - 4,
                end + 5.0
            );
        }
        svg + "</svg>\n"
    }
}

pub fn percentile(mut figures: Vec<f64>, percent: usize) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() * percent / 100]
}

pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// For each of `SIDES` sides, the median of each of its figures. The sides take turns, after one round to warm up.
pub fn alternate<const SIDES: usize, const FIGURES: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> Result<[f64; FIGURES]>,
) -> Result<[[f64; FIGURES]; SIDES]> {
    let mut taken = [const { Vec::new() }; SIDES];
    for _ in 0..=rounds {
        for (side, figures) in taken.iter_mut().enumerate() {
            figures.push(measure(side)?);
        }
    }
    Ok(taken
        .map(|rounds| std::array::from_fn(|at| percentile(rounds[1..].iter().map(|round| round[at]).collect(), 50))))
}
