//! Maxwell's metrics, under its names and on its routes, for the dashboards that were built on them.

mod datadog;
mod figures;
mod reporters;
mod routes;
mod settings;
mod text;

pub use reporters::start;
pub use settings::Settings;
