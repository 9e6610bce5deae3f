//! JAAS login configuration: `Section { Module flag option="value" ...; ... };`
//!
//! Errors give a line number but never quote the file, as any word in it may be a password.

use std::collections::HashMap;
use std::sync::Arc;

use consort_config::Secret;

/// The SASL users of a JAAS file. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Passwords(Arc<HashMap<String, Secret>>);

impl Passwords {
    /// The `user_<name>` options of `section`, or `None` if there is no such section.
    pub fn parse(text: &str, section: &str) -> Result<Option<Self>, String> {
        let mut parser = Parser { rest: text };
        parser.file(section).map_err(|problem| {
            let read = &text[..text.len() - parser.rest.len()];
            format!("line {}: {problem}", read.matches('\n').count() + 1)
        })
    }

    /// The password of `user`, if there is such a user.
    pub fn get(&self, user: &str) -> Option<&Secret> {
        self.0.get(user)
    }

    pub(crate) fn insert(&mut self, user: &str, password: Secret) {
        Arc::make_mut(&mut self.0).insert(user.to_owned(), password);
    }
}

type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn file(&mut self, wanted: &str) -> Parsed<Option<Passwords>> {
        let mut found = None;
        while !self.skip_blanks()?.is_empty() {
            let name = self.word("expected the name of a section")?;
            self.expect('{', "expected { after the name of a section")?;
            if name == wanted && found.replace(Passwords::default()).is_some() {
                return Err("this section was given before");
            }
            while !self.eat('}')? {
                self.module(found.as_mut().filter(|_| name == wanted))?;
            }
            self.expect(';', "expected ; after }")?;
        }
        Ok(found)
    }

    fn module(&mut self, mut passwords: Option<&mut Passwords>) -> Parsed<()> {
        let class = self.word("expected a login module or }")?;
        if passwords.is_some() && class.ends_with("Krb5LoginModule") {
            return Err("Krb5LoginModule asks for Kerberos, which Consort does not provide");
        }
        const NO_FLAG: &str = "expected required, requisite, sufficient or optional";
        let flag = self.word(NO_FLAG)?.to_ascii_lowercase();
        if !["required", "requisite", "sufficient", "optional"].contains(&flag.as_str()) {
            return Err(NO_FLAG);
        }
        while !self.eat(';')? {
            let option = self.word("expected an option, or ; after the last one")?;
            self.expect('=', "expected = after the name of an option")?;
            let value = self.word("expected a value")?;
            if let (Some(passwords), Some(user)) = (&mut passwords, option.strip_prefix("user_")) {
                // Java would substitute a property; taken as it stands, it is easy to guess.
                if value.starts_with("${") && value.ends_with('}') {
                    return Err("a password of the form ${...} is not expanded; write it out");
                }
                if (value.clone() + user).contains('\u{fffd}') {
                    return Err("a user or password is not UTF-8");
                }
                passwords.insert(user, value.as_str().into());
            }
        }
        Ok(())
    }

    fn word(&mut self, missing: &'static str) -> Parsed<String> {
        for quote in ['"', '\''] {
            if self.eat(quote)? {
                return self.quoted(quote);
            }
        }
        if self.rest.starts_with('#') {
            return Err("a comment in a JAAS file starts with //, not #");
        }
        let ends = |c: char| c.is_whitespace() || "{};=\"'/".contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err(missing) } else { Ok(word.to_owned()) }
    }

    /// The rest of a string, with the escapes of Java's `StreamTokenizer`.
    fn quoted(&mut self, quote: char) -> Parsed<String> {
        let mut text = String::new();
        loop {
            match self.next_in_line()? {
                c if c == quote => return Ok(text),
                '\\' => text.push(self.escaped()?),
                c => text.push(c),
            }
        }
    }

    fn escaped(&mut self) -> Parsed<char> {
        let longest = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let digits = self.rest.bytes().take(longest).take_while(|b| (b'0'..=b'7').contains(b));
        let (octal, rest) = self.rest.split_at(digits.count());
        if let Ok(code) = u8::from_str_radix(octal, 8) {
            self.rest = rest;
            return Ok(code.into());
        }
        Ok(match self.next_in_line()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }

    fn next_in_line(&mut self) -> Parsed<char> {
        let next = self.rest.chars().next().filter(|c| !['\r', '\n'].contains(c));
        let c = next.ok_or("a quoted value does not end on its line")?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn expect(&mut self, symbol: char, missing: &'static str) -> Parsed<()> {
        self.eat(symbol)?.then_some(()).ok_or(missing)
    }

    fn eat(&mut self, symbol: char) -> Parsed<bool> {
        self.skip_blanks()?;
        let rest = self.rest.strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        Ok(rest.is_some())
    }

    /// Skips white space and comments, and returns what is left.
    fn skip_blanks(&mut self) -> Parsed<&str> {
        loop {
            self.rest = self.rest.trim_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or("a comment has no end")?.1;
            } else if self.rest.starts_with("//") {
                self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r');
            } else {
                return Ok(self.rest);
            }
        }
    }
}
