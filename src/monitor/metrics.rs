//! The figures in Prometheus's text format 0.0.4, which is the one that node_exporter's text files must have.

use std::fmt::Write;

use super::Monitor;
use crate::change::Operation;
use crate::metrics::LATENCY_BOUNDS;

#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(self.text, "# HELP binferry_{name} {help}\n# TYPE binferry_{name} {kind}");
        self
    }

    fn sample(&mut self, suffix: &str, value: impl std::fmt::Display) {
        let _ = writeln!(self.text, "binferry_{}{suffix} {value}", self.family);
    }
}

fn label(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

impl Monitor {
    pub fn metrics(&self) -> String {
        let (figures, mut out) = (self.stats.lock().clone(), Exposition::default());
        out.family("rows_total", "counter", "Confirmed changes. Tables beyond the first 500 share empty names.");
        for (name, counts) in &figures.by_table {
            for (operation, count) in Operation::ALL.iter().zip(counts).filter(|(_, count)| **count > 0) {
                out.sample(
                    &format!(
                        "{{database=\"{}\",table=\"{}\",type=\"{}\"}}",
                        label(&name.database),
                        label(&name.table),
                        operation.name()
                    ),
                    count,
                );
            }
        }
        out.family("sent_bytes_total", "counter", "Size of the confirmed messages.").sample("", figures.bytes);
        out.family("dead_letters_total", "counter", "Messages put in the dead-letter file.")
            .sample("", figures.dead_letters);
        out.family("retries_total", "counter", "Tries repeated after a failure of the source or the producer.")
            .sample("", figures.retries);
        out.family("lag_seconds", "gauge", "Age of the oldest unconfirmed change at most; 0 when there is none.")
            .sample("", figures.lag_seconds());
        out.family("lag_bytes", "gauge", "Binlog bytes past the confirmed position, as of the last listing.")
            .sample("", figures.lag_bytes());
        out.family("tables_without_names", "gauge", "Tables published with numbered columns.")
            .sample("", self.warnings.unnamed_tables().len());
        out.family("healthy", "gauge", "1 if the health check passes.")
            .sample("", u8::from(figures.is_healthy(self.patience)));
        out.family("last_good_pass_timestamp_seconds", "gauge", "When a pass last reached the end; 0 if none has.")
            .sample("", figures.last_good_pass.unwrap_or(0.0));
        out.family("confirm_latency_seconds", "histogram", "Time from sending to the confirm.");
        let mut count = 0;
        for (bound, within) in
            LATENCY_BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(figures.latency_counts)
        {
            count += within;
            out.sample(&format!("_bucket{{le=\"{bound}\"}}"), count);
        }
        out.sample("_sum", figures.latency_sum);
        out.sample("_count", count);
        out.text
    }
}
