//! `binferry help`, and the manual pages.

use std::io::Write;
use std::path::Path;

use clap::{CommandFactory, Parser};
use clap_mangen::roff::{Roff, bold, roman};

use super::arguments::{Cli, HelpArguments};
use crate::base::error::{Error, Result};
use crate::run::config::reference::{Entry, INTRODUCTION, sections};

const SETTINGS: &str = "settings";

pub fn help(arguments: &HelpArguments) -> Result<()> {
    if let Some(folder) = &arguments.write_manual {
        return write_manual(folder).map_err(|error| Error::io(format!("write to {}", folder.display()), &error));
    }
    if arguments.topic != [SETTINGS] {
        // This prints the command's help, or says that there is no such command, and exits.
        Cli::parse_from(["binferry"].into_iter().chain(arguments.topic.iter().map(String::as_str)).chain(["--help"]));
    }
    let text = if arguments.markdown { markdown() } else { plain_text() };
    std::io::stdout().write_all(text.as_bytes()).map_err(Error::output)
}

/// What follows a setting's name outside a table.
fn remarks(entry: &Entry) -> String {
    let default = entry.default.as_deref().unwrap_or("none").replace('`', "");
    format!(" [default: {default}]{}", if entry.is_secret { " [secret]" } else { "" })
}

fn plain_text() -> String {
    let mut text = INTRODUCTION.replace(". ", ".\n") + "\n";
    for section in sections() {
        text += &format!("\n{}:\n", section.title);
        for entry in &section.entries {
            text += &format!("  {}{}\n      {}\n", entry.name, remarks(entry), entry.meaning);
        }
    }
    text
}

fn markdown() -> String {
    let mut text = String::new();
    for section in sections() {
        text += &format!("\n## {}\n\n|Variable|Default|Meaning|\n|---|---|---|\n", section.title);
        for Entry { name, is_secret, default, meaning } in section.entries {
            let mark = if is_secret { "\\*" } else { "" };
            text += &format!("|`{name}`{mark}|{}|{}|\n", default.unwrap_or_default(), meaning.replace('|', "\\|"));
        }
    }
    text
}

fn write_manual(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    let mut page = Roff::new();
    page.control("TH", ["binferry-settings", "5", "", concat!("binferry ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman("binferry-settings - the variables that set binferry up")]);
    page.control("SH", ["DESCRIPTION"]).text([roman(INTRODUCTION)]);
    for section in sections() {
        page.control("SS", [section.title.as_str()]);
        for entry in &section.entries {
            let part = |(index, text): (usize, &str)| if index % 2 == 1 { bold(text) } else { roman(text) };
            page.control("TP", []).text([bold(&entry.name), roman(remarks(entry))]);
            page.text(entry.meaning.split('`').enumerate().map(part).collect::<Vec<_>>());
        }
    }
    std::fs::write(folder.join("binferry-settings.5"), page.render())
}
