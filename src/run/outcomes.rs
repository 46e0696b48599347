//! One outcome for a command that was carried out for several pipelines.

use super::config::NamedPairs;
use super::hosts::with_chosen_host;
use crate::base::error::{Error, ErrorKind, Result};
use crate::pipeline::metrics::PipelineLabel;

/// Each error has been told already. The kind is that of a failure which will not pass, if there is one.
pub fn combine(outcomes: Vec<(&str, Result<()>)>) -> Result<()> {
    let total = outcomes.len();
    let mut names = Vec::new();
    let mut kind = ErrorKind::Unavailable;
    for (name, outcome) in outcomes {
        let Err(error) = outcome else { continue };
        names.push(name);
        if kind == ErrorKind::Unavailable && error.kind() != ErrorKind::Stopped {
            kind = error.kind();
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::new(kind, format!("{} of {total} pipelines failed: {}", names.len(), names.join(", "))))
}

/// Runs `work` for one pipeline after another, with its name on the log lines. A failure is told, and stops no other.
pub fn for_each(pipelines: &[NamedPairs], mut work: impl FnMut(&NamedPairs) -> Result<()>) -> Result<()> {
    let mut outcomes = Vec::new();
    for pipeline in pipelines {
        PipelineLabel { name: Some(pipeline.name.clone()), metrics: None }.apply();
        let outcome = work(&NamedPairs { pairs: with_chosen_host(&pipeline.pairs), ..pipeline.clone() });
        match &outcome {
            Err(error) if error.kind() == ErrorKind::Stopped => return outcome,
            Err(error) => log::error!("{error}"),
            Ok(()) => {}
        }
        outcomes.push((&pipeline.name[..], outcome));
    }
    PipelineLabel::default().apply();
    combine(outcomes)
}
