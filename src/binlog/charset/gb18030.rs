//! MySQL's gb18030, which follows the standard of 2005. The web's encoding differs from it in 19 codes.

/// The codes that MySQL reads as private-use characters.
const PRIVATE_USE: [([u8; 2], char); 19] = [
    ([0xA3, 0xA0], '\u{E5E5}'),
    ([0xA6, 0xD9], '\u{E78D}'),
    ([0xA6, 0xDA], '\u{E78E}'),
    ([0xA6, 0xDB], '\u{E78F}'),
    ([0xA6, 0xDC], '\u{E790}'),
    ([0xA6, 0xDD], '\u{E791}'),
    ([0xA6, 0xDE], '\u{E792}'),
    ([0xA6, 0xDF], '\u{E793}'),
    ([0xA6, 0xEC], '\u{E794}'),
    ([0xA6, 0xED], '\u{E795}'),
    ([0xA6, 0xF3], '\u{E796}'),
    ([0xFE, 0x59], '\u{E81E}'),
    ([0xFE, 0x61], '\u{E826}'),
    ([0xFE, 0x66], '\u{E82B}'),
    ([0xFE, 0x67], '\u{E82C}'),
    ([0xFE, 0x6D], '\u{E832}'),
    ([0xFE, 0x7E], '\u{E843}'),
    ([0xFE, 0x90], '\u{E854}'),
    ([0xFE, 0xA0], '\u{E864}'),
];

pub fn convert(raw: &[u8], out: &mut String) -> Option<()> {
    let decode = |bytes| encoding_rs::GB18030.decode_without_bom_handling_and_without_replacement(bytes);
    let mut converted = 0;
    let mut offset = 0;
    // A code of four bytes passes for two pairs, neither of which is in the list.
    while let Some(pair) = raw.get(offset..offset + 2) {
        if let Ok(found) = PRIVATE_USE.binary_search_by(|(code, _)| code[..].cmp(pair)) {
            out.push_str(&decode(&raw[converted..offset])?);
            out.push(PRIVATE_USE[found].1);
            converted = offset + 2;
        }
        offset += if pair[0].is_ascii() { 1 } else { 2 };
    }
    out.push_str(&decode(&raw[converted..])?);
    Some(())
}
