//! The page's charts, as inline SVG.

use crate::report::view::percent;
use crate::table::{distinct, printable};
use indicatif::HumanCount;
use merlin_driver::{CYCLES, Layer, Report};
use std::collections::BTreeSet;

const WIDTH: f64 = 1000.0;
/// How many colours `page.css` defines.
const HUES: usize = 5;
const NAME_CHARACTERS: usize = 36;

/// Someone else's words, made safe for an element or an attribute.
pub fn text(words: &str) -> String {
    quick_xml::escape::escape(printable(words)).into()
}

/// Which colour stands for which unit.
pub fn legend(report: &Report) -> String {
    let units: BTreeSet<_> = report.layers.iter().flat_map(|layer| layer.busy_cycles.keys()).collect();
    let key =
        |(index, unit): (usize, &String)| format!(r#"<span class="key hue{}">{}</span>"#, index % HUES, text(unit));
    format!("<br>{}", units.into_iter().enumerate().map(key).collect::<String>())
}

/// One bar for each layer, in the order in which they run.
pub fn bars(report: &Report, unit: &str, measure: impl Fn(&Layer) -> u64) -> String {
    const ROW: f64 = 22.0;
    const LONGEST_LABEL: f64 = 150.0;
    let values = || report.layers.iter().map(|layer| measure(layer) as f64);
    let (largest, total) = (values().fold(1.0, f64::max), values().sum::<f64>().max(1.0));
    let longest_name =
        report.layers.iter().map(|layer| shortened(&distinct(&layer.name)).chars().count()).max().unwrap_or(0);
    let left = 20.0 + 7.5 * longest_name as f64;
    let mut shapes = String::new();
    for (row, (layer, hue)) in coloured(report).enumerate() {
        let (value, y) = (measure(layer), ROW * (row as f64 + 0.5));
        let length = (WIDTH - left - LONGEST_LABEL) * value as f64 / largest;
        let (count, share) = (HumanCount(value), percent(value as f64 / total));
        shapes += &format!(
            "<g class=\"{hue}\"><title>{}: {count} {unit}</title>\
             <text class=\"name end\" x=\"{}\" y=\"{y}\">{}</text>\
             <rect x=\"{left}\" y=\"{}\" width=\"{:.1}\" height=\"14\" rx=\"2\"/>\
             <text x=\"{:.1}\" y=\"{y}\">{count} ({share})</text></g>\n",
            text(&distinct(&layer.name)),
            left - 10.0,
            text(&shortened(&distinct(&layer.name))),
            y - 8.0,
            length.max(1.0),
            left + length + 8.0,
        );
    }
    svg(&format!("The {unit} of each layer"), ROW * report.layers.len() as f64, &shapes)
}

/// MACs per cycle against MACs per byte, under the target's peaks. Without peaks or layers to place, there is none.
pub fn roofline(report: &Report) -> Option<String> {
    const HEIGHT: f64 = 440.0;
    let peaks = report.peaks.as_ref()?;
    let peak = peaks.macs_per_cycle;
    let dots = coloured(report).filter_map(|(layer, hue)| Dot::of(layer, hue));
    let mut dots: Vec<_> = dots.collect();
    // Small dots go on top of large ones.
    dots.sort_by(|a, b| b.cycles.total_cmp(&a.cycles));
    let longest = dots.first()?.cycles;
    let ridges = peaks.bandwidths.iter().map(|link| peak / link.bytes_per_cycle);
    let intensities = dots.iter().map(|dot| dot.intensity).chain(ridges.flat_map(|ridge| [ridge / 16.0, ridge * 2.0]));
    let x = Axis::around(intensities, 64.0, WIDTH - 20.0);
    let feet = peaks.bandwidths.iter().map(|link| link.bytes_per_cycle * x.low());
    let y = Axis::around(dots.iter().map(|dot| dot.rate).chain(feet).chain([peak]), HEIGHT - 48.0, 10.0);

    let mut shapes = grid(&x, &y);
    let widest = peaks.bandwidths.iter().map(|link| link.bytes_per_cycle).fold(0.0, f64::max);
    let (roof, start) = (y.at(peak), if widest > 0.0 { x.at(peak / widest) } else { x.from });
    shapes += &format!(r#"<path class="roof" d="M{start:.1} {roof:.1}H{}"/>"#, x.to);
    shapes += &format!(r#"<text class="name end" x="{}" y="{:.1}">{peak} MACs per cycle</text>"#, x.to, roof - 22.0);
    for (row, link) in peaks.bandwidths.iter().enumerate() {
        let (rate, name) = (link.bytes_per_cycle, text(&link.name));
        let class = if rate == widest { "roof" } else { "roof lower" };
        let (foot, ridge) = (y.at(rate * x.low()), x.at(peak / rate));
        // The key goes above the slopes, where no dot can be.
        let (left, key) = (x.from, y.to + 14.0 + 18.0 * row as f64);
        shapes += &format!(
            "<path class=\"{class}\" d=\"M{left} {foot:.1}L{ridge:.1} {roof:.1}M{} {key}h24\"/>\
             <text class=\"name\" x=\"{}\" y=\"{key}\">{name}: {rate} bytes per cycle</text>\n",
            left + 10.0,
            left + 42.0,
        );
    }
    for Dot { layer, hue, intensity, rate, cycles } in dots {
        shapes += &format!(
            "<circle class=\"{hue}\" cx=\"{:.1}\" cy=\"{:.1}\" r=\"{:.1}\">\
             <title>{}: {intensity:.1} MACs per byte, {rate:.1} per cycle</title></circle>\n",
            x.at(intensity),
            y.at(rate),
            4.0 + 7.0 * (cycles / longest).sqrt(),
            text(&distinct(&layer.name)),
        );
    }
    let cycle = if report.cycles_estimated { "estimated cycle" } else { "cycle" };
    shapes += &format!(
        "<text class=\"middle\" x=\"{}\" y=\"{}\">MACs per DRAM byte</text>\
         <text class=\"middle\" transform=\"translate(10 {}) rotate(-90)\">MACs per {cycle}</text>\n",
        (x.from + x.to) / 2.0,
        HEIGHT - 10.0,
        (y.from + y.to) / 2.0,
    );
    Some(svg("The roofline", HEIGHT, &shapes))
}

/// A layer's place under the roof.
struct Dot<'a> {
    layer: &'a Layer,
    hue: String,
    intensity: f64,
    rate: f64,
    cycles: f64,
}

impl<'a> Dot<'a> {
    fn of(layer: &'a Layer, hue: String) -> Option<Self> {
        layer.utilisation?;
        let metric = |name| layer.metrics.get(name).filter(|&&count| count > 0).map(|&count| count as f64);
        let (macs, cycles) = (layer.macs as f64, metric(CYCLES)?);
        Some(Self { layer, hue, intensity: macs / metric("dram_bytes")?, rate: macs / cycles, cycles })
    }
}

/// A logarithmic axis from one power of two to another.
struct Axis {
    first: i32,
    last: i32,
    from: f64,
    to: f64,
}

impl Axis {
    /// Leaves room around `values` for a dot and a label.
    fn around(values: impl Iterator<Item = f64> + Clone, from: f64, to: f64) -> Self {
        let powers = values.map(f64::log2);
        let first = (powers.clone().fold(f64::MAX, f64::min) - 0.25).floor() as i32;
        let last = (powers.fold(f64::MIN, f64::max) + 0.25).ceil() as i32;
        Self { first, last, from, to }
    }

    fn low(&self) -> f64 {
        2f64.powi(self.first)
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value.log2() - f64::from(self.first)) / f64::from(self.last - self.first);
        self.from + share * (self.to - self.from)
    }

    /// Each power's place and label.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let label =
            |power: i32| if power < 0 { format!("1/{}", 2f64.powi(-power)) } else { 2f64.powi(power).to_string() };
        (self.first..=self.last).map(move |power| (self.at(2f64.powi(power)), label(power)))
    }
}

