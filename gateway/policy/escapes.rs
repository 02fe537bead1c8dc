//! The escapes of C, as `$'…'`, `printf` and git's quoted paths have them.

pub fn decode(spelt: &str) -> String {
    let (mut bytes, mut rest) = (Vec::with_capacity(spelt.len()), spelt.as_bytes());
    while let Some(byte) = take(&mut rest) {
        if byte == b'\\' { add_escape(&mut rest, &mut bytes) } else { bytes.push(byte) }
    }
    // Bash keeps its values as C strings.
    let length = bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..length]).into_owned()
}

/// Decodes what follows a backslash. An escape that is not known stands for itself.
fn add_escape(rest: &mut &[u8], bytes: &mut Vec<u8>) {
    let low_byte = |number: u32| number.to_le_bytes()[0];
    if let Some(code) = number(rest, 8, 3) {
        return bytes.push(low_byte(code));
    }
    let Some(letter) = take(rest) else { return bytes.push(b'\\') };
    let byte = match letter {
        b'a' => Some(7),
        b'b' => Some(8),
        b'e' | b'E' => Some(0x1b),
        b'f' => Some(0xc),
        b'n' => Some(b'\n'),
        b'r' => Some(b'\r'),
        b't' => Some(b'\t'),
        b'v' => Some(0xb),
        b'\\' | b'\'' | b'"' | b'?' => Some(letter),
        b'c' => take(rest).map(|key| {
            if key == b'\\' {
                skip(rest, b'\\');
            }
            if key == b'?' { 0x7f } else { key & 0x1f }
        }),
        b'x' if skip(rest, b'{') => {
            let code = number(rest, 16, usize::MAX).unwrap_or(0);
            skip(rest, b'}');
            Some(low_byte(code))
        }
        b'x' => number(rest, 16, 2).map(low_byte),
        b'u' | b'U' => match number(rest, 16, if letter == b'u' { 4 } else { 8 }) {
            // Bash writes nothing for these.
            Some(0x8000_0000..) => return,
            Some(code) => {
                let letter = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                return bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
            }
            None => None,
        },
        _ => None,
    };
    match byte {
        Some(byte) => bytes.push(byte),
        None => bytes.extend([b'\\', letter]),
    }
}

fn take(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}

fn skip(rest: &mut &[u8], wanted: u8) -> bool {
    rest.first() == Some(&wanted) && take(rest).is_some()
}

fn number(rest: &mut &[u8], radix: u32, most_digits: usize) -> Option<u32> {
    let digits = rest.iter().take(most_digits).map_while(|byte| char::from(*byte).to_digit(radix));
    let (count, value) = digits
        .fold((0, 0_u32), |(count, value), digit| (count + 1, value.wrapping_mul(radix).wrapping_add(digit)));
    *rest = &rest[count..];
    (count > 0).then_some(value)
}
