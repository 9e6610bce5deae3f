//! The live view.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use indicatif::HumanBytes;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::probe::{self, State};
use super::survey::{Survey, Surveyor};
use super::{HEADINGS, Member, StatusOptions, WORD_COLUMNS, cell, version};
use crate::connection::{self, parse_duration};
use crate::output::{self, Format, one_line};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: StatusOptions,
    /// The time between updates
    #[arg(short, long, default_value = "1s", value_name = "DURATION", value_parser = parse_duration)]
    interval: Duration,
    /// Print this many updates one below the other, then exit
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

struct Sample {
    taken: Instant,
    survey: Survey,
}

/// A member, with what it has done since the last sample.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    #[serde(flatten)]
    member: Member,
    requests_per_second: Option<f64>,
    writes_per_second: Option<f64>,
    /// The mean over the interval; or since the start, if the member does not allow `mntr`.
    latency_ms: Option<f64>,
    watches: Option<u64>,
    data_bytes: Option<u64>,
}

impl Member {
    /// How many requests it has timed, and their total time.
    fn timed(&self) -> Option<(f64, f64)> {
        let both = |what| {
            let part = |kind| probe::metric::<f64>(&self.mntr, &format!("{what}_{kind}latency"));
            Some(part("read")? + part("update")?)
        };
        both("cnt").zip(both("sum"))
    }

    /// Several members can answer at a balancer's address, so an id counts for more.
    fn is_same_as(&self, other: &Self) -> bool {
        self.id == other.id && (self.id.is_some() || self.address == other.address)
    }
}

impl Sample {
    async fn take(surveyor: &mut Surveyor) -> Self {
        Self { taken: Instant::now(), survey: surveyor.survey().await }
    }

    fn rows(&self, earlier: &Self) -> Vec<Row> {
        let seconds = (self.taken - earlier.taken).as_secs_f64();
        let row = |member: &Member| {
            let before = earlier.survey.members.iter().find(|other| other.is_same_as(member));
            let pair = before.and_then(|m| m.figures.as_ref()).zip(member.figures.as_ref());
            let rate = |count: Option<u64>| count.map(|count| count as f64 / seconds);
            let latency_ms = match before.and_then(Member::timed).zip(member.timed()) {
                Some((old, new)) => (new.0 > old.0).then(|| (new.1 - old.1) / (new.0 - old.0)),
                None => member.figures.as_ref().and_then(|figures| figures.latency),
            };
            Row {
                requests_per_second: rate(
                    pair.and_then(|(a, b)| b.received?.checked_sub(a.received?)),
                ),
                writes_per_second: rate(pair.and_then(|(a, b)| probe::distance(a.zxid, b.zxid))),
                latency_ms,
                watches: probe::metric(&member.mntr, "watch_count"),
                data_bytes: probe::metric(&member.mntr, "approximate_data_size"),
                member: member.clone(),
            }
        };
        self.survey.members.iter().map(row).collect()
    }
}

fn headline(survey: &Survey, rows: &[Row]) -> String {
    let leads = |row: &&Row| matches!(row.member.state, State::Leading | State::Standalone);
    let mut parts = vec![format!("{} of {} serving", survey.serving(), survey.size)];
    match rows.iter().find(leads).and_then(|row| Some((row, row.member.figures.as_ref()?))) {
        None => parts.push("no leader in sight".into()),
        Some((leader, figures)) => {
            parts.push(format!("epoch {}", figures.epoch));
            parts.push(format!("{} znodes", figures.znodes));
            parts.extend(leader.data_bytes.map(|bytes| HumanBytes(bytes).to_string()));
            parts.extend(leader.writes_per_second.map(|rate| format!("{rate:.0} writes/s")));
        }
    }
    format!("{}  {}", jiff::Zoned::now().strftime("%T"), parts.join(", "))
}

