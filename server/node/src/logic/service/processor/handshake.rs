//! A connection's first packet, which asks for a new session or for an existing one.

use consort_tree::Session;
use consort_wire::{ConnectRequest, ConnectResponse};

use super::{RequestProcessor, Step};
use crate::logic::service::connection::Stage;
use crate::logic::service::lease::LeaseStatus;
use crate::logic::transaction::{Handshake, Header};

impl RequestProcessor<'_, '_> {
    /// Submits the handshake to the log. It is answered when it is applied.
    pub(super) fn handshake(&mut self, packet: &[u8]) -> Step {
        let Ok(request) = ConnectRequest::decode(packet) else {
            return self.close("its handshake is malformed");
        };
        let allowed = &self.settings.timeouts_ms;
        let timeout_ms = request.timeout_ms.max(*allowed.start()).min(*allowed.end());
        if self.lease_status == LeaseStatus::Lost {
            return self.open_read_only_session(&request, timeout_ms);
        }

        // Old clients send no read-only flag, and expect none in the response.
        let read_only_flag = request.read_only.map(|_| false);
        let password = if request.session_id == 0 {
            (self.settings.passwords)()
        } else if let Ok(password) = request.password.try_into() {
            password
        } else {
            // No session has a password of that length, so the log need not be asked.
            self.connection.send(|out| ConnectResponse::expired(read_only_flag).encode(out));
            return self.close("its password is wrong");
        };
        let handshake = Handshake {
            member: self.settings.id,
            connection: self.connection.id(),
            session: request.session_id,
            password,
            timeout_ms,
            last_zxid_seen: request.last_zxid_seen,
            asked_at: self.replica.zxid.0,
        };
        if !self.locks.try_submit(&Header::Handshake(handshake)) {
            return self.throttle();
        }
        self.connection.session_mut().start_connecting(read_only_flag, self.now);
        Step::Consumed
    }

    fn open_read_only_session(&mut self, request: &ConnectRequest, timeout_ms: i32) -> Step {
        let both_allow_read_only =
            self.settings.may_serve_read_only(self.replica) && request.read_only == Some(true);
        // Without a quorum this member cannot know whether an existing session has expired.
        let wants_new_session = request.session_id == 0;
        // A client must never see an older tree than it has seen already.
        let client_is_ahead = request.last_zxid_seen > self.replica.zxid.0 as i64;
        if !both_allow_read_only || !wants_new_session || client_is_ahead {
            return self.close("there is no quorum");
        }
        // A replicated session's id ends in a zxid, whose epoch is never 0, so these cannot
        // collide.
        let id = i64::from(self.settings.id) << 56 | i64::from(self.connection.id() as u32);
        let password = (self.settings.passwords)();
        let session = Session { id, timeout_ms, password, attachment: 0 };
        self.connection.establish_session(session, Stage::ReadOnly, Some(true));
        Step::Consumed
    }
}
