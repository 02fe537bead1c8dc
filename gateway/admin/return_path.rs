//! The page that a browser goes to once it has signed in.

use super::headers::SIGN_IN;

/// It has to fit in a cookie.
const MAX_BYTES: usize = 1500;

/// A path of the console's own, with its query. No browser reads it as another site's address.
pub(super) struct ReturnPath(String);

impl ReturnPath {
    /// Anything else leads to the first page.
    pub fn new(asked: &str) -> Self {
        let (path, query) = asked.split_once('?').unwrap_or((asked, ""));
        let is_own = path.starts_with('/')
            && !path.contains("//")
            && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte))
            && query.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
        let is_page = ![SIGN_IN, "/api/"].iter().any(|start| path.starts_with(start));
        Self(if is_own && is_page && asked.len() <= MAX_BYTES { asked } else { "/" }.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use url::Url;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn it_never_leaves_the_console(asked in r"(/|/|\\|\.|%2f|\t|\n|@|:|\?|#|https:|a\.example|é){0,7}") {
            let console = Url::parse("https://console.example/sign-in/callback")?;
            let next = console.join(ReturnPath::new(&asked).as_str())?;
            prop_assert_eq!(next.origin(), console.origin());
            prop_assert_eq!(next.fragment(), None);
        }
    }
}
