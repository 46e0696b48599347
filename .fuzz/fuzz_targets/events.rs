#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = binferry::fuzzing::events(data);
    let _ = binferry::fuzzing::events(&binferry::fuzzing::without_checksums(data));
});
