//! The operator's pure parts, and the chart. What needs an API server is in `e2e/`.

mod certificates;
mod chart;
mod client_trust;
mod fixture;
mod generated;
mod homes;
mod rendering;
mod status;
mod upkeep;
