//! Logs in every compression and container, and archives that are cut, damaged or too large.

use crate::support::archive::{ids, one_log_each};
use crate::support::binferry::{Binferry, Run};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::shell;

/// The folder `plain` has five logs. One has a transaction that is larger than a window, and one many small ones.
fn with_logs() -> Binferry {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=2);
    database.run("INSERT t SELECT seq, REPEAT('x', 100000) FROM seq_10_to_69; FLUSH BINARY LOGS");
    (100..300).for_each(|id| database.run(&format!("INSERT t VALUES ({id}, REPEAT('y', 9000))")));
    one_log_each(&mut database, 3..=3);
    let binferry = Binferry::new().with_all("OUTPUT_ID=1; PRODUCER_HOST=stdout");
    shell(&binferry.path(""), &format!("mkdir plain; cp {}/*.0*[0-9] plain", database.logs().display()));
    binferry
}

fn piped(binferry: &Binferry, producer: &str) -> Run {
    Run::of(&mut binferry.command(&["bash", "-c", &format!("{producer} | $0 read -")]))
}

#[test]
fn every_form_gives_the_same_messages_and_ids() {
    let binferry = with_logs();
    let expected = binferry.read("plain").messages();
    assert_eq!(expected.len(), 263);
    for (source, making) in [
        ("x", "gzip x/*1; zstd -q --rm x/*2; xz -1 x/*3; bzip2 x/*4; lz4 -qm --rm x/*5"),
        ("x", "brotli -1j x/*1; xz --format=lzma x/*2; lz4 -qlm --rm x/*3; pzstd -q --rm x/*4"),
        // The first bytes count, and not the name.
        ("x", "for f in x/*; do xz -0c $f > y; mv y $f; done; mv x/mariadb-bin.000002 x/mariadb-bin.000002.gz"),
        (
            "x",
            "for c in 1:gzip 2:lz4 3:bzip2 4:xz; do f=x/mariadb-bin.00000${c%:*}; split -n 2 --filter=${c#*:} $f > y; mv y $f; done",
        ),
        (
            "x",
            "cd x; mkdir -p 2026/01/3{0,1} 2026/02/01; cp *[12] 2026/01/30; truncate -s 300 2026/01/30/*2; mv *[23] 2026/01/31; mv *[45] 2026/02/01; rm m*1",
        ),
        ("x", "cd x; mkdir 31-01-2026 01-02-2026; mv *[123] 31-01-2026; mv *[45] 01-02-2026"),
        ("x", "cd x; mkdir 2026-01-31; mv m*[123] 2026-01-31; gzip 2026-01-31/*"),
        (
            "x",
            "cd x; mkdir binlog_005 basebackups_005; lz4 -qm --rm *.0*; mv *.lz4 binlog_005; echo {} > binlog_sentinel_005.json",
        ),
        ("x", "cd x; for f in *[123]; do gzip < $f > $f-20260131.gz; rm $f; done"),
        ("x", "cd x; for f in *[12]; do mv $f $f-2026-01-31; done; for f in *3; do mv $f $f-20260131-1769817600; done"),
        ("x", "cd x; gzip -k *[125]; truncate -s -20 *[25]"),
        ("x.tgz", "(tar cz x/*[12]; tar cz x/*[2345]) > x.tgz"),
        ("x.tar", "tar cf x.tar x"),
        ("x.tar.xz", "gzip x/*2; touch x/aria_log.00000001; tar cf - -C x . | xz -0 > x.tar.xz"),
        ("x.tgz", "tar czf x.tgz -P --transform 's,^x,../../escaped,' x"),
    ] {
        shell(&binferry.path(""), &format!("rm -rf x binferry-state; cp -r plain x; {making}"));
        assert!(binferry.read(source).messages() == expected, "{making}");
        assert!(binferry.with("BINLOG_SOURCE", source).once().messages() == expected, "{making}");
        assert_eq!(binferry.run(["files", source]).ok().stdout.lines().count(), 6, "{making}");
    }
    assert!(!binferry.path("../../escaped").exists());
    for producer in ["cat plain/*", "tar cz plain", "zstd -qc plain/*"] {
        assert!(piped(&binferry, producer).messages() == expected, "{producer}");
    }
    assert_eq!(piped(&binferry, "xz -c plain/*2").messages(), binferry.read("plain/mariadb-bin.000002").messages());
    shell(&binferry.path("plain"), "tar cf ../a.tar *[12]; tar czf ../b.tgz *[345]");
    assert!(binferry.run(["read", "a.tar", "b.tgz"]).messages() == expected);
}

