//! The manual's commands work, its links lead somewhere, and its settings are the program's.

use std::path::{Path, PathBuf};

use crate::support::binferry::{Binferry, Run, column, fixture};
use crate::support::copy::{Target, start_source};
use crate::support::rabbit::Rabbit;
use crate::support::shell;

/// What each guide's first commands print, among other things.
const GUIDES: &[(&str, &str)] = &[
    ("archives", "the archive is whole"),
    ("deploying", "rows=4"),
    ("filters", r#""email":"'***'""#),
    ("inspecting", "'bo@example.com'"),
    ("loading", "SNAPSHOT END"),
    ("monitoring", r#"table="people",type="insert"} 2"#),
    ("producers", r#""name":"'Ana'""#),
    ("rabbitmq", "rows=4"),
    ("recovery", "UPDATE people SET email"),
    ("restoring", "shop.orders: 1 row"),
    ("routing", "rows=4"),
    ("sources", "mariadb-bin.000001"),
    ("standby", "mariadb-bin.000001:"),
    ("switching", r#""type":"update""#),
    ("copying", "equal"),
    ("migrating", "finished"),
];

fn pages() -> Vec<PathBuf> {
    shell(".".as_ref(), "find docs README.md CHANGELOG.md -name '*.md'").lines().map(PathBuf::from).collect()
}

fn scripts_in(page: impl AsRef<Path>) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// Returns all that it prints.
fn run_script(home: &Binferry, script: &str) -> String {
    let script = format!("exec 2>&1; PATH=$(dirname \"$0\"):$PATH\n{script}");
    let run = Run::of(&mut home.command(&["bash", "-ec", &script]));
    assert_eq!(run.code, Some(0), "{script}\n{}", run.stdout);
    run.stdout
}

#[test]
fn the_tutorial_works() {
    let home = Binferry::new();
    std::os::unix::fs::symlink(Path::new("testdata").canonicalize().unwrap(), home.path("testdata")).unwrap();
    let printed = run_script(&home, &scripts_in("docs/tutorial.md").concat());
    for expected in ["'Santos'", "7 changes.jsonl", "0-1-6", "shop.orders: 3 rows"] {
        assert!(printed.contains(expected), "{expected} is not in {printed}");
    }
    assert!(home.text("undo.sql").contains("INSERT INTO `example-db`.`people`"));
}

#[test]
fn each_guide_starts_with_commands_that_work_on_mariadb() {
    let mut source = start_source("");
    let rabbit = Rabbit::start("");
    source.run(
        "CREATE DATABASE shop; USE shop; CREATE TABLE people (id INT PRIMARY KEY, name TEXT, email TEXT);
        CREATE TABLE orders (id INT PRIMARY KEY)",
    );
    let dump = source.dump("--single-transaction --master-data=2 --databases shop");
    source.run(
        "INSERT people VALUES (1, 'Ana', NULL), (2, 'Bo', 'bo@example.com'); INSERT orders VALUES (1);
        UPDATE people SET email = 'x@example.com' WHERE id = 2",
    );
    let mut target = Target::postgres();
    let escaped = |url: String| url.replace("p@ss $word", "p%40ss%20%24word");
    let places = [
        ("/var/lib/mysql", source.logs().display().to_string()),
        ("mariadb://cdc:secret@db", escaped(format!("mariadb://cdc:p@ss $word@127.0.0.1:{}", source.port))),
        ("amqp://user:password@localhost:5672/", rabbit.url()),
        ("postgres://ferry:secret@warehouse:5432/reports", escaped(target.url(target.port()))),
    ];
    assert_eq!(std::fs::read_dir("docs/guides").unwrap().count(), GUIDES.len());
    let mut wrong = Vec::new();
    for (guide, expected) in GUIDES {
        let first = scripts_in(format!("docs/guides/{guide}.md")).remove(0);
        let script = places.iter().fold(first, |script, (example, real)| script.replace(example, real));
        let home = Binferry::new();
        home.write("nightly.sql", &dump);
        target.run("DROP SCHEMA IF EXISTS shop, binferry CASCADE");
        let printed = run_script(&home, &format!("gzip nightly.sql\n{script}"));
        wrong.extend((!printed.contains(expected)).then(|| format!("{guide}: {expected} is not in {printed}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!([rabbit.take("dumont").len(), rabbit.take("cdc.people").len()], [16, 3]);
    assert_eq!(target.value("SELECT email FROM shop.people WHERE id = 2"), "x@example.com");
}

#[test]
fn every_link_leads_to_a_page_and_its_heading() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let prose = text.split("```").step_by(2).flat_map(|part| part.split("](").skip(1));
        for link in prose.map(|rest| rest.split_once(')').unwrap().0).filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let linked = std::fs::read_to_string(&path).unwrap_or_default();
            let mut headings = linked.lines().filter(|line| line.starts_with('#'));
            if !path.exists()
                || !wanted.is_empty() && !headings.any(|line| anchor(line.trim_start_matches('#')) == wanted)
            {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_help_and_the_manual_pages_have_the_settings_whatever_is_set() {
    let binferry = Binferry::new().with_all("MASK_COLUMN=mistyped; LOG_LEVEL=loud");
    assert!(
        binferry.run(["help", "settings"]).ok().stdout.contains("  EXECUTE_INTERVAL [default: 3]\n      Time between")
    );
    assert!(binferry.run(["help", "restore"]).ok().stdout.contains("--dump"));
    assert_eq!(binferry.run(["help", "nothing"]).says(&["nothing"]).code, Some(2));
    binferry.run(["help", "--write-manual", "man"]).ok();
    assert!(binferry.text("man/binferry-settings.5").contains("EXECUTE_INTERVAL"));
    assert!(binferry.text("man/binferry-state-copy.1").contains("STATE_URL"));
}

#[test]
#[cfg_attr(not(feature = "kafka"), ignore = "it needs the feature kafka")]
fn the_settings_page_has_the_programs_tables() {
    let tables = Binferry::new().run(["help", "settings", "--markdown"]).ok().stdout;
    let page = std::fs::read_to_string("docs/reference/settings.md").unwrap();
    assert_eq!(page[page.find("\n## ").unwrap()..], tables);
}

/// A stated default that the program does not have would change what it prints, or be refused.
#[test]
fn giving_every_stated_default_changes_nothing() {
    let help = Binferry::new().run(["help", "settings", "--markdown"]).ok().stdout;
    let cells = help.lines().map(|line| line.split('|').collect::<Vec<_>>()).filter(|cells| cells.len() > 3);
    let code =
        |cell: &str| Some(cell.strip_prefix('`')?.strip_suffix('`')?.to_owned()).filter(|text| !text.contains('`'));
    let defaults: Vec<_> = cells.filter_map(|cells| code(cells[1]).zip(code(cells[2]))).collect();
    assert!(defaults.len() > 70, "{defaults:?}");
    for format in ["dumont", "maxwell", "debezium"] {
        let [unset, set] = [&[][..], &defaults].map(|given| {
            let plain = Binferry::on(fixture("values-people"));
            let binferry = given.iter().fold(plain, |binferry, (name, value)| binferry.with(name, value));
            let printed = binferry.with("OUTPUT_FORMAT", format).once().ok().stdout;
            printed.replace(|letter: char| letter.is_ascii_digit(), "")
        });
        assert!(unset.contains("Santos"));
        assert_eq!(unset, set);
    }
}

#[test]
fn a_servers_url_stands_for_its_settings_and_goes_with_them() {
    let mut source = start_source("");
    source.run("CREATE DATABASE e; CREATE TABLE t (id INT); CREATE TABLE e.t (id INT); INSERT t VALUES (1); INSERT e.t VALUES (2)");
    let url = format!("mariadb://cdc:p%40ss%20%24word@127.0.0.1:{}", source.port);
    let binferry = Binferry::new();
    binferry.write(".env", format!("BINLOG_SOURCE={url}/e"));
    let ids = |binferry: Binferry| column(&binferry.run(["read"]).messages(), "id");
    assert_eq!(ids(binferry.with("LOG_LEVEL", "debug")), ["2"]);
    assert_eq!(ids(binferry.with("DATABASE_NAME", "d")), ["1"]);
    assert_eq!(ids(binferry.with("BINLOG_SOURCE", &url)), ["1", "2"]);
    assert_eq!(ids(binferry.with("BINLOG_SOURCE", source.logs())), ["1", "2"]);
    for (settings, problem) in [
        (format!("BINLOG_SOURCE={url}; DATABASE_USER=other"), "keep one"),
        (format!("BINLOG_SOURCE={url}?sslmode=require"), "DATABASE_SSL_MODE"),
        ("BINLOG_SOURCE=mariadb://cdc:word/x@db".to_owned(), "%2F"),
    ] {
        binferry.with_all(&settings).run(["read"]).fails(2, &[problem]).never_says(&["word@", "word/"]);
    }
}