/// The headline, a blank line, the table with its headings, the version, and any problems.
/// Columns that do not fit in `width` are left out whole, since part of a number misleads.
fn screen(survey: &Survey, rows: &[Row], width: usize) -> Vec<String> {
    // The headline has the znodes, and room is short.
    let shared = HEADINGS.len() - 1;
    let headings = HEADINGS[..shared].iter().chain(&["REQ/S", "AVG MS", "QUEUED", "WATCHES"]);
    let mut table = vec![headings.map(|heading| heading.to_string()).collect()];
    for row in rows {
        let mut cells = row.member.cells();
        cells.truncate(shared);
        cells[1] = short_address(&cells[1]);
        cells.extend([
            cell(row.requests_per_second.map(|rate| format!("{rate:.0}"))),
            cell(row.latency_ms.map(|latency| format!("{latency:.2}"))),
            cell(row.member.figures.as_ref().and_then(|figures| figures.outstanding)),
            cell(row.watches),
        ]);
        table.push(cells);
    }
    while table[0].len() > WORD_COLUMNS && output::table(&table, WORD_COLUMNS)[0].len() > width {
        table.iter_mut().for_each(|cells| _ = cells.pop());
    }
    let mut lines = vec![headline(survey, rows), String::new()];
    lines.extend(output::table(&table, WORD_COLUMNS));
    lines.push(String::new());
    lines.extend(version::summary(&survey.members));
    lines.extend(survey.members.iter().filter_map(Member::problem_message));
    lines
}

/// A pod's full name would push the figures off the screen.
fn short_address(address: &str) -> String {
    match address.split_once('.') {
        Some((label, _)) if address.len() > 24 => label.into(),
        _ => address.into(),
    }
}

pub async fn run(args: Args, connection: &connection::Options, format: Format) -> Result<()> {
    let mut surveyor = Surveyor::new(connection, &args.options)?;
    let scrolls = args.count.is_some() || format == Format::Json;
    if scrolls || !stdout().is_terminal() || !stdin().is_terminal() {
        let print = |survey: &Survey, rows: &[Row]| {
            format.print(&rows, || screen(survey, rows, usize::MAX))
        };
        return update(&args, &mut surveyor, print).await;
    }
    let mut terminations = signal(SignalKind::terminate())?;
    let _screen = FullScreen::enter()?;
    tokio::select! {
        outcome = update(&args, &mut surveyor, draw) => outcome,
        outcome = tokio::task::spawn_blocking(await_quit) => outcome?,
        _ = terminations.recv() => Ok(()),
    }
}

async fn update(
    args: &Args,
    surveyor: &mut Surveyor,
    show: impl Fn(&Survey, &[Row]) -> Result<()>,
) -> Result<()> {
    let mut earlier = Sample::take(surveyor).await;
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        sleep(args.interval.saturating_sub(earlier.taken.elapsed())).await;
        let sample = Sample::take(surveyor).await;
        show(&sample.survey, &sample.rows(&earlier))?;
        earlier = sample;
    }
    Ok(())
}

fn draw(survey: &Survey, rows: &[Row]) -> Result<()> {
    const HEADINGS_LINE: usize = 2;
    let (width, height) = terminal::size()?;
    let mut frame = Vec::new();
    for (y, (index, line)) in (0..height).zip(screen(survey, rows, width.into()).iter().enumerate())
    {
        let line = one_line(line.as_bytes()).into_owned();
        let member = index.checked_sub(HEADINGS_LINE + 1).and_then(|index| rows.get(index));
        let styled = match member.map(|row| row.member.state) {
            Some(State::Leading) => line.green(),
            Some(state) if !state.serves() => line.red(),
            None if index == HEADINGS_LINE => line.reverse(),
            _ => line.stylize(),
        };
        queue!(frame, cursor::MoveTo(0, y), Clear(ClearType::CurrentLine), Print(styled))?;
    }
    queue!(frame, Clear(ClearType::FromCursorDown))?;
    output::raw(&frame)
}

fn await_quit() -> Result<()> {
    loop {
        if let Event::Key(key) = event::read()? {
            match (key.code, key.modifiers) {
                (KeyCode::Char('q') | KeyCode::Esc, _) => return Ok(()),
                (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(()),
                _ => {}
            }
        }
    }
}

/// Puts the terminal back as it was when dropped.
struct FullScreen;

impl FullScreen {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(
            stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        execute!(stdout(), cursor::MoveTo(0, 0), Print("Measuring; q leaves."))?;
        Ok(screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let mut out = stdout();
        queue!(out, cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen).ok();
        out.flush().ok();
        terminal::disable_raw_mode().ok();
    }
}