#[test]
fn a_cut_or_damaged_archive_is_named_and_what_lies_before_it_is_given() {
    let binferry = with_logs();
    for program in ["gzip", "zstd", "xz", "bzip2", "lz4"] {
        for harm in ["truncate -s $(($(stat -c %s $f) / 2)) $f", "printf 'harm' | dd of=$f bs=1 seek=100 conv=notrunc"]
        {
            let making =
                format!("rm -rf x; cp -r plain x; f=x/mariadb-bin.000002; {program} -c $f > y; mv y $f; {harm}");
            shell(&binferry.path(""), &making);
            let run = binferry.read("x").fails(1, &["x/mariadb-bin.000002"]);
            assert!((1..=2).contains(&run.stdout.lines().count()), "{making}");
        }
    }
    for (length, program) in [("-c 3000000", "cat"), ("-c 2000", "gzip"), ("-c 512", "cat")] {
        shell(&binferry.path(""), &format!("tar c plain | {program} | head {length} > cut.tar || true"));
        binferry.read("cut.tar").fails(75, &["cut.tar", "cut short", "still be being written"]);
        shell(&binferry.path(""), "touch -d yesterday cut.tar");
        binferry.read("cut.tar").fails(1, &["cut.tar", "cut short"]);
    }
    shell(&binferry.path(""), "tar cf gap.tar --exclude '*2' plain");
    shell(
        &binferry.path(""),
        "rm -rf x; cp -r plain x; f=x/mariadb-bin.000005; printf 'PK\\3\\4' | cat - $f > $f.zip; rm $f",
    );
    binferry.read("x").fails(1, &["mariadb-bin.000005.zip"]);
    binferry.read("gap.tar").fails(1, &["mariadb-bin.000002 is missing"]);
}

#[test]
fn an_archive_that_unpacks_past_the_limit_is_refused() {
    let binferry = with_logs().with("UNPACK_MAX_BYTES", "1M");
    shell(&binferry.path(""), "tar czf x.tgz plain; cp -r plain x; zstd -q --rm x/*");
    for source in ["x.tgz", "x"] {
        binferry.read(source).fails(1, &["unpacks to more than 1048576 bytes", "UNPACK_MAX_BYTES"]);
    }
    piped(&binferry, "gzip < /dev/zero").fails(1, &["standard input", "UNPACK_MAX_BYTES"]);
}

#[test]
fn a_batch_run_ends_at_a_place_and_the_next_goes_on_from_there() {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=2);
    let second = database.gtids();
    one_log_each(&mut database, 3..=4);
    let binferry = Binferry::on(database.logs());
    assert_eq!(ids(binferry.run(["--once", "--to", "2h ago"])), "");
    assert_eq!(ids(binferry.run(["--once", "--to", &second])), "1 2");
    assert_eq!(ids(binferry.run(["--once", "--to", "mariadb-bin.000004:4"])), "3");
    let run = binferry.run(["--once", "--to", "mariadb-bin.000009:4"]).fails(75, &["before mariadb-bin.000009:4"]);
    assert_eq!((run.stdout.lines().count(), ids(binferry.once())), (1, String::new()));
    assert_eq!(ids(binferry.run(["read", "--from", "1 hour ago", "--to", "now"])), "1 2 3 4");
    binferry.run(["read", "--from", "2 ago"]).fails(2, &["2h ago"]);
    binferry.with("SNAPSHOT", "initial").run(["--to", "now"]).says(&["--once"]);
}
