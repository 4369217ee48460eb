//! The chart in docs/performance.md: CPU time per gigabyte, beside each peer's.

use crate::meter::Sample;

const WIDTH: usize = 820;
const TOP: usize = 56;
const GROUP_HEIGHT: usize = 48;
const BAR_HEIGHT: usize = 17;
const BARS_START: f64 = 290.0;
const LONGEST_BAR: f64 = 380.0;

/// One work's pair of bars, in CPU seconds per GB of input.
#[derive(Debug, Clone)]
pub(crate) struct Bars {
    work: String,
    ours: f64,
    peer_name: &'static str,
    peer: f64,
}

impl Bars {
    pub(crate) fn new(work: &str, bytes: u64, ours: Sample, peer: (&'static str, Sample)) -> Self {
        let per_gigabyte = |sample: Sample| sample.cpu_seconds / (bytes as f64 / 1e9);
        let ours = per_gigabyte(ours);
        let peer_name = peer.0;
        let peer = per_gigabyte(peer.1);
        Self { work: work.replace('`', ""), ours, peer_name, peer }
    }
}

pub(crate) fn svg(groups: &[Bars]) -> String {
    let height = TOP + groups.len() * GROUP_HEIGHT;
    let largest = groups.iter().map(|bars| bars.ours.max(bars.peer)).fold(0.0, f64::max);
    let bar = |y: usize, name: &str, value: f64, colour: &str| {
        let length = value / largest * LONGEST_BAR;
        format!(
            "<rect x='{BARS_START}' y='{y}' width='{length:.1}' height='{BAR_HEIGHT}' fill='{colour}'/>\n\
             <text x='{:.1}' y='{}'><tspan font-weight='bold'>{value:.1}</tspan> {name}</text>\n",
            BARS_START + length + 6.0,
            y + 13,
        )
    };
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='12' fill='#1f2328'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='16' y='30' font-size='16' font-weight='bold'>\
         CPU seconds per GB of documents (less is better)</text>\n"
    );
    for (place, bars) in groups.iter().enumerate() {
        let y = TOP + place * GROUP_HEIGHT;
        let label_x = BARS_START - 10.0;
        let label_y = y + BAR_HEIGHT + 5;
        svg +=
            &format!("<text x='{label_x}' y='{label_y}' text-anchor='end'>{}</text>\n", bars.work);
        svg += &bar(y, "es-pipe", bars.ours, "#0969da");
        svg += &bar(y + BAR_HEIGHT + 1, bars.peer_name, bars.peer, "#afb8c1");
    }
    svg + "</svg>\n"
}