fn grid(x: &Axis, y: &Axis) -> String {
    let upright = x.ticks().map(|(at, label)| {
        let line = format!(r#"<path class="grid" d="M{at:.1} {}V{}"/>"#, y.from, y.to);
        format!(r#"{line}<text class="middle" x="{at:.1}" y="{}">{label}</text>"#, y.from + 14.0)
    });
    let level = y.ticks().map(|(at, label)| {
        let line = format!(r#"<path class="grid" d="M{} {at:.1}H{}"/>"#, x.from, x.to);
        format!(r#"{line}<text class="end" x="{}" y="{at:.1}">{label}</text>"#, x.from - 8.0)
    });
    upright.chain(level).collect()
}

/// Each layer, with the class that gives it the [`legend`]'s colour.
fn coloured(report: &Report) -> impl Iterator<Item = (&Layer, String)> {
    let units: BTreeSet<_> = report.layers.iter().flat_map(|layer| layer.busy_cycles.keys()).collect();
    report.layers.iter().map(move |layer| {
        let index = units.iter().position(|&unit| Some(unit) == layer.bound.as_ref());
        (layer, index.map_or("plain".into(), |index| format!("hue{}", index % HUES)))
    })
}

/// Exporters put what tells layers apart at either end of a name.
fn shortened(name: &str) -> String {
    let characters: Vec<_> = name.chars().collect();
    if characters.len() <= NAME_CHARACTERS {
        return name.into();
    }
    let kept = NAME_CHARACTERS / 2;
    characters[..kept - 1].iter().chain(&['…']).chain(&characters[characters.len() - kept..]).collect()
}

fn svg(label: &str, height: f64, shapes: &str) -> String {
    format!("<svg viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" aria-label=\"{label}\">\n{shapes}</svg>\n")
}
