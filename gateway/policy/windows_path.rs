//! The many names that Windows has for one file.

/// Shares that are this machine's own drives, as in `\\localhost\c$`.
const OWN_HOSTS: [&str; 2] = ["localhost", "127.0.0.1"];

/// The plainest name for a path whose backslashes have been made slashes.
pub fn plain(path: &str) -> String {
    let path = match ["//?/", "//./", "/??/"].iter().find_map(|device| path.strip_prefix(device)) {
        Some(rest) if rest.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("unc/")) => {
            &format!("/{}", &rest[3..])
        }
        Some(rest) if rest.get(1..2) == Some(":") => {
            &format!("{rest}{}", if rest.len() == 2 { "/" } else { "" })
        }
        _ => path,
    };
    let is_letter = |name: &str| matches!(name.as_bytes(), [letter] if letter.is_ascii_alphabetic());
    let is_own = |host: &str| OWN_HOSTS.iter().any(|own| own.eq_ignore_ascii_case(host));
    let names: Vec<_> = path.split('/').map(plain_name).collect();
    match names[..] {
        ["", "", host, share, ref rest @ ..]
            if is_own(host) && share.strip_suffix('$').is_some_and(is_letter) =>
        {
            format!("{}:/{}", &share[..1], rest.join("/"))
        }
        ["", "", "wsl$" | "wsl.localhost", _, ref rest @ ..] => format!("/{}", rest.join("/")),
        ["", "mnt" | "cygdrive", drive, ref rest @ ..] if is_letter(drive) => {
            format!("{drive}:/{}", rest.join("/"))
        }
        _ => names.join("/"),
    }
}

/// Windows ignores dots and spaces at a name's end, and `a::$DATA` is the content of `a`.
fn plain_name(name: &str) -> &str {
    let name = name.split_once("::$").map_or(name, |(file, _)| file);
    Some(name.trim_end_matches(['.', ' '])).filter(|rest| !rest.is_empty()).unwrap_or(name)
}

/// `/c/a` as `C:\a`. A path on no drive stays as it is.
pub fn with_drive(path: &str) -> String {
    match path.as_bytes() {
        [b'/', letter] | [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic() => {
            let rest = path.get(3..).unwrap_or_default().replace('/', "\\");
            format!("{}:\\{rest}", char::from(letter.to_ascii_uppercase()))
        }
        _ => path.to_owned(),
    }
}
