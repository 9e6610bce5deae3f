//! A JAAS login configuration.

use consort_security::Passwords;

/// A file may be refused, with a message that gives one of its lines.
pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Err(message) = Passwords::parse(&text, "Server") {
        let (line, _) = message.strip_prefix("line ").unwrap().split_once(':').unwrap();
        assert!(line.parse::<usize>().unwrap() <= text.split(['\n', '\r']).count());
    }
}

/// A file with every kind of comment, quote and escape.
pub fn seeds() -> Vec<Vec<u8>> {
    let text = r#"
        /* Who may log in. */
        Server {
            org.apache.zookeeper.server.auth.DigestLoginModule required // by password
            user_alice="a\"b\n\101" user_bob='two words' debug=true;
        };
        Client { com.sun.security.auth.module.Krb5LoginModule optional keyTab="${home}"; };
    "#;
    assert!(Passwords::parse(text, "Server").unwrap().is_some());
    vec![text.into()]
}
