//! `consort status` and `consort top`, from four-letter words on each member's client port.

use anyhow::Result;
use serde::Serialize;

use crate::connection;
use crate::exit::{self, failure};
use crate::output::{self, Format};

mod probe;
mod roster;
mod survey;
pub mod top;
mod version;

use probe::{Figures, Report, State};
pub use roster::server_lines;
use survey::Surveyor;
use version::Versions;

/// How to reach members that the connect string leaves out.
#[derive(clap::Args)]
pub struct StatusOptions {
    /// Ask a member on this admin.serverPort if its client port gives no answer, or no version
    #[arg(long, env = "CONSORT_STATUS_PORT", value_name = "PORT")]
    status_port: Option<u16>,
}

/// One member at one moment.
#[derive(Clone, Serialize)]
struct Member {
    id: Option<u8>,
    address: String,
    state: State,
    /// How many transactions it is behind the leader, if it is in the leader's epoch.
    lag: Option<u64>,
    /// Why it has no figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(flatten)]
    figures: Option<Figures>,
    #[serde(flatten)]
    versions: Option<Versions>,
    #[serde(skip)]
    is_consort: bool,
    #[serde(skip)]
    mntr: String,
}

const HEADINGS: [&str; 7] = ["ID", "ADDRESS", "STATE", "ZXID", "LAG", "CLIENTS", "ZNODES"];
/// How many of the columns hold words rather than numbers.
const WORD_COLUMNS: usize = 3;

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl Member {
    fn new(id: Option<u8>, address: String, answer: Result<Report>) -> Self {
        let problem = answer.as_ref().err().map(|error| format!("{error:#}"));
        let Report { state, figures, versions, is_consort, mntr, .. } =
            answer.unwrap_or(Report::bare(State::Unreachable));
        Self { id, address, state, lag: None, problem, figures, versions, is_consort, mntr }
    }

    fn has_answered(&self) -> bool {
        self.problem.is_none()
    }

    fn cells(&self) -> Vec<String> {
        let figures = self.figures.as_ref();
        vec![
            cell(self.id),
            self.address.clone(),
            self.state.name().into(),
            cell(figures.map(|figures| format!("{:#x}", figures.zxid))),
            cell(self.lag),
            cell(figures.map(|figures| figures.clients)),
            cell(figures.map(|figures| figures.znodes)),
        ]
    }

    fn problem_message(&self) -> Option<String> {
        let problem = self.problem.as_ref()?;
        Some(match self.id {
            Some(id) => format!("member {id} at {}: {problem}", self.address),
            None => format!("{}: {problem}", self.address),
        })
    }
}

pub async fn status(
    options: StatusOptions,
    connection: &connection::Options,
    format: Format,
) -> Result<()> {
    let survey = Surveyor::new(connection, &options)?.survey().await;
    let members = &survey.members;
    format.print(members, || {
        let rows = [HEADINGS.map(String::from).into()].into_iter();
        let rows = Vec::from_iter(rows.chain(members.iter().map(Member::cells)));
        let mut lines = output::table(&rows, WORD_COLUMNS);
        if let Some(version) = version::summary(members) {
            lines.extend([String::new(), version]);
        }
        lines
    })?;
    for problem_message in members.iter().filter_map(Member::problem_message) {
        output::note(format_args!("consort: {problem_message}"));
    }
    if version::is_unknown(members) {
        output::note(
            "consort: to see the ensemble version, add mntr to 4lw.commands.whitelist or give \
             --status-port",
        );
    }
    match survey.serving() {
        0 => Err(failure(exit::UNAVAILABLE, "no member is serving")),
        all if all == survey.size => Ok(()),
        some => Err(failure(exit::DEGRADED, format!("{some} of {} members serve", survey.size))),
    }
}
