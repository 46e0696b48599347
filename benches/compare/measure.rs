//! Times and peaks of memory, with the output discarded.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::support::binferry::Binferry;

pub const READ: &[&str] = &["read", "logs"];
pub const ONCE: &[&str] = &["--once"];

/// The times of rivals that took turns, so that a slow spell of the machine hit all alike.
pub struct Race<const N: usize> {
    rounds: Vec<[f64; N]>,
}

impl<const N: usize> Race<N> {
    pub fn run(rounds: usize, mut rivals: [Command; N]) -> Self {
        Self { rounds: (0..rounds).map(|_| rivals.each_mut().map(seconds)).collect() }
    }

    pub fn median_times(&self) -> [f64; N] {
        std::array::from_fn(|rival| median(self.rounds.iter().map(|times| times[rival])))
    }

    pub fn best_times(&self) -> [f64; N] {
        std::array::from_fn(|rival| self.rounds.iter().map(|times| times[rival]).fold(f64::MAX, f64::min))
    }

    /// Each rival's time over the first's, as the median of the rounds.
    pub fn ratios(&self) -> [f64; N] {
        std::array::from_fn(|rival| median(self.rounds.iter().map(|times| times[rival] / times[0])))
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn seconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    started.elapsed().as_secs_f64()
}

pub fn best_of(runs: usize, mut command: Command) -> f64 {
    (0..runs).map(|_| seconds(&mut command)).fold(f64::MAX, f64::min)
}

pub fn command(binferry: &Binferry, arguments: &[&str]) -> Command {
    let mut command = binferry.command(&[]);
    command.args(arguments);
    command
}

/// What the program says on stderr when it runs behind the words of `wrapper`.
pub fn stderr_of(binferry: &Binferry, wrapper: &[&str], arguments: &[&str]) -> String {
    let output = binferry.command(wrapper).args(arguments).stdout(Stdio::null()).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

/// The greatest resident size, mapped pages included.
pub fn peak_mib(binferry: &Binferry, arguments: &[&str]) -> u64 {
    last_line_as_mib(&stderr_of(binferry, &["time", "-f", "%M"], arguments))
}

/// `time` gives kibibytes.
pub fn last_line_as_mib(text: &str) -> u64 {
    text.lines().last().unwrap().parse::<u64>().expect(text) / 1024
}

pub fn table(header: &str) {
    println!("\n| {header} |\n|{}", "---|".repeat(header.split('|').count()));
}
